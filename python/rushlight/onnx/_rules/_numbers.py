"""Rules for sizes and items, Python's arithmetic on them, and guards. Each is a tensor with no dimensions."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from typing import Any

from ... import _C
from ..._capture import symbols
from .._builder import Builder, Value
from ._pointwise import COMPARISONS, extreme, floor_divide, remainder
from ._table import RULES, Rule, reshaped, rule, rules


def _is_float(x: Any) -> bool:
    return bool(x.dtype.is_floating_point) if isinstance(x, Value) else isinstance(x, float)


def _arithmetic(function: Callable[..., Any], how: str | Callable[..., Value]) -> None:
    def translate(g: Builder, *operands: Any) -> Any:
        if not any(isinstance(x, Value) for x in operands):
            return function(*operands)
        dtype = _C.float64 if g.dtype is _C.float64 or any(map(_is_float, operands)) else _C.int64
        values = [g.cast(x, dtype) for x in operands]
        if how in COMPARISONS.values() and dtype is _C.int64 and values[0].name == values[1].name:
            return function(0, 0)
        return g.op(how, *values) if isinstance(how, str) else how(g, *values)

    RULES[function] = Rule(translate, 0)


_OPERATIONS: dict[Any, Any] = {
    **{getattr(operator, name): compare for name, compare in COMPARISONS.items()},
    operator.add: "Add",
    operator.sub: "Sub",
    operator.mul: "Mul",
    operator.truediv: "Div",
    operator.pow: "Pow",
    operator.neg: "Neg",
    operator.floordiv: floor_divide,
    operator.mod: remainder,
    math.floor: lambda g, x: g.op("Floor", x) if _is_float(x) else x,
    math.ceil: lambda g, x: g.op("Ceil", x) if _is_float(x) else x,
    math.trunc: lambda g, x: x,  # the cast to int64 does it
    symbols.sym_float: lambda g, x: x,
    symbols.sym_max: lambda g, a, b: extreme("Max", g, a, b),
    symbols.sym_min: lambda g, a, b: extreme("Min", g, a, b),
}
for _function, _how in _OPERATIONS.items():
    _arithmetic(_function, _how)


@rule("_assert_scalar")
def _guard(g: Builder, truth: Any, meaning: str) -> None:
    """The user's paths stay out of the file."""
    if isinstance(truth, Value) or not truth:
        g.check(g.cast(truth, _C.bool), re.sub(r' \(File ".*', "", meaning) or "a check of the model")


@rule("_assert_async")
def _assertion(g: Builder, truth: Value, meaning: str = "") -> None:
    _guard(g, reshaped(g, truth, []), meaning)


rule("item _local_scalar_dense")(lambda g, x: reshaped(g, x, []) if x.rank else x)
rules(
    sym_size__int=Builder.size,
    sym_numel=lambda g, x: math.prod(x.shape) if x.is_fixed else g.op("Size", x),
)
