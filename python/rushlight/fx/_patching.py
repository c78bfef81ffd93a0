"""What a trace replaces while it runs: Module's call and lookup, and the functions that are to stay single nodes."""

from __future__ import annotations

import builtins
import contextlib
import functools
import sys
from collections.abc import Callable, Collection
from typing import Any

from ..nn.modules.module import Module
from ._source import WRAPPED_NAMES
from .proxy import proxies_in

_ABSENT = object()
_wrapped_fns_to_patch: dict[tuple[int, str], dict[str, Any]] = {}  # a module's globals, by their id and a name


def wrap(fn_or_name: Any) -> Any:
    """Makes calls of a function, under this name in the caller's module, single nodes. It can be a decorator."""
    name = fn_or_name if isinstance(fn_or_name, str) else getattr(fn_or_name, "__name__", None)
    if name is None or not (isinstance(fn_or_name, str) or callable(fn_or_name)):
        raise RuntimeError(f"fx.wrap: expected a function or its name, not {type(fn_or_name).__name__}")
    caller = sys._getframe(1)
    if caller.f_code.co_name != "<module>":
        raise NotImplementedError("fx.wrap must be called at the top level of a module")
    _wrapped_fns_to_patch[id(caller.f_globals), name] = caller.f_globals
    return fn_or_name


def _create_wrapped_func(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def as_one_node(*args: Any, **kwargs: Any) -> Any:
        if not (proxies := proxies_in((args, kwargs))):
            return function(*args, **kwargs)
        result = proxies[0].tracer.create_proxy("call_function", function, args, kwargs)
        result.node.meta["is_wrapped"] = True
        return result

    return as_one_node


def _restore_fast_lookup(kind: type[Module]) -> None:
    """Python gives every subclass its slow lookup when a class's __getattr__ is assigned, and never takes it back."""
    kind._use_fast_lookup()
    for subclass in kind.__subclasses__():
        _restore_fast_lookup(subclass)


class _Patcher(contextlib.ExitStack):
    """Undoes its changes when its block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._visited: set[int] = set()
        self._replacements: set[int] = set()

    def patch(self, frame_dict: dict[str, Any], name: str, new_fn: Any, deduplicate: bool = True) -> None:
        before = frame_dict.get(name, _ABSENT)
        if deduplicate and id(before) in self._replacements:
            return
        self._replacements.add(id(new_fn))
        frame_dict[name] = new_fn
        if before is _ABSENT:
            self.callback(frame_dict.pop, name)
        else:
            self.callback(frame_dict.__setitem__, name, before)

    def patch_method(self, cls: type, name: str, new_fn: Any, deduplicate: bool = True) -> None:
        before = vars(cls).get(name, _ABSENT)
        if deduplicate and id(before) in self._replacements:
            return
        self._replacements.add(id(new_fn))
        setattr(cls, name, new_fn)
        if name == "__getattr__" and issubclass(cls, Module):
            self.callback(_restore_fast_lookup, cls)
        if before is _ABSENT:
            self.callback(delattr, cls, name)
        else:
            self.callback(setattr, cls, name, before)

    def visit_once(self, thing: Any) -> bool:
        is_new = id(thing) not in self._visited
        self._visited.add(id(thing))
        return is_new


def _patch_wrapped_functions(patcher: _Patcher) -> None:
    for (_, name), scope in list(_wrapped_fns_to_patch.items()):
        if (function := scope.get(name, getattr(builtins, name, None))) is not None:
            patcher.patch(scope, name, _create_wrapped_func(function))


def _autowrap_check(patcher: _Patcher, frame_dict: dict[str, Any], function_ids: Collection[int]) -> None:
    """Wraps the globals that are among the functions, and those that a GraphModule's code had wrapped."""
    if patcher.visit_once(frame_dict):
        wrapped = frame_dict.get(WRAPPED_NAMES, ())
        for name, value in list(frame_dict.items()):
            if name in wrapped or (id(value) in function_ids and not name.startswith("_")):
                patcher.patch(frame_dict, name, _create_wrapped_func(value))
