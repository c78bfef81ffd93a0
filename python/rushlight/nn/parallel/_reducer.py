"""Averaging gradients over the ranks, a bucket at a time, while backward is still producing the others."""

from __future__ import annotations

import functools
import weakref
from typing import Any

from ... import _C
from ..._C import Tensor
from ...distributed import _job
from ...distributed._collectives import all_reduce, describe, summing_dtype
from ...distributed._group import ProcessGroup, Work
from ...distributed._staging import Staged, parts
from ...distributed._world import resolve

FIRST_BUCKET_BYTES = 1 << 20  # small, so that sending starts early


def in_buckets(tensors: list[Tensor], first_limit: float, limit: float) -> list[list[Tensor]]:
    """Runs of one dtype, each closed once it reaches its limit in bytes."""
    full: list[list[Tensor]] = []
    filling: dict[Any, tuple[list[Tensor], int]] = {}
    for t in tensors:
        members, size = filling.pop(t.dtype, ([], 0))
        members.append(t)
        if size + t.nbytes >= (limit if full else min(first_limit, limit)):
            full.append(members)
        else:
            filling[t.dtype] = members, size + t.nbytes
    return full + [members for members, _ in filling.values()]


class _Bucket(Staged):
    def __init__(self, parameters: list[Tensor]) -> None:
        super().__init__(parameters, summing_dtype(parameters[0].dtype))
        self.work: Work | None = None
        self.usual: set[int] = set()  # those that have ever had a gradient on this rank
        self.reset()
        self.missing = set(range(len(parameters)))

    def reset(self) -> None:
        self.wait()
        self.work, self.stale = None, False
        self.missing = set(self.usual)  # so after the first pass, an unused parameter holds nothing up
        self.touched = [False] * len(self.tensors)  # since the last average, so passes under no_sync count too

    def wait(self) -> None:
        if self.work:
            self.work.wait()

    def send(self, group: ProcessGroup) -> None:
        with _C.no_grad():
            for slot, p in zip(self.slots, self.tensors, strict=True):
                slot.zero_() if p.grad is None else slot.copy_(p.grad)
        self.work = Work(resolve(group), describe("backward", self.flat.dtype, self.flat.numel()))
        self.work._start([group._comm.Iallreduce(_job.MPI.IN_PLACE, part) for part in parts(self.flat)])

    def receive(self, used: list[int], ranks: int) -> None:
        self.wait()
        for slot, p, is_used in zip(self.slots, self.tensors, used, strict=True):
            if not is_used:
                continue
            if p.grad is None:
                p.grad = _C.empty_like(p)
            if p.grad.requires_grad:  # made with create_graph; its history stays this rank's own
                with _C.enable_grad():
                    p.grad = (slot / ranks).to(p.dtype) + (p.grad - p.grad.detach())
            else:
                _C.div(slot, ranks, out=p.grad)


def _on_gradient(reducer: weakref.ref[Reducer], bucket: int, index: int, parameter: Tensor) -> None:
    if (alive := reducer()) is not None:
        alive.arrive(alive.buckets[bucket], index)


class Reducer:
    """Every rank sends every bucket, in one order, whichever gradients its own pass made."""

    def __init__(self, parameters: list[Tensor], group: ProcessGroup, bucket_bytes: float) -> None:
        self.group = group
        self.buckets = [_Bucket(members) for members in in_buckets(parameters[::-1], FIRST_BUCKET_BYTES, bucket_bytes)]
        self.armed = self.running = False
        self.sent = 0
        for b, bucket in enumerate(self.buckets):
            for i, p in enumerate(bucket.tensors):
                hook = p.register_post_accumulate_grad_hook(functools.partial(_on_gradient, weakref.ref(self), b, i))
                weakref.finalize(self, hook.remove)

    def prepare(self, averages: bool) -> None:
        """Before a forward pass. If the last backward pass failed half way, it is forgotten."""
        self.armed = averages
        if self.running:
            self._reset()

    def arm(self, grad: Tensor) -> None:
        self.armed = True

    def arrive(self, bucket: _Bucket, index: int) -> None:
        bucket.touched[index] = True
        bucket.usual.add(index)
        if not self.armed:
            return
        if not self.running:
            _C._after_backward(self._finish)
            self.running = True
        bucket.stale |= bucket.work is not None  # it was not expected, or nested passes add to it twice
        bucket.missing.discard(index)
        while self.sent < len(self.buckets) and not self.buckets[self.sent].missing:
            self.buckets[self.sent].send(self.group)
            self.sent += 1
        for earlier in self.buckets[: self.sent]:  # MPI moves data only while it is being called
            if earlier.work and not earlier.work.is_completed():
                break

    def _finish(self) -> None:
        for bucket in self.buckets[self.sent :]:
            bucket.send(self.group)
        flags = _C.tensor([flag for bucket in self.buckets for flag in (bucket.stale, *bucket.touched)], device="cpu")
        all_reduce(flags, group=self.group)
        for bucket, own in zip(self.buckets, flags.split([1 + len(b.tensors) for b in self.buckets]), strict=True):
            stale, *used = own.tolist()
            if stale:
                bucket.wait()
                bucket.send(self.group)
            bucket.receive(used, self.group.size())
        self.armed = False
        self._reset()

    def _reset(self) -> None:
        for bucket in self.buckets:
            bucket.reset()
        self.running, self.sent = False, 0
