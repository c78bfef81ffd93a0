"""Which call of which submodule made each statement.

An origin is a text with one step for each call on the stack: the module's path from its caller, and how many times that
caller had called it before. "layers.0@0.attention@1." is the second call of `attention` in the first of `layers.0`.
Origins join by concatenation, so a Program that is exported again keeps its own.
"""

from __future__ import annotations

import collections
import contextlib
import json
import threading
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from .. import _C
from ..nn import Module
from ..nn.modules import module as modules
from . import _containers
from ._arguments import arguments_by_name

TAKES, RETURNS = "takes", "returns"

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
    """By path. A module that runs a Program stands for the modules that made that."""
    classes: dict[str, str] = {}
    for path, module in root.named_modules():
        inner = vars(module)["_recorded"].notes.get("classes", {}) if "_recorded" in vars(module) else {}
        classes |= {f"{path}.{name}".strip("."): kind for name, kind in inner.items()}
        classes.setdefault(path, f"{type(module).__module__}.{type(module).__qualname__}")
    return classes


def _note(role: str, tree: Any, **more: Any) -> None:
    values: list[Any] = []

    def found(path: str, value: Any, spec: Any) -> int:
        values.append(value)
        return len(values) - 1

    text = json.dumps({role: _containers.describe(tree, "", found), **more})
    _C._perform("note", values, (), text, None)


class _Frame(NamedTuple):
    prefix: str
    origin: str
    calls: collections.Counter[str]


@contextlib.contextmanager
def tracking(root: Module, preserved: Collection[str]) -> Iterator[None]:
    """A module that is not below its caller counts as part of that caller.

    The calls of those whose paths are `preserved` begin and end with a note of their containers.
    """
    paths = collections.defaultdict(list)
    for path, module in root.named_modules(remove_duplicate=False):
        paths[id(module)].append(path)
    thread, stack = threading.get_ident(), [_Frame("", "", collections.Counter())]
    running: list[Module] = []
    last_left = ""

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
        nonlocal last_left
        if threading.get_ident() == thread and running and running[-1] is module:
            running.pop()
            last_left = stack.pop().origin
            _C._set_origin(stack[-1].origin)

    def note_arguments(module: Module, args: Any, kwargs: Any) -> None:
        if threading.get_ident() == thread:
            _note(TAKES, arguments_by_name(module, args, kwargs), positional=len(args))

    def note_result(module: Module, args: Any, result: Any) -> None:
        if threading.get_ident() == thread:  # the global hooks run first, so the call has been left
            _C._set_origin(last_left)
            _note(RETURNS, result)
            _C._set_origin(stack[-1].origin)

    with contextlib.ExitStack() as hooks:
        hooks.enter_context(modules.register_module_forward_pre_hook(enter))
        hooks.enter_context(modules.register_module_forward_hook(leave, always_call=True))
        for module in {id(m): m for m in map(root.get_submodule, preserved)}.values():
            hooks.enter_context(module.register_forward_pre_hook(note_arguments, with_kwargs=True, prepend=True))
            hooks.enter_context(module.register_forward_hook(note_result))
        yield
