"""Dividing a joint graph into a forward graph and a backward one.

The joint graph takes `primals_N` and then `tangents_N`, and returns `num_fwd_outputs` results and then the gradients.
The forward graph returns those results and then the values that it saves. The backward graph takes the saved values and
then the tangents.
"""

from __future__ import annotations

import copy
import math
import operator
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from .._aten.overloads import aten
from .._C import Tensor
from .._ops import Tag
from ..fx import Graph, GraphModule, Node, map_arg

__all__ = ["default_partition", "min_cut_rematerialization_partition"]


def _is_tangent(node: Node) -> bool:
    return node.op == "placeholder" and node.target.startswith("tangents")


def _needed_for(results: Iterable[Any], given: Iterable[Node] = ()) -> set[Node]:
    """The nodes that the results depend on, as far back as those that are given."""
    found, waiting, ends = set(), [result for result in results if isinstance(result, Node)], set(given)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += () if node in ends else node.all_input_nodes
    return found


class _Joint:
    def __init__(self, module: GraphModule, num_fwd_outputs: int) -> None:
        self.module = module
        self.nodes = [node for node in module.graph.nodes if node.op != "output"]
        outputs = module.graph.output_node().args[0]
        self.results, self.gradients = outputs[:num_fwd_outputs], outputs[num_fwd_outputs:]
        self.late: set[Node] = set()  # those that depend on a tangent
        for node in self.nodes:
            if _is_tangent(node) or not self.late.isdisjoint(node.all_input_nodes):
                self.late.add(node)
        # A random op stays though nothing reads it, so that later ones draw what they would in eager code.
        self.effects = [node for node in self.nodes if node.op != "placeholder" and node.is_impure()]
        self.early = _needed_for([*self.results, *(node for node in self.effects if node not in self.late)])
        for node in self.nodes:
            is_part = node.target is operator.getitem and node.args[0] in self.early
            if is_part or (node.op == "placeholder" and node not in self.late):
                self.early.add(node)

    def backward_nodes(self, saved: Iterable[Node]) -> set[Node]:
        return _needed_for([*self.gradients, *(node for node in self.effects if node in self.late)], saved)

    def _extract(self, inputs: Sequence[Node], body: set[Node], outputs: Sequence[Any]) -> GraphModule:
        graph, copies = Graph(), {}
        for node in inputs:
            copies[node] = graph.placeholder(node.name)
            copies[node].meta = node.meta.copy()
        for node in self.nodes:
            if node in body and node not in copies:
                copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output(map_arg(tuple(outputs), copies.__getitem__))
        return GraphModule(self.module, graph)

    def divide(self, available: set[Node]) -> tuple[GraphModule, GraphModule]:
        """Saves those of the available values that the backward graph reaches, and leaves it to compute the rest."""
        available = {node for node in available if node.op != "get_attr"}
        backward = self.backward_nodes(available)
        saved = [node for node in self.nodes if node in backward and node in available]
        primals = [node for node in self.nodes if node.op == "placeholder" and not _is_tangent(node)]
        forward = _needed_for([*self.results, *saved, *(node for node in self.effects if node not in self.late)])
        return (
            self._extract(primals, forward, [*self.results, *saved]),
            self._extract([*saved, *filter(_is_tangent, self.nodes)], backward, self.gradients),
        )


def default_partition(
    joint_module: GraphModule, _joint_inputs: Any, *, num_fwd_outputs: int
) -> tuple[GraphModule, GraphModule]:
    """Saves what eager autograd would, and computes nothing twice."""
    joint = _Joint(joint_module, num_fwd_outputs)
    return joint.divide(joint.early)


def _is_cheap(node: Node) -> bool:
    if node.target is operator.getitem or node.op == "get_attr":
        return True
    is_light = Tag.pointwise in getattr(node.target, "tags", ()) or getattr(node.target, "is_view", False)
    return is_light and not node.is_impure()


def _cost_of_saving(node: Node) -> float:
    """An input is only read again, while any other value must be written too."""
    value = node.meta.get("val")
    if not isinstance(value, Tensor):
        return math.inf
    return 0 if node.op == "get_attr" else value.numel() * value.element_size() * (1 if node.op == "placeholder" else 2)


def _source_side(capacities: dict[Any, dict[Any, float]]) -> set[Any]:
    """Of a minimum cut between "source" and "sink", by Edmonds and Karp's method. The capacities are used up."""
    while True:
        came_from: dict[Any, Any] = {"source": None}
        waiting = deque(came_from)
        while waiting and "sink" not in came_from:
            for end, room in capacities.get(start := waiting.popleft(), {}).items():
                if room > 0 and end not in came_from:
                    came_from[end] = start
                    waiting.append(end)
        if "sink" not in came_from:
            return set(came_from)
        path, end = [], "sink"
        while (start := came_from[end]) is not None:
            path.append((start, end))
            end = start
        flow = min(capacities[start][end] for start, end in path)
        for start, end in path:
            capacities[start][end] -= flow
            back = capacities.setdefault(end, {})
            back[start] = back.get(start, 0) + flow


def min_cut_rematerialization_partition(
    joint_module: GraphModule, _joint_inputs: Any, *, num_fwd_outputs: int
) -> tuple[GraphModule, GraphModule]:
    """Saves as few bytes as it can, by having the backward graph compute pointwise ops and views again."""
    joint = _Joint(joint_module, num_fwd_outputs)
    after = joint.backward_nodes(joint.early) - joint.early
    capacities: dict[Any, dict[Any, float]] = {"source": {}}
    for node in (node for node in joint.nodes if node in joint.early):
        if not _is_cheap(node):
            capacities["source"][node, "in"] = math.inf
        capacities[node, "in"] = {(node, "out"): _cost_of_saving(node)}
        capacities[node, "out"] = {(user, "in"): math.inf for user in node.users if user in joint.early}
        if node in joint.gradients or not after.isdisjoint(node.users):
            capacities[node, "out"]["sink"] = math.inf
    reached = _source_side(capacities)
    return joint.divide({node for node in joint.early if (node, "in") in reached and (node, "out") not in reached})


def without_tangents(backward: GraphModule, absent: Sequence[bool]) -> GraphModule:
    """A copy that takes the same arguments, and leaves out what only the absent tangents lead to.

    Autograd does that for a result that nothing has used. Zeros would not do, since a derivative can be infinite.
    """
    graph = copy.deepcopy(backward.graph)
    tangents = dict(zip(filter(_is_tangent, graph.nodes), absent, strict=True))
    live, dead = {node for node in tangents if not tangents[node]}, {node for node in tangents if tangents[node]}
    for node in list(graph.nodes):
        if node.op == "output":
            node.args = map_arg(node.args, lambda read: None if read in dead else read)
        elif not live.isdisjoint(node.all_input_nodes):
            live.add(node)
            for read in dead.intersection(node.all_input_nodes):
                with graph.inserting_before(node):
                    value = read.meta["val"]
                    zeros = graph.call_function(aten.zeros.default, (list(value.shape),), {"dtype": value.dtype})
                zeros.meta["val"] = value
                node.replace_input_with(read, zeros)
        elif not dead.isdisjoint(node.all_input_nodes):
            dead.add(node)
    graph.eliminate_dead_code()
    return GraphModule(backward, graph)
