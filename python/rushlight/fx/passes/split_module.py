"""Splitting a graph into stages, each a submodule of a module that calls them in turn."""

from __future__ import annotations

import graphlib
import heapq
import operator
from collections.abc import Callable
from typing import Any

from ...nn.modules.module import Module
from .._names import fetch
from ..graph import Graph
from ..graph_module import GraphModule
from ..node import Node, map_arg

__all__ = ["split_module"]


def _in_running_order(stages: dict[str, list[Node]], stage_of: dict[Node, str]) -> list[str]:
    """A stage runs after those that it reads from, and otherwise in the order of their first nodes."""
    needs = {
        name: {stage_of[read] for node in nodes for read in node._input_nodes if read in stage_of} - {name}
        for name, nodes in stages.items()
    }
    sorter, rank = graphlib.TopologicalSorter(needs), {name: place for place, name in enumerate(stages)}
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise RuntimeError(f"split_module: the partitions depend on each other in a cycle: {error.args[1]}") from None
    order: list[str] = []
    ready: list[tuple[int, str]] = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (rank[name], name))
        order.append(heapq.heappop(ready)[1])
        sorter.done(order[-1])
    return order


def _make_stage(
    m: GraphModule, nodes: list[Node], keep_names: bool, as_tuple: bool
) -> tuple[GraphModule, list[Node], list[Node]]:
    """The stage, the nodes whose values it takes, and those whose values it returns."""
    inside, graph, members = set(nodes), Graph(), {}
    inputs = list(dict.fromkeys(read for node in nodes for read in node._input_nodes if read not in inside))
    outputs = [node for node in nodes if not inside.issuperset(node.users)]
    copies = {}
    for place, node in enumerate(inputs):
        copies[node] = graph.placeholder(node.name if keep_names else f"arg_{place}", node.type)
        copies[node].meta = node.meta.copy()
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
        if node.op in ("call_module", "get_attr"):
            copies[node].target = node.target.replace(".", "_")
            members[copies[node].target] = fetch(m, node.target)
    results = tuple(copies[node] for node in outputs)
    graph.output(results[0] if len(results) == 1 and not as_tuple else results)
    return GraphModule(members, graph), inputs, outputs


def split_module(
    m: GraphModule,
    root_m: Module | None,
    split_callback: Callable[[Node], Any],
    qualname_map: dict[str, str] | None = None,
    keep_original_order: bool = False,
    keep_original_node_name: bool = False,
    keep_original_input_name: bool = True,
    *,
    partition_affix: str | None = None,
    tuple_return: bool = False,
) -> GraphModule:
    """Nodes for which split_callback gives N go to `submod_N`. Parameters that nodes read stay at the top.

    qualname_map gains the old path of each member that moved, under its new one. Nodes keep their names and, as far
    as the partitions allow, their order, whether or not that is asked for. `m` has all that is needed of `root_m`.
    """
    prefix = f"submod_{partition_affix}_" if partition_affix else "submod_"
    top, members, values = Graph(), {}, {}
    top.set_codegen(m.graph._codegen)
    stages: dict[str, list[Node]] = {}
    stage_of: dict[Node, str] = {}
    for node in m.graph.nodes:
        if node.op in ("placeholder", "get_attr"):
            values[node] = top.node_copy(node)
            if node.op == "get_attr":
                members[node.target] = fetch(m, node.target)
        elif node.op != "output":
            stage_of[node] = f"{prefix}{split_callback(node)}"
            stages.setdefault(stage_of[node], []).append(node)
    for name in _in_running_order(stages, stage_of):
        members[name], inputs, outputs = _make_stage(m, stages[name], keep_original_input_name, tuple_return)
        call = top.call_module(name, tuple(values[node] for node in inputs))
        for place, node in enumerate(outputs):
            is_whole = len(outputs) == 1 and not tuple_return
            values[node] = call if is_whole else top.call_function(operator.getitem, (call, place))
        if qualname_map is not None:
            moved = (node.target for node in stages[name] if node.op == "call_module")
            qualname_map.update({f"{name}.{path.replace('.', '_')}": path for path in moved})
    top.output(map_arg(m.graph.output_node().args[0], values.__getitem__))
    return GraphModule(members, top)
