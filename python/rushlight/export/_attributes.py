"""The Python state that a module can reach: its attributes, and those of its containers and plain objects.

Export runs the model's own code, which may fill a cache or count a step. Those changes are found here, and undone.
"""

from __future__ import annotations

import collections
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._C import Tensor
from ..nn import Module

_NAMESPACES = ("SimpleNamespace", "Namespace")


class _Slots:
    """An object's __slots__, as a dict."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        members = (m for kind in type(owner).__mro__ for m in vars(kind).values())
        self.names = [m.__name__ for m in members if type(m).__name__ == "member_descriptor"]

    def items(self) -> list[tuple[str, Any]]:
        return [(name, getattr(self.owner, name)) for name in self.names if hasattr(self.owner, name)]

    def clear(self) -> None:
        for name, _ in self.items():
            object.__delattr__(self.owner, name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self.owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        object.__setattr__(self.owner, name, value)


def _holders_in(value: Any) -> Iterator[Any]:
    """The standard library's other objects, such as loggers, files and queues, are shared with more than the model."""
    kind = type(value)
    if isinstance(value, dict | list | tuple | set | collections.deque):
        yield value
    is_standard = kind.__module__.partition(".")[0] in sys.stdlib_module_names and kind.__name__ not in _NAMESPACES
    if (is_standard and not isinstance(value, Module)) or isinstance(value, Tensor | type):
        return
    if hasattr(kind, "__slots__"):
        yield _Slots(value)
    if any("__dict__" in vars(base) for base in kind.__mro__):  # a C type may have a dict and not show it
        yield object.__getattribute__(value, "__dict__")


def _entries(holder: Any) -> list[tuple[Any, Any]]:
    return list(holder.items() if isinstance(holder, dict | _Slots) else enumerate(holder))


def _label(key: Any) -> str:
    return str(key).replace(".", "_") or "_" if isinstance(key, str | int) else type(key).__name__


def _whole(t: Tensor) -> Tensor:
    return t if t._base is None else t._base


class Replacement(NamedTuple):
    """A place that held one tensor, and holds another."""

    name: str
    holder: Any
    key: Any
    before: Tensor
    after: Tensor


class Snapshot:
    def __init__(self, root: Any) -> None:
        self.saved: list[tuple[str, Any, list[tuple[Any, Any]]]] = []
        waiting, seen = [("", root)], {id(root)}
        for path, value in waiting:
            for holder in _holders_in(value):
                self.saved.append((path, holder, _entries(holder)))
                for key, item in self.saved[-1][2]:
                    if not isinstance(item, int | float | str) and id(item) not in seen:
                        seen.add(id(item))
                        waiting.append(
                            (path if type(key) is str and key == "_modules" else f"{path}{_label(key)}.", item)
                        )

    def caches_like(self, written: Tensor) -> dict[str, Tensor]:
        """By name, the attribute that holds this tensor's memory, and its like in the other layers. Empty if none."""
        tensors = {
            path + _label(key): item
            for path, _, entries in self.saved
            for key, item in entries
            if isinstance(item, Tensor) and not item.is_meta
        }
        whole = _whole(written)
        kinds = {re.sub(r"\d+", "", name) for name, t in tensors.items() if _whole(t) is whole}
        found = {id(_whole(t)): name for name, t in reversed(tensors.items()) if re.sub(r"\d+", "", name) in kinds}
        return {name: _whole(tensors[name]) for name in reversed(found.values())}

    def _changed(self) -> Iterator[tuple[str, Any, list[tuple[Any, Any]]]]:
        for path, holder, before in self.saved:
            now = _entries(holder)
            if len(now) != len(before) or any(
                a[1] is not b[1] or not (a[0] is b[0] or a[0] == b[0]) for a, b in zip(now, before, strict=True)
            ):
                yield path, holder, before

    def replacements(self) -> Iterator[Replacement]:
        """A tensor in a tuple is replaced along with the tuple, so the place is that of the tuple's item."""
        for path, holder, before in self._changed():
            now = dict(_entries(holder))
            for key, old in before:
                new = now.get(key)
                if isinstance(old, Tensor) and isinstance(new, Tensor) and new is not old:
                    yield Replacement(path + _label(key), holder, key, old, new)
                elif isinstance(old, tuple | list) and isinstance(new, tuple | list):
                    for i, (a, b) in enumerate(zip(old, new, strict=False)):
                        if isinstance(a, Tensor) and isinstance(b, Tensor) and a is not b:
                            yield Replacement(f"{path}{_label(key)}.{i}", _Item(holder, key), i, a, b)

    def restore(self) -> None:
        for _, holder, before in list(self._changed()):
            holder.clear()
            if isinstance(holder, dict | _Slots):
                for key, value in before:
                    holder[key] = value
            else:
                (holder.update if isinstance(holder, set) else holder.extend)(value for _, value in before)


class _Item:
    """The items of whichever sequence is at holder[key], as an LSTM's (h, c) is."""

    def __init__(self, holder: Any, key: Any) -> None:
        self.holder, self.key = holder, key

    def __getitem__(self, index: int) -> Any:
        return self.holder[self.key][index]

    def __setitem__(self, index: int, value: Any) -> None:
        sequence = self.holder[self.key]
        items = [*sequence[:index], value, *sequence[index + 1 :]]
        self.holder[self.key] = getattr(sequence, "_make", type(sequence))(items)
