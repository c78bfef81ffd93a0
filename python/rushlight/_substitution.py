"""Tensors that stand in a module's places for a while. A checkpoint puts them back for its second run."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

Change = tuple[dict[str, Any], str, Any]  # a module's registry, a key in it, and the value

_ABSENT = object()


class _Thread(threading.local):
    changes: tuple[Change, ...] = ()


_thread = _Thread()


def in_force() -> tuple[Change, ...]:
    """The changes of this thread's open blocks, the outermost first."""
    return _thread.changes


class substituted:
    """Makes the changes for the length of a block."""

    def __init__(self, changes: Sequence[Change]) -> None:
        self.changes = changes

    def __enter__(self) -> None:
        self.before = [(registry, key, registry.get(key, _ABSENT)) for registry, key, _ in self.changes]
        for registry, key, value in self.changes:
            registry[key] = value
        self.outer = _thread.changes
        _thread.changes = (*self.outer, *self.changes)

    def __exit__(self, *exception: object) -> None:
        _thread.changes = self.outer
        for registry, key, value in self.before:
            if value is _ABSENT:
                registry.pop(key, None)
            else:
                registry[key] = value
