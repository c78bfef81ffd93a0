"""Finding the places where a graph computes what a pattern does."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from ...._C import Tensor
from ..._names import fetch
from ...graph import Graph
from ...node import Node

__all__ = ["InternalMatch", "SubgraphMatcher"]


@dataclasses.dataclass
class InternalMatch:
    """`nodes_map` takes the pattern's nodes to the graph's. A placeholder may also have matched a constant."""

    anchors: list[Node]
    nodes_map: dict[Node, Any]
    placeholder_nodes: list[Any]
    returning_nodes: list[Node]


def _computed(nodes_map: dict[Node, Any]) -> set[Node]:
    return {found for wanted, found in nodes_map.items() if wanted.op not in ("placeholder", "output")}


class SubgraphMatcher:
    """Finds the places in a graph that make the same calls as a pattern graph."""

    def __init__(
        self,
        pattern: Graph,
        match_output: bool = False,
        match_placeholder: bool = False,
        remove_overlapping_matches: bool = True,
        ignore_literals: bool = False,
    ) -> None:
        """The pattern's inputs match any value and its results may go anywhere, unless they are to match too."""
        self.pattern, self.match_output, self.match_placeholder = pattern, match_output, match_placeholder
        self.remove_overlapping_matches, self.ignore_literals = remove_overlapping_matches, ignore_literals
        if not pattern.nodes:
            raise ValueError("the pattern is empty")
        for node in pattern.nodes:
            if not node.users and node.op != "output":
                raise AssertionError(f"the pattern has dead code: nothing uses {node}")
        output = pattern.output_node()
        self.pattern_placeholder_nodes = pattern.find_nodes(op="placeholder")
        self.pattern_returning_nodes = output.all_input_nodes
        # Every other node of the pattern is reached by going back from these.
        self.pattern_anchors = [output] if match_output else [n for n in output.all_input_nodes if len(n.users) == 1]

    def _same_step(self, wanted: Node, found: Node) -> bool:
        if wanted.op != found.op:
            return False
        if wanted.op == "get_attr":
            members = [fetch(node.graph.owning_module, node.target) for node in (wanted, found)]
            return all(isinstance(member, Tensor) for member in members) or members[0] is members[1]
        return wanted.op in ("placeholder", "output") or wanted.target == found.target

    def _unify(self, wanted: Any, found: Any, known: dict[Node, Any]) -> bool:
        """Whether two arguments agree. What it learns on the way goes into `known`."""
        if isinstance(wanted, Node):
            if wanted in known:
                return known[wanted] == found
            if wanted.op == "placeholder" and not self.match_placeholder:
                known[wanted] = found
                return True
            if not isinstance(found, Node) or found in _computed(known) or not self._same_step(wanted, found):
                return False
            known[wanted] = found
            return self._unify(_arguments(wanted), _arguments(found), known)
        if isinstance(wanted, (tuple, list)) and isinstance(found, (tuple, list)):
            return len(wanted) == len(found) and all(
                self._unify(*pair, known) for pair in zip(wanted, found, strict=True)
            )
        if isinstance(wanted, dict) and isinstance(found, dict):
            return wanted.keys() == found.keys() and all(self._unify(wanted[k], found[k], known) for k in wanted)
        if isinstance(wanted, slice) and isinstance(found, slice):
            return self._unify((wanted.start, wanted.stop, wanted.step), (found.start, found.stop, found.step), known)
        return not isinstance(found, Node) and (self.ignore_literals or (type(wanted), wanted) == (type(found), found))

    def _extend(self, anchors: list[Node], graph: Graph, known: dict[Node, Any]) -> Iterator[dict[Node, Any]]:
        if not anchors:
            yield known
            return
        for node in graph.nodes:
            if self._unify(anchors[0], node, attempt := dict(known)):
                yield from self._extend(anchors[1:], graph, attempt)

    def _can_be_cut_out(self, known: dict[Node, Any]) -> bool:
        """Only its results are read from outside, and none of its inputs comes from one of them."""
        inside, results = _computed(known), {known[node] for node in self.pattern_returning_nodes}
        if any(not inside.issuperset(node.users) for node in inside - results if node.op != "get_attr"):
            return False
        first = min(inside, default=None)
        waiting = [read for node in inside for read in node._input_nodes if read not in inside]
        seen: set[Node] = set()
        while waiting:
            node = waiting.pop()
            if node in inside:
                return False
            if node not in seen and first is not None and first < node:
                seen.add(node)
                waiting += node._input_nodes
        return True

    def match(self, graph: Graph) -> list[InternalMatch]:
        """The matches in `graph`, each with a map from the pattern's nodes to the graph's."""
        matches: list[InternalMatch] = []
        used: set[Node] = set()
        for known in self._extend(self.pattern_anchors, graph, {}):
            inside = {node for node in _computed(known) if node.op != "get_attr"}
            if self._can_be_cut_out(known) and not (self.remove_overlapping_matches and used & inside):
                used |= inside
                groups = self.pattern_anchors, self.pattern_placeholder_nodes, self.pattern_returning_nodes
                anchors, inputs, results = ([known[node] for node in group] for group in groups)
                matches.append(InternalMatch(anchors, known, inputs, results))
        return matches


def _arguments(node: Node) -> Any:
    """An op with a schema gives the same for each way of spelling the same arguments."""
    if (schema := getattr(node.target, "_schema", None)) is None:
        return node.args, node.kwargs
    rest = schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(argument.name, argument.default_value) for argument in rest)]
