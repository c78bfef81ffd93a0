"""Modules that hold other modules or parameters, by position or by name."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, TypeVar

from ..._C import Tensor
from ..parameter import Parameter
from .module import Module

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]

_L = TypeVar("_L", bound="_List")


class _Container(Module):
    """Its items are the members of one registry."""

    _registry = "_modules"

    def _items(self) -> dict[str, Any]:
        return self.__dict__[self._registry]

    def _put(self, name: str, item: Any) -> None:
        self.add_module(name, item)

    def __len__(self) -> int:
        return len(self._items())


class _OfParameters(_Container):
    _registry = "_parameters"

    def _put(self, name: str, item: Any) -> None:
        self.register_parameter(name, Parameter(item) if type(item) is Tensor else item)

    def _child_lines(self) -> list[str]:
        return [
            f"({name}): Parameter containing: [{p.dtype} of size {'x'.join(map(str, p.shape))}]"
            for name, p in self.named_parameters(remove_duplicate=False)
        ]


class _List(_Container):
    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} items")
        return next(itertools.islice(self._items(), index % len(self), None))

    def _replace_all(self, items: list[Any]) -> None:
        self._items().clear()
        self.extend(items)

    def _slice(self, part: slice) -> _List:
        return type(self)().extend(list(self)[part])

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items().values())

    def __getitem__(self, index: int | slice) -> Any:
        return self._slice(index) if isinstance(index, slice) else self._items()[self._name_at(index)]

    def __setitem__(self, index: int, item: Any) -> None:
        self._put(self._name_at(index), item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._replace_all(items)

    def append(self: _L, module: Any) -> _L:
        self._put(next(name for name in map(str, itertools.count(len(self))) if name not in self._items()), module)
        return self

    def extend(self: _L, modules: Iterable[Any]) -> _L:
        for item in list(modules):
            self.append(item)
        return self

    __iadd__ = extend

    def __add__(self: _L, other: Iterable[Any]) -> _L:
        return type(self)().extend([*self, *other])

    def insert(self: _L, index: int, module: Any) -> _L:
        items = list(self.append(module))
        self._replace_all([*items[:-1][:index], items[-1], *items[:-1][index:]])
        return self

    def pop(self, key: int | slice) -> Any:
        item = self[key]
        del self[key]
        return item


class _Dict(_Container):
    def __iter__(self) -> Iterator[str]:
        return iter(self._items())

    def __contains__(self, key: str) -> bool:
        return key in self._items()

    def __getitem__(self, key: str) -> Any:
        return self._items()[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        del self._items()[key]

    def keys(self) -> KeysView[str]:
        return self._items().keys()

    def values(self) -> ValuesView[Any]:
        return self._items().values()

    def items(self) -> ItemsView[str, Any]:
        return self._items().items()

    def pop(self, key: str) -> Any:
        return self._items().pop(key)

    def clear(self) -> None:
        self._items().clear()

    def update(self, modules: Any) -> None:
        for key, item in dict(modules).items():
            self[key] = item


class Sequential(_List):
    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        super().__init__()
        named = modules[0] if len(modules) == 1 and isinstance(modules[0], OrderedDict) else None
        for name, module in enumerate(modules) if named is None else named.items():
            self._put(str(name), module)

    def _slice(self, part: slice) -> Sequential:
        return type(self)(OrderedDict(list(self._items().items())[part]))

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            input = module(input)  # type: ignore[misc]
        return input


class ModuleList(_List):
    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def _child_lines(self) -> list[str]:
        lines, first = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            lines.append(f"({first}): {text}" if count == 1 else f"({first}-{first + count - 1}): {count} x {text}")
            first += count
        return lines


class ParameterList(_OfParameters, _List):
    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def __getstate__(self) -> dict[str, Any]:
        """With what PyTorch needs to load it."""
        return {**super().__getstate__(), "_size": len(self)}


class ModuleDict(_Dict):
    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        self.update(modules or ())


class ParameterDict(_OfParameters, _Dict):
    def __init__(self, parameters: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] | None = None) -> None:
        super().__init__()
        self.update(parameters or ())

    def __getstate__(self) -> dict[str, Any]:
        """With what PyTorch needs to load it."""
        return {**super().__getstate__(), "_keys": dict.fromkeys(self)}

    def update(self, parameters: Any) -> None:
        """As in PyTorch, a plain dict goes in sorted by key."""
        super().update(dict(sorted(parameters.items())) if type(parameters) is dict else parameters)
