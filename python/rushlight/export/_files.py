"""Saving and loading. The file is safetensors, with the Program's text in its metadata; loading runs no code."""

from __future__ import annotations

import json
import os
import tempfile
from typing import IO, Any

from .. import _C
from ..nn import Parameter
from . import _containers
from ._program import PARAMETER, ExportedProgram

_File = str | os.PathLike[str] | IO[bytes]


def save(ep: ExportedProgram, f: _File, *, extra_files: dict[str, str] | None = None) -> None:
    """If saving to a path fails, an earlier file of that name is still whole."""
    if not isinstance(ep, ExportedProgram):
        raise TypeError(f"export.save: expected an ExportedProgram, not {type(ep).__name__}")
    program = ep._program
    for value in _containers.unsavable([ep._notes["inputs"], ep._notes["outputs"]]):
        raise NotImplementedError(
            f"export.save: the inputs or outputs have a {type(value).__name__}, which a file can't hold; "
            "for a registered container, give to_dumpable_context"
        )
    if extra_files:
        program = _C._rewrite_program(program, False, json.dumps({**ep._notes, "extra_files": extra_files}), ())
    if isinstance(f, (str, os.PathLike)):
        return _C._save_program(program, f)
    with tempfile.TemporaryDirectory() as folder:
        _C._save_program(program, path := os.path.join(folder, "program"))
        with open(path, "rb") as file:
            f.write(file.read())


def load(f: _File, *, extra_files: dict[str, Any] | None = None) -> ExportedProgram:
    """`extra_files`, if given, is filled with those that were saved."""
    if not isinstance(f, (str, os.PathLike)):
        with tempfile.TemporaryDirectory() as folder:
            with open(path := os.path.join(folder, "stream"), "wb") as file:
                file.write(f.read())
            return load(path, extra_files=extra_files)
    program = _C._load_program(f)
    slots = _C._program_facts(program)[0]
    state = [Parameter(t, t.requires_grad) if kind == PARAMETER else t for kind, _, _, t in slots if kind <= 1]
    try:
        exported = ExportedProgram(_C._rewrite_program(program, False, None, state))
    except (TypeError, ValueError) as error:
        raise RuntimeError(f"export.load: {f} is damaged: its notes are not valid") from error
    if extra_files is not None:
        extra_files.update(exported._notes.get("extra_files", {}))
    return exported
