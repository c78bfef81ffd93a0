"""torch.compile, and the functions around it. docs/compile.md says what each argument means here."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from .. import _C
from ._backends import (
    get_default_backend as get_default_backend,
    list_backends as list_backends,
    set_default_backend as set_default_backend,
)
from ._compile import compile as compile
from ._explain import explain as explain
from ._stance import set_stance as set_stance

__all__ = [
    "compile",
    "disable",
    "explain",
    "get_default_backend",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "list_backends",
    "reset",
    "set_default_backend",
    "set_stance",
]

# So that a child finds no other thread in the middle of a flush.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_C._flush_every_trace, after_in_child=_C._forget_other_watchers)


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Calls of `fn` run eagerly, with all that they call unless that is itself compiled. `reason` is for readers."""
    if fn is None:
        return functools.partial(disable, recursive=recursive, reason=reason)
    if not callable(fn):
        raise TypeError(f"compiler.disable: expected a function, not {type(fn).__name__}")
    if isinstance(fn, _C._ModuleBase):
        from ._module import OptimizedModule

        return OptimizedModule(fn, _disable_function)
    if isinstance(fn, type):
        fn.__call__ = disable(fn.__call__)  # type: ignore[method-assign]
        return fn
    return _disable_function(fn)


def _disable_function(fn: Any) -> Any:
    @functools.wraps(fn, updated=() if isinstance(fn, _C._ModuleBase) else functools.WRAPPER_UPDATES)
    def disabled(*args: Any, **kwargs: Any) -> Any:
        return _C._call_disabled(fn, args, kwargs)

    return disabled


def is_exporting() -> bool:
    """Whether this code is running under export."""
    return _C._is_exporting()


def is_dynamo_compiling() -> bool:
    """Whether this code is running under compile or export."""
    return _C._is_recording() or _C._is_compiling()


def is_compiling() -> bool:
    """True inside a compiled function, and while exporting."""
    return _C._is_recording() or _C._is_compiling() or _C._is_exporting()


def reset() -> None:
    """Forgets every plan, every recording, and what users' back ends have made."""
    _C._reset_compiler()
    for name in ("_replay", "_graphs"):
        if loaded := sys.modules.get(f"{__name__}.{name}"):
            loaded.reset()
