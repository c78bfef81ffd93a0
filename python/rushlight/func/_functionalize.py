"""functionalize. rushlight/_aten/functional.py does the work."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def functionalize(func: Callable[..., Any], *, remove: str = "mutations") -> Callable[..., Any]:
    """A function with the same effect that, as make_fx or a dispatch mode sees it, writes nothing in place.

    An argument that it changes gets one copy_ at the end. With `remove="mutations_and_views"`, views become copies too.
    """
    from .._aten.functional import call_without_writes

    if remove not in ("mutations", "mutations_and_views"):
        raise RuntimeError(f"functionalize: remove must be 'mutations' or 'mutations_and_views', not {remove!r}")

    @functools.wraps(func)
    def functional(*args: Any, **kwargs: Any) -> Any:
        return call_without_writes(functools.partial(func, *args, **kwargs), copies=remove != "mutations")

    return functional
