"""set_stance: how compiled functions behave for a while, on every thread."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _C
from ._backends import Backend, lookup_backend

_NAMES = "default force_eager eager_on_recompile fail_on_recompile eager_then_compile aot_eager_then_compile".split()


class Stance(NamedTuple):
    name: str
    backend: str | Backend | None


DEFAULT = current = Stance("default", None)


def _take(stance: Stance) -> Stance:
    global current
    if _C._is_recording() or _C._is_compiling():
        raise RuntimeError("set_stance can't be called inside a compiled function")
    before, current = current, DEFAULT if stance == DEFAULT else stance
    return before


class set_stance:
    """Acts at once. It can also be a `with` block or a decorator, which then put the earlier stance back.

    default              compile as usual, with `force_backend` in place of each function's own if it is given
    force_eager          run every compiled function as plain Python
    eager_on_recompile   do that for a call that would need compiling
    fail_on_recompile    raise for such a call
    eager_then_compile   run a function's first call as plain Python; aot_eager_then_compile is the same

    `skip_guard_eval_unsafe` has nothing to skip, since no call is matched by guards.
    """

    def __init__(
        self, stance: str = "default", *, skip_guard_eval_unsafe: bool = False, force_backend: Any = None
    ) -> None:
        if stance not in _NAMES:
            raise RuntimeError(f"set_stance: the stance must be one of {', '.join(_NAMES)}, not {stance!r}")
        if force_backend is not None:
            lookup_backend(force_backend)
            if stance != "default":
                raise RuntimeError("set_stance: force_backend goes only with the default stance")
        self._stance = Stance(stance, force_backend)
        self._before = _take(self._stance)

    def __enter__(self) -> None:
        _take(self._stance)

    def __exit__(self, *exception: object) -> None:
        _take(self._before)

    def __call__(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        _take(self._before)

        @functools.wraps(fn)
        def under_stance(*args: Any, **kwargs: Any) -> Any:
            with set_stance(self._stance.name, force_backend=self._stance.backend):
                return fn(*args, **kwargs)

        return under_stance
