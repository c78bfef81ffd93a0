"""Find and replace on graphs of ATen calls, with both sides written as functions of tensors.

A pattern is first matched whatever its numbers are. It is then traced again for the sizes that it has met, and must
match exactly; and so is its replacement.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import _C
from .._dynamo.utils import counters
from .._subclasses.fake_tensor import FakeTensorMode
from ..func import functionalize
from ..fx import Graph, GraphModule, Node
from ..fx.experimental.proxy_tensor import make_fx
from ..fx.passes.utils.matcher_utils import InternalMatch, SubgraphMatcher
from ..fx.subgraph_rewriter import replace_pattern_with_filters

__all__ = ["Match", "PatternMatcherPass", "fwd_only", "register_replacement"]

_Trace = Callable[[Callable[..., Any], Sequence[Any]], GraphModule]


class Match(NamedTuple):
    """What `extra_check` gets. `kwargs` has the node that each of the pattern's arguments has matched."""

    graph: Graph
    nodes: list[Node]
    kwargs: dict[str, Node]

    def output_node(self) -> Node:
        return self.nodes[-1]


def fwd_only(fn: Callable[..., Any], args: Sequence[Any]) -> GraphModule:
    """The function's graph for tensors like these, as a forward graph would hold it."""
    with FakeTensorMode(allow_non_fake_inputs=True), _C.no_grad():
        fakes = [_C.empty_strided(t.shape, t.stride(), dtype=t.dtype) for t in args]
        module = make_fx(functionalize(lambda *tensors: fn(*tensors)))(*fakes)
    module.graph.eliminate_dead_code()
    module.recompile()
    return module


class _Rule(NamedTuple):
    pattern: GraphModule
    search: Callable[..., Any]
    replace: Callable[..., Any]
    trace: _Trace
    extra_check: Callable[[Match], bool] | None

    def _traced_for(self, function: Callable[..., Any], match: InternalMatch) -> Graph:
        return self.trace(function, [node.meta["val"] for node in match.placeholder_nodes]).graph

    def accepts(self, match: InternalMatch, graph: Graph, pattern: Graph) -> bool:
        if not all(isinstance(node, Node) and "val" in node.meta for node in match.placeholder_nodes):
            return False
        try:
            exact = self._traced_for(self.search, match)
        except (RuntimeError, IndexError):  # the pattern can't take these shapes
            return False
        if all(other.anchors != match.anchors for other in SubgraphMatcher(exact).match(graph)):
            return False
        nodes = sorted(found for wanted, found in match.nodes_map.items() if wanted.op != "placeholder")
        named = dict(zip(inspect.signature(self.search).parameters, match.placeholder_nodes, strict=False))
        return not self.extra_check or self.extra_check(Match(graph, nodes, named))

    def replacement(self, match: InternalMatch, graph: Graph, pattern: Graph) -> Graph:
        return self._traced_for(self.replace, match)


class PatternMatcherPass:
    """The rules that register_replacement has added to it, in that order."""

    def __init__(self, pass_name: str | None = None) -> None:
        self.pass_name = pass_name
        self._rules: list[_Rule] = []

    def apply(self, gm: GraphModule | Graph) -> int:
        """Returns how many matches it has replaced."""
        module, count = gm if isinstance(gm, GraphModule) else gm.owning_module, 0
        for rule in self._rules:
            count += len(
                replace_pattern_with_filters(module, rule.pattern, None, [rule.accepts], True, rule.replacement)
            )
        counters["inductor"]["pattern_matcher_count"] += count
        return count

    def clear(self) -> None:
        self._rules.clear()


def register_replacement(
    search_fn: Callable[..., Any],
    replace_fn: Callable[..., Any],
    example_inputs: Sequence[Any],
    trace_fn: _Trace,
    pass_dicts: PatternMatcherPass | Sequence[PatternMatcherPass],
    extra_check: Callable[[Match], bool] | None = None,
) -> bool:
    """Both functions take the same tensors. `trace_fn` is fwd_only."""
    rule = _Rule(trace_fn(search_fn, example_inputs), search_fn, replace_fn, trace_fn, extra_check)
    for each in [pass_dicts] if isinstance(pass_dicts, PatternMatcherPass) else pass_dicts:
        each._rules.append(rule)
    return True
