"""Rules for the operators that read or write at indices."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from ... import _C
from .._builder import Builder, Inexpressible, Value
from ._table import filled, int64, inverse, permuted, reshaped, rule, rules, squeezed, unsqueezed

_REDUCTIONS = {"add": (16, "add"), "sum": (16, "add"), "multiply": (16, "mul"), "prod": (16, "mul")}
_REDUCTIONS |= {"amax": (18, "max"), "amin": (18, "min")}


def _is_mask(index: Value) -> bool:
    return index.dtype in (_C.bool, _C.uint8)


class _Picks(NamedTuple):
    """ONNX indexes the leading axes, and puts what it picks first. ATen leaves that in place, if it is in one."""

    indices: list[Value]
    order: list[int]  # of the tensor's axes, with the indexed ones first
    rank: int  # of the indices, broadcast together
    place: int  # where ATen's result has their axes

    def stacked(self, g: Builder) -> tuple[Value, Value]:
        """Their shape, and the indices along a last axis."""
        shape = g.op("Shape", functools.reduce(functools.partial(g.op, "Add"), self.indices))
        parts = [unsqueezed(g, g.op("Expand", index, shape), self.rank) for index in self.indices]
        return shape, g.op("Concat", *parts, axis=self.rank)

    def result_order(self) -> list[int]:
        """The axes of ONNX's result, in ATen's order."""
        others = list(range(self.rank, self.rank + len(self.order) - len(self.indices)))
        return [*others[: self.place], *range(self.rank), *others[self.place :]]


def _picks(g: Builder, x: Value, given: list[Any]) -> _Picks:
    by_axis: dict[int, Value] = {}
    axis = rank = 0
    for index in given:
        if index is not None and _is_mask(index):
            if not index.rank:
                raise Inexpressible("its mask has no dimensions")
            places = g.op("NonZero", g.cast(index, _C.bool))
            by_axis |= {axis + d: g.op("Gather", places, d) for d in range(index.rank)}
            axis, rank = axis + index.rank, max(rank, 1)
            continue
        if index is not None:
            by_axis[axis], rank = int64(g, index), max(rank, index.rank)
        axis += 1
    is_together = max(by_axis) - min(by_axis) < len(by_axis)
    order = [*by_axis, *(d for d in range(x.rank) if d not in by_axis)]
    return _Picks(list(by_axis.values()), order, rank, min(by_axis) if is_together else 0)


@rule("index.Tensor")
def _index(g: Builder, x: Value, indices: list[Any]) -> Value:
    picks = _picks(g, x, indices)
    if len(picks.indices) == 1:
        return g.op("Gather", x, picks.indices[0], axis=picks.place)
    return permuted(g, g.op("GatherND", permuted(g, x, picks.order), picks.stacked(g)[1]), picks.result_order())


@rule("index_put")
def _index_put(g: Builder, x: Value, indices: list[Any], values: Value, accumulates: bool) -> Value:
    *skipped, last = indices
    if last and _is_mask(last) and not any(skipped) and not values.rank and not accumulates:
        mask = unsqueezed(g, g.cast(last, _C.bool), *range(last.rank, x.rank - len(skipped)))
        return g.op("Where", mask, g.cast(values, x.dtype), x)
    picks = _picks(g, x, indices)
    order, (shape, places) = picks.result_order(), picks.stacked(g)
    if values.rank > len(order):
        values = squeezed(g, values, *range(values.rank - len(order)))
    else:
        values = unsqueezed(g, values, *range(len(order) - values.rank))
    whole = g.op("Concat", shape, int64(g, [g.size(x, d) for d in picks.order[len(picks.indices) :]]), axis=0)
    values = filled(g, whole, permuted(g, values, inverse(order)), x.dtype)
    y = g.op("ScatterND", permuted(g, x, picks.order), places, values, reduction="add" if accumulates else None)
    return permuted(g, y, inverse(picks.order))


def _as_vector(g: Builder, x: Value) -> Value:
    return x if x.rank else unsqueezed(g, x, 0)


@rule("gather")
def _gather(g: Builder, x: Value, dim: int, index: Value, _: bool) -> Value:
    y = g.op("GatherElements", _as_vector(g, x), int64(g, _as_vector(g, index)), axis=dim)
    return y if index.rank else squeezed(g, y, 0)


@rule("index_select")
def _index_select(g: Builder, x: Value, dim: int, index: Value) -> Value:
    y = g.op("Gather", _as_vector(g, x), _as_vector(g, index), axis=dim)
    return y if x.rank else reshaped(g, y, [])


@rule("scatter")
def _scatter(g: Builder, x: Value, dim: int, index: Value, source: Any, how: str | None = None) -> Value:
    """ATen's source may be larger than the index."""
    since, reduction = _REDUCTIONS.get(how or "", (0, None))
    if how and (reduction is None or g.opset < since):
        raise Inexpressible(f"opset {g.opset} can't scatter with '{how}'")
    places = int64(g, _as_vector(g, index))
    if isinstance(source, Value) and source.rank:
        source = g.op("Slice", source, [0] * source.rank, g.op("Shape", places))
    else:
        source = filled(g, g.op("Shape", places), source, x.dtype)
    y = g.op("ScatterElements", _as_vector(g, x), places, source, axis=dim, reduction=reduction)
    return y if x.rank else squeezed(g, y, 0)


@rule("scatter_reduce")
def _scatter_reduce(g: Builder, x: Value, dim: int, index: Value, source: Value, how: str, keeps: bool) -> Value:
    """The other cases have been decomposed."""
    if not keeps:
        raise Inexpressible("it leaves out the tensor's own values")
    return _scatter(g, x, dim, index, source, how)


@rule("nonzero")
def _nonzero(g: Builder, x: Value) -> Value:
    places = g.op("Transpose", g.op("NonZero", g.cast(_as_vector(g, x), _C.bool)), perm=[1, 0])
    return places if x.rank else g.op("Slice", places, [0], [0], [1])


@rule("rushlight::distinct")
def _unique(g: Builder, x: Value, sorts: bool, gives_inverse: bool, gives_counts: bool, dim: int | None) -> Any:
    """Without `sorts` it is unique_consecutive."""
    if not sorts:
        raise Inexpressible
    wide = x if x.dtype.is_floating_point else int64(g, x)
    values, _, places, counts = g.several(4, "Unique", wide if x.rank else unsqueezed(g, wide, 0), axis=dim)
    return values, reshaped(g, places, g.op("Shape", x)) if dim is None else places, counts


rule("embedding")(lambda g, weight, indices, *options: g.op("Gather", weight, indices))
rules(scatter_add=lambda g, x, dim, index, source: _scatter(g, x, dim, index, source, "add"))
