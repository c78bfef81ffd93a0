"""`patch`, for the modules that hold settings."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any


def patcher(module_name: str, takes_any_name: bool = False) -> Callable[..., Any]:
    """`takes_any_name` is for a module that stands in for most of PyTorch's settings."""

    @contextlib.contextmanager
    def patch(*args: Any, **changes: Any) -> Iterator[None]:
        """Changes settings for a block or a decorated function: by keyword, by a dict, or by a name and a value."""
        module = sys.modules[module_name]
        changes = {**(dict([args]) if len(args) == 2 else dict(*args)), **changes}
        if takes_any_name:
            changes = {name: value for name, value in changes.items() if name in vars(module)}
        before = {name: getattr(module, name) for name in changes}
        vars(module).update(changes)
        try:
            yield
        finally:
            vars(module).update(before)

    return patch
