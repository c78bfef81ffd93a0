"""A checkpoint calls Rushlight's classes and functions by PyTorch's names, whatever `torch` means in this process."""

from __future__ import annotations

import _compat_pickle
import collections
import functools
import importlib
import sys
import types
from collections.abc import Iterable
from typing import Any

from .. import _C, _storage, _tensor, _utils, _values
from ..nn.parameter import Parameter
from ..torch_version import TorchVersion

_PACKAGE = importlib.import_module("rushlight")
_GLOBAL_TYPES = (type, types.FunctionType, types.BuiltinFunctionType, type(_C.add))


def name_of(value: Any) -> tuple[str, str] | None:
    """PyTorch's module and name for one of our globals; None for anything else."""
    if isinstance(value, (_values.dtype, _values.memory_format)):
        return "torch", value._name
    if isinstance(value, _tensor._TensorType):
        return "torch", value.__name__
    if not isinstance(value, _GLOBAL_TYPES):
        return None
    module, name = getattr(value, "__module__", None) or "", value.__qualname__
    if module.partition(".")[0] != "rushlight":
        return None
    if value is _utils._rebuild_from_type_v2:
        return "torch._tensor", name
    if name.startswith("_functional."):
        return "torch.nn.functional", value.__name__
    if "." in name:
        return None
    if name.startswith("Lazy") and (ordinary := getattr(value, "cls_to_become", None)):
        module = ordinary.__module__  # PyTorch keeps a lazy layer beside the one that it becomes
    parent, _, last = module.rpartition(".")
    if last.startswith("_") and not name.startswith("_") and getattr(sys.modules[parent], name, None) is value:
        module = parent  # PyTorch has none of our private modules
    return "torch" + module.removeprefix("rushlight"), name


def owner_of(value: Any) -> Any:
    """The class of ours in which a function or a class is defined, if it is."""
    if not isinstance(value, (type, types.FunctionType)) or not is_ours(value.__module__ or ""):
        return None
    outer, _, name = value.__qualname__.rpartition(".")
    owner = getattr(sys.modules.get(value.__module__), outer, None)
    return owner if getattr(owner, name, None) is value else None


def is_ours(module: str) -> bool:
    return module.partition(".")[0] in ("torch", "rushlight")


class _CompilerPart:
    """PyTorch pickles its compiler along with a compiled module. This takes the place of each part, and is dropped."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def find(module: str, name: str) -> Any:
    """The reverse of `name_of`."""
    path = ".".join(["rushlight", *module.split(".")[1:]])
    if (module, name) == ("torch._C", "_VariableFunctionsClass"):  # its attributes are the top-level functions
        return _PACKAGE
    if (module, name) == ("torch._dynamo.eval_frame", "OptimizedModule"):
        return lambda original, settings: _PACKAGE.compile(original)
    if name == "_rebuild_from_type_v2":
        path = "rushlight._utils"
    try:
        owner = importlib.import_module("rushlight.nn.functional" if module == "torch._C._nn" else path)
        return functools.reduce(getattr, name.split("."), owner)
    except (ModuleNotFoundError, AttributeError) as error:
        if path.startswith("rushlight.nn.modules.") and hasattr(_PACKAGE.nn, name):
            return getattr(_PACKAGE.nn, name)
        if f"{module}.{name}".startswith(("torch._dynamo.", "torch._inductor.", "torch._TorchCompile")):
            return _CompilerPart
        raise AttributeError(f"the checkpoint needs {module}.{name}, which Rushlight lacks") from error


def spelling(module: str, name: str) -> str:
    """One spelling for each global: protocol 2 uses Python 2's."""
    module, name = _compat_pickle.NAME_MAPPING.get((module, name), (module, name))
    module = _compat_pickle.IMPORT_MAPPING.get(module, module)
    return ".".join(["torch", *module.split(".")[1:], name]) if is_ours(module) else f"{module}.{name}"


def _encode(text: str, encoding: str) -> bytes:
    """How protocol 2 spells bytes. The real function would import any codec that a file names."""
    if encoding != "latin1":
        raise ValueError(f"bytes must be stored as latin1, not {encoding!r}")
    return str.encode(text, "latin1")


def _get_layout(name: str) -> _values.layout:
    layout = vars(_values).get(name.removeprefix("torch."))
    if not isinstance(layout, _values.layout):
        raise RuntimeError(f"Rushlight has no layout {name}")
    return layout


_get_layout.__module__ = "rushlight.serialization"  # where checkpoints look for it


def _key(value: Any) -> str:
    return spelling(*(name_of(value) or (value.__module__, value.__qualname__)))


@functools.cache
def _always_allowed() -> dict[str, Any]:
    values = [
        *(collections.OrderedDict, collections.Counter, bytes, bytearray, set, frozenset, complex),
        *(_C.Tensor, Parameter, _C.Size, _values.device, _get_layout, TorchVersion),
        *(_storage.TypedStorage, _storage.UntypedStorage, *_storage._KINDS.values(), *_tensor._TYPES.values()),
        *(value for name, value in vars(_utils).items() if name.startswith("_rebuild_")),
        *(value for value in vars(_PACKAGE).values() if isinstance(value, (_values.dtype, _values.memory_format))),
    ]
    return {"_codecs.encode": _encode, **{_key(value): value for value in values}}


def allowed(extra: Iterable[Any]) -> dict[str, Any]:
    """The globals that `weights_only` admits, by their spelling."""
    table = dict(_always_allowed())
    for entry in extra:
        value, name = entry if isinstance(entry, tuple) else (entry, _key(entry))
        table[name] = value
    return table
