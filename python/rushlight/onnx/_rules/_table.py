"""The table of rules, and what they share.

A rule takes the builder and a value for each of its operator's arguments, in order. A size among them is an int or a
Value. Its result is cast to the call's dtype afterwards. It raises Inexpressible for a call that ONNX can't express.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from ... import _C, _ops
from .._builder import Builder, Inexpressible, Value

_F = TypeVar("_F", bound=Callable[..., Any])


class Rule(NamedTuple):
    translate: Callable[..., Any]
    since: int  # in an older opset, the op is decomposed


RULES: dict[Any, Rule] = {}


def overloads(names: str) -> list[Any]:
    """Each is `name.overload`, or a `name` for all that write nothing; in ATen unless `namespace::` comes first."""
    found: list[Any] = []
    for full_name in names.split():
        namespace, _, name = full_name.rpartition("::")
        operator, _, overload = name.partition(".")
        packet = getattr(_ops.find_namespace(namespace or "aten"), operator)
        found += [getattr(packet, overload)] if overload else packet.op_overloads()
    return [op for op in found if not op._schema.is_mutable]


def rule(names: str, since: int = 0) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        RULES.update(dict.fromkeys(overloads(names), Rule(function, since)))
        return function

    return register


def rules(**functions: Callable[..., Any]) -> None:
    """For those that fit on a line. In a keyword, two underscores stand for the dot before an overload."""
    for name, function in functions.items():
        rule(name.replace("__", "."))(function)


def constant(value: Any, what: str) -> Any:
    """For an attribute, which no run can change."""
    if any(isinstance(item, Value) for item in (value if isinstance(value, list | tuple) else [value])):
        raise Inexpressible(f"its {what} must not depend on a free size")
    return value


def for_each_axis(value: Any, axes: int, what: str) -> list[int]:
    listed = list(value) if isinstance(value, list | tuple) else [value]
    return list(constant(listed * axes if len(listed) == 1 else listed, what))


def int64(g: Builder, x: Any) -> Value:
    return g.cast(x, _C.int64)


def reshaped(g: Builder, x: Value, shape: Any) -> Value:
    """Before opset 14, a 0 in the shape can only mean the input's size there."""
    may_be_empty = isinstance(shape, Value) or any(isinstance(size, Value) or size == 0 for size in shape)
    return g.op("Reshape", x, shape, allowzero=1 if may_be_empty and g.opset >= 14 else None)


def permuted(g: Builder, x: Value, order: Sequence[int]) -> Value:
    return x if list(order) == sorted(order) else g.op("Transpose", x, perm=list(order))


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def unsqueezed(g: Builder, x: Value, *axes: int) -> Value:
    return g.op("Unsqueeze", x, axes=list(axes)) if axes else x


def squeezed(g: Builder, x: Value, *axes: int) -> Value:
    return g.op("Squeeze", x, axes=list(axes)) if axes else x


def filled(g: Builder, shape: Any, value: Any, dtype: Any) -> Value:
    return g.op("Expand", g.cast(value, dtype), shape)
