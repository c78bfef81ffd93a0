"""Rules for reductions, scans and sorting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ... import _C
from .._builder import Builder, Value
from ._table import filled, inverse, permuted, reshaped, rule, rules


def _axes(x: Value, dims: Any) -> list[int]:
    """None, or an empty list, means all."""
    listed = [dims] if isinstance(dims, int) else dims
    return [d % x.rank for d in listed or range(x.rank)] if x.rank else []


def _reduce(g: Builder, op: str, x: Value, dims: Any = None, keepdim: bool = False) -> Value:
    return g.op(op, x, axes=_axes(x, dims), keepdims=int(keepdim)) if x.rank else x


def _reduction(op: str) -> Callable[..., Value]:
    return lambda g, x, dims=None, keepdim=False, dtype=None: _reduce(g, op, g.cast(x, g.dtype), dims, keepdim)


rule("sum.dim_IntList")(_reduction("ReduceSum"))
rule("prod.dim_int")(_reduction("ReduceProd"))
rules(
    amax=_reduction("ReduceMax"),
    amin=_reduction("ReduceMin"),
    prod__default=lambda g, x, dtype: _reduce(g, "ReduceProd", g.cast(x, g.dtype)),
)


@rule("mean.dim")
def _mean(g: Builder, x: Value, dims: Any, keepdim: bool, dtype: Any) -> Value:
    """The mean of nothing is NaN, which ONNX leaves open."""
    x = g.cast(x, g.dtype)
    if all(type(x.shape[d]) is int and x.shape[d] for d in _axes(x, dims)):
        return _reduce(g, "ReduceMean", x, dims, keepdim)
    wide = _C.promote_types(x.dtype, _C.float32)
    count = g.op("ReduceProd", g.op("Gather", g.op("Shape", x), _axes(x, dims)), keepdims=0)
    return g.op("Div", _reduce(g, "ReduceSum", g.cast(x, wide), dims, keepdim), g.cast(count, wide))


rule("mean.default")(lambda g, x, dtype: _mean(g, x, None, False, dtype))


@rule("any")
def _any(g: Builder, x: Value, dims: Any = None, keepdim: bool = False) -> Value:
    """A sum, unlike a maximum, has a value for nothing. Here an empty list means no dimensions."""
    truths = g.cast(x, _C.bool)
    if dims is not None and not isinstance(dims, int) and not dims:
        return truths
    return g.cast(_reduce(g, "ReduceSum", g.cast(truths, _C.float32), dims, keepdim), _C.bool)


def _position(g: Builder, op: str, x: Value, dim: int | None, keepdim: bool) -> Value:
    if dim is not None and x.rank:
        return g.op(op, x, axis=dim % x.rank, keepdims=int(keepdim))
    place = g.op(op, reshaped(g, x, [-1]), axis=0, keepdims=0)
    return reshaped(g, place, [1] * x.rank) if keepdim else place


def _extreme(kind: str) -> Callable[..., Any]:
    return lambda g, x, *options: (_reduce(g, f"Reduce{kind}", x, *options), _position(g, f"Arg{kind}", x, *options))


rules(
    argmax=lambda g, *values: _position(g, "ArgMax", *values),
    argmin=lambda g, *values: _position(g, "ArgMin", *values),
    max__dim=_extreme("Max"),
    min__dim=_extreme("Min"),
    cumsum=lambda g, x, dim, dtype: g.op("CumSum", g.cast(x, g.dtype), dim) if x.rank else x,
)


@rule("topk")
def _topk(g: Builder, x: Value, count: Any, dim: int, largest: bool, _: bool = True) -> Any:
    """Of equal values ONNX takes the first, so as a sort it is stable."""
    if not x.rank:
        return x, filled(g, [], 0, _C.int64)
    return g.several(2, "TopK", x, [count], axis=dim % x.rank, largest=int(largest))


@rule("sort.default")
def _sort(g: Builder, x: Value, dim: int, descending: bool) -> Any:
    return _topk(g, x, g.size(x, dim) if x.rank else 1, dim, descending)


rules(
    sort__stable=lambda g, x, stable, *options: _sort(g, x, *options),
    argsort__stable=lambda g, x, stable, *options: _sort(g, x, *options)[1],
)


def _softmax(op: str) -> Callable[..., Value]:
    def translate(g: Builder, x: Value, dim: int, _: Any) -> Value:
        """Before opset 13 it goes over all the axes from the given one on."""
        x = g.cast(x, g.dtype)
        if not x.rank:
            return reshaped(g, g.op(op, reshaped(g, x, [1]), axis=0), [])
        if g.opset >= 13:
            return g.op(op, x, axis=dim)
        order = sorted(range(x.rank), key=lambda d: d == dim % x.rank)
        return permuted(g, g.op(op, permuted(g, x, order), axis=x.rank - 1), inverse(order))

    return translate


rule("softmax.int _softmax")(_softmax("Softmax"))
rule("log_softmax.int _log_softmax")(_softmax("LogSoftmax"))
