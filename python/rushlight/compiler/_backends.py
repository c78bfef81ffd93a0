"""Back ends by name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C
from ._errors import InvalidBackend

Backend = Callable[..., Callable[..., Any]]  # from a GraphModule and example inputs, to what runs in its place


def eager(gm: Any, example_inputs: Any) -> Callable[..., Any]:
    """Runs the graph as it is."""
    return gm.forward


def inductor(gm: Any, example_inputs: Any) -> Callable[..., Any]:
    """Runs the graph with Rushlight's own compiler."""
    return lambda *args: _C._call_compiled(gm.forward, args, {}, False)


# Given one of these names, compile makes no FX graph. The functions are for a user's back end to pass its graph on to.
BUILT_IN: dict[str, Backend] = {"aot_eager": inductor, "eager": eager, "inductor": inductor}

_backends = dict(BUILT_IN)
_tags: dict[str, Sequence[str]] = {"aot_eager": ["debug"], "eager": ["debug"], "inductor": []}
_default: str | Backend = "inductor"


def register_backend(compiler_fn: Any = None, name: str | None = None, tags: Sequence[str] = ()) -> Any:
    """Lets compile find a back end by `name`, which is the function's own by default. It can be a decorator."""
    if compiler_fn is None:
        return functools.partial(register_backend, name=name, tags=tags)
    if not callable(compiler_fn):
        raise TypeError(f"register_backend: expected a function, not {type(compiler_fn).__name__}")
    name = name or compiler_fn.__name__
    if name in _backends:
        raise AssertionError(f"register_backend: there is already a back end named {name!r}")
    _backends[name], _tags[name] = compiler_fn, tuple(tags)
    return compiler_fn


def _installed() -> dict[str, Any]:
    """Those that packages offer as entry points."""
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="torch_dynamo_backends")}


def list_backends(exclude_tags: Sequence[str] | None = ("debug", "experimental")) -> list[str]:
    """The names that compile takes as `backend`."""
    return sorted(
        name for name in {*_backends, *_installed()} if set(_tags.get(name, ())).isdisjoint(exclude_tags or ())
    )


def lookup_backend(compiler_fn: str | Backend) -> Backend:
    """The back end with that name. A function is returned as it is."""
    if callable(compiler_fn):
        return compiler_fn
    if not isinstance(compiler_fn, str):
        raise InvalidBackend(f"compile: the backend must be a name or a function, not {compiler_fn!r}")
    if compiler_fn not in _backends and (point := _installed().get(compiler_fn)):
        _backends.setdefault(compiler_fn, point.load())
    if compiler_fn not in _backends:
        known = ", ".join(list_backends(None))
        raise InvalidBackend(f"compile: the backend must be one of {known}, or a function, not {compiler_fn!r}")
    return _backends[compiler_fn]


def set_default_backend(backend: str | Backend | None) -> None:
    """Chooses what later calls of compile use when they are given no back end. None means the built-in one."""
    global _default
    lookup_backend(backend or "inductor")
    _default = backend or "inductor"


def get_default_backend() -> str | Backend:
    """What compile uses when it is given no back end."""
    return _default
