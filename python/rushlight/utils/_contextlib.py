"""A base for context managers that are also decorators."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .._decorate import decorate


def context_decorator(ctx: Any, func: Callable[..., Any]) -> Callable[..., Any]:
    """Runs `func` inside a context manager, or inside a new one from `ctx()` on each call."""
    return decorate(SimpleNamespace(clone=(lambda: ctx) if hasattr(ctx, "__enter__") else ctx), func)


class _DecoratorContextManager:
    """A subclass whose `__init__` takes arguments also defines `clone`."""

    def __call__(self, orig_func: Callable[..., Any]) -> Callable[..., Any]:
        return decorate(self, orig_func)

    def clone(self) -> Any:
        return type(self)()


class _NoParamDecoratorContextManager(_DecoratorContextManager):
    """One that can decorate without parentheses."""

    def __new__(cls, orig_func: Any = None) -> Any:
        return super().__new__(cls) if orig_func is None else cls()(orig_func)
