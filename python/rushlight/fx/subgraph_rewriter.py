"""Find and replace, on graphs."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ._names import fetch
from ._symbolic_trace import symbolic_trace
from .graph import Graph
from .graph_module import GraphModule, _assign_attr
from .node import Node, map_aggregate, map_arg
from .passes.utils.matcher_utils import InternalMatch, SubgraphMatcher

__all__ = ["Match", "ReplacedPatterns", "replace_pattern", "replace_pattern_with_filters"]


class Match(NamedTuple):
    anchor: Node
    nodes_map: dict[Node, Node]


@dataclasses.dataclass
class ReplacedPatterns:
    anchor: Node
    nodes_map: dict[Node, Node]
    replacements: list[Node]


def _graph_of(source: Any) -> Graph:
    if isinstance(source, Graph):
        return source
    return (source if isinstance(source, GraphModule) else symbolic_trace(source)).graph


def _adopt_member(gm: GraphModule, node: Node, owner: Any, adopted: dict[int, str]) -> None:
    """A member that the replacement names is the module's own of that name, or else a copy of the replacement's."""
    is_constant = node.target.startswith("_tensor_constant")  # those are numbered, so the name means nothing
    try:
        fetch(gm, node.target)
        if not is_constant:
            return
    except AttributeError:
        if owner is None:
            raise RuntimeError(f"replace_pattern: the replacement refers to {node.target}, which is nowhere") from None
    member = fetch(owner, node.target)
    if id(member) not in adopted:
        while is_constant and hasattr(gm, node.target):
            node.target += "_"
        _assign_attr(copy.deepcopy(member), gm, node.target)
        adopted[id(member)] = node.target
    node.target = adopted[id(member)]


def _hoist(node: Node, before: Node) -> None:
    """Moves a node, and what it needs, ahead of another."""
    late, waiting = set(), [node]
    while waiting:
        if (needed := waiting.pop()) not in late and before < needed:
            late.add(needed)
            waiting += needed._input_nodes
    for needed in sorted(late):
        before.prepend(needed)


def _splice(graph: Graph, match: InternalMatch, replacement: Graph, moved: dict[Node, Any]) -> list[Node]:
    """Puts a copy of the replacement in the place of the match. `moved` says what earlier ones left of each result."""
    placeholders = replacement.find_nodes(op="placeholder")
    if len(placeholders) != len(match.placeholder_nodes):
        raise AssertionError("replace_pattern: the pattern and the replacement take different numbers of arguments")
    inputs = map_arg(match.placeholder_nodes, lambda node: moved.get(node, node))
    copies = dict(zip(placeholders, inputs, strict=True))
    last = max(match.returning_nodes)
    first_use = min((user for node in match.returning_nodes for user in node.users), default=last)
    place = min(last, first_use)
    map_arg(inputs, lambda node: _hoist(node, place))
    results: list[Any] = []
    with graph.inserting_before(place):
        map_aggregate(graph.graph_copy(replacement, copies), results.append)
    if len(results) != len(match.returning_nodes):
        raise AssertionError("replace_pattern: the pattern and the replacement return different numbers of values")
    for old, new in zip(match.returning_nodes, results, strict=True):
        old.replace_all_uses_with(new)
        moved[old] = new
    for node in sorted(
        (found for wanted, found in match.nodes_map.items() if wanted.op != "placeholder"), reverse=True
    ):
        if not node.users:
            graph.erase_node(node)
    return [new for node, new in copies.items() if node.op != "placeholder"]


def replace_pattern_with_filters(
    gm: GraphModule,
    pattern: Any,
    replacement: Any = None,
    match_filters: Iterable[Callable[[InternalMatch, Graph, Graph], bool]] | None = None,
    ignore_literals: bool = False,
    replacement_callback: Callable[[InternalMatch, Graph, Graph], Graph] | None = None,
) -> list[ReplacedPatterns]:
    """The filters and the callback get a match, the module's graph and the pattern's."""
    if (replacement is None) == (replacement_callback is None):
        raise AssertionError("replace_pattern_with_filters: give either a replacement or a replacement_callback")
    pattern = _graph_of(pattern)
    fixed = None if replacement is None else _graph_of(replacement)
    filters = list(match_filters or ())
    matches = SubgraphMatcher(pattern, ignore_literals=ignore_literals).match(gm.graph)
    matches = [match for match in matches if all(accepts(match, gm.graph, pattern) for accepts in filters)]
    done: list[ReplacedPatterns] = []
    moved: dict[Node, Any] = {}
    adopted: dict[int, str] = {}
    for match in matches:
        graph: Any = replacement_callback(match, gm.graph, pattern) if replacement_callback else fixed
        added = _splice(gm.graph, match, graph, moved)
        for node in added:
            if node.op in ("get_attr", "call_module"):
                _adopt_member(gm, node, graph.owning_module, adopted)
        done.append(ReplacedPatterns(match.anchors[0], match.nodes_map, added))
    gm.delete_all_unused_submodules()
    gm.recompile()
    return done


def replace_pattern(gm: GraphModule, pattern: Any, replacement: Any) -> list[Match]:
    """Each is a function, a GraphModule or a Graph. Of matches that overlap, the first is replaced."""
    return [Match(each.anchor, each.nodes_map) for each in replace_pattern_with_filters(gm, pattern, replacement)]
