"""torch._decomp: functions that compute an ATen operator with simpler ones. The built-in ones lead to core ATen."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, TypeVar

from .. import _ops, _tree
from . import _indexing, _layers, _pointwise, _products, _reductions, _shapes  # noqa: F401  # they fill the table
from ._rules import CORE

__all__ = [
    "core_aten_decompositions",
    "decomposition_table",
    "get_decompositions",
    "register_decomposition",
    "remove_decompositions",
]

_F = TypeVar("_F", bound=Callable[..., Any])
_Table = dict[Any, Callable[..., Any]]

decomposition_table: _Table = dict(CORE)


def _overloads(ops: Any) -> Iterator[Any]:
    leaves: list[Any] = []
    _tree.flatten(list(ops) if isinstance(ops, set | frozenset) else ops, leaves)
    for op in leaves:
        if not isinstance(op, _ops.OperatorBase | _ops.OpOverloadPacket):
            raise TypeError(f"expected operators of torch.ops, not {op!r}")
        yield from op.op_overloads() if isinstance(op, _ops.OpOverloadPacket) else (op,)


def register_decomposition(aten_op: Any, registry: MutableMapping[Any, Any] | None = None) -> Callable[[_F], _F]:
    """A decorator that makes a function the rule of these operators, in `registry` or else in decomposition_table."""

    def register(function: _F) -> _F:
        (decomposition_table if registry is None else registry).update(dict.fromkeys(_overloads(aten_op), function))
        return function

    return register


def get_decompositions(aten_ops: Iterable[Any]) -> _Table:
    """The rules that decomposition_table has for these operators."""
    return {op: decomposition_table[op] for op in _overloads(list(aten_ops)) if op in decomposition_table}


def remove_decompositions(decompositions: MutableMapping[Any, Any], aten_ops: Iterable[Any]) -> None:
    """Takes these operators' rules out of a table."""
    for op in _overloads(list(aten_ops)):
        decompositions.pop(op, None)


def core_aten_decompositions() -> Mapping[Any, Callable[..., Any]]:
    """A new table of the rules that lead to core ATen."""
    return dict(CORE)
