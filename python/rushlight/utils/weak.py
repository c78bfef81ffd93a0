"""Weak dictionaries that find a key by its identity, since == on tensors compares elements."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, MutableMapping
from typing import Any

__all__ = ["WeakIdKeyDictionary", "WeakIdRef", "WeakTensorKeyDictionary"]


class WeakIdRef(weakref.ref[Any]):
    """A weak reference that equals only those to the same object."""

    def __init__(self, key: Any, callback: Any = None) -> None:
        self._id = id(key)

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: Any) -> bool:
        return self is other or (isinstance(other, WeakIdRef) and self() is not None and self() is other())


class WeakIdKeyDictionary(MutableMapping[Any, Any]):
    """An entry lasts as long as its key does."""

    def __init__(self, dict: Any = None) -> None:
        self.data: Any = {}
        self.update(dict or {})

    def __getitem__(self, key: Any) -> Any:
        return self.data[WeakIdRef(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        owner = weakref.ref(self)

        def forget(reference: WeakIdRef) -> None:
            if (alive := owner()) is not None:
                alive.data.pop(reference, None)

        self.data[WeakIdRef(key, forget)] = value

    def __delitem__(self, key: Any) -> None:
        del self.data[WeakIdRef(key)]

    def __contains__(self, key: object) -> bool:
        return bool(type(key).__weakrefoffset__) and WeakIdRef(key) in self.data

    def __iter__(self) -> Iterator[Any]:
        return iter([key for reference in list(self.data) if (key := reference()) is not None])

    def __len__(self) -> int:
        return len(self.data)

    def copy(self) -> WeakIdKeyDictionary:
        """Another dictionary of the same entries."""
        return WeakIdKeyDictionary(self)


WeakTensorKeyDictionary = WeakIdKeyDictionary
