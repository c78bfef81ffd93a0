"""What each of a Program's inputs and outputs is."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple

__all__ = ["ExportGraphSignature", "InputKind", "InputSpec", "OutputKind", "OutputSpec", "TensorArgument"]


class InputKind(enum.Enum):
    PARAMETER, BUFFER, CONSTANT_TENSOR, USER_INPUT = range(4)


class OutputKind(enum.Enum):
    """A Program writes to its buffers and inputs in place, so it has no other kind of output."""

    USER_OUTPUT = 0


class TensorArgument(NamedTuple):
    name: str


class InputSpec(NamedTuple):
    kind: InputKind
    arg: TensorArgument
    target: str | None
    persistent: bool | None = None


class OutputSpec(NamedTuple):
    kind: OutputKind
    arg: TensorArgument
    target: str | None = None


@dataclass
class ExportGraphSignature:
    input_specs: list[InputSpec]
    output_specs: list[OutputSpec]

    def _names(self, kind: InputKind) -> tuple[str, ...]:
        return tuple(spec.arg.name for spec in self.input_specs if spec.kind is kind)

    parameters = property(lambda self: self._names(InputKind.PARAMETER))
    buffers = property(lambda self: self._names(InputKind.BUFFER))
    lifted_tensor_constants = property(lambda self: self._names(InputKind.CONSTANT_TENSOR))
    user_inputs = property(lambda self: self._names(InputKind.USER_INPUT))
    user_outputs = property(lambda self: tuple(spec.arg.name for spec in self.output_specs))
    inputs_to_parameters = property(lambda self: {name: name for name in self.parameters})
    inputs_to_buffers = property(lambda self: {name: name for name in self.buffers})


def _signature_of(slots: Any, output_names: Any, transient: Any) -> ExportGraphSignature:
    inputs = [
        InputSpec(
            InputKind(kind),
            TensorArgument(name),
            None if InputKind(kind) is InputKind.USER_INPUT else name,
            name not in transient if InputKind(kind) is InputKind.BUFFER else None,
        )
        for kind, name, _, _ in slots
    ]
    return ExportGraphSignature(inputs, [OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(n)) for n in output_names])
