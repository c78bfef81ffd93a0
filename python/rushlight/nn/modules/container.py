"""Modules that hold other modules, by position or by name.

Libraries subclass these and override their methods, so each method calls the same others as PyTorch's does.
"""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, TypeVar

from ._parameter_containers import ParameterDict, ParameterList, _position
from .module import Module

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]

_L = TypeVar("_L", bound="_List")


class _List(Module):
    def _name_at(self, index: int) -> str:
        return str(_position(index, len(self)))

    def _add(self, modules: Iterable[Module]) -> None:
        """Under the next free numbers."""
        free = (name for name in map(str, itertools.count(len(self))) if name not in self._modules)
        for module in list(modules):
            self.add_module(next(free), module)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __setitem__(self, index: int, module: Module) -> None:
        setattr(self, self._name_at(index), module)

    def __delitem__(self, index: int | slice) -> None:
        for name in list(self._modules)[index] if isinstance(index, slice) else [self._name_at(index)]:
            delattr(self, name)
        self._modules = {str(i): module for i, module in enumerate(self._modules.values())}

    def append(self: _L, module: Module) -> _L:
        """Adds a module at the end."""
        self._add([module])
        return self

    def insert(self: _L, index: int, module: Module) -> _L:
        """Adds a module before the one at `index`."""
        if not isinstance(module, Module):
            raise TypeError(f"{type(self).__name__}.insert: expected a Module, not {type(module).__name__}")
        modules = list(self._modules.values())
        modules.insert(index, module)
        self._modules.clear()
        self._modules.update((str(i), module) for i, module in enumerate(modules))
        return self

    def pop(self, key: int | slice) -> Any:
        """Removes a module, and returns it. Those after it are numbered again."""
        item = self[key]  # type: ignore[index]
        del self[key]
        return item


class Sequential(_List):
    """Calls its submodules in order, each on the result of the last."""

    def __init__(self, *modules: Any) -> None:
        super().__init__()
        named = modules[0] if len(modules) == 1 and isinstance(modules[0], OrderedDict) else None
        for name, module in enumerate(modules) if named is None else named.items():
            self.add_module(str(name), module)

    def _name_at(self, index: int) -> str:
        return next(itertools.islice(self._modules, _position(index, len(self)), None))

    def _repeated(self, times: int) -> list[Module]:
        if operator.index(times) <= 0:
            raise ValueError(f"a Sequential can be repeated a positive number of times, not {times}")
        return list(self) * times

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(OrderedDict(list(self._modules.items())[index]))
        return self._modules[self._name_at(index)]

    def __add__(self, other: Iterable[Module]) -> Sequential:
        return Sequential(*self, *other)

    def __iadd__(self: _L, other: Iterable[Module]) -> _L:
        self._add(other)
        return self

    def __mul__(self, times: int) -> Sequential:
        return Sequential(*self._repeated(times))

    def __rmul__(self, times: int) -> Sequential:
        return self * times

    def __imul__(self, times: int) -> Sequential:
        self._add(self._repeated(times)[len(self) :])
        return self

    def extend(self: _L, sequential: Iterable[Module]) -> _L:
        """Appends each module."""
        for module in list(sequential):
            self.append(module)
        return self

    def forward(self, input: Any) -> Any:
        """Passes the input through each module in turn."""
        for module in self:
            input = module(input)
        return input


class ModuleList(_List):
    """Submodules by position."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self += modules

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            chosen: list[Any] = list(self._modules.values())[index]
            return type(self)(chosen)
        return self._modules[self._name_at(index)]

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def __iadd__(self, modules: Iterable[Module]) -> ModuleList:
        return self.extend(modules)

    def extend(self: _L, modules: Iterable[Module]) -> _L:
        """Appends each module."""
        self._add(modules)
        return self

    def _child_lines(self) -> list[str]:
        lines, first = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            lines.append(f"({first}): {text}" if count == 1 else f"({first}-{first + count - 1}): {count} x {text}")
            first += count
        return lines


class ModuleDict(Module):
    """Submodules by name."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, key: str) -> bool:
        return key in self._modules

    def __getitem__(self, key: str) -> Any:
        return self._modules[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def keys(self) -> KeysView[str]:
        """The names, in order."""
        return self._modules.keys()

    def values(self) -> ValuesView[Any]:
        """The modules, in order."""
        return self._modules.values()

    def items(self) -> ItemsView[str, Any]:
        """Each name with its module."""
        return self._modules.items()

    def pop(self, key: str) -> Any:
        """Removes the module of this name, and returns it."""
        module = self[key]
        del self[key]
        return module

    def clear(self) -> None:
        """Removes every module."""
        self._modules.clear()

    def update(self, modules: Any) -> None:
        """Adds or replaces modules, from a mapping or from pairs of a name and a module."""
        for key, module in modules.items() if isinstance(modules, Mapping | ModuleDict) else modules:
            self[key] = module
