"""Recorded: a Program with its notes, which never changes. It is called with containers, as its model was."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .. import _C, _values
from .._C import Tensor
from ..nn import Parameter
from . import _containers

PARAMETER, BUFFER, CONSTANT, INPUT = range(4)

Rule = tuple[int, int, int, int]  # of a free size: (dimension, dim, scale, offset)


class Slot(NamedTuple):
    """A placeholder of the Program. A free integer has no dtype, and its `shape` holds its value in the example."""

    kind: int
    name: str
    value: int
    tensor: Any  # None for an input
    dtype: _values.dtype | None
    shape: tuple[int, ...]
    requires_grad: bool
    rules: tuple[Rule, ...]

    def sizes(self, dims: dict[int, int]) -> list[int]:
        """Its shape when some dims have these values."""
        sizes = list(self.shape)
        for d, dim, scale, offset in self.rules:
            if dim in dims:
                sizes[d] = dims[dim] * scale + offset
        return sizes

    def on_meta(self, dims: dict[int, int]) -> Any:
        """What can stand for it in a run that only finds shapes."""
        if self.dtype is None:
            return self.sizes(dims)[0]
        return _C.empty(self.sizes(dims), dtype=self.dtype, device="meta", requires_grad=self.requires_grad)


class Recorded:
    def __init__(self, program: object) -> None:
        self.program = program
        slots, self.dims, self.output_names, notes, _ = _C._program_facts(program)
        self.slots = [Slot(*slot) for slot in slots]
        self.notes = json.loads(notes)
        self.inputs = [slot for slot in self.slots if slot.kind == INPUT]
        self.state = {slot.name: slot for slot in self.slots if slot.kind <= BUFFER}
        self.argument_names: list[str] = self.notes["inputs"]["keys"]["tuple"]

    def tensors(self) -> list[Tensor]:
        """The parameters and buffers, as a run takes them."""
        return [slot.tensor for slot in self.state.values()]

    def with_state(self, state: Sequence[Tensor]) -> Recorded:
        return Recorded(_C._rewrite_program(self.program, None, state))

    def named(self, kind: int) -> Iterator[tuple[str, Tensor]]:
        """A tied tensor comes under each of its names."""
        for name, owner in {**dict(zip(self.state, self.state, strict=True)), **self.notes["tied"]}.items():
            if self.state[owner].kind == kind:
                yield name, self.state[owner].tensor

    def example_dims(self) -> dict[int, int]:
        return {dim: (slot.shape[d] - offset) // scale for slot in self.inputs for d, dim, scale, offset in slot.rules}

    def flat_inputs(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        return _containers.gather_call(self.notes["inputs"], args, kwargs, len(self.inputs))

    def arguments(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The inverse of flat_inputs."""
        named = _containers.build(self.notes["inputs"], values)
        return tuple(named.pop(name) for name in self.notes["arguments"]), named

    def __deepcopy__(self, memo: dict[int, Any]) -> Recorded:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (to_bytes(self),)


# ---- Files


def write(recorded: Recorded, path: str | os.PathLike[str], extra_files: dict[str, str] | None) -> None:
    for value in _containers.unsavable([recorded.notes["inputs"], recorded.notes["outputs"]]):
        raise NotImplementedError(
            f"export.save: the inputs or outputs have a {type(value).__name__}, which a file can't hold; "
            "for a registered container, give to_dumpable_context"
        )
    program = recorded.program
    if extra_files:
        program = _C._rewrite_program(program, json.dumps({**recorded.notes, "extra_files": extra_files}), ())
    _C._save_program(program, path)


def read(path: str | os.PathLike[str]) -> Recorded:
    program = _C._load_program(path)
    slots = [slot for slot in _C._program_facts(program)[0] if slot[0] <= BUFFER]
    state = [Parameter(t, t.requires_grad) if kind == PARAMETER else t for kind, _, _, t, *_ in slots]
    try:
        return Recorded(_C._rewrite_program(program, None, state))
    except (TypeError, ValueError, KeyError) as error:
        raise RuntimeError(f"export.load: {path} is damaged: its notes are not valid") from error


def to_bytes(recorded: Recorded, extra_files: dict[str, str] | None = None) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write(recorded, path := os.path.join(folder, "program"), extra_files)
        with open(path, "rb") as file:
            return file.read()


def from_bytes(data: bytes) -> Recorded:
    with tempfile.TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, "stream"), "wb") as file:
            file.write(data)
        return read(path)
