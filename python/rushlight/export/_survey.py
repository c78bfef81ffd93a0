"""Running a graph on meta tensors, to learn the layout of every node, those in bodies too.

A node that fails is unknown in that run, and so is whatever reads it. One that needs values gets made-up ones.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _C, _ops, _values
from .._C import Tensor
from .._higher_order_ops.operators import HigherOrderOperator
from ..amp import autocast
from ..fx import GraphModule, Node
from ..fx._source import last_uses
from ..fx.node import map_aggregate, map_arg

aten: Any = _ops.find_namespace("aten")

_MOST_MADE_UP = 1 << 20  # elements in one tensor
MADE_UP = (2, 1, 3, 5)  # what an item is, or how many different values a tensor has


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: _values.dtype
    requires_grad: bool


class _Unknown(Exception):
    """A body's results are not all known."""


def _layout_of(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_layout_of, value))
    if isinstance(value, Tensor):
        return Layout(tuple(value.shape), value.stride(), value.dtype, value.requires_grad)
    return value


def _on_meta(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_on_meta, value))
    return value.to("meta") if isinstance(value, Tensor) and not value.is_meta else value


def _made_up(value: Any, kinds: int) -> Any:
    if not isinstance(value, Tensor):
        return value
    if value.numel() > _MOST_MADE_UP:
        raise _Unknown
    return ((_C.arange(value.numel(), device="cpu") + 1) % (kinds + 1)).to(value.dtype).view(value.shape)


class Survey:
    """One run. `sources` are the nodes that need values; the first run, at the example's sizes, finds them."""

    def __init__(self, sources: list[Node], finds_sources: bool, variant: int | None) -> None:
        """With no `variant` of made-up values, the run is on real tensors."""
        self.sources, self.finds_sources, self.variant = sources, finds_sources, variant
        self.layouts: dict[Node, Any] = {}
        self.is_complete = True

    def run(self, module: GraphModule, inputs: Sequence[Any]) -> None:
        with autocast("cpu", enabled=False), _C.device("cpu" if self.variant is None else "meta"):
            try:
                self._run_graph(module, *inputs)
            except _Unknown:
                self.is_complete = False

    def _run_graph(self, module: GraphModule, *inputs: Any) -> Any:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        finished = last_uses(list(module.graph.nodes)) if self.variant is None else {}
        for node in module.graph.nodes:
            is_ready = all(read in values for read in node._input_nodes)
            if node.op == "output":
                if not is_ready:
                    raise _Unknown
                return map_arg(node.args[0], values.__getitem__)
            if node.op == "get_attr":
                values[node] = functools.partial(self._run_graph, getattr(module, node.target))
                continue
            if node.op == "call_function" and is_ready:
                try:
                    values[node] = self._call(node, *map_arg((node.args, node.kwargs), values.__getitem__))
                except Exception:  # at these sizes or with these values, the model is in error
                    self.is_complete = False
            if node in values and node not in self.layouts:
                self.layouts[node] = _layout_of(values[node])
            for read in finished.get(node, ()):
                values.pop(read, None)
        return None

    def _call(self, node: Node, args: Any, kwargs: Any) -> Any:
        target = node.target
        if target is aten._assert_scalar.default:
            return None
        if isinstance(target, HigherOrderOperator):
            return target.rehearse(*args, **kwargs)
        if self.variant is None:
            return target(*args, **kwargs)
        if node not in self.sources:
            try:
                result = target(*args, **({**kwargs, "device": "meta"} if kwargs.get("device") else kwargs))
                return _on_meta(result)
            except RuntimeError:
                if not self.finds_sources:
                    raise
                self.sources.append(node)
        # Each source takes them in an order of its own, so that no two seem to be the same.
        laps, turn = divmod(self.sources.index(node), len(MADE_UP))
        number = MADE_UP[(turn + self.variant) % len(MADE_UP)] + laps * (self.variant == len(MADE_UP) - 1)
        if target in (aten.item.default, aten._local_scalar_dense.default):
            return float(number) if args[0].is_floating_point() else number > 1 if args[0].dtype is _C.bool else number
        if getattr(target, "namespace", "aten") not in ("aten", "rushlight"):
            raise _Unknown  # a user's kernel is never given made-up values
        args, kwargs = map_aggregate((args, kwargs), lambda value: _made_up(value, number))
        with _C.device("cpu"):
            return _on_meta(target(*args, **kwargs))
