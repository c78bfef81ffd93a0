"""Which call of which submodule made each statement.

An origin is a text with one step for each call on the stack: the module's path from its caller, and how many times that
caller had called it before. "layers.0@0.attention@1." is the second call of `attention` in the first of `layers.0`.
Origins join by concatenation, so a Program that is exported again keeps its own.
"""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from .. import _C
from ..nn import Module
from ..nn.modules import module as modules

Call = tuple[str, int]  # a module's path from the root, and which call of it this is


def calls_in(origin: str | None) -> list[Call]:
    calls, path = [], []
    for part in (origin or "").split(".")[:-1]:
        name, _, number = part.partition("@")
        path.append(unquote(name))
        if number.isdecimal():
            calls.append((".".join(path), int(number)))
    return calls


def _step(path: str, number: int) -> str:
    return f"{path.replace('%', '%25').replace('@', '%40')}@{number}."


def _key(call: Call) -> str:
    return f"{call[0]}@{call[1]}" if call[1] else call[0]


def module_stack(origin: str | None, classes: dict[str, str]) -> dict[str, tuple[str, str]]:
    """The origin as a node's meta["nn_module_stack"]."""
    return {f"L__self__{_key(call)}": (call[0], classes.get(call[0], "")) for call in [("", 0), *calls_in(origin)]}


def origin_of(stack: dict[str, tuple[str, str]]) -> str:
    """The inverse of module_stack."""
    origin, prefix = "", ""
    for key, (path, _) in stack.items():
        if path and path.startswith(prefix):
            number = key.rpartition(f"{path}@")[2]
            origin += _step(path.removeprefix(prefix), int(number) if number.isdecimal() else 0)
            prefix = f"{path}."
    return origin


def classes_in(root: Module) -> dict[str, str]:
    return {
        path: vars(module).get("_exported_class") or f"{type(module).__module__}.{type(module).__qualname__}"
        for path, module in root.named_modules()
    }


class _Frame(NamedTuple):
    prefix: str
    origin: str
    calls: collections.Counter[str]


@contextlib.contextmanager
def tracking(root: Module) -> Iterator[None]:
    """A module that is not below its caller counts as part of that caller."""
    paths = collections.defaultdict(list)
    for path, module in root.named_modules(remove_duplicate=False):
        paths[id(module)].append(path)
    thread, stack = threading.get_ident(), [_Frame("", "", collections.Counter())]
    running: list[Module] = []

    def enter(module: Module, args: Any) -> None:
        if threading.get_ident() != thread:
            return
        frame = caller = stack[-1]
        below = [path for path in paths.get(id(module), ()) if path and path.startswith(caller.prefix)]
        if below:
            path = min(below, key=lambda path: caller.calls[path])
            step = _step(path.removeprefix(caller.prefix), caller.calls[path])
            caller.calls[path] += 1
            frame = _Frame(f"{path}.", caller.origin + step, collections.Counter())
        stack.append(frame)
        running.append(module)
        _C._set_origin(frame.origin)

    def leave(module: Module, args: Any, result: Any) -> None:
        if threading.get_ident() == thread and running and running[-1] is module:
            running.pop()
            stack.pop()
            _C._set_origin(stack[-1].origin)

    with (
        modules.register_module_forward_pre_hook(enter),
        modules.register_module_forward_hook(leave, always_call=True),
    ):
        yield
