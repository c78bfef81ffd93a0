"""What code tells TorchScript about its types, as it behaves in Python."""

from __future__ import annotations

import builtins
import types
import typing
from typing import Any, NamedTuple, TypeVar

_T = TypeVar("_T")


class Attribute(NamedTuple):
    """An attribute with its type. A scripted module holds just the value."""

    value: Any
    type: Any


def annotate(the_type: Any, the_value: _T) -> _T:
    """Returns the value."""
    return the_value


def ignore(drop: Any = False) -> Any:
    """A decorator, with or without parentheses, for code that is to stay Python. All code does."""
    return drop if callable(drop) else lambda fn: fn


def isinstance(obj: Any, target_type: Any) -> bool:
    """Python's isinstance, which also looks inside containers for a type such as List[int]."""
    origin, parts = typing.get_origin(target_type), typing.get_args(target_type)
    if origin in (typing.Union, types.UnionType) or type(target_type) is tuple:
        return any(isinstance(obj, choice) for choice in parts or target_type)
    if target_type is Any or not builtins.isinstance(obj, origin or target_type):
        return target_type is Any
    if not parts:
        return True
    if origin is dict:
        return all(isinstance(key, parts[0]) and isinstance(value, parts[1]) for key, value in obj.items())
    if origin is tuple and parts[-1] is not ...:
        return len(obj) == len(parts) and all(map(isinstance, obj, parts))
    return all(isinstance(item, parts[0]) for item in obj)
