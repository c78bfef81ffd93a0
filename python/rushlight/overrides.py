"""The __torch_function__ protocol, by which a Tensor subclass or any other class takes over the calls that it is in."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from . import _C

__all__ = [
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
]


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    return any(map(_C._overrides, relevant_args))


def has_torch_function_unary(value: Any) -> bool:
    return _C._overrides(value)


def has_torch_function_variadic(*values: Any) -> bool:
    return has_torch_function(values)


def is_tensor_like(inp: Any) -> bool:
    return hasattr(type(inp), "__torch_function__")


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Asks one argument of each class, from left to right but subclasses before their bases, until one answers."""
    askers: list[Any] = []
    for value in filter(_C._overrides, relevant_args):
        if all(type(value) is not type(other) for other in askers):
            place = next((i for i, other in enumerate(askers) if isinstance(value, type(other))), len(askers))
            askers.insert(place, value)
    types = tuple(map(type, askers))
    for value in askers:
        if (result := value.__torch_function__(public_api, types, args, kwargs)) is not NotImplemented:
            return result
    name = getattr(public_api, "__name__", public_api)
    raise TypeError(f"{name}: no __torch_function__ of {[kind.__name__ for kind in types]} implements it")


def _dispatch(function: Callable[..., Any], values: tuple[Any, ...], keywords: tuple[str, ...] | None) -> Any:
    """From C. The last of the values belong to the keywords."""
    count = len(values) - len(keywords or ())
    inner = (item for value in values if isinstance(value, (tuple, list)) for item in value)
    named = dict(zip(keywords or (), values[count:], strict=True))
    return handle_torch_function(function, (*values, *inner), *values[:count], **named)


def _dispatch_method(name: str, self: Any, args: tuple[Any, ...] | None, kwargs: dict[str, Any] | None) -> Any:
    return handle_torch_function(getattr(_C.Tensor, name), [self], self, *args or (), **kwargs or {})
