"""ExportedProgram, and the module that runs one."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .. import _C
from .._C import Tensor
from ..nn import Module
from . import _containers
from ._graph import Graph
from .graph_signature import ExportGraphSignature, _signature_of

if TYPE_CHECKING:
    from ._ahead import AheadOfTime

PARAMETER, BUFFER, CONSTANT, INPUT = range(4)


class ExportedProgram:
    """A recorded model. Its parameters and buffers are the very tensors of the module that was exported."""

    def __init__(self, program: object, example_inputs: Any = None) -> None:
        self._program = program
        self._slots, self._dims, self._output_names, notes, _ = _C._program_facts(program)
        self._notes = json.loads(notes)
        self._n_inputs = sum(slot[0] == INPUT for slot in self._slots)
        self._state = {name: (kind, t) for kind, name, _, t in self._slots if kind <= BUFFER}
        self._example_inputs = example_inputs

    @property
    def example_inputs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A file keeps only their shapes, so those of a loaded Program are zeros."""
        if self._example_inputs is None:
            zeros = [_C._program_example(self._program, i) for i in range(self._n_inputs)]
            named = _containers.build(self._notes["inputs"], zeros)
            self._example_inputs = tuple(named.pop(name) for name in self._notes["arguments"]), named
        return self._example_inputs

    def _named(self, kind: int) -> Iterator[tuple[str, Tensor]]:
        for name, owner in {**dict(zip(self._state, self._state, strict=True)), **self._notes["tied"]}.items():
            if self._state[owner][0] == kind:
                yield name, self._state[owner][1]

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        return self._named(PARAMETER)

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return self._named(BUFFER)

    def parameters(self) -> Iterator[Tensor]:
        return (t for kind, t in self._state.values() if kind == PARAMETER)

    def buffers(self) -> Iterator[Tensor]:
        return (t for kind, t in self._state.values() if kind == BUFFER)

    @property
    def state_dict(self) -> dict[str, Tensor]:
        return {
            name: t
            for name, t in (*self.named_parameters(), *self.named_buffers())
            if name not in self._notes["transient"]
        }

    @property
    def constants(self) -> dict[str, Tensor]:
        transient = self._notes["transient"]
        return {
            name: t for kind, name, _, t in self._slots if kind == CONSTANT or (kind == BUFFER and name in transient)
        }

    @property
    def range_constraints(self) -> dict[str, tuple[int, int]]:
        return {name: (least, most) for name, least, most in self._dims}

    @cached_property
    def graph(self) -> Graph:
        return Graph(self._program)

    @cached_property
    def graph_signature(self) -> ExportGraphSignature:
        return _signature_of(self._slots, self._output_names, self._notes["transient"])

    @cached_property
    def graph_module(self) -> ProgramModule:
        return self.module()

    def module(self) -> ProgramModule:
        """A module that is called as the original was."""
        return ProgramModule(self)

    def run_decompositions(self, decomp_table: Any = None) -> ExportedProgram:
        """A Program in which some ops are spelled as simpler ones; with an empty table, none."""
        if decomp_table:
            raise NotImplementedError("run_decompositions: the table can only be None, for the usual ones, or empty")
        return ExportedProgram(_C._rewrite_program(self._program, decomp_table is None, None, ()), self._example_inputs)

    def ahead_of_time(self, *args: Any, **kwargs: Any) -> AheadOfTime:
        """Derives the backward pass now, for arguments like these, or else like the examples."""
        from ._ahead import AheadOfTime

        return AheadOfTime(self, *((args, kwargs) if args or kwargs else self.example_inputs))

    def _flat_inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        expected = self._notes["inputs"]["keys"]["tuple"]
        named = {**dict(zip(expected, args, strict=False)), **kwargs}
        if len(args) + len(kwargs) != len(expected) or set(named) != set(expected):
            raise TypeError(
                f"the Program takes ({', '.join(expected)}), not {len(args)} arguments and {sorted(kwargs)}"
            )
        tensors: list[Any] = [None] * self._n_inputs
        for name, description in zip(expected, self._notes["inputs"]["items"], strict=True):
            _containers.gather(description, named[name], name, tensors)
        return tensors

    def __str__(self) -> str:
        return f"ExportedProgram:\n{self.graph}"

    def __deepcopy__(self, memo: dict[int, Any]) -> ExportedProgram:
        state = copy.deepcopy(self._tensors(), memo)
        return ExportedProgram(_C._rewrite_program(self._program, False, None, state), self._example_inputs)

    def _tensors(self) -> list[Tensor]:
        return [t for _, t in self._state.values()]


class ProgramModule(Module):
    """Holds the Program's parameters and buffers under their own names, and runs it on whatever is there."""

    def __init__(self, program: ExportedProgram) -> None:
        super().__init__()
        self._exported, self._argument_names = program, program._notes["inputs"]["keys"]["tuple"]
        for name, t in program.named_parameters():
            self._owner_of(name)._parameters[name.rpartition(".")[2]] = t  # type: ignore[assignment]
        for name, t in program.named_buffers():
            self._owner_of(name).register_buffer(name.rpartition(".")[2], t, name not in program._notes["transient"])
        self._places = [
            (kind, self._owner_of(name), name.rpartition(".")[2]) for name, (kind, _) in program._state.items()
        ]

    def _owner_of(self, name: str) -> Module:
        module: Any = self
        for part in name.split(".")[:-1]:
            module = module._modules.setdefault(part, Module())
        return module

    @property
    def graph(self) -> Graph:
        return self._exported.graph

    @property
    def code(self) -> str:
        return str(self.graph)

    def print_readable(self, print_output: bool = True) -> str:
        if print_output:
            print(self.code)
        return self.code

    def train(self, mode: bool = True) -> Any:
        raise NotImplementedError("an exported module keeps the mode that it was exported in; export it again")

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        program = self._exported
        state: Any = [(owner._buffers if kind else owner._parameters)[key] for kind, owner, key in self._places]
        outputs = _C._run_program(program._program, state, program._flat_inputs(args, kwargs))
        return _containers.build(program._notes["outputs"], outputs)
