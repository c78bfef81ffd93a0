"""Tensors in memory that other processes can write too: forked ones inherit it, and multiprocessing sends it.

Sending a tensor shares it first. Its values travel along in that case, since the sender may be gone before the receiver
asks it for the memory; nobody is then left to share with.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from . import _C, _values
from ._C import Tensor

_thread = threading.local()

# A descriptor is offered as an object that can be pickled, and that one other process may claim while this one lives.
_SENDER_IS_GONE: tuple[type[Exception], ...]
if sys.platform == "win32":
    _SENDER_IS_GONE = (OSError,)

    def _offer(descriptor: Any) -> Any:
        import _winapi
        import msvcrt
        from multiprocessing.reduction import DupHandle

        return DupHandle(msvcrt.get_osfhandle(descriptor), _winapi.FILE_GENERIC_READ | _winapi.FILE_GENERIC_WRITE)

    def _claim(offer: Any) -> int:
        import msvcrt

        return msvcrt.open_osfhandle(offer.detach(), os.O_RDWR | os.O_NOINHERIT)

else:
    _SENDER_IS_GONE = ConnectionError, FileNotFoundError, EOFError

    def _offer(descriptor: Any) -> Any:
        from multiprocessing.resource_sharer import DupFd

        return DupFd(descriptor)

    def _claim(offer: Any) -> int:
        return offer.detach()


def _new_file(size: int) -> int:
    import tempfile

    with open(os.memfd_create("tensor"), "rb+") if hasattr(os, "memfd_create") else tempfile.TemporaryFile() as file:
        file.truncate(size)
        return os.dup(file.fileno())


def share(t: Tensor, for_sending: bool = False) -> None:
    """Sending can't be refused, since a queue does it on a thread of its own, and would drop the item."""
    if not t.is_meta:
        _C._share(t, None if t.is_shared() else _new_file(len(_C._storage_of(t)) or 1), for_sending)


@contextlib.contextmanager
def copying() -> Iterator[None]:
    """Within the block, only tensors that are shared already are sent as shared."""
    before, _thread.copies = getattr(_thread, "copies", False), True
    try:
        yield
    finally:
        _thread.copies = before


class _Memory:
    """A storage on its way. A message has one for each, and it arrives as a vector of bytes, or as None."""

    def __init__(self, t: Tensor) -> None:
        self.vector = _C._storage_of(t)

    def __reduce__(self) -> tuple[Any, ...]:
        handle = _offer(_C._shared_file(self.vector))
        return _fetch, (handle, len(self.vector), _C._is_shared_by_sending(self.vector))


def _fetch(handle: Any, size: int, has_copy: bool) -> Tensor | None:
    try:
        descriptor = _claim(handle)
    except _SENDER_IS_GONE:
        if not has_copy:
            raise
        return None
    return _C._receive(descriptor, size, has_copy)


def _rebuild(
    vector: Tensor | None, layout: Any, signs: Any, values: bytes | None, kind: type[Tensor], requires_grad: bool
) -> Tensor:
    from . import _tensor, _utils

    if vector is None:
        assert values is not None
        return _tensor._unpickle(1, kind, layout[0], layout[2], values, requires_grad)
    return Tensor._make_subclass(kind, _utils._with_signs(_C._tensor_over(vector, *layout), signs), requires_grad)


def _rebuild_storage(vector: Tensor) -> Any:
    return vector.untyped_storage()


def _reduce(pickler: Any, value: Any) -> Any:
    from . import _utils
    from ._storage import UntypedStorage

    if type(value) is UntypedStorage:
        return _rebuild_storage, (value._vector,)
    if not isinstance(value, Tensor) or type(value).__reduce_ex__ is not Tensor.__reduce_ex__:
        return NotImplemented
    t = Tensor._make_subclass(Tensor, value)
    if not value.is_leaf:
        raise RuntimeError("a tensor that requires grad and is no leaf can't be sent to another process; detach() it")
    if (
        t.is_meta
        or t.layout is not _values.strided
        or not (t.is_shared() or (t.numel() and not getattr(_thread, "copies", False)))
    ):
        return NotImplemented
    share(t, for_sending=True)
    memory = vars(pickler).setdefault("_memories", {}).setdefault(_C._storage_id(t), _Memory(t))
    layout = t.dtype, t.storage_offset(), tuple(t.shape), t.stride()
    values = _C._to_bytes(t) if _C._is_shared_by_sending(t) else None
    fields = memory, layout, _utils._signs_of(t), values, type(value), value.requires_grad
    return _rebuild, fields, _utils._get_state(value)


def send_tensors_shared(reduction: Any) -> None:
    """A table of reducers would miss the subclasses."""
    others = getattr(reduction.ForkingPickler, "reducer_override", lambda pickler, value: NotImplemented)

    def reducer_override(pickler: Any, value: Any) -> Any:
        is_ours = isinstance(value, Tensor) or type(value).__module__ == "rushlight.storage"
        return _reduce(pickler, value) if is_ours else others(pickler, value)

    reduction.ForkingPickler.reducer_override = reducer_override
