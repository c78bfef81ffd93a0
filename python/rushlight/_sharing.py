"""Tensors in memory that other processes can write too: forked ones inherit it, and multiprocessing sends it."""

from __future__ import annotations

import mmap
import os
import tempfile
import weakref
from multiprocessing import reduction
from typing import Any

from . import _C
from ._C import Tensor
from .nn.parameter import Parameter


class _Pages(mmap.mmap):
    """Lives as long as the storage over it does."""

    file: int


_pages: weakref.WeakValueDictionary[int, _Pages] = weakref.WeakValueDictionary()  # by the storage's id


def _map(file: int) -> Tensor:
    """Takes over the descriptor."""
    pages = _Pages(file, 0)
    pages.file = file
    weakref.finalize(pages, os.close, file)
    memory = _C.frombuffer(pages, dtype=_C.uint8)
    _pages[_C._storage_id(memory)] = pages
    return memory


def is_shared(t: Tensor) -> bool:
    return _C._storage_id(t) in _pages


def share(t: Tensor) -> None:
    old = _C._storage_of(t)
    if is_shared(t) or not len(old) or t.is_meta:
        return
    with open(os.memfd_create("tensor"), "rb+") if hasattr(os, "memfd_create") else tempfile.TemporaryFile() as file:
        file.truncate(len(old))
        memory = _map(os.dup(file.fileno())).copy_(old)
    t.data = _C._tensor_over(memory, t.dtype, t.storage_offset(), t.shape, t.stride())


def _receive(handle: Any, kind: type[Tensor], layout: Any, requires_grad: bool) -> Tensor:
    return Tensor._make_subclass(kind, _C._tensor_over(_map(handle.detach()), *layout), requires_grad)


def _send(t: Tensor) -> Any:
    if not is_shared(t):
        return t.__reduce_ex__(2)
    handle, layout = reduction.DupFd(_pages[_C._storage_id(t)].file), (t.dtype, t.storage_offset(), t.shape, t.stride())
    return _receive, (handle, type(t), layout, t.requires_grad), t.__dict__ or None


for _kind in Tensor, Parameter:
    reduction.ForkingPickler.register(_kind, _send)
