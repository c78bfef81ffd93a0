"""Who answers an ATen call: the innermost mode, then each subclass among its arguments, and then the op itself.

All of this runs beneath autograd. The library's calls come here through showing.py.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .. import _C, _ops
from .._C import Tensor


class _Thread(threading.local):
    def __init__(self) -> None:
        self.modes: list[Any] = []  # innermost last


_thread = _Thread()

# ---- The stack of modes


def modes() -> list[Any]:
    return list(_thread.modes)


def set_modes(stack: Iterable[Any]) -> list[Any]:
    """Returns the stack before."""
    before = _thread.modes
    now = _thread.modes = list(stack)
    _C._set_dispatch_modes(bool(now), any(getattr(mode, "_hides_values", False) for mode in now))
    return before


@contextlib.contextmanager
def only_modes(stack: Iterable[Any]) -> Iterator[list[Any]]:
    """Within the block these are in force, and no others."""
    before = set_modes(stack)
    try:
        yield before
    finally:
        set_modes(before)


# ---- Answering


def tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    """Among an operator's arguments or results, which hold lists but nothing deeper."""
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, (list, tuple)):
            yield from (item for item in value if isinstance(item, Tensor))


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, dict):
        return {name: map_tensors(function, item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [map_tensors(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def _dispatchers(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """One tensor of each class that has a __torch_dispatch__: from left to right, but subclasses before their bases."""
    found: list[Any] = []
    for t in filter(_C._has_dispatch, tensors_in((*args, *kwargs.values()))):
        if all(type(t) is not type(other) for other in found):
            found.insert(next((i for i, other in enumerate(found) if isinstance(t, type(other))), len(found)), t)
    return found


def dispatch(overload: _ops.OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A mode or a subclass runs with no __torch_function__ in force, and a mode with only those outside it."""
    return _C._disabled_torch_function_impl(_answer, (), (overload, args, kwargs))


def _handler(asker: Any, owner: Any, overload: _ops.OpOverload) -> Callable[..., Any]:
    """Its __torch_dispatch__, unless a custom op has a rule for its class. That gets `owner` first."""
    rule = overload._dispatch_rule(type(asker))
    return functools.partial(rule, owner) if rule else asker.__torch_dispatch__


def _answer(overload: _ops.OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    dispatchers = _dispatchers(args, kwargs)
    types = tuple(map(type, dispatchers))
    stack = _thread.modes
    if not stack and not dispatchers:
        return overload._implementation(*args, **kwargs)
    if stack:
        set_modes(stack[:-1])
        try:
            result = _handler(stack[-1], stack[-1], overload)(overload, types, args, kwargs)
        finally:
            set_modes(stack)
        if result is not NotImplemented:
            return result
    for t in dispatchers:
        result = _handler(t, type(t), overload)(overload, types, args, kwargs)
        if result is not NotImplemented:
            return result
    askers = [type(asker).__name__ for asker in (*stack[-1:], *dispatchers)]
    raise TypeError(f"Multiple dispatch failed for 'torch.ops.{overload}': all of {askers} returned NotImplemented")
