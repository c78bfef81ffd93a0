"""torch.compiler.explain."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _C


class Graph(NamedTuple):
    op_count: int
    stages: list[str]  # what runs, in order
    fused_groups: list[str]  # those of them that are several ops in one pass
    source: str  # the generated C of their inner loops


class Break(NamedTuple):
    reason: str
    location: str


class Explanation:
    """Print it, or read its `graphs` and `break_reasons`."""

    def __init__(self, text: str, events: list[Any]) -> None:
        self._text = text
        self.graphs = [
            Graph(count, [stage for stage, _ in stages], [stage for stage, fused in stages if fused], source)
            for count, stages, source in (graph for graph, _, _ in events if graph)
        ]
        self.break_reasons = [Break(reason, location) for _, reason, location in events if reason]
        self.graph_count, self.graph_break_count = len(self.graphs), len(self.break_reasons)
        self.op_count = sum(graph.op_count for graph in self.graphs)

    def __repr__(self) -> str:
        return f"Graphs: {self.graph_count}. Graph breaks: {self.graph_break_count}.\n{self._text}"


def explain(function: Callable[..., Any]) -> Callable[..., Explanation]:
    """explain(f)(*args) calls f compiled, side effects and all, and says what became of it."""

    def explained(*args: Any, **kwargs: Any) -> Explanation:
        return Explanation(*_C._explain(function, args, kwargs))

    return explained
