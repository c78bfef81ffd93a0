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
    """Print it, or read its `graphs`, `break_reasons`, `replays` and `replay_obstacle`.

    `replays` counts the calls of a compiled function that have skipped its Python so far.
    """

    def __init__(self, text: str, events: list[Any], replays: int, replay_obstacle: str | None) -> None:
        self._text = text
        self.replays, self.replay_obstacle = replays, replay_obstacle
        self.graphs = [
            Graph(count, [stage for stage, _ in stages], [stage for stage, fused in stages if fused], source)
            for count, stages, source in (graph for graph, _, _ in events if graph)
        ]
        self.break_reasons = [Break(reason, location) for _, reason, location in events if reason]
        self.graph_count, self.graph_break_count = len(self.graphs), len(self.break_reasons)
        self.op_count = sum(graph.op_count for graph in self.graphs)

    def __repr__(self) -> str:
        if self.replay_obstacle:
            replay = f"It does not replay, since {self.replay_obstacle}."
        elif self.replays:
            replay = f"It replays, and has done so {self.replays} times."
        else:
            replay = "Nothing has kept it from replaying so far, which takes several calls of the compiled function."
        return f"Graphs: {self.graph_count}. Graph breaks: {self.graph_break_count}.\n{replay}\n{self._text}"


def explain(function: Callable[..., Any]) -> Callable[..., Explanation]:
    """explain(f)(*args) calls f compiled, side effects and all, and says what became of it."""

    from ._replay import Replayer, find_obstacle

    def explained(*args: Any, **kwargs: Any) -> Explanation:
        wrapper = vars(function).get("forward", function) if isinstance(function, _C._ModuleBase) else function
        replayer = getattr(wrapper, "_runner", None)
        if isinstance(replayer, Replayer):
            return Explanation(*_C._explain(function, args, kwargs), replayer.replays, replayer.obstacle)
        call = function, args, kwargs, False
        watched: list[Any] = []  # which keeps the result alive until the last graph has run
        text, events = _C._explain(lambda: watched.extend(_C._watch(_C._call_compiled, call)), (), {})
        breaks = [f"its graph breaks at {reason} ({location})" for _, reason, location in events if reason]
        return Explanation(text, events, 0, find_obstacle(call, *watched[:3]) or next(iter(breaks), None))

    return explained
