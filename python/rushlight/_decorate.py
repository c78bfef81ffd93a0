"""A grad mode as a decorator. The context managers themselves are in C."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any


def decorate(manager: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """Each call gets a manager of its own, so recursion and threads don't disturb one another."""
    if not callable(function):
        raise TypeError(f"{type(manager).__name__} can decorate only a function, not {function!r}")
    if inspect.isgeneratorfunction(function):

        @functools.wraps(function)
        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from _resumed_under(manager, function(*args, **kwargs)))

        return generate

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with manager.clone():
            return function(*args, **kwargs)

    return call


def _resumed_under(manager: Any, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """The mode holds while the generator runs, and not while it is suspended."""
    resume: Callable[[Any], Any] = generator.send
    message: Any = None
    while True:
        try:
            with manager.clone():
                item = resume(message)
        except StopIteration as stop:
            return stop.value
        try:
            resume, message = generator.send, (yield item)
        except GeneratorExit:
            with manager.clone():
                generator.close()
            raise
        except BaseException as error:
            resume, message = generator.throw, error
