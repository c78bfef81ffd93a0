"""The table of decompositions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from .._rules._table import overloads

_F = TypeVar("_F", bound=Callable[..., Any])

DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}


def decomposes(names: str) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        def for_overload(op: Any) -> Callable[..., Any]:
            return lambda *args, **kwargs: function(*op._schema.bind(args, kwargs))

        DECOMPOSITIONS.update({op: for_overload(op) for op in overloads(names)})
        return function

    return register
