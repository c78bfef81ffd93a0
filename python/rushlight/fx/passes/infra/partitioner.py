"""Gathering the nodes that a back end supports into submodules, each as large as the graph's order allows."""

from __future__ import annotations

import graphlib
import heapq
import operator
from collections.abc import Iterable, Sequence

from ..._names import qualified_name
from ...graph_module import GraphModule
from ...node import Node
from ..operator_support import OperatorSupportBase
from ..split_module import _make_stage

__all__ = ["CapabilityBasedPartitioner", "Partition"]


class Partition:
    """Nodes that can run as one call. `nodes` is an ordered set."""

    def __init__(self, id: int | None = None, nodes: Iterable[Node] | None = None) -> None:
        self.id, self.nodes = id, dict.fromkeys(nodes or ())

    def __repr__(self) -> str:
        return str(list(self.nodes))

    def add_node(self, node: Node) -> None:
        """Takes a node in."""
        self.nodes[node] = None

    def remove_node(self, node: Node) -> None:
        """Leaves a node out."""
        del self.nodes[node]

    def size(self) -> int:
        """The number of nodes."""
        return len(self.nodes)


def _would_cycle(nodes: set[Node], partition_of: dict[Node, Partition]) -> bool:
    """Whether a path leaves the nodes and comes back. To reach a part of another partition is to reach all of it."""
    waiting = [user for node in nodes for user in node.users if user not in nodes]
    seen: set[Node] = set()
    while waiting:
        if (node := waiting.pop()) in nodes:
            return True
        if node not in seen:
            whole = partition_of[node].nodes if node in partition_of else [node]
            seen.update(whole)
            waiting += (user for part in whole for user in part.users)
    return False


def _restore_order(module: GraphModule) -> None:
    """Moves nodes only as far as their inputs require."""
    nodes = [node for node in module.graph.nodes if node.op != "output"]
    places = {node: place for place, node in enumerate(nodes)}
    sorter = graphlib.TopologicalSorter({node: node.all_input_nodes for node in nodes})
    ready: list[int] = []
    sorter.prepare()
    while sorter.is_active():
        for node in sorter.get_ready():
            heapq.heappush(ready, places[node])
        module.graph.output_node().prepend(node := nodes[heapq.heappop(ready)])
        sorter.done(node)


class CapabilityBasedPartitioner:
    """A partition needs two calls that compute something, unless single nodes are allowed, all or by name."""

    def __init__(
        self,
        graph_module: GraphModule,
        operator_support: OperatorSupportBase,
        allows_single_node_partition: bool = False,
        non_compute_ops: Sequence[str] | None = None,
        allowed_single_node_partition_ops: Sequence[str] | None = None,
    ) -> None:
        self.graph_module, self.operator_support = graph_module, operator_support
        self.allows_single_node_partition = allows_single_node_partition
        self.non_compute_ops = {"torch.ops.aten.view", "operator.getitem", *(non_compute_ops or ())}
        self.allowed_single_node_partition_ops = set(allowed_single_node_partition_ops or ())

    def _is_supported(self, node: Node, modules: dict[str, object]) -> bool:
        """A part of a tuple goes wherever the tuple does."""
        whole = node.args[0] if node.target is operator.getitem else None
        if isinstance(whole, Node) and whole.op.startswith("call_"):
            value = whole.meta.get("val", whole.meta.get("example_value"))
            if isinstance(value, (tuple, list)):
                return self._is_supported(whole, modules)
        return node.op.startswith("call_") and self.operator_support.is_node_supported(modules, node)

    def _is_worth_it(self, partition: Partition) -> bool:
        names = [qualified_name(node.target) for node in partition.nodes if node.op == "call_function"]
        weight = sum(
            (name not in self.non_compute_ops) + (name in self.allowed_single_node_partition_ops) for name in names
        )
        return self.allows_single_node_partition or weight > 1

    def propose_partitions(self) -> list[Partition]:
        """From the last node back, each joins the first partition that it can without making a cycle."""
        modules = dict(self.graph_module.named_modules())
        partitions: list[Partition] = []
        partition_of: dict[Node, Partition] = {}
        for node in reversed(self.graph_module.graph.nodes):
            if not self._is_supported(node, modules):  # type: ignore[arg-type]
                continue
            choices = dict.fromkeys([*(partition_of[u] for u in node.users if u in partition_of), *partitions])
            home = next((p for p in choices if not _would_cycle({node, *p.nodes}, partition_of)), None)
            if home is None:
                partitions.append(home := Partition(len(partitions)))
            home.add_node(node)
            partition_of[node] = home
        return list(filter(self._is_worth_it, partitions))

    def fuse_partitions(self, partitions: list[Partition], prefix: str = "fused_") -> GraphModule:
        """Changes the module: each partition becomes a submodule, which one node calls."""
        module, graph = self.graph_module, self.graph_module.graph
        for number, partition in enumerate(partitions):
            nodes = sorted(partition.nodes)
            stage, inputs, outputs = _make_stage(module, nodes, keep_names=True, as_tuple=False)
            module.add_submodule(f"{prefix}{number}", stage)
            with graph.inserting_before(nodes[-1]):
                call = graph.call_module(f"{prefix}{number}", tuple(inputs))
                for place, node in enumerate(outputs):
                    part = call if len(outputs) == 1 else graph.call_function(operator.getitem, (call, place))
                    node.replace_all_uses_with(part, lambda user: user not in partition.nodes, propagate_meta=True)  # noqa: B023
            for node in reversed(nodes):
                graph.erase_node(node)
            _restore_order(module)
        module.recompile()
        return module

    def partition_and_fuse(self, prefix: str = "fused_") -> GraphModule:
        """The module, with each proposed partition moved into a submodule."""
        return self.fuse_partitions(self.propose_partitions(), prefix)
