"""Rules for reductions and norms."""

from __future__ import annotations

import math
from typing import Any

from .. import _C
from .._C import Tensor
from ._rules import aten, cast, dims_of, in_floats, rule, rules, where, widened


def _sum(x: Tensor, dims: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    return aten.sum.dim_IntList(x, dims_of(x, dims), keepdim, dtype=dtype)


@rule("all")
def _all(x: Tensor, *options: Any) -> Tensor:
    return cast(aten.any(x.logical_not(), *options).logical_not(), _C.uint8 if x.dtype is _C.uint8 else None)


def _logsumexp(x: Tensor, dims: list[int], keepdim: bool) -> Tensor:
    dims = dims_of(x, dims)
    top = aten.amax.default(x, dims, True)
    top = where(top.isinf(), 0, top)
    total = _sum((x - top).exp(), dims, True).log() + top
    return total if keepdim else aten.squeeze.dims(total, dims)


def _variance(x: Tensor, dims: Any, correction: Any, keepdim: bool) -> Tensor:
    return aten.var.correction(x, dims, correction=correction, keepdim=keepdim)


def _root(squares: Tensor, degree: float = 2) -> Tensor:
    """Its gradient at zero is zero, as a norm's is."""
    is_zero = squares == 0
    safe = where(is_zero, 1, squares)
    return where(is_zero, 0, safe.sqrt() if degree == 2 else safe ** (1 / degree))


def _spreads(name: str, takes_root: bool, with_mean: bool) -> None:
    def compute(x: Tensor, dims: Any, correction: Any, keepdim: bool) -> Any:
        spread = _variance(x, dims, correction, keepdim)
        spread = _root(spread) if takes_root else spread
        return (spread, aten.mean.dim(x, dims, keepdim)) if with_mean else spread

    rule(f"{name}.default")(lambda x, unbiased: compute(x, None, int(unbiased), False))
    if takes_root or with_mean:  # var's own are core
        rule(f"{name}.dim")(lambda x, dims, unbiased, keepdim: compute(x, dims, int(unbiased), keepdim))
        rule(f"{name}.correction")(compute)


_spreads("var", takes_root=False, with_mean=False)
_spreads("std", takes_root=True, with_mean=False)
_spreads("var_mean", takes_root=False, with_mean=True)
_spreads("std_mean", takes_root=True, with_mean=True)


@rule("linalg_vector_norm norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype norm.Scalar")
def norm(x: Tensor, order: Any, dims: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    order, x = 2 if order is None else order, cast(x, dtype)
    if x.is_complex() or not (order >= 1 or order == -math.inf):
        return NotImplemented
    if math.isinf(order):
        return (aten.amax if order > 0 else aten.amin).default(x.abs(), dims_of(x, dims), keepdim)
    if order == 1:
        return _sum(x.abs(), dims, keepdim)
    return cast(_root(_sum((widened(x) if order == 2 else widened(x).abs()) ** order, dims, keepdim), order), x.dtype)


def _cosine_similarity(a: Tensor, b: Tensor, dim: int, eps: float) -> Tensor:
    a, b = (t / norm(t, 2, [dim], True).clamp(min=eps) for t in aten.broadcast_tensors([a, b]))
    return _sum(a * b, dim)


@rule("rushlight::normalize")
def _normalize(x: Tensor, order: float, dims: list[int], eps: float) -> Tensor:
    return x / aten.linalg_vector_norm.default(x, order, dims, True).clamp(min=eps)


@rule("diff")
def _diff(x: Tensor, times: int, dim: int, before: Tensor | None, after: Tensor | None) -> Tensor:
    if not times:
        return x.clone()
    parts = [part for part in (before, x, after) if part is not None]
    x = aten.cat.default(parts, dim) if len(parts) > 1 else x
    for _ in range(times):
        later, earlier = aten.slice.Tensor(x, dim, 1), aten.slice.Tensor(x, dim, 0, -1)
        x = later != earlier if x.dtype is _C.bool else later - earlier
    return x


rules(
    sum=lambda x, dtype: _sum(x, dtype=dtype),
    max__default=lambda x: aten.amax.default(x),
    min__default=lambda x: aten.amin.default(x),
    aminmax=lambda x, dim, keep: tuple(op.default(x, dims_of(x, dim), keep) for op in (aten.amin, aten.amax)),
    count_nonzero=lambda x, dims: _sum(x != 0, dims),
    nansum=lambda x, dims, keepdim, dtype: _sum(where(x.isnan(), 0, x), dims, keepdim, dtype),
    nanmean=lambda x, dims, keepdim, dtype: x.nansum(dims, keepdim, dtype=dtype) / _sum(x == x, dims, keepdim),
    logsumexp=in_floats(_logsumexp),
    trace=lambda x: _sum(x.diagonal()),
    dist=lambda a, b, order: aten.linalg_vector_norm.default(a - b, order),
    cosine_similarity=in_floats(_cosine_similarity),
    pairwise_distance=lambda a, b, order, eps, keep: aten.linalg_vector_norm.default(a - b + eps, order, [-1], keep),
    cdist=lambda a, b, order, mode: aten._cdist_forward.default(a, b, order, mode),
)
