"""The import hook. It gives each of Rushlight's modules its stand-ins, and a __getattr__ that loads submodules on first
use and explains a missing name. It also makes the modules that hold nothing but stand-ins."""

from __future__ import annotations

import importlib.machinery as machinery
import sys

from . import _stand_ins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


def lacking(name: str) -> AttributeError:
    return AttributeError(f"Rushlight has no {name}")


def torch_name(module: str) -> str:
    return "torch" + module.removeprefix("rushlight")


def submodule(parent: str, name: str) -> Any:
    """What `parent.name` gives when the module has no such attribute yet."""
    if name.isidentifier() and not name.startswith("__") and hasattr(sys.modules[parent], "__path__"):
        try:
            return __import__(f"{parent}.{name}", fromlist=["__name__"])
        except ModuleNotFoundError as error:
            if error.name != f"{parent}.{name}":  # it is there, and needs a package that is not
                raise AttributeError(str(error)) from error
    raise lacking(f"{torch_name(parent)}.{name}")


def _complete(module: ModuleType) -> None:
    name = module.__name__
    owner = torch_name(name)
    if _stand_ins.is_module(owner):
        _stand_ins.fill(owner, module)
        if _stand_ins.submodules(owner):
            vars(module).setdefault("__path__", [])
    # A __getattr__ slows down every lookup in its module, so our private ones go without.
    if not name.rpartition(".")[2].startswith("_") or "__path__" in vars(module) or _stand_ins.is_module(owner):
        vars(module).setdefault("__getattr__", lambda member: submodule(name, member))


class _SourceLoader(machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _complete(module)


class StandInLoader:
    """Loads a module that has no file."""

    def create_module(self, spec: machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        module.__file__ = _stand_ins.table.__file__
        _complete(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: object = None) -> machinery.ModuleSpec | None:
        if not name.startswith("rushlight."):
            return None
        spec = machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin:  # a folder with no __init__.py has none
            if isinstance(spec.loader, machinery.SourceFileLoader):
                spec.loader = _SourceLoader(name, spec.origin)
            return spec
        if _stand_ins.is_module(torch_name(name)):
            return machinery.ModuleSpec(name, StandInLoader())  # type: ignore[arg-type]
        return None


sys.meta_path.insert(0, _Finder)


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
