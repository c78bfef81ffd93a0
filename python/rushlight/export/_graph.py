"""From a Program to an FX graph.

_scopes.py makes a node of each statement. A survey then finds the nodes' dtypes and ranks, with which _spelling.py
turns the calls into ATen's, and further surveys give them their meta["val"].
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from .. import _C
from ..fx import Graph, GraphModule, Node
from ..fx._names import fetch
from . import _containers, _labels, _spelling
from ._recorded import BUFFER, CONSTANT, INPUT, PARAMETER, Recorded, Slot
from ._scopes import Scope
from .graph_signature import (
    ConstantArgument,
    ExportGraphSignature,
    InputKind,
    InputSpec,
    OutputKind,
    OutputSpec,
    SymBoolArgument,
    SymFloatArgument,
    SymIntArgument,
    TensorArgument,
)

_MUTATIONS = {
    PARAMETER: OutputKind.PARAMETER_MUTATION,
    BUFFER: OutputKind.BUFFER_MUTATION,
    INPUT: OutputKind.USER_INPUT_MUTATION,
}


def _argument(value: Any) -> Any:
    if not isinstance(value, Node):
        return ConstantArgument("", value)
    kinds = {bool: SymBoolArgument, int: SymIntArgument, float: SymFloatArgument}
    example = value.meta.get("val")
    return kinds.get(type(getattr(example, "_value", example)), TensorArgument)(value.name)


class Lifted(NamedTuple):
    """A graph that takes its state as arguments."""

    module: GraphModule
    signature: ExportGraphSignature

    def current_signature(self) -> ExportGraphSignature:
        """An edit may have given an output another node."""
        outputs, specs = self.module.graph.output_node().args[0], self.signature.output_specs
        if isinstance(outputs, tuple | list) and len(outputs) == len(specs):
            for spec, output in zip(specs, outputs, strict=True):
                if not isinstance(output, Node) or output.name != spec.arg.name:
                    spec.arg = _argument(output)
        return self.signature

    def fingerprint(self) -> list[Any]:
        """Objects, of which any edit replaces at least one."""
        specs: list[Any] = [*self.signature.input_specs, *self.signature.output_specs]
        found = [part for spec in specs for part in (spec.kind, spec.target)]
        for module in self.module.modules():
            for node in module.graph.nodes if isinstance(module, GraphModule) else ():
                found += node, node.op, node.target, node.args, node.kwargs
                if node.op in ("get_attr", "call_module"):
                    found.append(fetch(module, node.target))
        return found

    def has_fingerprint(self, before: list[Any]) -> bool:
        now = self.fingerprint()
        return len(now) == len(before) and all(map(operator.is_, now, before))


def _build(
    recorded: Recorded, returns_mutations: bool, examples: list[Any] | None, is_labelled: bool
) -> tuple[Lifted, dict[Node, Slot]]:
    notes = recorded.notes
    scope = Scope(notes.get("classes", {}), taken=(name.partition(".")[0] for name in recorded.state))
    scope.mutations = [] if returns_mutations and notes.get("is_functional") else None
    slots: dict[Node, Slot] = {}
    fixed: dict[Node, Any] = {}
    for slot in sorted(recorded.slots, key=lambda slot: slot.kind):
        if slot.kind != INPUT:
            slots[scope.placeholder(f"{'pbc'[slot.kind]}_{slot.name}")] = slot
    for path, position, value in _containers.leaves(notes["inputs"]):
        if position is None:
            fixed[scope.placeholder(path)] = value
        else:
            slots[scope.placeholder(recorded.inputs[position].name)] = recorded.inputs[position]
    placeholders = {slot.value: node for node, slot in slots.items()}
    scope.nodes.update(placeholders)

    statements, results = _C._program_statements(recorded.program)
    scope.add(statements)
    mutations = [(placeholders[value], new) for value, new in scope.mutations or ()]
    scope.outputs = [new for _, new in mutations] + [
        value if position is None else scope.resolve(results[position])
        for _, position, value in _containers.leaves(notes["outputs"])
    ]
    module = scope.finish()

    inputs = _labels.Inputs(recorded, slots, fixed, examples)
    _labels.label(module, inputs, with_symbols=False)
    _spelling.spell(module)
    if is_labelled:
        _labels.label(module, inputs, with_symbols=True)

    input_specs = []
    for node in module.graph.find_nodes(op="placeholder"):
        if node in fixed:
            input_specs.append(InputSpec(InputKind.USER_INPUT, ConstantArgument(node.name, fixed[node]), None))
            continue
        kind, name = slots[node][:2]
        persistent = name not in notes["transient"] if kind == BUFFER else None
        input_specs.append(InputSpec(InputKind(kind), _argument(node), None if kind == INPUT else name, persistent))
    roles: list[Any] = [
        (_MUTATIONS[slots[node].kind], node.name if slots[node].kind == INPUT else slots[node].name)
        for node, _ in mutations
    ]
    outputs = module.graph.output_node().args[0]
    roles += [(OutputKind.USER_OUTPUT, None)] * (len(outputs) - len(roles))
    output_specs = [OutputSpec(kind, _argument(o), target) for (kind, target), o in zip(roles, outputs, strict=True)]
    return Lifted(module, ExportGraphSignature(input_specs, output_specs)), slots


def lift(recorded: Recorded, examples: list[Any] | None, is_labelled: bool = True) -> Lifted:
    """`examples` are the flat inputs of the export, if they are known."""
    return _build(recorded, True, examples, is_labelled)[0]


def unlift(recorded: Recorded, examples: list[Any] | None = None) -> tuple[Graph, dict[str, Any]]:
    """A graph that fetches its state, and writes to it; and by name the bodies and constants that it also fetches."""
    (module, _), slots = _build(recorded, False, examples, True)
    members: dict[str, Any] = dict(module.named_children())
    first = next(node for node in module.graph.nodes if node.op != "placeholder")
    for node, slot in slots.items():
        if slot.kind == INPUT:
            continue
        node.op, node.target = "get_attr", f"_{node.name}" if slot.kind == CONSTANT else slot.name
        first.prepend(node)
        if slot.kind == CONSTANT:
            members[node.target] = slot.tensor
    return module.graph, members
