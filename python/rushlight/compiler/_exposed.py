"""Inputs of a stretch whose memory NumPy, or anything else outside, can read and write without a call."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from .. import _C
from .._C import Tensor
from ..nn.parameter import Parameter

_MOST_BYTES = 1 << 26  # to keep a copy of


def _memory_of(t: Tensor) -> bytes:
    return _C._to_bytes(_C._storage_of(t))


class Exposed:
    """Keeps what each held when it was first read. Parameters are trusted not to be written from outside."""

    def __init__(self) -> None:
        self._twins: list[Tensor] = []
        self._copies: dict[int, tuple[Tensor, bytes]] = {}  # by the storage of the twin
        self._has_large = False

    def watch(self, t: Tensor, twin: Tensor) -> None:
        if not _C._is_exposed(t):
            return
        self._twins.append(twin)
        if isinstance(t, Parameter):
            return
        if _C._storage_of(t).nbytes > _MOST_BYTES:
            self._has_large = True
        else:
            self._copies[_C._storage_id(twin)] = t, _memory_of(t)

    def has_changed(self, twin: Tensor) -> bool:
        """Whether the memory that this value shows is no longer as the earlier calls found it."""
        found = self._copies.get(_C._storage_id(twin)) if self._copies else None
        return found is not None and found[1] != _memory_of(found[0])

    def cannot_wait(self) -> bool:
        """Whether one has been written, which the program could see, or is too large to copy."""
        return self._has_large or any(twin._version for twin in self._twins)

    @contextlib.contextmanager
    def as_first_read(self) -> Iterator[None]:
        changed = [(t, then, now) for t, then in self._copies.values() if (now := _memory_of(t)) != then]
        for t, then, _ in changed:
            _C._write_bytes(_C._storage_of(t), 0, then)
        try:
            yield
        finally:
            for t, _, now in changed:
                _C._write_bytes(_C._storage_of(t), 0, now)
