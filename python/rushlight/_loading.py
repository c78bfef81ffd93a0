"""Gives each of Rushlight's modules a __getattr__ that loads submodules on first use and explains a missing name."""

from __future__ import annotations

import importlib.machinery as machinery
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import ModuleType
    from typing import Any


def lacking(name: str) -> AttributeError:
    return AttributeError(f"Rushlight has no {name}")


def submodule(parent: str, name: str) -> Any:
    """What `parent.name` gives when the module has no such attribute yet."""
    if name.isidentifier() and not name.startswith("__") and hasattr(sys.modules[parent], "__path__"):
        try:
            return __import__(f"{parent}.{name}", fromlist=["__name__"])
        except ModuleNotFoundError as error:
            if error.name != f"{parent}.{name}":  # it is there, and needs a package that is not
                raise AttributeError(str(error)) from error
    raise lacking(f"torch{parent.removeprefix('rushlight')}.{name}")


class _Loader(machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        watch(getattr(module, "__path__", ()))
        super().exec_module(module)
        if not self.name.rpartition(".")[2].startswith("_") or hasattr(module, "__path__"):
            vars(module).setdefault("__getattr__", lambda name: submodule(self.name, name))


def watch(folders: Iterable[str]) -> None:
    """Only imports from these folders are affected."""
    kinds = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES), (_Loader, machinery.SOURCE_SUFFIXES)
    for folder in filter(lambda folder: os.path.isfile(os.path.join(folder, "__init__.py")), folders):
        sys.path_importer_cache[folder] = machinery.FileFinder(folder, *kinds)


watch([os.path.dirname(__file__)])


# ---- Preparing a module of Python's own, which is slow to import, only if the program does import it

_waiting: dict[str, tuple[str, str]] = {}


def _prepare(module: ModuleType, owner: str, function: str) -> None:
    getattr(__import__(owner, fromlist=[function]), function)(module)


class _PreparingLoader(machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _prepare(module, *_waiting[self.name])


class _PreparingFinder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: object = None) -> machinery.ModuleSpec | None:
        spec = machinery.PathFinder.find_spec(name, path) if name in _waiting else None
        if spec and spec.origin and isinstance(spec.loader, machinery.SourceFileLoader):
            spec.loader = _PreparingLoader(name, spec.origin)
        return spec


def after_import(name: str, owner: str, function: str) -> None:
    """Calls a function of the module `owner` with the module `name`: now, or when that has been imported."""
    if name in sys.modules:
        return _prepare(sys.modules[name], owner, function)
    if not _waiting:
        sys.meta_path.insert(0, _PreparingFinder)
    _waiting[name] = owner, function
