"""What MPI is shown in place of tensors: packed copies, described in counts that fit its 32-bit arguments."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from .. import _C
from .._C import Tensor
from . import _job

MOST = 1 << 30  # items in one count, and bytes in one displacement


def _free(datatype: Any) -> None:
    if not _job.MPI.Is_finalized():
        datatype.Free()


def parts(flat: Tensor) -> Iterator[Any]:
    """For reductions, which take only MPI's own types, and so need a call for each part."""
    return (part.numpy() for part in flat.split(MOST))


class Staged:
    """Room for tensors, end to end."""

    def __init__(self, tensors: Sequence[Tensor], dtype: Any = None) -> None:
        self.tensors, self.sizes = tensors, [t.numel() for t in tensors]
        self.flat = _C.empty(sum(self.sizes), dtype=dtype or tensors[0].dtype, device="cpu")
        self.slots = [slot.view(t.shape) for slot, t in zip(self.flat.split(self.sizes), tensors, strict=True)]

    def load(self) -> Staged:
        for slot, t in zip(self.slots, self.tensors, strict=True):
            slot.copy_(t.detach())
        return self

    def store(self) -> None:
        with _C.inference_mode(self.tensors[0].is_inference()):
            for slot, t in zip(self.slots, self.tensors, strict=True):
                t.detach().copy_(slot)

    def _bytes(self) -> Any:
        return self.flat.view(_C.uint8).numpy()

    def _span(self, start: int, size: int) -> tuple[int, int, Any]:
        """A range of bytes as a count, a displacement and a type. MPI keeps a type while a call is using it."""
        byte = _job.MPI.BYTE
        if not size or start + size <= MOST:
            return size, start if size else 0, byte
        edges = range(start, start + size, MOST)
        whole = byte.Create_hindexed([min(MOST, start + size - edge) for edge in edges], list(edges)).Commit()
        weakref.finalize(self, _free, whole).atexit = False
        return 1, 0, whole

    def message(self, shares: int = 1) -> Any:
        """All of it, or as many equal shares of it, one for each rank."""
        count, _, datatype = self._span(0, self.flat.nbytes // shares)
        return self._bytes(), count, datatype

    def pieces(self) -> Any:
        """For Alltoallw: a tensor for each rank."""
        sizes = [size * self.flat.element_size() for size in self.sizes]
        spans = map(self._span, itertools.accumulate(sizes, initial=0), sizes)
        return self._bytes(), *map(list, zip(*spans, strict=True))

    def repeated(self, ranks: int) -> Any:
        """For Alltoallw: all of it for each rank."""
        return self._bytes(), *([field] * ranks for field in self._span(0, self.flat.nbytes))
