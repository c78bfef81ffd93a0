"""Reading and writing at indices."""

from __future__ import annotations

from typing import Any

from ... import _C
from ..._C import Tensor
from ..._decomp._rules import aten, cast, where
from ._table import decomposes


def _put_along(x: Tensor, dim: int, places: Tensor, values: Tensor) -> Tensor:
    return aten.index_put.default(x, [None] * (dim % x.ndim) + [places], cast(values, x.dtype))


@decomposes("slice_scatter")
def _slice_scatter(x: Tensor, values: Tensor, dim: int, *bounds: Any) -> Tensor:
    return _put_along(x, dim, aten.slice.Tensor(_C.arange(x.shape[dim]), 0, *bounds), values)


@decomposes("select_scatter")
def _select_scatter(x: Tensor, values: Tensor, dim: int, index: Any) -> Tensor:
    return _put_along(x, dim, aten.full([1], index, dtype=_C.int64), values.unsqueeze(dim % x.ndim))


@decomposes("diagonal")
def _diagonal(x: Tensor, offset: int, first: int, second: int) -> Tensor:
    x = x.movedim((first, second), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    steps = _C.arange(x.shape[-1])[: x.shape[-2]]
    return aten.index.Tensor(x, [None] * (x.ndim - 2) + [steps, steps])


@decomposes("masked_scatter")
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = aten.broadcast_tensors([x, mask])
    counts = mask.reshape(-1).cumsum(0).reshape(x.shape)
    padded = aten.constant_pad_nd.default(source.reshape(-1), [1, 0])  # so that a count of 0 has something to read
    return where(mask, aten.index.Tensor(padded, [counts]), x)


@decomposes("scatter_reduce")
def _scatter_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, how: str, keeps: bool) -> Tensor:
    if how == "mean":
        total = (x if keeps else x.scatter(dim, index, 0)).scatter_add(dim, index, source)
        counts = _C.full_like(x, int(keeps)).scatter_add(dim, index, _C.ones_like(source)).clamp(min=1)
        return total.div(counts, rounding_mode=None if x.is_floating_point() else "floor")
    if keeps:
        return NotImplemented
    start = x.scatter(dim, index, int(how == "prod")) if how in ("sum", "prod") else x.scatter(dim, index, source)
    return start.scatter_reduce(dim, index, source, how)


@decomposes("searchsorted.Tensor")
def _searchsorted(
    edges: Tensor, x: Tensor, is_int32: bool, right: bool, side: Any = None, sorter: Any = None
) -> Tensor:
    """It counts the edges before each value, so their order does not matter. NaN comes after all."""
    edges, x = edges if edges.ndim == 1 else edges.unsqueeze(-2), x.unsqueeze(-1)
    is_after = edges > x if right or side == "right" else edges >= x
    return is_after.logical_not().sum(-1, dtype=_C.int32 if is_int32 else _C.int64)


@decomposes("isin.Tensor_Tensor")
def _isin(x: Tensor, members: Tensor, is_unique: bool, inverts: bool) -> Tensor:
    found = (x.unsqueeze(-1) == members.reshape(-1)).any(-1)
    return found.logical_not() if inverts else found


@decomposes("repeat_interleave.self_Tensor")
def _repeat_each(x: Tensor, counts: Tensor, dim: int | None, size: Any) -> Tensor:
    x, dim = (x.reshape(-1), 0) if dim is None else (x, dim)
    counts = counts.reshape(-1).expand(x.shape[dim])
    places = _C.arange(counts.sum().item() if size is None else size)
    return x.index_select(dim, _searchsorted(counts.cumsum(0), places, False, True))


decomposes("bucketize.Tensor")(lambda x, edges, *options: _searchsorted(edges, x, *options))
