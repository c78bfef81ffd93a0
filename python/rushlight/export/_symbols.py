"""Sizes and items that a model reads while it is exported.

Arithmetic on one is recorded. Anything that needs a plain number records a guard on what it got.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .. import _C

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _apply(how: str, left: Any, right: Any, meaning: str) -> Any:
    return _C._symbol_arithmetic(how, left, right, meaning if len(meaning) < 200 else "an expression")


class Symbol:
    __slots__ = ("_meaning", "_number", "_value")

    def __init__(self, number: _C.Tensor, value: Any, meaning: str) -> None:
        self._number, self._value, self._meaning = number, value, meaning

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that isinstance(size, int) holds, though C sees no int whose value it could take unnoticed."""
        return type(self._value)

    def _pinned(self) -> Any:
        _C._guard(self == self._value, f"{self._meaning} is {self._value}")
        return self._value

    def __bool__(self) -> bool:
        _C._guard(self != 0 if self._value else self == 0, f"{self._meaning} is {bool(self._value)}")
        return bool(self._value)

    def __int__(self) -> int:
        return int(self._pinned())

    def __float__(self) -> float:
        return float(self._pinned())

    def __hash__(self) -> int:
        return hash(self._pinned())

    def __getattr__(self, name: str) -> Any:
        """What else a number has, such as bit_length()."""
        if name.startswith("_") or not hasattr(self._value, name):
            raise AttributeError(f"a size has no attribute '{name}'")
        return getattr(self._pinned(), name)

    def __format__(self, spec: str) -> str:
        return format(self._pinned(), spec) if spec else self._meaning

    def __round__(self, digits: int | None = None) -> Any:
        """A half goes to the even neighbour."""
        if digits is not None:
            return round(self._pinned(), digits)
        number: Any = self
        below = math.floor(number)
        return below + (number - below > 0.5) + (number - below == 0.5) * (below % 2)

    def __pos__(self) -> Symbol:
        return self

    def __abs__(self) -> Any:
        return sym_max(self, -self)  # type: ignore[operator]

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __repr__(self) -> str:
        return self._meaning

    def __deepcopy__(self, memo: Any) -> Symbol:
        return self


def _binary(how: str, sign: str, reflected: bool) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        left, right = (other, self) if reflected else (self, other)
        return NotImplemented if isinstance(other, _C.Tensor) else _apply(how, left, right, f"({left} {sign} {right})")

    return method


def _unary(how: str) -> Callable[[Any], Any]:
    return lambda self: _apply(how, self, 0, f"{how}({self})")


for _how, _sign in {**_OPERATORS, **_COMPARISONS}.items():
    setattr(Symbol, f"__{_how}__", _binary(_how, _sign, False))
for _how, _sign in _OPERATORS.items():
    setattr(Symbol, f"__r{_how}__", _binary(_how, _sign, True))
for _how in ("neg", "floor", "ceil", "trunc"):
    setattr(Symbol, f"__{_how}__", _unary(_how))


class SymInt(Symbol):
    __slots__ = ()

    def __index__(self) -> int:
        return self._pinned()


def _on_pinned(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(self._pinned(), name)(
        *(int(n) if isinstance(n, Symbol) else n for n in others)
    )


for _how in ("and", "or", "xor", "lshift", "rshift"):
    for _name in (f"__{_how}__", f"__r{_how}__"):
        setattr(SymInt, _name, _on_pinned(_name))


class SymFloat(Symbol):
    __slots__ = ()


class SymBool(Symbol):
    __slots__ = ()

    def __and__(self, other: Any) -> Any:
        return sym_min(self, other) != 0

    def __or__(self, other: Any) -> Any:
        return sym_max(self, other) != 0

    __rand__, __ror__ = __and__, __or__


def symbol(number: _C.Tensor, value: Any, meaning: str) -> Symbol:
    return {int: SymInt, float: SymFloat, bool: SymBool}[type(value)](number, value, meaning)


def sym_max(a: Any, b: Any) -> Any:
    return _apply("max", a, b, f"max({a}, {b})")


def sym_min(a: Any, b: Any) -> Any:
    return _apply("min", a, b, f"min({a}, {b})")


def sym_int(a: Any) -> Any:
    return _apply("trunc", a, 0, f"int({a})")


def sym_float(a: Any) -> Any:
    return _apply("float", a, 0, f"float({a})")


def sym_not(a: Any) -> Any:
    return a == 0
