"""Values that arrive later, perhaps from another thread."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from . import _values

__all__ = ["Future", "collect_all", "wait_all"]

T = TypeVar("T")
S = TypeVar("S")


class Future(Generic[T]):
    """A result or an exception, set once. Callbacks run in order, on the thread that sets it."""

    def __init__(self, *, devices: Sequence[Any] | None = None) -> None:
        for device in devices or ():
            _values._require_cpu(device)
        self._lock = threading.Lock()
        self._done = threading.Event()
        self._callbacks: list[Callable[[Future[T]], Any]] = []
        self._result: Any = None
        self._error: BaseException | None = None

    def done(self) -> bool:
        """Whether it has a result or an exception."""
        return self._done.is_set()

    def wait(self) -> T:
        """Blocks until it is done, and then is `value()`."""
        self._done.wait()
        return self.value()

    def value(self) -> T:
        """Returns the result, or raises the exception, of a future that is done."""
        if not self.done():
            raise RuntimeError("value: the future is not done yet; use wait()")
        if self._error is not None:
            raise self._error
        return self._result

    def set_result(self, result: T) -> None:
        """Completes the future, and runs its callbacks."""
        self._complete(result, None)

    def set_exception(self, result: BaseException) -> None:
        """Completes the future with an exception for `wait` to raise."""
        if not isinstance(result, BaseException):
            raise TypeError(f"set_exception: expected an exception, not {type(result).__name__}")
        self._complete(None, result)

    def _complete(self, result: Any, error: BaseException | None) -> None:
        with self._lock:
            if self.done():
                raise RuntimeError("a Future can only be marked completed once")
            self._result, self._error = result, error
            self._done.set()
            callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            self._notify(callback)

    def _notify(self, callback: Callable[[Future[T]], Any]) -> None:
        try:
            callback(self)
        except Exception:
            logging.getLogger(__name__).exception("a callback of a Future raised")

    def add_done_callback(self, callback: Callable[[Future[T]], None]) -> None:
        """Calls `callback(self)` once it is done. What that raises is only logged."""
        with self._lock:
            if not self.done():
                self._callbacks.append(callback)
                return
        self._notify(callback)

    def then(self, callback: Callable[[Future[T]], S]) -> Future[S]:
        """A future of `callback(self)`. An exception of the callback's becomes a RuntimeError there."""
        following: Future[S] = Future()

        def run(finished: Future[T]) -> None:
            try:
                result = callback(finished)
            except Exception as error:
                failure = RuntimeError(f"a callback of a Future raised {type(error).__name__}: {error}")
                failure.__cause__ = error
                following.set_exception(failure)
            else:
                following.set_result(result)

        self.add_done_callback(run)
        return following

    def __reduce__(self) -> Any:
        raise RuntimeError("a Future can't be pickled or copied")


def collect_all(futures: Sequence[Future[Any]]) -> Future[list[Future[Any]]]:
    """A future of the list of these, which is done when all of them are, or when one fails."""
    members, lock = list(futures), threading.Lock()
    collected: Future[list[Future[Any]]] = Future()
    left = len(members)

    def count(finished: Future[Any]) -> None:
        nonlocal left
        with lock:
            completes = left == 1 or (left > 0 and finished._error is not None)
            left = 0 if completes else left - 1
        if completes:
            collected._complete(members, finished._error)

    for future in members:
        future.add_done_callback(count)
    if not members:
        collected.set_result(members)
    return collected


def wait_all(futures: Sequence[Future[Any]]) -> list[Any]:
    """The results of all of these, or the first exception."""
    return [future.wait() for future in collect_all(futures).wait()]
