"""jit.load. It runs none of the file's code, since a Program has none."""

from __future__ import annotations

import json
import os
import zipfile
from typing import Any

from .. import _C, _values, nn
from ._script import RecursiveScriptModule


class _LoadedModule(RecursiveScriptModule):
    def __init__(self, program: Any, notes: dict[str, Any]) -> None:
        from ._saving import FLAG, share_members

        nn.Module.__init__(self)
        runner, (args, kwargs) = program.module(), program.example_inputs
        share_members(runner, self)
        self.original_name, self._modes, self._saved_mode = notes["name"], notes["modes"], notes["training"]
        self._flag = FLAG
        vars(self).update(_runner=runner, _example=(args, {name: kwargs[name] for name in kwargs.keys() - {FLAG}}))
        self.train(self._saved_mode)

    @property
    def code(self) -> str:
        return self._runner.code

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._modes == "flag":
            kwargs[self._flag] = _C.tensor(self.training)
        elif self._modes == "fixed" and self.training != self._saved_mode:
            raise RuntimeError(f"{self.original_name} could be saved only with training={self._saved_mode}")
        return self._runner(*args, **kwargs)


def _is_zip(file: Any) -> bool:
    if isinstance(file, (str, os.PathLike)):
        if not os.path.isfile(file):
            raise ValueError(f"jit.load: the file {file} does not exist")
        return zipfile.is_zipfile(file)
    start, head = file.tell(), file.read(4)
    file.seek(start)
    return head == b"PK\x03\x04"


def load(f: Any, map_location: Any = None, _extra_files: dict[str, Any] | None = None) -> RecursiveScriptModule:
    """Reads what our jit.save or export.save wrote. `_extra_files` gets the bytes of the files that it names."""
    from .. import export
    from ._saving import NOTES, VERSION

    _values._require_cpu(map_location)
    if _is_zip(f):
        raise RuntimeError(
            "jit.load: this is a TorchScript archive or a checkpoint, and Rushlight's files are Programs, not "
            "TorchScript. Load the model's state_dict into its Python class, and save that with jit.save"
        )
    found: dict[str, str] = {}
    program = export.load(f, extra_files=found)
    notes = {"version": VERSION, "name": "Program", "training": False, "modes": "none", "extra_files": {}}
    notes.update(json.loads(found.get(NOTES, "{}")))
    if notes["version"] != VERSION:
        raise RuntimeError(f"jit.load: the file has version {notes['version']}, from a newer Rushlight")
    stored: Any = notes["extra_files"]
    for name in _extra_files or ():
        _extra_files[name] = bytes.fromhex(stored.get(name, ""))  # type: ignore[index]
    return _LoadedModule(program, notes)
