"""Saving and loading. The file is safetensors, with the Program's text in its metadata; loading runs no code."""

from __future__ import annotations

import os
from typing import IO, Any

from ._program import ExportedProgram
from ._recorded import from_bytes, read, to_bytes, write

_File = str | os.PathLike[str] | IO[bytes]


def save(ep: ExportedProgram, f: _File, *, extra_files: dict[str, str] | None = None) -> None:
    """If saving to a path fails, an earlier file of that name is still whole."""
    if not isinstance(ep, ExportedProgram):
        raise TypeError(f"export.save: expected an ExportedProgram, not {type(ep).__name__}")
    if isinstance(f, (str, os.PathLike)):
        write(ep._recorded, f, extra_files)
    else:
        f.write(to_bytes(ep._recorded, extra_files))


def load(f: _File, *, extra_files: dict[str, Any] | None = None) -> ExportedProgram:
    """`extra_files`, if given, is filled with those that were saved."""
    recorded = read(f) if isinstance(f, (str, os.PathLike)) else from_bytes(f.read())
    if extra_files is not None:
        extra_files.update(recorded.notes.get("extra_files", {}))
    return ExportedProgram(recorded)
