"""fork and wait. As in PyTorch outside TorchScript, the function runs at the fork."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ..futures import Future as Future

_T = TypeVar("_T")


def fork(func: Callable[..., _T], *args: Any, **kwargs: Any) -> Future[_T]:
    """Calls the function, and keeps its result for `wait`."""
    future: Future[_T] = Future()
    future.set_result(func(*args, **kwargs))
    return future


def wait(future: Future[_T]) -> _T:
    """The result of a fork."""
    return future.wait()
