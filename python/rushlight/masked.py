"""Reductions over the elements that a mask selects. A sparse input gives a sparse result."""

from __future__ import annotations

import math
from collections.abc import Sequence

from . import _C, _functions, _limits, _sparse, _values
from ._C import Tensor, _overridable

__all__ = ["amax", "amin", "mean", "prod", "std", "sum", "var"]

_Dims = int | Sequence[int] | None


def _identity(kind: str, dtype: _values.dtype) -> float:
    if kind not in ("amax", "amin"):
        return int(kind == "prod")
    if dtype.is_floating_point or dtype is _C.bool:
        return (kind == "amin") if dtype is _C.bool else math.inf if kind == "amin" else -math.inf
    return _limits.iinfo(dtype).max if kind == "amin" else _limits.iinfo(dtype).min


def _reduce_dense(kind: str, x: Tensor, dims: list[int], keepdim: bool, mask: Tensor | None) -> Tensor:
    mask = _C.ones_like(x, dtype=_C.bool) if mask is None else mask.to_dense().bool().expand_as(x)
    x = x.where(mask, _C.tensor(_identity(kind, x.dtype), dtype=x.dtype))
    if kind == "prod":
        for d in sorted(dims, reverse=True):
            x = x.prod(d, keepdim, dtype=x.dtype)
        return x
    if kind in ("amax", "amin"):
        return getattr(x, kind)(dims, keepdim)
    total = x.sum(dims, keepdim, dtype=x.dtype)
    return total / mask.sum(dims, keepdim) if kind == "mean" else total


def _reduce_groups(kind: str, values: Tensor, groups: Tensor, count: int) -> Tensor:
    if kind == "prod" and values.dtype.is_complex:
        magnitudes = _reduce_groups("prod", values.abs(), groups, count)
        return _C.polar(magnitudes, _reduce_groups("sum", values.angle(), groups, count))
    if kind not in ("sum", "mean"):
        return values.new_zeros(count).scatter_reduce(0, groups, values, kind, include_self=False)
    total = values.new_zeros(count).index_add(0, groups, values)
    return total / groups.bincount() if kind == "mean" else total


def _reduce_sparse(kind: str, x: Tensor, dims: list[int], keepdim: bool, mask: Tensor | None) -> Tensor:
    """The result has an entry wherever the mask selects something."""
    if mask is None and kind != "sum":
        raise ValueError(f"masked.{kind}: a sparse input needs a mask")
    if not x.dim():
        return _reduce_dense(kind, x.to_dense(), dims, keepdim, mask).to_sparse()
    layout, x = x.layout, x.to_sparse(x.dim()).coalesce()
    if mask is not None:
        mask = _C._sparse_broadcast_to(mask.to_sparse(mask.dim()), x.shape).coalesce()
        selects = mask.values().bool()
        x = x.sparse_mask(_sparse.sparse_coo_tensor(mask.indices()[:, selects], selects[selects], x.shape))
    if len(dims) == x.dim() and layout is _values.sparse_coo:  # which has its one entry even if nothing is selected
        total = _reduce_dense(
            kind, _C.cat([x.values(), x.values().new_zeros(1)]), [0], False, _C.arange(x._nnz() + 1) < x._nnz()
        )
        return total.reshape([1] * x.dim() * keepdim).to_sparse()
    kept = [d for d in range(x.dim()) if keepdim or d not in dims]
    size = [1 if d in dims else x.shape[d] for d in kept]
    indices = x.indices().index_fill(0, _C.tensor(dims, dtype=_C.int64), 0)[kept]
    keys = (indices * _C.tensor(_C.empty(size, device="meta").stride(), dtype=_C.int64)[:, None]).sum(0)
    unique, groups = _functions.unique(keys, return_inverse=True)
    values = _reduce_groups(kind, x.values(), groups, len(unique))
    places = indices.new_zeros(len(kept), len(unique)).index_copy(1, groups, indices)
    result = _sparse.sparse_coo_tensor(places, values, size, is_coalesced=True)
    return result.to_sparse(layout=layout) if keepdim else result


def _reduce(
    kind: str, x: Tensor, dim: _Dims, keepdim: bool | None, dtype: _values.dtype | None, mask: Tensor | None
) -> Tensor:
    listed = [dim] if isinstance(dim, int) else list(dim or range(x.dim()))
    if any(not -max(x.dim(), 1) <= d < max(x.dim(), 1) for d in listed):
        raise IndexError(f"masked.{kind}: {dim} is out of range for a tensor of {x.dim()} dimensions")
    dims = [d % x.dim() for d in listed] if x.dim() else []
    if len(set(dims)) < len(dims):
        raise RuntimeError(f"masked.{kind}: a dimension is repeated in {dim}")
    is_exact = not (x.dtype.is_floating_point or x.dtype.is_complex)
    dtype = dtype or (_C.int64 if is_exact and kind in ("sum", "prod") else x.dtype)
    if kind == "mean" and not (dtype.is_floating_point or dtype.is_complex):
        raise ValueError(f"masked.mean: the dtype must be floating point or complex, not {dtype}")
    reduce = _reduce_dense if x.layout is _values.strided else _reduce_sparse
    return reduce(kind, x.to(dtype), dims, bool(keepdim), mask)


@_overridable
def sum(
    input: Tensor,
    dim: _Dims = None,
    *,
    keepdim: bool | None = False,
    dtype: _values.dtype | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The sum of the selected elements. Where there are none, a dense result has 0."""
    return _reduce("sum", input, dim, keepdim, dtype, mask)


@_overridable
def prod(
    input: Tensor,
    dim: _Dims = None,
    *,
    keepdim: bool | None = False,
    dtype: _values.dtype | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The product of the selected elements. Where there are none, a dense result has 1."""
    return _reduce("prod", input, dim, keepdim, dtype, mask)


@_overridable
def mean(
    input: Tensor,
    dim: _Dims = None,
    *,
    keepdim: bool | None = False,
    dtype: _values.dtype | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The mean of the selected elements. Where there are none, a dense result has NaN."""
    return _reduce("mean", input, dim, keepdim, dtype, mask)


@_overridable
def amax(
    input: Tensor,
    dim: _Dims = None,
    *,
    keepdim: bool | None = False,
    dtype: _values.dtype | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The greatest of the selected elements. Where there are none, a dense result has the dtype's least value."""
    return _reduce("amax", input, dim, keepdim, dtype, mask)


@_overridable
def amin(
    input: Tensor,
    dim: _Dims = None,
    *,
    keepdim: bool | None = False,
    dtype: _values.dtype | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The least of the selected elements. Where there are none, a dense result has the dtype's greatest value."""
    return _reduce("amin", input, dim, keepdim, dtype, mask)


@_overridable
def var(
    input: Tensor,
    dim: _Dims = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool | None = False,
    dtype: _values.dtype | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The variance of the selected elements of a dense tensor. The divisor is their count less 1, or `correction`."""
    if unbiased is not None and correction is not None:
        raise RuntimeError("masked.var: give unbiased or correction, not both")
    if input.layout is not _values.strided:
        raise ValueError(f"masked.var: the input must be dense, not {input.layout}")
    lost = correction if correction is not None else 1 if unbiased is None else int(unbiased)
    x = input.to(dtype or _C.result_type(input, 1.0))
    chosen = _C.ones_like(x, dtype=_C.bool) if mask is None else mask.to_dense().bool().expand_as(x)
    deviations = (x - mean(x, dim, keepdim=True, mask=chosen)).where(chosen, 0)
    squares = sum(deviations.abs().square(), dim, keepdim=keepdim)
    return squares / (sum(chosen, dim, keepdim=keepdim, dtype=squares.dtype) - lost).clamp(min=0)


@_overridable
def std(
    input: Tensor,
    dim: _Dims = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool | None = False,
    dtype: _values.dtype | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The square root of `var`."""
    return var(input, dim, unbiased, correction=correction, keepdim=keepdim, dtype=dtype, mask=mask).sqrt()
