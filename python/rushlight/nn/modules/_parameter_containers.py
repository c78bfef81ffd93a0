"""Modules that hold parameters, by position or by name.

An item is an attribute, so it may be any value, and a parametrization or a subclass's __getattr__ can stand in for it.
"""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator, KeysView, Mapping
from typing import Any

from ..._C import Tensor
from ..parameter import Parameter
from .module import Module


def _position(index: int, count: int) -> int:
    index = operator.index(index)
    if not -count <= index < count:
        raise IndexError(f"index {index} is out of range for {count} items")
    return index % count


def _as_item(value: Any) -> Any:
    return Parameter(value) if isinstance(value, Tensor) and not isinstance(value, Parameter) else value


def _line(key: object, item: Any) -> str:
    if not isinstance(item, Tensor):
        return f"({key}): Object of type: {type(item).__name__}"
    kind = "Parameter" if isinstance(item, Parameter) else "Tensor"
    return f"({key}): {kind} containing: [{item.dtype} of size {'x'.join(map(str, item.shape))}]"


class ParameterList(Module):
    """Parameters by position."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        if values is not None:
            self += values

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return getattr(self, str(_position(index, len(self))))
        part = type(self)()
        for i in range(len(self))[index]:
            part.append(self[i])
        return part

    def __setitem__(self, index: int, value: Any) -> None:
        setattr(self, str(_position(index, len(self))), _as_item(value))

    def __delitem__(self, index: int | slice) -> None:
        values = list(self)
        del values[index]
        self._replace_all(values)

    def __add__(self, other: Iterable[Any]) -> ParameterList:
        return ParameterList([*self, *other])

    def __iadd__(self, values: Iterable[Any]) -> ParameterList:
        return self.extend(values)

    def _replace_all(self, values: list[Any]) -> None:
        for i in range(len(self)):
            delattr(self, str(i))
        self._size = 0
        self.extend(values)

    def append(self, value: Any) -> ParameterList:
        """Adds a value at the end. A tensor becomes a Parameter."""
        self._size += 1
        self[self._size - 1] = value
        return self

    def extend(self, values: Iterable[Any]) -> ParameterList:
        """Appends each value."""
        if isinstance(values, Tensor):
            raise TypeError("ParameterList.extend: expected an iterable of values, not one Tensor")
        for value in list(values):
            self.append(value)
        return self

    def insert(self, index: int, value: Any) -> ParameterList:
        """Adds a value before the one at `index`."""
        values = list(self)
        values.insert(index, value)
        self._replace_all(values)
        return self

    def pop(self, key: int | slice) -> Any:
        """Removes an entry, and returns it."""
        value = self[key]
        del self[key]
        return value

    def _child_lines(self) -> list[str]:
        return [_line(i, item) for i, item in enumerate(self)]


class ParameterDict(Module):
    """Parameters by name."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def __getitem__(self, key: str) -> Any:
        if key not in self._keys and not hasattr(self, key):
            raise _NoSuchKey(key)
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, _as_item(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def __or__(self, other: Any) -> ParameterDict:
        return self.copy().__ior__(other)

    def __ror__(self, other: Any) -> Any:
        merged = other.copy()
        merged.update(self)
        return merged

    def __ior__(self, other: Any) -> ParameterDict:
        self.update(other)
        return self

    def keys(self) -> KeysView[str]:
        """The names, in order."""
        return self._keys.keys()

    def values(self) -> Iterable[Any]:
        """The parameters, in order."""
        return [self[key] for key in self._keys]

    def items(self) -> Iterable[tuple[str, Any]]:
        """Each name with its parameter."""
        return [(key, self[key]) for key in self._keys]

    def get(self, key: str, default: Any = None) -> Any:
        """The parameter of this name, or else `default`."""
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The parameter of this name, which is first set to `default` if there is none."""
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: str) -> Any:
        """Removes the parameter of this name, and returns it."""
        value = self[key]
        del self[key]
        return value

    def popitem(self) -> tuple[str, Any]:
        """Removes the newest entry, and returns its name and parameter."""
        if not self._keys:
            raise KeyError("popitem: the ParameterDict is empty")
        key = next(reversed(self._keys))
        value = self[key]
        del self[key]
        return key, value

    def clear(self) -> None:
        """Removes every entry."""
        for key in list(self._keys):
            del self[key]

    def copy(self) -> ParameterDict:
        """Another ParameterDict of the same parameters."""
        return ParameterDict([(key, self[key]) for key in self._keys])

    def fromkeys(self, keys: Iterable[str], default: Any = None) -> ParameterDict:
        """A new ParameterDict that has `default` under each key."""
        return ParameterDict((key, default) for key in keys)

    def update(self, parameters: Any) -> None:
        """As in PyTorch, a mapping that is not an OrderedDict goes in sorted by key."""
        if isinstance(parameters, OrderedDict | ParameterDict):
            parameters = parameters.items()
        elif isinstance(parameters, Mapping):
            parameters = sorted(parameters.items(), key=operator.itemgetter(0))
        for key, value in parameters:
            self[key] = value

    def _child_lines(self) -> list[str]:
        return [_line(key, item) for key, item in self.items()]


class _NoSuchKey(KeyError, AttributeError):
    """A dict raises the first, and PyTorch's ParameterDict the second."""
