"""Saying which nodes a back end can run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .._names import qualified_name
from ..node import Node

__all__ = ["OperatorSupport", "OperatorSupportBase", "any_chain", "chain", "create_op_support"]

_Modules = Mapping[str, Any]


class OperatorSupportBase:
    """Override is_node_supported."""

    def is_node_supported(self, submodules: _Modules, node: Node) -> bool:
        """Whether the back end can run this node. `submodules` is by dotted name."""
        raise NotImplementedError


def _dtype_of(value: Any) -> Any:
    meta = value.meta if isinstance(value, Node) else {}
    return getattr(meta.get("tensor_meta", meta.get("val", meta.get("example_value"))), "dtype", None)


class OperatorSupport(OperatorSupportBase):
    """By a table from names, such as "torch.ops.aten.mm.default", to None or to the dtypes that the arguments may have.

    Those are a sequence with the allowed dtypes, or None, for each position, and a dict of the same by keyword.
    """

    def __init__(self, support_dict: dict[str, Any] | None = None) -> None:
        self._support_dict = support_dict or {}

    def is_node_supported(self, submodules: _Modules, node: Node) -> bool:
        if not node.op.startswith("call_"):
            return True
        target = type(submodules[node.target]) if node.op == "call_module" else node.target
        name = target if isinstance(target, str) else qualified_name(target)
        names = [name, name.replace("operator.", "_operator.", 1)]
        if node.op == "call_module":
            names.append(f"{target.__module__.replace('rushlight', 'torch', 1)}.{target.__name__}")
        for rule in (self._support_dict[name] for name in names if name in self._support_dict):
            by_position, by_keyword = rule or ((), {})
            pairs = [
                *zip(node.args, by_position, strict=False),
                *((node.kwargs.get(k), v) for k, v in by_keyword.items()),
            ]
            return all(allowed is None or _dtype_of(value) in (None, *allowed) for value, allowed in pairs)
        return False


def create_op_support(is_node_supported: Callable[[_Modules, Node], bool]) -> OperatorSupportBase:
    """From a function."""
    support = OperatorSupportBase()
    vars(support).update(is_node_supported=is_node_supported)
    return support


def chain(*op_support: OperatorSupportBase) -> OperatorSupportBase:
    """Supports what all of them do."""
    return create_op_support(lambda modules, node: all(each.is_node_supported(modules, node) for each in op_support))


def any_chain(*op_support: OperatorSupportBase) -> OperatorSupportBase:
    """Supports what any of them does."""
    return create_op_support(lambda modules, node: any(each.is_node_supported(modules, node) for each in op_support))
