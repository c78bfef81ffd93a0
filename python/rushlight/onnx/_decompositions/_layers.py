"""Attention, resampling, embeddings and other layers."""

from __future__ import annotations

import math
from typing import Any

from ... import _C
from ..._C import Tensor
from ..._capture.symbols import sym_max
from ..._decomp._rules import CORE, along, aten, cast, positions, where, widened
from ...nn import functional
from .._rules._table import overloads
from ._table import decomposes


@decomposes("scaled_dot_product_attention")
def _attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Any, p: float, is_causal: bool, scale: Any, shares_heads: bool
) -> Tensor:
    """The masks become one bias. Rows with nothing to attend to give zeros, and are found in it, not in the scores."""
    dtype, (q, k, v) = q.dtype, map(widened, (q, k, v))
    if shares_heads:
        k, v = (t.repeat_interleave(q.shape[-3] // t.shape[-3], -3) for t in (k, v))
    scores = (q * (q.shape[-1] ** -0.5 if scale is None else scale)) @ k.transpose(-2, -1)
    bias = zero = aten.scalar_tensor.default(0, dtype=q.dtype)
    if mask is not None:
        bias = where(mask, zero, -math.inf) if mask.dtype is _C.bool else cast(mask, q.dtype)
    if is_causal:
        bias = where(positions(scores, -1) <= positions(scores, -2), bias, -math.inf)
    is_live = None if mask is None else (bias != -math.inf).any(-1, True)
    if bias is not zero:
        scores = scores + (bias if is_live is None else where(is_live, bias, 0))
    y = functional.dropout(scores.softmax(-1), p, bool(p)) @ v
    return cast(y if is_live is None else where(is_live, y, 0), dtype)


@decomposes("rushlight::interpolate")
def _interpolate(x: Tensor, size: Any, mode: str, corners: bool, antialias: bool, _: bool, *scales: Any) -> Tensor:
    """ATen has the calls that neither average areas nor recompute their factors."""
    axes = x.ndim - 2
    if size is None:
        size = [math.floor(n * scale) for n, scale in zip(x.shape[2:], scales[axes - 1 :: -1], strict=True)]
    size = list(size) * (axes if len(size) == 1 else 1)
    if mode == "area":
        return getattr(aten, f"adaptive_avg_pool{axes}d").default(x, size)
    return functional.interpolate(x, size, mode=mode, align_corners=corners or None, antialias=antialias)


@decomposes("affine_grid_generator")
def _affine_grid(theta: Tensor, size: list[Any], corners: bool) -> Tensor:
    axes = len(size) - 2
    grid = theta[..., axes].reshape(-1, *[1] * axes, axes)
    for d, count in enumerate(size[2:]):
        steps = (_C.arange(count, dtype=theta.dtype) * 2 - (count - 1)) / (sym_max(count - 1, 1) if corners else count)
        grid = grid + along(steps, d + 1, axes + 2) * theta[..., axes - 1 - d].reshape(-1, *[1] * axes, axes)
    return grid


@decomposes("rushlight::embedding")
def _embedding(indices: Tensor, weight: Tensor, *options: Any) -> Tensor:
    return aten.embedding.default(weight, indices)


@decomposes("rushlight::embedding_bag")
def _embedding_bag(indices: Tensor, weight: Tensor, offsets: Any, mode: str, factors: Any, *options: Any) -> Tensor:
    has_last_offset, padding, _ = options
    rows = widened(aten.embedding.default(weight, indices))
    rows = rows if factors is None else rows * factors.unsqueeze(-1)
    counts = _C.ones_like(indices, dtype=_C.bool) if padding is None else indices != padding % weight.shape[0]
    counts = counts.unsqueeze(-1)
    rows = where(counts, rows, -math.inf if mode == "max" else 0)
    if indices.ndim == 2:
        totals, sizes = rows.amax(1) if mode == "max" else rows.sum(1), counts.sum(1)
    else:  # each bag starts where one more offset has been passed; with a last offset, one more bag takes the rest
        marks = _C.zeros(indices.shape[0] + 1, dtype=_C.int64)
        bags = marks.index_add(0, offsets, _C.ones_like(offsets, dtype=_C.int64)).cumsum(0)[:-1, None] - 1
        totals = _C.full([offsets.shape[0], rows.shape[1]], -math.inf if mode == "max" else 0, dtype=rows.dtype)
        totals = totals.scatter_reduce(0, bags.expand_as(rows), rows, "amax" if mode == "max" else "sum")
        sizes = _C.zeros(offsets.shape[0], 1, dtype=_C.int64).scatter_add(0, bags, cast(counts, _C.int64))
        totals, sizes = (t[:-1] if has_last_offset else t for t in (totals, sizes))
    return cast(where(sizes > 0, totals / sizes if mode == "mean" else totals, 0), weight.dtype)


@decomposes("rushlight::recurrent_layer")
def _recurrent_layer(*values: Any) -> Any:
    """ONNX's LSTM has no projection, so one that has becomes its steps."""
    return NotImplemented if values[7] is None else CORE[overloads("rushlight::recurrent_layer")[0]](*values)


@decomposes("max_unpool2d")
def _max_unpool(x: Tensor, indices: Tensor, size: list[Any]) -> Tensor:
    planes = _C.zeros([*x.shape[:-2], size[0] * size[1]], dtype=x.dtype)
    return planes.scatter(-1, indices.flatten(-2), x.flatten(-2)).unflatten(-1, size)


@decomposes("grouped_mm")
def _grouped_mm(a: Tensor, b: Tensor, offs: Tensor | None, bias: None, dtype: Any) -> Tensor:
    """A product for each group, of the slices that `offs` gives at each run. What is in no group gives zeros."""
    if offs is None:
        return a.bmm(b)
    cuts_inner, cuts_rows = a.ndim == b.ndim, b.ndim == 3
    length = a.shape[0] if cuts_rows else a.shape[1] if cuts_inner else b.shape[1]
    ends: list[Any] = [offs[group].item() for group in range(offs.shape[0])]
    starts = [0, *ends]
    for start, end in zip(starts, [*ends, length], strict=True):
        aten._assert_scalar.default(start <= end, "grouped_mm: offs must rise from 0 to at most the length")

    def part(t: Tensor, group: int, dim: int) -> Tensor:
        return t[group] if t.ndim == 3 else aten.slice.Tensor(t, dim, starts[group], ends[group])

    products = [part(a, i, int(cuts_inner)) @ part(b, i, int(not cuts_inner)) for i in range(len(ends))]
    if cuts_inner:
        return _C.stack(products)
    shape, dim = (a.shape[-2], b.shape[-1]), int(not cuts_rows)
    rest = aten.slice.Tensor(a.new_zeros(shape), dim, ends[-1])
    return _C.cat([*products, rest], dim).reshape(shape)
