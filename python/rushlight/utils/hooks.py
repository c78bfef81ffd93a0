from __future__ import annotations

import itertools
from typing import Any

__all__ = ["RemovableHandle"]

_ids = itertools.count()


class RemovableHandle:
    """Stands for one entry of a table of hooks, whose key is `id`."""

    _extras: Any = ()

    def __init__(self, hooks: dict[int, Any], *, extra_dict: Any = None) -> None:
        """`extra_dict` is one or more tables that use the same key."""
        self._hooks = hooks
        self._extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or ()
        self.id = next(_ids)
        while self.id in hooks:  # a table that was unpickled brings ids of its own
            self.id = next(_ids)

    def remove(self) -> None:
        """Takes the hook off. A second call does nothing."""
        for table in self._hooks, *self._extras:
            table.pop(self.id, None)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._hooks, self.id, tuple(self._extras)

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):  # pickles of the attributes exist too
            vars(self).update(state)
        else:
            self._hooks, self.id = state[:2]
            self._extras = state[2] if len(state) > 2 else ()

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
