"""Questions about sizes that may be symbols, for code that must also run while it is exported."""

from __future__ import annotations

from typing import Any

from ... import _C
from ..._capture.symbols import Symbol, is_known

__all__ = [
    "guard_or_false",
    "guard_or_true",
    "guard_size_oblivious",
    "has_free_symbols",
    "is_concrete_int",
    "statically_known_false",
    "statically_known_true",
]


def statically_known_true(x: Any) -> bool:
    """Whether it holds for all inputs, as far as the checks so far tell. This adds no guard."""
    return is_known(x)


def statically_known_false(x: Any) -> bool:
    """Whether it fails for all inputs, as far as the checks so far tell. This adds no guard."""
    return is_known(x == 0)


def guard_or_false(a: Any) -> bool:
    """bool(a); but False, in the place of an error, where that depends on data that no check has decided."""
    return is_known(a) if _C._depends_on_data(a) else bool(a)


def guard_or_true(a: Any) -> bool:
    """bool(a); but True, in the place of an error, where that depends on data that no check has decided."""
    return not is_known(a == 0) if _C._depends_on_data(a) else bool(a)


def guard_size_oblivious(expr: Any) -> bool:
    """bool(expr). No size is assumed to be other than 0 or 1, so a check must have decided one that depends on data."""
    return bool(expr)


def is_concrete_int(a: Any) -> bool:
    """Whether it is a plain integer."""
    return isinstance(a, int) and not isinstance(a, Symbol)


def has_free_symbols(val: Any) -> bool:
    """Whether a number, a tensor's shape, or a sequence of those has a symbol."""
    if isinstance(val, _C.Tensor | tuple | list):
        return any(map(has_free_symbols, val.shape if isinstance(val, _C.Tensor) else val))
    return isinstance(val, Symbol)
