"""Arguments that are made anew for each call, such as a dataclass or a tokenizer's mapping, as their parts.

An object is known by its address, and guarded like any other state, until several of its class have come. From then on
a key has its class, its attributes' names, its items, and the values of those attributes that watched calls have named.
"""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Iterable
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from ._lines import is_ours
from ._reach import SCALARS, Reach, is_native

INSTANCES_TO_OPEN = 3

_SHOW_ALL_THEY_HOLD = frozenset({object, SimpleNamespace, dict, OrderedDict, list})


def _can_be_opened(value: Any) -> bool:
    kind = type(value)
    if kind in SCALARS or kind is object or callable(value) or any(is_ours(base.__module__) for base in kind.__mro__):
        return False
    return _SHOW_ALL_THEY_HOLD.issuperset(filter(is_native, kind.__mro__))


def _slots_of(kind: type) -> list[Any]:
    members = (member for base in kind.__mro__ if "__slots__" in vars(base) for member in vars(base).values())
    return [member for member in members if isinstance(member, MemberDescriptorType)]


class Batches:
    """The classes whose instances one compiled function takes apart."""

    def __init__(self) -> None:
        self.fields: dict[type, set[str]] = {}  # for each, the attributes that matter
        self._slots: dict[type, list[Any]] = {}
        self._met: dict[type, list[Any]] = {}  # a weak reference to each instance, or else its address
        self._closed: set[type] = set()

    def meet(self, leaves: Iterable[Any]) -> None:
        """Those of a key that is new."""
        for leaf in filter(_can_be_opened, leaves):
            kind = type(leaf)
            if kind in self._closed or kind in self.fields:
                continue
            met = self._met.setdefault(kind, [])
            if not any(each == id(leaf) if type(each) is int else each() is leaf for each in met):
                met.append(weakref.ref(leaf) if kind.__weakrefoffset__ else id(leaf))
            if len(met) >= INSTANCES_TO_OPEN:
                self._slots[kind] = _slots_of(kind)
                self.fields[kind] = set()

    def _attributes(self, value: Any) -> dict[str, Any]:
        kind = type(value)
        attributes = dict(object.__getattribute__(value, "__dict__")) if kind.__dictoffset__ else {}
        for slot in self._slots[kind]:
            try:
                attributes[slot.__name__] = slot.__get__(value)
            except AttributeError:
                pass
        return attributes

    def take_apart(self, value: Any) -> tuple[tuple[Any, ...], list[Any]]:
        """What a key says of the attributes' names, and the parts."""
        attributes, fields = self._attributes(value), self.fields.get(type(value), ())
        chosen = [name for name in attributes if name in fields]
        parts = [attributes[name] for name in chosen]
        kind = type(value)
        if issubclass(kind, dict):
            parts.append(dict(OrderedDict.items(value) if issubclass(kind, OrderedDict) else dict.items(value)))
        elif issubclass(kind, list):
            parts.append(list.copy(value))
        return (tuple(attributes), tuple(chosen)), parts

    def key_was_enough(self, opened: list[tuple[Any, tuple[str, ...]]], reach: Reach, noted: set[Any]) -> bool:
        """For a watched call, given each object with the attributes in the key. If not, later keys will say more."""
        was_enough = True
        for value, chosen in opened:
            kind = type(value)
            if kind in reach.classes or id(value) in noted or "hash" in reach.reading.places:  # it matters which it is
                self._closed.add(kind)
                self.fields.pop(kind, None)
                was_enough = False
            elif missing := reach.may_read(kind, self._attributes(value)).difference(chosen):
                self.fields.get(kind, set()).update(missing)
                was_enough = False
        return was_enough
