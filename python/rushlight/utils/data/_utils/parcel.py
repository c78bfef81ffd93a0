"""A value on its way from a worker: a pickle on the socket, and its large tensors in a file in memory beside it.

The receiver copies them out, so its tensors are ordinary ones and hold no file open. Where a socket can't pass
a descriptor, as on Windows, there is no file and the pickle holds everything.
"""

from __future__ import annotations

import io
import mmap
import os
import pickle
import socket
import tempfile
from multiprocessing.connection import Connection
from typing import Any, BinaryIO

from .... import _C
from ...._C import Tensor

LARGE, ALIGNMENT = 1 << 16, 64


def _rebuild(data: Any, dtype: Any, shape: tuple[int, ...], requires_grad: bool) -> Tensor:
    return _C.frombuffer(data, dtype=_C.uint8).clone().view(dtype).view(shape).requires_grad_(requires_grad)


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, sets_aside: bool) -> None:
        self.sets_aside = sets_aside
        self.large = large = list[pickle.PickleBuffer]()
        super().__init__(file, 5, buffer_callback=lambda buffer: not large or buffer is not large[-1])

    def reducer_override(self, t: Any) -> Any:
        if type(t) is not Tensor or not t.numel() or not t.is_leaf or vars(t):
            return NotImplemented
        flat = t.detach().resolve_conj().resolve_neg().contiguous().as_strided([t.numel()], [1])
        data = pickle.PickleBuffer(flat.view(_C.uint8).numpy())
        if self.sets_aside and t.nbytes >= LARGE:
            self.large.append(data)
        return _rebuild, (data, t.dtype, tuple(t.shape), t.requires_grad)


def memory_file() -> BinaryIO | None:
    if not hasattr(socket, "SCM_RIGHTS"):
        return None
    return open(os.memfd_create("batch"), "wb") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


def _socket_of(connection: Connection) -> socket.socket:
    """multiprocessing's own send_handle waits for a reply, which the thread that reads the tasks would take."""
    channel = socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)
    channel.setblocking(True)  # whatever the default timeout
    return channel


class Parcel:
    """Holds a copy, so the worker may reuse its buffers at once. The file may be reused once this has been received."""

    def __init__(self, value: Any, file: BinaryIO | None) -> None:
        text = io.BytesIO()
        pickler = _Pickler(text, sets_aside=file is not None)
        pickler.dump(value)
        self.text, self.file, end = text.getvalue(), file, 0
        self.spans: list[tuple[int, int]] = []
        if file is None:
            return
        for buffer in pickler.large:
            start = file.seek(end + -end % ALIGNMENT)
            end = start + file.write(buffer)
            self.spans.append((start, end))
        file.flush()

    def send(self, connection: Connection) -> None:
        connection.send((self.text, self.spans))
        if self.file and self.spans:
            with _socket_of(connection) as channel:
                socket.send_fds(channel, [b"f"], [self.file.fileno()])


def receive(connection: Connection) -> Any:
    text, spans = connection.recv()
    if not spans:
        return pickle.loads(text)
    with _socket_of(connection) as channel:
        _, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
    if not descriptors:
        raise EOFError
    with open(descriptors[0], "rb") as file:
        memory = memoryview(mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)))
    return pickle.loads(text, buffers=[memory[start:end] for start, end in spans])
