"""run_decompositions: taking the writes out of a Program's graph, and then replacing ops by their rules."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .. import _ops
from .._capture import named
from .._higher_order_ops.operators import wrap_with_set_grad_enabled
from ..fx import GraphModule, Node
from ._functional import functionalized
from ._graph import lift
from ._recorded import Recorded
from ._replay import record_graph
from .decomp_utils import default_decompositions

_MOST_PASSES = 12


def _graphs(root: GraphModule) -> Iterator[Any]:
    return (module.graph for module in root.modules() if isinstance(module, GraphModule))


def _targets(root: GraphModule) -> set[Any]:
    return {node.target for graph in _graphs(root) for node in graph.find_nodes(op="call_function")}


def _writes(targets: set[Any]) -> bool:
    return any(t is operator.setitem or (isinstance(t, _ops.OpOverload) and t._schema.is_mutable) for t in targets)


def _must_stay(node: Node) -> bool:
    """Only views and arithmetic on sizes go when they are unused: another op may draw numbers, or raise."""
    is_free = getattr(node.target, "is_view", False) or not isinstance(node.target, _ops.OperatorBase)
    return node.is_impure() or not is_free


def _rules_in(table: Mapping[Any, Any]) -> dict[Any, Callable[..., Any]]:
    rules: dict[Any, Callable[..., Any]] = {}
    for key, rule in table.items():
        if not isinstance(key, _ops.OperatorBase | _ops.OpOverloadPacket) or not callable(rule):
            raise TypeError(f"run_decompositions: the table must map operators to functions, not {key!r} to {rule!r}")
        if isinstance(key, _ops.OpOverload | _ops.OpOverloadPacket):
            rules |= dict.fromkeys(key.op_overloads() if isinstance(key, _ops.OpOverloadPacket) else [key], rule)
        elif rule is not default_decompositions().get(key):
            raise NotImplementedError(f"run_decompositions: {key} can't be given a rule")
    return rules


def decompose(recorded: Recorded, table: Mapping[Any, Any] | None, examples: list[Any] | None) -> Recorded:
    """A rule may write in place, and may call functions whose ops have rules, so the passes repeat until none does."""
    table = default_decompositions() if table is None else table
    rules = _rules_in(table)
    applied = None  # how many rules the last pass applied, unless it was one that took out writes
    for number in range(_MOST_PASSES):
        lifted = lift(recorded, examples, is_labelled=False)
        removed = sum(graph.eliminate_dead_code(_must_stay) for graph in _graphs(lifted.module))
        targets = _targets(lifted.module)
        tensors = {slot.name: slot.tensor for slot in recorded.slots}
        if number == 0 or (applied and _writes(targets)):
            untrained = {*lifted.signature.inputs_to_buffers, *lifted.signature.inputs_to_lifted_tensor_constants}
            evaluate = functionalized(_writes(targets) or wrap_with_set_grad_enabled in table, untrained)
            recorded, applied = record_graph(recorded, lifted, tensors, examples, evaluate), None
        elif applied is None or removed or (applied and not targets.isdisjoint(rules)):
            with named.applying(rules) as count:
                recorded, applied = record_graph(recorded, lifted, tensors, examples), count()
        else:
            return recorded
    left = ", ".join(sorted(map(str, targets & rules.keys())))
    raise RuntimeError(f"run_decompositions: the rules never end; they keep producing one of {left}")
