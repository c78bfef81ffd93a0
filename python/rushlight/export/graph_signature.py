"""What each of an exported graph's inputs and outputs is."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

__all__ = [
    "ConstantArgument",
    "ExportGraphSignature",
    "InputKind",
    "InputSpec",
    "OutputKind",
    "OutputSpec",
    "SymBoolArgument",
    "SymFloatArgument",
    "SymIntArgument",
    "TensorArgument",
]


class InputKind(enum.Enum):
    """In the order in which a graph takes them."""

    PARAMETER, BUFFER, CONSTANT_TENSOR, USER_INPUT = range(4)


class OutputKind(enum.Enum):
    """A graph without writes first returns the new value of each input that the model wrote to."""

    USER_OUTPUT, PARAMETER_MUTATION, BUFFER_MUTATION, USER_INPUT_MUTATION = range(4)


@dataclass
class _Argument:
    name: str  # of the node


class TensorArgument(_Argument):
    """A tensor."""


class SymIntArgument(_Argument):
    """An integer that may differ from run to run."""


class SymFloatArgument(_Argument):
    """A float that may differ from run to run."""


class SymBoolArgument(_Argument):
    """A truth value that may differ from run to run."""


@dataclass
class ConstantArgument(_Argument):
    """A Python value that export has fixed."""

    value: Any


@dataclass
class InputSpec:
    """`target` is the tensor's key in the Program's `state_dict` or `constants`."""

    kind: InputKind
    arg: _Argument
    target: str | None
    persistent: bool | None = None

    def __str__(self) -> str:
        persistent = "" if self.persistent is None else f" persistent={self.persistent}"
        return _describe(self) + persistent


@dataclass
class OutputSpec:
    """`target` names what a mutation is the new value of: a key of the state, or an input's node."""

    kind: OutputKind
    arg: _Argument
    target: str | None = None

    def __str__(self) -> str:
        return _describe(self)


def _describe(spec: InputSpec | OutputSpec) -> str:
    return f"{spec.arg.name}: {spec.kind.name}" + ("" if spec.target is None else f" target={spec.target!r}")


@dataclass
class ExportGraphSignature:
    """One spec for each placeholder of the graph, and one for each of its outputs."""

    input_specs: list[InputSpec]
    output_specs: list[OutputSpec]

    def _of(self, kind: InputKind | OutputKind) -> list[Any]:
        specs: list[Any] = [*self.input_specs, *self.output_specs]
        return [spec for spec in specs if spec.kind is kind]

    def _targets(self, kind: InputKind | OutputKind) -> dict[str, str]:
        return {spec.arg.name: spec.target for spec in self._of(kind)}

    def _names(self, kind: InputKind | OutputKind) -> tuple[Any, ...]:
        return tuple(getattr(spec.arg, "value", spec.arg.name) for spec in self._of(kind))

    @property
    def inputs_to_parameters(self) -> dict[str, str]:
        """Each parameter's dotted name, by the name of its placeholder."""
        return self._targets(InputKind.PARAMETER)

    @property
    def inputs_to_buffers(self) -> dict[str, str]:
        """Each buffer's dotted name, by the name of its placeholder."""
        return self._targets(InputKind.BUFFER)

    @property
    def inputs_to_lifted_tensor_constants(self) -> dict[str, str]:
        """Each constant tensor's name, by the name of its placeholder."""
        return self._targets(InputKind.CONSTANT_TENSOR)

    @property
    def parameters_to_mutate(self) -> dict[str, str]:
        """The parameters that the program changes, by the name of the output that is the new value."""
        return self._targets(OutputKind.PARAMETER_MUTATION)

    @property
    def buffers_to_mutate(self) -> dict[str, str]:
        """The buffers that the program changes, by the name of the output that is the new value."""
        return self._targets(OutputKind.BUFFER_MUTATION)

    @property
    def user_inputs_to_mutate(self) -> dict[str, str]:
        """The inputs that the program changes, by the name of the output that is the new value."""
        return self._targets(OutputKind.USER_INPUT_MUTATION)

    @property
    def parameters(self) -> tuple[Any, ...]:
        """The parameters' dotted names, in the order of their placeholders."""
        return tuple(self.inputs_to_parameters.values())

    @property
    def buffers(self) -> tuple[Any, ...]:
        """The buffers' dotted names, in the order of their placeholders."""
        return tuple(self.inputs_to_buffers.values())

    @property
    def non_persistent_buffers(self) -> tuple[Any, ...]:
        """The names of the buffers that state_dict leaves out."""
        return tuple(s.target for s in self.input_specs if s.persistent is False)

    @property
    def lifted_tensor_constants(self) -> tuple[Any, ...]:
        """The names of the constant tensors."""
        return tuple(self.inputs_to_lifted_tensor_constants.values())

    @property
    def user_inputs(self) -> tuple[Any, ...]:
        """The placeholder's name, or the fixed value, of each of the caller's inputs."""
        return self._names(InputKind.USER_INPUT)

    @property
    def user_outputs(self) -> tuple[Any, ...]:
        """The node's name, or the fixed value, of each output that the caller gets."""
        return self._names(OutputKind.USER_OUTPUT)

    def replace_all_uses(self, old: str, new: str) -> None:
        """Follows a node's change of name."""
        specs: list[Any] = [*self.input_specs, *self.output_specs]
        for spec in specs:
            if spec.arg.name == old:
                spec.arg.name = new

    def __str__(self) -> str:
        return "\n".join(
            ["", "# inputs", *map(str, self.input_specs), "", "# outputs", *map(str, self.output_specs), ""]
        )
