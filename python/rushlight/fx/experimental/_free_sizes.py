"""A graph of ATen calls for any sizes, from graphs that were traced at several.

Derivative and batching rules work with plain integers, so a graph of what they do has sizes among its arguments. Here
each number that differs between the traces is replaced by the size of an earlier tensor, or a simple function of such
sizes, that it equals in every one. Sizes that are equal in the example move together. A size for which that fails
stays as it is in the example, and the graph checks both of these things as it starts.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ... import _C
from ..._aten.overloads import aten
from ..._C import Tensor
from .._names import fetch
from ..graph_module import GraphModule
from ..node import Node, map_aggregate

_Series = tuple[Any, ...]  # a number's value in each trace
_Change = dict[int, int]  # by a size in the example, the one that it has in a trace
_Place = tuple[Node, int]  # a tensor's node, and one of its dimensions
_Trace = Callable[[_Change], GraphModule | None]  # gives None for sizes that the function does not take


class _Unexplained(Exception):
    """Holds the series of a number that follows from no sizes."""


def _constant(node: Node) -> Tensor | None:
    """The tensor that it fetches, if that has values."""
    t = fetch(node.graph.owning_module, str(node.target)) if node.op == "get_attr" else None
    return t if isinstance(t, Tensor) and not _C._is_hollow(t) else None


def _leaves(node: Node) -> list[Any]:
    """Its arguments; or the value of a 0-d constant, which a rule may have worked out from sizes."""
    if (constant := _constant(node)) is not None and constant.dim() == 0:
        return [constant.item()]
    found: list[Any] = []
    map_aggregate((node.args, node.kwargs), found.append)
    return found


def _skeleton(module: GraphModule) -> list[Any]:
    """Everything but the numbers."""

    def kind(leaf: Any) -> Any:
        return leaf.name if isinstance(leaf, Node) else type(leaf) if type(leaf) in (int, float) else leaf

    def contents(t: Tensor | None) -> Any:
        """A large one must be the very same."""
        if t is None or t.dim() == 0:
            return None
        return repr(t.tolist()) if t.numel() <= 4096 else _C._describe_layout(t)

    return [(n.op, n.target, [*map(kind, _leaves(n))], contents(_constant(n))) for n in module.graph.nodes]


def _traces_for(size: int, example: GraphModule, trace: _Trace) -> list[tuple[_Change, GraphModule]]:
    """Odd and even sizes, near and far. There are none if the graph itself changes with this size."""
    found = []
    for other in size + 1, 2 * size, 3 * size + 2, 1031 * size:
        module = trace({size: other})
        if module and _skeleton(module) != _skeleton(example):
            return []
        if module:
            found.append(({size: other}, module))
    return found if len(found) > 1 else []


def _relation(series: _Series, term: _Series) -> tuple[Callable[..., Any], Any, bool] | None:
    """(operator, constant, whether the constant comes first) that turns the term into the series."""
    first, base = series[0], term[0]
    tolerance = 2e-7 if type(first) is float else 0  # it may have been rounded to float32
    if type(first) is float:
        candidates = [(operator.mul, first / base, False), (operator.truediv, first * base, True)]
    else:
        candidates = [(operator.add, first - base, False), (operator.mul, first // base, False)]
        candidates += [(operator.floordiv, base // first, False)] if 0 < first <= base else []
    for function, constant, leads in candidates:
        values = (function(constant, n) if leads else function(n, constant) for n in term)
        if all(math.isclose(value, wanted, rel_tol=tolerance) for value, wanted in zip(values, series, strict=True)):
            return function, constant, leads
    return None


def _require_size(node: Node, dim: int, wanted: int | Node, description: str = "") -> None:
    """Adds a check of an input's size where its graph is inserting."""
    graph = node.graph
    holds = graph.call_function(operator.eq, (graph.call_function(aten.sym_size.int, (node, dim)), wanted))
    message = f"size {dim} of {node} must be {description or wanted}, as it was when the graph was traced"
    graph.call_function(aten._assert_scalar.default, (holds, message))


class _Generaliser:
    """Finds the edits to the first of the graphs, which all have one skeleton."""

    def __init__(self, modules: Sequence[GraphModule]) -> None:
        self.graph = modules[0].graph
        self.products: dict[_Series, tuple[_Place, ...]] = {}
        self.edits: list[tuple[Node, dict[int, Callable[[], Node]]]] = []
        self.sizes: dict[_Place, Node] = {}
        for twins in zip(*(module.graph.nodes for module in modules), strict=True):
            numbers = enumerate(zip(*map(_leaves, twins), strict=True))
            varying = {i: s for i, s in numbers if type(s[0]) in (int, float) and len(set(map(repr, s))) > 1}
            self.edits.append((twins[0], {i: self.explain(series) for i, series in varying.items()}))
            if isinstance(twins[0].meta.get("val"), Tensor):
                self.learn(twins[0], list(zip(*(node.meta["val"].shape for node in twins), strict=True)))

    def learn(self, node: Node, sizes: list[_Series]) -> None:
        dims = [d for d, series in enumerate(sizes) if len(set(series)) > 1 and all(series)]
        for count in range(1, len(dims) + 1):
            for chosen in itertools.combinations(dims, count):
                product = tuple(map(math.prod, zip(*(sizes[d] for d in chosen), strict=True)))
                self.products.setdefault(product, tuple((node, d) for d in chosen))

    def explain(self, series: _Series) -> Callable[[], Node]:
        if type(series[0]) is int and series in self.products:
            return functools.partial(self.product, self.products[series])
        for term, places in self.products.items():
            for less in (0, 1) if min(term) > 1 else (0,):  # a variance divides by one less than a count
                if relation := _relation(series, tuple(n - less for n in term)):
                    return functools.partial(self.related, places, less, *relation)
        raise _Unexplained(series)

    def size(self, place: _Place) -> Node:
        if place not in self.sizes:
            self.sizes[place] = self.graph.call_function(aten.sym_size.int, place)
        return self.sizes[place]

    def product(self, places: tuple[_Place, ...]) -> Node:
        return functools.reduce(lambda a, b: self.graph.call_function(operator.mul, (a, b)), map(self.size, places))

    def related(self, places: tuple[_Place, ...], less: int, function: Any, constant: Any, leads: bool) -> Node:
        term = self.product(places)
        if less:
            term = self.graph.call_function(operator.sub, (term, less))
        return self.graph.call_function(function, (constant, term) if leads else (term, constant))

    def check_inputs(self, free: set[int]) -> None:
        firsts: dict[int, _Place] = {}
        for node in self.graph.find_nodes(op="placeholder"):
            for d, size in enumerate(getattr(node.meta.get("val"), "shape", ())):
                first = firsts.setdefault(size, (node, d))
                if size not in free:
                    _require_size(node, d, size)
                elif first != (node, d):
                    _require_size(node, d, self.size(first), f"size {first[1]} of {first[0]}")

    def apply(self, free: set[int]) -> None:
        with self.graph.inserting_before(next(node for node in self.graph.nodes if node.op != "placeholder")):
            self.check_inputs(free)
        for node, edits in self.edits:
            with self.graph.inserting_before(node):
                leaves: Iterator[Any] = iter([edits[i]() if i in edits else v for i, v in enumerate(_leaves(node))])
            if edits and node.op == "get_attr":
                node.op, node.target = "call_function", aten.scalar_tensor.default
                node.args, node.kwargs = tuple(leaves), {"dtype": node.meta["val"].dtype}
            elif edits:
                node.args, node.kwargs = map_aggregate((node.args, node.kwargs), lambda _: next(leaves))  # noqa: B023


def with_free_sizes(example: GraphModule, sizes: set[int], trace: _Trace) -> GraphModule:
    """Edits the example's graph, whose inputs have these sizes. `trace` makes the others."""
    traces = {size: _traces_for(size, example, trace) for size in sorted(sizes)}
    free = {size for size in sizes if traces[size]}
    while True:
        others = [pair for size in sorted(free) for pair in traces[size]]
        together = {size: traces[size][-1][0][size] for size in free}
        if len(free) > 1 and (module := trace(together)) and _skeleton(module) == _skeleton(example):
            others.append((together, module))
        try:
            generaliser = _Generaliser([example, *(module for _, module in others)])
            break
        except _Unexplained as error:
            first, *rest = error.args[0]
            free -= set(next(change for (change, _), value in zip(others, rest, strict=True) if value != first))
    generaliser.apply(free)
    example.recompile()
    return example
