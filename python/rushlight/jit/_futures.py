"""fork and wait. As in PyTorch outside TorchScript, the function runs at the fork."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class Future(Generic[_T]):
    """What fork returns."""

    def __init__(self, result: _T) -> None:
        self._result = result

    def done(self) -> bool:
        return True

    def wait(self) -> _T:
        return self._result

    value = wait


def fork(func: Callable[..., _T], *args: Any, **kwargs: Any) -> Future[_T]:
    """Calls the function, and keeps its result for `wait`."""
    return Future(func(*args, **kwargs))


def wait(future: Future[_T]) -> _T:
    """The result of a fork."""
    return future.wait()
