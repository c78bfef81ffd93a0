"""torch.ops.NAMESPACE.NAME: ATen's operators, and those that torch.library has defined."""

from __future__ import annotations

import os as _os

from . import _ops
from ._loading import lacking as _lacking


def load_library(path: str | _os.PathLike[str]) -> None:
    """Raises OSError, since such a library needs PyTorch's C++. torchvision's gives way to operators of our own."""
    folder, name = _os.path.split(_os.fspath(path))
    if _os.path.basename(folder) != "torchvision" or not name.startswith("_C"):
        raise OSError("Rushlight can't load an extension that is built against PyTorch's C++ library")
    _ops.find_namespace("torchvision")._load()


def __getattr__(name: str) -> _ops._OpNamespace:
    if name.startswith("__"):
        raise _lacking(f"torch.ops.{name}")
    namespace = globals()[name] = _ops.find_namespace(name)
    return namespace
