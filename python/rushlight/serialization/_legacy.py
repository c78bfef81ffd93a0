"""The format before PyTorch 1.6: five pickles in a row, then each storage's length and bytes."""

from __future__ import annotations

import pickle
import sys
from typing import IO, Any

from .. import _C
from .._storage import UntypedStorage
from ._reading import Damaged, Reader, extent
from ._writing import CHUNK_BYTES, Writer, chunks

_MAGIC, _VERSION = 0x1950A86A20F9469CFC6C, 1001


def write(writer: Writer, file: IO[bytes]) -> None:
    sizes = {"short": 2, "int": 4, "long": 4}
    machine = {"protocol_version": _VERSION, "little_endian": sys.byteorder == "little", "type_sizes": sizes}
    for header in (_MAGIC, _VERSION, machine):
        file.write(pickle.dumps(header, writer.protocol))
    file.write(writer.pickle)
    file.write(pickle.dumps([key for key, _ in writer.records()], writer.protocol))
    for _, storage in writer.records():
        file.write(len(storage).to_bytes(8, "little"))
        for piece in chunks(storage.untyped()):
            file.write(piece)


def read(reader: Reader, file: IO[bytes]) -> Any:
    start, end = extent(file)
    if not (room := end - start):
        raise EOFError("load: the file is empty")
    if (magic := _MAGIC.to_bytes(10, "little")) not in (head := file.read(64)) and b"%d" % _MAGIC not in head:
        raise Damaged(f"it starts with {head[: len(magic)]!r}")
    file.seek(start)
    blank: dict[str, UntypedStorage] = {}  # the tensors are made before their bytes arrive

    def reserve(key: str, size: int) -> UntypedStorage:
        if size > room:
            raise Damaged(f"it is too short for a storage of {size} bytes")
        blank[key] = UntypedStorage._of(_C._new_storage(size))
        return blank[key]

    if [reader.unpickle(file, reserve) for _ in range(3)][:2] != [_MAGIC, _VERSION]:
        raise Damaged("its header has an unknown version")
    root, keys = reader.unpickle(file, reserve), reader.unpickle(file, reserve)
    if not isinstance(keys, list) or sorted(map(str, keys)) != sorted(reader.storages):
        raise Damaged("its list of storages doesn't match its pickle")
    for key in map(str, keys):
        storage = reader.storages[key]
        size = storage.nbytes()
        if file.read(8) != len(storage).to_bytes(8, "little"):
            raise Damaged("a storage has the wrong length")
        for offset in range(0, size, CHUNK_BYTES):
            wanted = min(CHUNK_BYTES, size - offset)
            if len(piece := file.read(wanted)) != wanted:
                raise Damaged("it was cut short")
            if key in blank:
                _C._write_bytes(blank[key]._vector, offset, piece)
    return root
