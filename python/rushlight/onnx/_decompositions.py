"""Lowering a Program to the ops that have ONNX rules: core ATen's decompositions, and these for what ONNX lacks.

They are written as those of torch._decomp are, but nothing differentiates them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

from .. import _C
from .._C import Tensor
from .._capture.symbols import sym_max
from .._decomp._rules import along, aten, cast, dims_of, in_floats, positions, where, widened
from ..export import ExportedProgram, default_decompositions
from ..nn import functional
from ._rules import RULES
from ._rules._table import overloads

_F = TypeVar("_F", bound=Callable[..., Any])

_OWN: dict[Any, Callable[..., Any]] = {}
_BEFORE_TRANSLATION = overloads("scatter_reduce")  # their ONNX rules take only what is left undecomposed


def lowered(program: ExportedProgram, opset: int) -> ExportedProgram:
    direct = {op for op, rule in RULES.items() if opset >= rule.since} - set(_BEFORE_TRANSLATION)
    table = default_decompositions() | _OWN
    return program.run_decompositions({op: rule for op, rule in table.items() if op not in direct})


def _decomposes(names: str) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        def for_overload(op: Any) -> Callable[..., Any]:
            return lambda *args, **kwargs: function(*op._schema.bind(args, kwargs))

        _OWN.update({op: for_overload(op) for op in overloads(names)})
        return function

    return register


# ---- Elementwise


def _log1p(x: Tensor) -> Tensor:
    """x / (u - 1) makes up for the rounding of u."""
    u = x + 1
    return where((u == 1) | (u == math.inf), x, u.log() * (x / (u - 1)))


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    ratio = where(y == 0, y, where(x.isinf() & y.isinf(), x.sign() * y.sign(), y / x))
    turn = (cast(_is_negative(y), x.dtype) * -2 + 1) * math.pi
    return where(x.isnan(), x, where(_is_negative(x), ratio.atan() + turn, ratio.atan()))


def _is_negative(x: Tensor) -> Tensor:
    """Also for -0."""
    return (x < 0) | (x.reciprocal() < 0)


def _gelu(x: Tensor, approximate: str) -> Tensor:
    """In the forms that runtimes recognise."""
    if approximate == "tanh":
        return x * 0.5 * (((x + x**3 * 0.044715) * math.sqrt(2 / math.pi)).tanh() + 1)
    return x * ((x / math.sqrt(2)).erf() + 1) * 0.5


def _hypot(a: Tensor, b: Tensor) -> Tensor:
    high, low = _C.maximum(a.abs(), b.abs()), _C.minimum(a.abs(), b.abs())
    return high * (where(high == low, 1, low / high) ** 2 + 1).sqrt()


_IN_FLOATS: dict[str, Any] = {
    "log1p": _log1p,
    "expm1": lambda x: (x * 0.5).tanh() * (x.exp() + 1),
    "log2": lambda x: x.log() / math.log(2),
    "log10": lambda x: x.log() / math.log(10),
    "erfc": lambda x: 1 - x.erf(),
    "atan2": _atan2,
    "hypot": _hypot,
    "gelu": _gelu,
    "copysign.Tensor": lambda a, b: a.abs() * (cast(_is_negative(_C.as_tensor(b)), a.dtype) * -2 + 1),
    "round.decimals": lambda x, n: (x * 10.0**n).round() / 10.0**n if n >= 0 else (x / 10.0**-n).round() * 10.0**-n,
}
for _names, _function in _IN_FLOATS.items():
    _decomposes(_names)(in_floats(_function))
_decomposes("signbit")(_is_negative)
_decomposes("sgn")(lambda x: NotImplemented if x.is_complex() else x.sign())
_decomposes("zero")(lambda x: _C.zeros_like(x))

# ---- Random numbers


@_decomposes("native_dropout")
def _dropout(x: Tensor, p: float, train: bool | None) -> Any:
    if train is False:
        return x.clone(), _C.ones_like(x, dtype=_C.bool)
    is_kept = _C.rand(x.shape) >= p
    return x * is_kept * (0 if p == 1 else 1 / (1 - p)), is_kept


_decomposes("bernoulli.default")(lambda p, generator: cast(_C.rand(p.shape) < p, p.dtype))
_decomposes("bernoulli.p bernoulli.Tensor")(lambda x, p, generator: cast(_C.rand(x.shape) < p, x.dtype))
_decomposes("uniform")(lambda x, low, high, generator: _C.rand_like(x) * (high - low) + low)
_decomposes("normal_functional")(lambda x, mean, std, generator: _C.randn_like(x) * std + mean)


@_decomposes("normal.Tensor_Tensor normal.Tensor_float normal.float_Tensor")
def _normal(mean: Any, std: Any, generator: None) -> Tensor:
    return _C.randn_like(mean + std) * std + mean


_decomposes("rrelu")(
    lambda x, low, high, training, _: NotImplemented if training else aten.leaky_relu(x, (low + high) / 2)
)

# ---- Statistics and norms


@_decomposes("var.correction")
def _variance(x: Tensor, dims: Any, correction: Any, keepdim: bool) -> Tensor:
    wide, dims = widened(x), dims_of(x, dims)
    deviations = wide - wide.mean(dims, True)
    freedom = sym_max(math.prod(x.shape[d] for d in dims) - (1 if correction is None else correction), 0)
    return cast((deviations * deviations).sum(dims, keepdim) / freedom, x.dtype)


_decomposes("var.dim")(lambda x, dims, unbiased, keepdim: _variance(x, dims, int(unbiased), keepdim))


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


@_decomposes("native_layer_norm")
def _layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
    y, mean, variance = _standardized(x, list(range(-len(shape), 0)), eps)
    return cast(_affine(y, weight, bias), x.dtype), mean, (variance + eps).rsqrt()


@_decomposes("native_group_norm")
def _group_norm(
    x: Tensor, weight: Any, bias: Any, batch: Any, channels: Any, area: Any, groups: Any, eps: float
) -> Any:
    y, mean, variance = _standardized(x.reshape(batch, groups, channels // groups * area), [2], eps)
    y = cast(_by_channel(y.reshape(x.shape), weight, bias), x.dtype)
    return y, mean.squeeze(2), (variance + eps).rsqrt().squeeze(2)


@_decomposes("_native_batch_norm_legit.no_stats")
def _batch_norm(x: Tensor, weight: Any, bias: Any, training: bool, momentum: float, eps: float) -> Any:
    y, mean, variance = _standardized(x, [0, *range(2, x.ndim)], eps)
    return cast(_by_channel(y, weight, bias), x.dtype), mean.reshape(-1), (variance + eps).rsqrt().reshape(-1)


@_decomposes("_native_batch_norm_legit_functional")
def _tracking_batch_norm(x: Tensor, weight: Any, bias: Any, mean: Tensor, var: Tensor, *options: Any) -> Any:
    training, momentum, _ = options
    if not training:
        return NotImplemented
    results = _batch_norm(x, weight, bias, *options)
    seen = results[1], _variance(x, [0, *range(2, x.ndim)], 1, False)
    return *results, *(old + cast(new - old, old.dtype) * momentum for old, new in zip((mean, var), seen, strict=True))


@_decomposes("rushlight::local_response_norm")
def _local_response_norm(x: Tensor, size: int, alpha: float, beta: float, k: float) -> Tensor:
    squares = aten.constant_pad_nd.default((x * x).flatten(2), [0, 0, size // 2, (size - 1) // 2])
    return x / (functional.avg_pool2d(squares, (size, 1), 1).reshape(x.shape) * alpha + k) ** beta


@_decomposes("linalg_norm.default")
def _norm(x: Tensor, order: Any, dims: Any, keepdim: bool, dtype: Any) -> Tensor:
    if order is not None and len(dims_of(x, dims)) == 2:
        return NotImplemented
    return aten.linalg_vector_norm.default(x, 2 if order is None else order, dims, keepdim, dtype=dtype)


@_decomposes("norm_except_dim")
def _norm_except_dim(x: Tensor, order: int, dim: int) -> Tensor:
    """As weight_norm uses it: -1 means that no dimension is left."""
    if dim == -1:
        return aten.linalg_vector_norm.default(x, order)
    others = [d for d in range(x.ndim) if d != dim % x.ndim]
    return aten.linalg_vector_norm.default(x, order, others, True) if others else x.abs()


@_decomposes("linalg_cross cross")
def _cross(a: Tensor, b: Tensor, dim: int | None) -> Tensor:
    if dim is None:
        return NotImplemented
    return a.roll(-1, dim) * b.roll(1, dim) - a.roll(1, dim) * b.roll(-1, dim)


_decomposes("_cdist_forward")(
    lambda a, b, order, mode: aten.linalg_vector_norm.default(a.unsqueeze(-2) - b.unsqueeze(-3), order, [-1])
)

# ---- Layers


@_decomposes("scaled_dot_product_attention")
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


@_decomposes("rushlight::interpolate")
def _interpolate(x: Tensor, size: Any, mode: str, corners: bool, antialias: bool, _: bool, *scales: Any) -> Tensor:
    """ATen has the calls that neither average areas nor recompute their factors."""
    axes = x.ndim - 2
    if size is None:
        size = [math.floor(n * scale) for n, scale in zip(x.shape[2:], scales[axes - 1 :: -1], strict=True)]
    size = list(size) * (axes if len(size) == 1 else 1)
    if mode == "area":
        return getattr(aten, f"adaptive_avg_pool{axes}d").default(x, size)
    return functional.interpolate(x, size, mode=mode, align_corners=corners or None, antialias=antialias)


@_decomposes("affine_grid_generator")
def _affine_grid(theta: Tensor, size: list[Any], corners: bool) -> Tensor:
    axes = len(size) - 2
    grid = theta[..., axes].reshape(-1, *[1] * axes, axes)
    for d, count in enumerate(size[2:]):
        steps = (_C.arange(count, dtype=theta.dtype) * 2 - (count - 1)) / (sym_max(count - 1, 1) if corners else count)
        grid = grid + along(steps, d + 1, axes + 2) * theta[..., axes - 1 - d].reshape(-1, *[1] * axes, axes)
    return grid


@_decomposes("rushlight::embedding")
def _embedding(indices: Tensor, weight: Tensor, *options: Any) -> Tensor:
    return aten.embedding.default(weight, indices)


# ---- Indexing


def _put_along(x: Tensor, dim: int, places: Tensor, values: Tensor) -> Tensor:
    return aten.index_put.default(x, [None] * (dim % x.ndim) + [places], cast(values, x.dtype))


@_decomposes("slice_scatter")
def _slice_scatter(x: Tensor, values: Tensor, dim: int, *bounds: Any) -> Tensor:
    return _put_along(x, dim, aten.slice.Tensor(_C.arange(x.shape[dim]), 0, *bounds), values)


@_decomposes("select_scatter")
def _select_scatter(x: Tensor, values: Tensor, dim: int, index: Any) -> Tensor:
    return _put_along(x, dim, aten.full([1], index, dtype=_C.int64), values.unsqueeze(dim % x.ndim))


@_decomposes("diagonal")
def _diagonal(x: Tensor, offset: int, first: int, second: int) -> Tensor:
    x = x.movedim((first, second), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    steps = _C.arange(x.shape[-1])[: x.shape[-2]]
    return aten.index.Tensor(x, [None] * (x.ndim - 2) + [steps, steps])


@_decomposes("masked_scatter")
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = aten.broadcast_tensors([x, mask])
    counts = mask.reshape(-1).cumsum(0).reshape(x.shape)
    padded = aten.constant_pad_nd.default(source.reshape(-1), [1, 0])  # so that a count of 0 has something to read
    return where(mask, aten.index.Tensor(padded, [counts]), x)


@_decomposes("scatter_reduce")
def _scatter_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, how: str, keeps: bool) -> Tensor:
    if how == "mean":
        total = (x if keeps else x.scatter(dim, index, 0)).scatter_add(dim, index, source)
        counts = _C.full_like(x, int(keeps)).scatter_add(dim, index, _C.ones_like(source)).clamp(min=1)
        return total.div(counts, rounding_mode=None if x.is_floating_point() else "floor")
    if keeps:
        return NotImplemented
    start = x.scatter(dim, index, int(how == "prod")) if how in ("sum", "prod") else x.scatter(dim, index, source)
    return start.scatter_reduce(dim, index, source, how)


@_decomposes("searchsorted.Tensor")
def _searchsorted(
    edges: Tensor, x: Tensor, is_int32: bool, right: bool, side: Any = None, sorter: Any = None
) -> Tensor:
    """It counts the edges before each value, so their order does not matter. NaN comes after all."""
    edges, x = edges if edges.ndim == 1 else edges.unsqueeze(-2), x.unsqueeze(-1)
    is_after = edges > x if right or side == "right" else edges >= x
    return is_after.logical_not().sum(-1, dtype=_C.int32 if is_int32 else _C.int64)


@_decomposes("isin.Tensor_Tensor")
def _isin(x: Tensor, members: Tensor, is_unique: bool, inverts: bool) -> Tensor:
    found = (x.unsqueeze(-1) == members.reshape(-1)).any(-1)
    return found.logical_not() if inverts else found


@_decomposes("repeat_interleave.self_Tensor")
def _repeat_each(x: Tensor, counts: Tensor, dim: int | None, size: Any) -> Tensor:
    x, dim = (x.reshape(-1), 0) if dim is None else (x, dim)
    counts = counts.reshape(-1).expand(x.shape[dim])
    places = _C.arange(counts.sum().item() if size is None else size)
    return x.index_select(dim, _searchsorted(counts.cumsum(0), places, False, True))


_decomposes("bucketize.Tensor")(lambda x, edges, *options: _searchsorted(edges, x, *options))
