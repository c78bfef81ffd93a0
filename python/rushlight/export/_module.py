"""The module that runs a Program, with the calling convention and the state of the model that was exported."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NoReturn

from .. import _C
from ..fx._codegen import CodeGen, PythonCode, _variables
from ..fx.graph import Graph
from ..fx.graph_module import GraphModule
from ..nn import Module
from . import _containers
from ._recorded import BUFFER, PARAMETER, Recorded


def owner_of(root: Module, name: str) -> tuple[Any, str]:
    """The module that holds a member, with plain ones made on the way to it, and the member's name there."""
    *path, key = name.split(".")
    module: Any = root
    for part in path:
        module = module._modules.get(part) or module._modules.setdefault(part, Module())
    return module, key


def install_state(root: Module, recorded: Recorded) -> None:
    for name, t in recorded.named(PARAMETER):
        owner, key = owner_of(root, name)
        owner._parameters[key] = t
    for name, t in recorded.named(BUFFER):
        owner, key = owner_of(root, name)
        owner.register_buffer(key, t, name not in recorded.notes["transient"])


def refuse_mode() -> NoReturn:
    raise NotImplementedError("an exported module keeps the mode that it was exported in; export it again")


class Convention(CodeGen):
    """Described arguments and results, around a graph that takes the values among the one and returns the other's."""

    def __init__(self, inputs: Any, outputs: Any) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.leaves = [(position, value) for _, position, value in _containers.leaves(inputs)]

    def flatten(self, module: Module | None, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        count = sum(position is not None for position, _ in self.leaves)
        return _containers.gather_call(self.inputs, args, kwargs, count)

    def process_inputs(self, *args: Any) -> Any:
        return self.flatten(None, args, {})

    def process_outputs(self, outputs: Any) -> Any:
        return _containers.build(self.outputs, outputs)

    def gen_fn_def(self, free_vars: list[str], maybe_return_annotation: str) -> str:
        head = super().gen_fn_def(["*args", "**kwargs"], maybe_return_annotation)
        return f"{head}\n    {_variables(free_vars)} = _convention.flatten(self, args, kwargs)"

    def generate_output(self, output_args: Any) -> str:
        return f"return _convention.process_outputs({output_args!r})"

    def additional_globals(self) -> list[tuple[str, Any]]:
        return [("_convention", self)]


class ModelConvention(Convention):
    """That of a whole Program, whose graph has the fixed leaves too. The arguments are checked as a run's are."""

    def __init__(self, recorded: Recorded) -> None:
        super().__init__(recorded.notes["inputs"], recorded.notes["outputs"])
        self.recorded = recorded

    def flatten(self, module: Module | None, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        values = super().flatten(module, args, kwargs)
        state = []
        for name, slot in self.recorded.state.items():
            member: Any = module
            for part in name.split("."):
                member = getattr(member, part, None)
            is_same = isinstance(member, _C.Tensor) and member.shape == slot.shape  # or an edit has replaced it
            state.append(member if is_same else slot.tensor)
        _C._check_program_inputs(self.recorded.program, state, values)
        return [value if position is None else values[position] for position, value in self.leaves]

    def process_outputs(self, outputs: Any) -> Any:
        values: list[Any] = []
        return _containers.build(_containers.refilled(self.outputs, outputs, values), values)


class ProgramModule(GraphModule):
    """Holds the Program's parameters and buffers under their own names, and runs it on whatever is there.

    Its graph is made when it is first asked for. From the first recompile() on, the graph is what runs.
    """

    _boxed_call = False

    def __init__(self, recorded: Recorded) -> None:
        Module.__init__(self)
        self.meta = {}
        self._recorded, self._argument_names = recorded, recorded.argument_names
        self._runs_graph = False
        install_state(self, recorded)
        self._places = [(slot.kind, *owner_of(self, name)) for name, slot in recorded.state.items()]

    @cached_property
    def _graph(self) -> Graph:  # type: ignore[override]
        from ._graph import unlift

        graph, members = unlift(self._recorded)
        for name, member in members.items():
            setattr(self, name, member)
        graph.owning_module = self
        graph.set_codegen(ModelConvention(self._recorded))
        return graph

    @cached_property
    def _code(self) -> str:  # type: ignore[override]
        return self._graph.python_code("self").src

    def recompile(self) -> PythonCode:
        self._runs_graph = True
        return super().recompile()

    def train(self, mode: bool = True) -> Any:
        refuse_mode()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        recorded = self._recorded
        state = [(owner._buffers if kind else owner._parameters)[key] for kind, owner, key in self._places]
        outputs = _C._run_program(recorded.program, state, recorded.flat_inputs(args, kwargs))
        return _containers.build(recorded.notes["outputs"], outputs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        Module.__setstate__(self, state)
        if "_graph" in state:
            self._graph.owning_module = self
        if self._runs_graph:
            self.recompile()

    def __copy__(self) -> GraphModule:
        twin = type(self).__new__(type(self))
        twin.__setstate__({key: value for key, value in vars(self).items() if key != "_graph" or self._runs_graph})
        return twin
