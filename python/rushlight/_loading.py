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
