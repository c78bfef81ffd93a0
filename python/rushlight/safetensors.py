"""Reading and writing safetensors files. This module is Rushlight's own; PyTorch has none like it."""

from __future__ import annotations

import os
from collections.abc import Mapping

from . import _C
from ._C import Tensor

__all__ = ["load_file", "load_file_with_metadata", "save_file"]


def save_file(
    tensors: Mapping[str, Tensor], filename: str | os.PathLike[str], metadata: Mapping[str, str] | None = None
) -> None:
    """If this fails, an earlier file of that name is still whole."""
    _C._save_safetensors(dict(tensors), dict(metadata or {}), filename)


def load_file(filename: str | os.PathLike[str]) -> dict[str, Tensor]:
    """The tensors of a safetensors file, by name. A large file is mapped, but they never change with it."""
    return _C._load_safetensors(filename)[0]


def load_file_with_metadata(filename: str | os.PathLike[str]) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors of a safetensors file, and its metadata."""
    return _C._load_safetensors(filename)
