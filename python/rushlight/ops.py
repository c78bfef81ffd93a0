"""torch.ops.NAMESPACE.NAME: the operators that torch.library has defined."""

from __future__ import annotations

from typing import Any

from . import library as _library
from ._loading import lacking as _lacking


class _Namespace:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> Any:
        op = _library._ops.get(f"{self.__name__}::{name}")
        if op is None or not op._rules.keys() & {"kernel", "composition"}:
            raise _lacking(f"torch.ops.{self.__name__}.{name}")
        return op


def __getattr__(name: str) -> _Namespace:
    if name.startswith("__"):
        raise _lacking(f"torch.ops.{name}")
    return _Namespace(name)
