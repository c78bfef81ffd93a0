"""The import hook. It gives each of Rushlight's modules its stand-ins, and a __getattr__ that loads submodules on first
use and explains a missing name. It also makes the modules that hold nothing but stand-ins."""

from __future__ import annotations

import importlib.machinery as machinery
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

_STAND_INS = "rushlight._stand_ins"
_OLDER_NAMES = ("rushlight.nn.quantized", "rushlight.nn.quantized.dynamic")
_without_file: set[str] = set()  # so that a repeated hasattr(torch, "npu") doesn't search the disk again


def lacking(name: str) -> AttributeError:
    return AttributeError(f"Rushlight has no {name}")


def torch_name(module: str) -> str:
    return "torch" + module.removeprefix("rushlight") if module != "torch" else module  # see install_as_torch


def stand_ins() -> Any:
    """The module `_stand_ins`. Loading it gives Tensor, and the modules that are already loaded, theirs."""
    return __import__(_STAND_INS, fromlist=["ROWS"])


def storages() -> Any:
    """The module `_storage`, loaded on first use. An import statement costs more than the calls that need it."""
    return sys.modules["rushlight"]._storage


def submodule(parent: str, name: str) -> Any:
    """What `parent.name` gives when the module has no such attribute yet."""
    members, path = vars(sys.modules[parent]), f"{parent}.{name}"
    is_ordinary = name.isidentifier() and (not name.startswith("__") or name in ("__config__", "__future__"))
    may_exist = is_ordinary and (path not in _without_file or path in sys.modules)
    if may_exist and stand_ins().find(torch_name(parent), name) and name in members:
        return members[name]
    if may_exist and "__path__" in members:
        try:
            return __import__(path, fromlist=["__name__"])
        except ModuleNotFoundError as error:
            if error.name != path:  # it is there, and needs a package that is not
                raise AttributeError(str(error)) from error
            _without_file.add(path)
    raise lacking(f"{torch_name(parent)}.{name}")


def _add_getattr(module: ModuleType) -> None:
    vars(module).setdefault("__getattr__", lambda name: submodule(module.__name__, name))


def _is_public(module: ModuleType) -> bool:
    """Or else it goes without a __getattr__, which slows down every lookup in its module."""
    return not module.__name__.rpartition(".")[2].startswith("_") or "__path__" in vars(module)


class _SourceLoader(machinery.SourceFileLoader):
    def create_module(self, spec: machinery.ModuleSpec) -> None:
        stand_ins()  # now, or loading them would fill this module before its code has run

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        stand_ins().fill(module)
        if _is_public(module):
            _add_getattr(module)


class StandInLoader:
    """Loads a module that has no file."""

    def create_module(self, spec: machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        module.__file__ = stand_ins().table.__file__
        stand_ins().fill(module)
        _add_getattr(module)


class _OlderNameLoader(StandInLoader):
    """Gives the module that PyTorch has since moved to torch.ao."""

    def exec_module(self, module: ModuleType) -> None:
        moved = module.__name__.replace("rushlight.", "rushlight.ao.")
        sys.modules[module.__name__] = __import__(moved, fromlist=["__name__"])


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: object = None) -> machinery.ModuleSpec | None:
        if not name.startswith("rushlight.") or name.startswith(_STAND_INS):
            return None
        if name in _OLDER_NAMES:
            return machinery.ModuleSpec(name, _OlderNameLoader())  # type: ignore[arg-type]
        spec = machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin:  # a folder with no __init__.py has none
            if isinstance(spec.loader, machinery.SourceFileLoader):
                spec.loader = _SourceLoader(name, spec.origin)
            return spec
        if stand_ins().is_module(torch_name(name)):
            return machinery.ModuleSpec(name, StandInLoader())  # type: ignore[arg-type]
        return None


def install() -> None:
    """For the end of `import rushlight`, whose own modules thus load without the stand-ins."""
    for name, module in list(sys.modules.items()):
        if name.startswith("rushlight.") and (_is_public(module) or name == "rushlight._C"):
            _add_getattr(module)
    extension = sys.modules["rushlight._C"]
    extension.__path__ = [__file__.replace("_loading.py", "_C_submodules")]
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
