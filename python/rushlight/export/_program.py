"""ExportedProgram: a Program, and the graph that shows it. Any use of the Program first takes in the graph's edits."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from .. import _C
from .._C import Tensor
from ..utils import _pytree
from . import _containers
from ._module import ProgramModule
from ._recorded import BUFFER, CONSTANT, PARAMETER, Recorded

if TYPE_CHECKING:
    from ..fx import Graph, GraphModule
    from ._ahead import AheadOfTime
    from ._graph import Lifted
    from .graph_signature import ExportGraphSignature

_Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class ValueRange(NamedTuple):
    """The values that a dim may take."""

    lower: int
    upper: int


class CallSpec(NamedTuple):
    """The containers of (args, kwargs), and of the result."""

    in_spec: _pytree.TreeSpec
    out_spec: _pytree.TreeSpec


class ExportedProgram:
    """A recorded model. Its parameters and buffers are the very tensors of the module that was exported."""

    def __init__(self, recorded: Recorded, example_inputs: _Arguments | None = None) -> None:
        self._last = recorded  # as of the last time that edits were taken in
        self._example_inputs = example_inputs
        self._examples = example_inputs and recorded.flat_inputs(*example_inputs)  # their containers may change
        self._lifted: Lifted | None = None
        self._fingerprint: list[Any] = []

    # ---- The Program

    @property
    def _recorded(self) -> Recorded:
        if self._lifted and not self._lifted.has_fingerprint(self._fingerprint):
            from ._replay import record_graph

            self._last = record_graph(self._last, self._lifted, self._tensors_by_name(), self._examples)
            self._fingerprint = self._lifted.fingerprint()
        elif "state_dict" in vars(self) or "constants" in vars(self):
            tensors = self._tensors_by_name()
            if any(tensors[name] is not slot.tensor for name, slot in self._last.state.items()):
                self._last = self._last.with_state([tensors[name] for name in self._last.state])
        return self._last

    @property
    def _program(self) -> object:
        return self._recorded.program

    def _tensors_by_name(self) -> dict[str, Tensor]:
        return {slot.name: slot.tensor for slot in self._last.slots} | self.constants | self.state_dict

    def _with_program(self, recorded: Recorded) -> ExportedProgram:
        other = ExportedProgram(recorded)
        other._example_inputs, other._examples = self._example_inputs, self._examples
        return other

    @property
    def example_inputs(self) -> _Arguments:
        """(args, kwargs). A file keeps only their shapes, so those of a loaded Program are zeros until they are set."""
        last = self._last
        return self._example_inputs or last.arguments(
            [_C._program_example(last.program, i) for i in range(len(last.inputs))]
        )

    @example_inputs.setter
    def example_inputs(self, arguments: _Arguments) -> None:
        examples = self._last.flat_inputs(*arguments)
        _C._check_program_inputs(self._last.program, (), examples)
        self._example_inputs, self._examples = arguments, examples

    @property
    def range_constraints(self) -> dict[str, ValueRange]:
        """The range of each dim, by its name."""
        return {name: ValueRange(least, most) for name, least, most in self._last.dims}

    @property
    def call_spec(self) -> CallSpec:
        """The containers around the graph's inputs and outputs."""
        outputs = [_C.zeros(())] * len(self._recorded.output_names)
        result = _containers.build(self._last.notes["outputs"], outputs)
        return CallSpec(_pytree.tree_structure(self.example_inputs), _pytree.tree_structure(result))

    # ---- Its state

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """A tied parameter comes under each of its names."""
        return self._recorded.named(PARAMETER)

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        """Also those that `state_dict` leaves out."""
        return self._recorded.named(BUFFER)

    def parameters(self) -> Iterator[Tensor]:
        """Each once."""
        return (slot.tensor for slot in self._recorded.slots if slot.kind == PARAMETER)

    def buffers(self) -> Iterator[Tensor]:
        """Each once."""
        return (slot.tensor for slot in self._recorded.slots if slot.kind == BUFFER)

    @cached_property
    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and the persistent buffers. An entry may be replaced."""
        named = *self._last.named(PARAMETER), *self._last.named(BUFFER)
        return {name: t for name, t in named if name not in self._last.notes["transient"]}

    @cached_property
    def constants(self) -> dict[str, Tensor]:
        """The other tensors that the graph takes."""
        transient = self._last.notes["transient"]
        return {
            slot.name: slot.tensor
            for slot in self._last.slots
            if slot.kind == CONSTANT or (slot.kind == BUFFER and slot.name in transient)
        }

    # ---- Its graph

    def _lift(self) -> Lifted:
        if self._lifted is None:
            from ._graph import lift

            self._lifted = lift(self._recorded, self._examples)
            self._fingerprint = self._lifted.fingerprint()
        return self._lifted

    @property
    def graph_module(self) -> GraphModule:
        """The Program as ATen ops. It takes and returns flat tuples, which `graph_signature` describes."""
        return self._lift().module

    @property
    def graph(self) -> Graph:
        """That of `graph_module`."""
        return self.graph_module.graph

    @property
    def graph_signature(self) -> ExportGraphSignature:
        """What each of the graph's inputs and outputs is."""
        return self._lift().current_signature()

    def validate(self) -> None:
        """Raises if an edit has left a graph that is no Program."""
        self.graph.lint()
        _ = self._recorded

    # ---- What can be made of it

    def module(self) -> ProgramModule:
        """A module that is called as the original was."""
        return ProgramModule(self._recorded)

    def run_decompositions(self, decomp_table: Mapping[Any, Any] | None = None) -> ExportedProgram:
        """A Program without writes, in which the table's rules have replaced their ops. By default it is core ATen."""
        from ._decompose import decompose

        return self._with_program(decompose(self._recorded, decomp_table, self._examples))

    def ahead_of_time(self, *args: Any, **kwargs: Any) -> AheadOfTime:
        """Derives the backward pass now, for arguments like these, or else like the examples."""
        from ._ahead import AheadOfTime

        return AheadOfTime(self._recorded, *((args, kwargs) if args or kwargs else self.example_inputs))

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError("an ExportedProgram can't be called; call its module()")

    def __str__(self) -> str:
        return f"ExportedProgram:\n{_C._program_text(self._program)}"

    def __deepcopy__(self, memo: dict[int, Any]) -> ExportedProgram:
        recorded = self._recorded
        return self._with_program(recorded.with_state(copy.deepcopy(recorded.tensors(), memo)))

    def __reduce__(self) -> tuple[Any, ...]:
        return ExportedProgram, (self._recorded, self._examples and self._last.arguments(self._examples))
