"""Statistics and norms."""

from __future__ import annotations

import math
from typing import Any

from ... import _C
from ..._C import Tensor
from ..._capture.symbols import sym_max
from ..._decomp._rules import along, aten, cast, dims_of, where, widened
from ...nn import functional
from ._table import decomposes


@decomposes("var.correction")
def _variance(x: Tensor, dims: Any, correction: Any, keepdim: bool) -> Tensor:
    wide, dims = widened(x), dims_of(x, dims)
    deviations = wide - wide.mean(dims, True)
    freedom = sym_max(math.prod(x.shape[d] for d in dims) - (1 if correction is None else correction), 0)
    return cast((deviations * deviations).sum(dims, keepdim) / freedom, x.dtype)


decomposes("var.dim")(lambda x, dims, unbiased, keepdim: _variance(x, dims, int(unbiased), keepdim))


def _ranked(x: Tensor, rank: Any, dim: int, keepdim: bool) -> Any:
    """The values that have this position in order, and their indices."""
    results = (t.narrow(dim, rank, 1) for t in x.sort(dim=dim, stable=True))
    return tuple(t if keepdim else t.squeeze(dim) for t in results)


@decomposes("median.dim")
def _median(x: Tensor, dim: int, keepdim: bool) -> Any:
    if not x.ndim:
        return NotImplemented
    values, indices = _ranked(x, (x.shape[dim] - 1) // 2, dim, keepdim)
    if not x.is_floating_point():
        return values, indices
    has_nan, first_nan = x.isnan().max(dim, keepdim)
    return where(has_nan, math.nan, values), where(has_nan, first_nan, indices)


decomposes("median.default")(lambda x: _median(x.reshape(-1), 0, False)[0])
decomposes("kthvalue")(lambda x, k, dim, keepdim: _ranked(x, k - 1, dim, keepdim) if x.ndim else NotImplemented)


@decomposes("histc")
def _histc(x: Tensor, bins: int, low: Any, high: Any) -> Tensor:
    """The last bin includes its upper edge. A range that is not given is that of the values, if they have one."""
    values = widened(x).reshape(-1)
    if low == high:
        margin = cast(values.amin() == values.amax(), values.dtype)
        low, high = values.amin() - margin, values.amax() + margin
    else:
        low, high = (aten.scalar_tensor.default(edge, dtype=values.dtype) for edge in (low, high))
    places = cast((values - low) * bins / (high - low), _C.int64).clamp(0, bins - 1)
    is_inside = cast((values >= low) & (values <= high), _C.int64)
    return cast(is_inside.new_zeros(bins).scatter_add(0, places, is_inside), x.dtype)


def _standardized(x: Tensor, dims: list[int], eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """With the mean and the variance."""
    mean = widened(x).mean(dims, True)
    deviations = x - mean
    variance = (deviations**2).mean(dims, True)
    return deviations / (variance + eps).sqrt(), mean, variance


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def _by_channel(y: Tensor, *vectors: Tensor | None) -> Tensor:
    return _affine(y, *(None if t is None else along(t, 1, y.ndim) for t in vectors))


@decomposes("native_layer_norm")
def _layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
    y, mean, variance = _standardized(x, list(range(-len(shape), 0)), eps)
    return cast(_affine(y, weight, bias), x.dtype), mean, (variance + eps).rsqrt()


@decomposes("native_group_norm")
def _group_norm(
    x: Tensor, weight: Any, bias: Any, batch: Any, channels: Any, area: Any, groups: Any, eps: float
) -> Any:
    y, mean, variance = _standardized(x.reshape(batch, groups, channels // groups * area), [2], eps)
    y = cast(_by_channel(y.reshape(x.shape), weight, bias), x.dtype)
    return y, mean.squeeze(2), (variance + eps).rsqrt().squeeze(2)


@decomposes("_native_batch_norm_legit.no_stats")
def _batch_norm(x: Tensor, weight: Any, bias: Any, training: bool, momentum: float, eps: float) -> Any:
    y, mean, variance = _standardized(x, [0, *range(2, x.ndim)], eps)
    return cast(_by_channel(y, weight, bias), x.dtype), mean.reshape(-1), (variance + eps).rsqrt().reshape(-1)


@decomposes("_native_batch_norm_legit_functional")
def _tracking_batch_norm(x: Tensor, weight: Any, bias: Any, mean: Tensor, var: Tensor, *options: Any) -> Any:
    training, momentum, _ = options
    if not training:
        return NotImplemented
    results = _batch_norm(x, weight, bias, *options)
    seen = results[1], _variance(x, [0, *range(2, x.ndim)], 1, False)
    return *results, *(old + cast(new - old, old.dtype) * momentum for old, new in zip((mean, var), seen, strict=True))


@decomposes("rushlight::local_response_norm")
def _local_response_norm(x: Tensor, size: int, alpha: float, beta: float, k: float) -> Tensor:
    squares = aten.constant_pad_nd.default((x * x).flatten(2), [0, 0, size // 2, (size - 1) // 2])
    return x / (functional.avg_pool2d(squares, (size, 1), 1).reshape(x.shape) * alpha + k) ** beta


@decomposes("linalg_norm.default")
def _norm(x: Tensor, order: Any, dims: Any, keepdim: bool, dtype: Any) -> Tensor:
    if order is not None and len(dims_of(x, dims)) == 2:
        return NotImplemented
    return aten.linalg_vector_norm.default(x, 2 if order is None else order, dims, keepdim, dtype=dtype)


decomposes("linalg_matrix_norm.str_ord")(
    lambda x, order, dims, keepdim, dtype: (
        aten.linalg_vector_norm.default(x, 2, dims, keepdim, dtype=dtype) if order == "fro" else NotImplemented
    )
)


@decomposes("norm_except_dim")
def _norm_except_dim(x: Tensor, order: int, dim: int) -> Tensor:
    """As weight_norm uses it: -1 means that no dimension is left."""
    if dim == -1:
        return aten.linalg_vector_norm.default(x, order)
    others = [d for d in range(x.ndim) if d != dim % x.ndim]
    return aten.linalg_vector_norm.default(x, order, others, True) if others else x.abs()


@decomposes("linalg_cross cross")
def _cross(a: Tensor, b: Tensor, dim: int | None) -> Tensor:
    if dim is None:
        return NotImplemented
    return a.roll(-1, dim) * b.roll(1, dim) - a.roll(1, dim) * b.roll(-1, dim)


decomposes("_cdist_forward")(
    lambda a, b, order, mode: aten.linalg_vector_norm.default(a.unsqueeze(-2) - b.unsqueeze(-3), order, [-1])
)
