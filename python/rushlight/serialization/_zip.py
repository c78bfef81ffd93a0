"""The current format: an uncompressed zip archive with one folder, holding data.pkl, data/KEY and a version."""

from __future__ import annotations

import io
import struct
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any

from .. import _C
from .._storage import UntypedStorage
from ._reading import Damaged, Reader, extent
from ._writing import CHUNK_BYTES, Writer, chunks, state

_VERSION, _NEWEST_VERSION = b"3\n", 10
_ALIGNMENT = 64  # of each record's data, so that it can be mapped
_SIGNATURE = b"PK\3\4"
_HEADER = struct.Struct("<4s22xHH")  # of a record: the signature, and the lengths of the two fields that follow
_ZIP64_FIELD_BYTES = 20
_CHECKSUM_FOLLOWS = 8  # a flag: it comes after the data


class _Sink:
    """Counts from the archive's start, and can't seek, so that any object with a write method will do."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.position = file, 0

    def write(self, data: bytes) -> int:
        self.file.write(data)
        self.position += len(data)
        return len(data)

    def tell(self) -> int:
        return self.position

    def flush(self) -> None:
        getattr(self.file, "flush", int)()


def write(writer: Writer, file: IO[bytes]) -> None:
    sink: Any = _Sink(file)

    def add(name: str, size: int, pieces: Iterable[bytes]) -> None:
        entry, large = zipfile.ZipInfo(f"archive/{name}"), size >= zipfile.ZIP64_LIMIT
        padding = -(sink.position + _HEADER.size + len(entry.filename) + 4 + large * _ZIP64_FIELD_BYTES) % _ALIGNMENT
        entry.extra = struct.pack("<2sH", b"FB", padding) + bytes(padding)
        entry.flag_bits, entry.header_offset, entry.CRC = _CHECKSUM_FOLLOWS, sink.position, 0
        entry.file_size = entry.compress_size = size
        sink.write(entry.FileHeader(large))
        for piece in pieces:
            entry.CRC = _C._crc32(piece, entry.CRC)
            sink.write(piece)
        sink.write(struct.pack("<4sIQQ" if large else "<4sIII", b"PK\7\10", entry.CRC, size, size))
        archive.filelist.append(entry)
        archive.start_dir = sink.position

    with zipfile.ZipFile(sink, "w") as archive:  # which writes the directory
        add("data.pkl", len(writer.pickle), [writer.pickle])
        add("byteorder", len(sys.byteorder), [sys.byteorder.encode()])
        for key, storage in writer.records():
            add(f"data/{key}", storage.nbytes(), chunks(storage.untyped()))
        add("version", len(_VERSION), [_VERSION])


def starts(file: IO[bytes]) -> bool:
    position = file.tell()
    found = file.read(len(_SIGNATURE))
    file.seek(position)
    return found == _SIGNATURE


def _verify(entry: zipfile.ZipInfo, checksum: int | None) -> None:
    """PyTorch can be told to write 0 in place of the checksum."""
    if checksum is None or entry.CRC not in (0, checksum):
        raise Damaged(f"record {entry.filename} fails its checksum")


def _descriptor_of(file: IO[bytes]) -> int | None:
    """Only of a file that gives what its descriptor does, unlike one that unpacks it, say."""
    raw = file.raw if type(file) is io.BufferedReader else file
    return raw.fileno() if type(raw) is io.FileIO else None


class Archive:
    def __init__(self, file: IO[bytes], mapped: bool) -> None:
        start, self.size = extent(file)
        self.file, self.descriptor = file, _descriptor_of(file)
        self.pages = _C._map_file(file.fileno(), self.size, False) if mapped else None
        try:
            self.zip = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
            raise Damaged("the archive has no valid directory, so it was probably cut short") from error
        if min((entry.header_offset for entry in self.zip.infolist()), default=start) != start:
            raise Damaged("it holds several archives in a row, and only the last has a directory that can be found")
        self.entries = {entry.filename.partition("/")[2]: entry for entry in self.zip.infolist()}

    def _entry(self, name: str) -> zipfile.ZipInfo:
        if name not in self.entries:
            raise Damaged(f"it has no record {name}")
        return self.entries[name]

    def _start(self, entry: zipfile.ZipInfo) -> int:
        """Where the data of an uncompressed record begins."""
        if 0 <= entry.header_offset <= self.size - _HEADER.size:
            self.file.seek(entry.header_offset)
            signature, *lengths = _HEADER.unpack(self.file.read(_HEADER.size))
            start = entry.header_offset + _HEADER.size + sum(lengths)
            if signature == _SIGNATURE and start + entry.file_size <= self.size:
                return start
        raise Damaged(f"record {entry.filename} is not where the directory says")

    def _pieces(self, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        try:
            stored = entry.compress_type == zipfile.ZIP_STORED
            source = self.file if stored else self.zip.open(entry)
            if stored:
                source.seek(self._start(entry))
            left, checksum = entry.file_size, 0
            while left and (piece := source.read(min(left, CHUNK_BYTES))):
                left, checksum = left - len(piece), _C._crc32(piece, checksum)
                yield piece
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise Damaged(f"record {entry.filename} can't be unpacked: {error}") from error
        _verify(entry, None if left else checksum)

    def record(self, name: str) -> bytes:
        return b"".join(self._pieces(self._entry(name)))

    def _storage(self, key: str, size: int) -> UntypedStorage:
        entry = self._entry(f"data/{key}")
        if entry.file_size != size:
            raise Damaged(f"record {entry.filename} has {entry.file_size} bytes, not {size}")
        if state.skips_data:
            return UntypedStorage(size).fill_(0)
        start = self._start(entry) if entry.compress_type == zipfile.ZIP_STORED else None
        if self.pages is not None and size and start is not None and start % 16 == 0:
            return UntypedStorage._of(_C._part_of(self.pages[start : start + size]))
        if start is not None and self.descriptor is not None:
            if found := _C._read_storage(self.descriptor, start, size):
                _verify(entry, found[1])
                return UntypedStorage._of(found[0])
        vector, filled = _C._new_storage(size), 0
        for piece in self._pieces(entry):
            _C._write_bytes(vector, filled, piece)
            filled += len(piece)
        return UntypedStorage._of(vector)

    def read(self, reader: Reader) -> Any:
        if "constants.pkl" in self.entries:
            raise RuntimeError("load: this is a TorchScript archive, which Rushlight can't run; save a state_dict")
        version = self.record(".data/version" if ".data/version" in self.entries else "version").strip()
        if not version.isdigit() or int(version[:9]) > _NEWEST_VERSION:
            raise RuntimeError(f"load: the checkpoint has format version {version[:9]!r}, which is too new")
        if "byteorder" in self.entries and self.record("byteorder") != sys.byteorder.encode():
            raise RuntimeError("load: the checkpoint comes from a machine of another byte order")
        return reader.unpickle(io.BytesIO(self.record("data.pkl")), self._storage)
