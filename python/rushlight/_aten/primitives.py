"""Our private primitives, as the ATen calls that a mode sees in their place.

Each function takes the primitive's parameters. It makes ATen calls and returns the results; or it returns its last call
unmade, so that it can become the in-place form. With NotImplemented, the op is shown as it is.

WHOLE has compositions that ATen makes of one other operator. Their functions make no call: they return one, or None.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

from .. import _C, _values
from .._C import Tensor
from .overloads import Call, aten
from .respellings import UPSAMPLINGS

_Function = Callable[..., Any]
BY_OP: dict[str, _Function] = {}


def _shows(names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        BY_OP.update(dict.fromkeys(names.split(), function))
        return function

    return register


def _call(operator: Any, /, *args: Any, **kwargs: Any) -> Call:
    if hasattr(operator, "overloads"):
        overload, values = operator._resolve(args, kwargs)
    else:
        overload, values = operator, operator._schema.bind(args, kwargs)
    return Call(overload, *overload._schema.spell(values))


def as_tensor(value: Any, partner: Any = None) -> Tensor:
    """A number as a tensor that leaves the dtype of an op on it and its partner as it was."""
    if isinstance(value, Tensor):
        return value
    wide = {bool: _C.bool, int: _C.int64, float: _C.float64, complex: _C.complex128}[type(value)]
    dtype = wide if partner is None else _C.result_type(partner, value)
    return aten.scalar_tensor.default(value, dtype=dtype, device=getattr(partner, "device", _values.device("cpu")))


def _are_tensors(*values: Any) -> bool:
    return all(isinstance(value, Tensor) for value in values)


def _any_tensor(*values: Any) -> bool:
    return any(isinstance(value, Tensor) for value in values)


def _view(t: Tensor, shape: Any) -> Tensor:
    return t if t.shape == tuple(shape) else aten.reshape.default(t, list(shape))


def _cast(t: Tensor, dtype: Any) -> Tensor:
    return t if t.dtype is dtype else aten._to_copy.default(t, dtype=dtype)


def _wide(t: Tensor) -> Tensor:
    return _cast(t, _C.promote_types(t.dtype, _C.float32))


def _stand_in(model: Tensor, shape: Any) -> Tensor:
    """For an argument of a backward operator whose shape alone matters."""
    return aten.expand.default(aten.new_zeros.default(model, []), list(shape))


# ---- Pointwise ops


def _tensor_first(a: Any, b: Any) -> tuple[Any, Any]:
    return (a, b) if isinstance(a, Tensor) else (b, a)


def _with_numbers(packet: Any) -> _Function:
    """For an op whose options are operands here, and numbers in ATen."""
    return lambda x, *options: NotImplemented if _any_tensor(*options) else _call(packet, x, *options)


def _loss(packet: Any, *before: Any) -> _Function:
    def show(a: Any, b: Any, *options: Any) -> Any:
        fits = _are_tensors(a, b) and not _any_tensor(*options)
        return _call(packet, a, b, *before, 0, *options) if fits else NotImplemented

    return show


BY_OP.update(
    prim_add=lambda a, b: _call(aten.add.Tensor, *_tensor_first(a, b)),
    prim_sub=lambda a, b: _call(aten.sub.Tensor, a, b) if _any_tensor(a) else _call(aten.rsub.Scalar, b, a),
    mul=lambda a, b: _call(aten.mul.Tensor, *_tensor_first(a, b)),
    true_divide=lambda a, b: _call(aten.div.Tensor, as_tensor(a, b), b),
    prim_div_trunc=lambda a, b: _call(aten.div.Tensor_mode, as_tensor(a, b), b, rounding_mode="trunc"),
    prim_square=lambda x: _call(aten.pow.Tensor_Scalar, x, 2),
    prim_cube=lambda x: _call(aten.pow.Tensor_Scalar, x, 3),
    prim_pow=lambda a, b: _call(aten.pow, a, b),
    prim_round=lambda x: _call(aten.round.default, x),
    prim_lerp=lambda a, b, weight: _call(aten.lerp, as_tensor(a, b), as_tensor(b, a), weight),
    prim_gelu=lambda x: _call(aten.gelu.default, x),
    prim_gelu_tanh=lambda x: _call(aten.gelu.default, x, approximate="tanh"),
    prim_elu=lambda x, alpha: _with_numbers(aten.elu)(x, alpha),
    prim_hardtanh=lambda *values: _with_numbers(aten.hardtanh)(*values),
    prim_softplus=lambda *values: _with_numbers(aten.softplus)(*values),
    prim_polygamma=lambda x, n: NotImplemented if _any_tensor(n) else _call(aten.polygamma.default, int(n), x),
    prim_mse_loss=lambda *values: _loss(aten.mse_loss)(*values),
    prim_huber_loss=lambda *values: _loss(aten.huber_loss)(*values),
    prim_binary_cross_entropy=lambda *values: _loss(aten.binary_cross_entropy, None)(*values),
    logsigmoid=lambda x: aten.log_sigmoid_forward.default(x)[0],
    relu_backward=lambda grad, y: _call(aten.threshold_backward.default, as_tensor(grad, y), y, 0),
    sigmoid_backward=lambda grad, y: _call(aten.sigmoid_backward.default, as_tensor(grad, y), y),
    tanh_derivative=lambda grad, y: _call(aten.tanh_backward.default, as_tensor(grad, y), as_tensor(y, grad)),
    gelu_backward=lambda grad, x: _call(aten.gelu_backward.default, grad, x),
    gelu_tanh_backward=lambda grad, x: _call(aten.gelu_backward.default, grad, x, approximate="tanh"),
    replace_nan=lambda x, value: _where(value, x, aten.isnan.default(x)),
    prim_complex=lambda real, imag: _call(aten.complex.default, real, imag),
    prim_conj_physical=lambda x: _call(aten._conj_physical.default, x),
    complex_abs=lambda x: _call(aten.abs.default, x),
    complex_div=lambda a, b: _call(aten.div.Tensor, a, b),
    complex_pow=lambda a, b: _call(aten.pow, a, b),
    complex_mul=lambda a, b, conjugates: _call(aten.mul.Tensor, a, aten._conj.default(b) if conjugates else b),
    complex_mul_i=lambda x: _call(aten.mul.Tensor, x, 1j),
)


@_shows("prim_add_scaled")
def _add_scaled(a: Any, b: Any, factor: Any) -> Call:
    b, factor = _tensor_first(b, factor)
    if not _any_tensor(b):
        return _call(aten.add.Tensor, a, b * factor)
    if _any_tensor(factor):
        return _call(aten.addcmul.default, as_tensor(a, b), b, factor)
    return _call(aten.add.Tensor, as_tensor(a, b), b, alpha=factor)


@_shows("prim_where")
def _where(yes: Any, no: Any, condition: Any) -> Call:
    condition = as_tensor(condition)
    if condition.dtype is not _C.bool:
        condition = aten.ne.Scalar(condition, 0)
    return _call(aten.where.self, condition, as_tensor(yes, no), as_tensor(no, yes))


@_shows("prim_leaky_relu")
def _leaky_relu(x: Tensor, slope: Any) -> Call:
    if _any_tensor(slope):
        return _where(x, aten.mul.Tensor(x, slope), aten.gt.Scalar(x, 0))
    return _call(aten.leaky_relu.default, x, slope)


@_shows("prim_clamp")
def _clamp(x: Any, low: Any, high: Any) -> Call:
    if _any_tensor(low, high):
        model = _tensor_first(x, _tensor_first(low, high)[0])[0]
        return _call(aten.clamp.Tensor, *(as_tensor(value, model) for value in (x, low, high)))
    return _call(aten.clamp.default, x, low, high)


@_shows("replace_infinity")
def _replace_infinity(x: Tensor, high: Any, low: Any) -> Any:
    return NotImplemented if _any_tensor(high, low) else _call(aten.nan_to_num.default, x, math.nan, high, low)


# ---- Copies and views

BY_OP.update(
    prim_flip=lambda x, dim: _call(aten.flip.default, x, [dim]),
    prim_as_strided=lambda x, size, stride, offset, *_: _call(aten.as_strided.default, x, size, stride, offset),
)


@_shows("copy")
def _copy(x: Tensor, source: Any, non_blocking: bool) -> Call:
    return _call(aten.copy.default, x, source) if _any_tensor(source) else _call(aten.fill.Scalar, x, source)


@_shows("to_copy")
def _to_copy(x: Tensor, dtype: Any, memory_format: Any) -> Call:
    kept = None if memory_format is _values.preserve_format else memory_format
    return _call(aten._to_copy.default, x, dtype=dtype, memory_format=kept)


@_shows("transpose")
def _transpose(x: Tensor, first: int, second: int) -> Any:
    """Our own rules transpose a matrix with a dimension counted from the end."""
    is_matrix = isinstance(x, Tensor) and x.dim() == 2 and (first, second) in ((0, -1), (-1, -2))
    return _call(aten.t.default, x) if is_matrix else NotImplemented


@_shows("slice")
def _slice(x: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Call:
    return _call(aten.slice.Tensor, x, dim, start or 0, 2**63 - 1 if end is None else end, step)


@_shows("split_with_sizes")
def _split(x: Tensor, sizes: list[int], dim: int) -> Any:
    """Our split and chunk are made of this."""
    is_even = len(sizes) > 1 and len(set(sizes[:-1])) == 1 and 0 < sizes[-1] <= sizes[0]
    return _call(aten.split.Tensor, x, sizes[0], dim) if is_even and sum(sizes) == x.size(dim) else NotImplemented


@_shows("toggle_signs")
def _toggle_signs(x: Tensor, signs: int) -> Tensor:
    x = aten._conj.default(x) if signs & 1 else x
    return aten._neg_view.default(x) if signs & 2 else x


# ---- Products


@_shows("prim_mm")
def _mm(a: Tensor, b: Tensor) -> Any:
    if a.dim() == b.dim() == 2:
        return _call(aten.mm.default, a, b)
    sizes = itertools.zip_longest(reversed(a.shape[:-2]), reversed(b.shape[:-2]), fillvalue=1)
    batch = tuple(m if n == 1 else n for n, m in sizes)[::-1]
    count = math.prod(batch)
    a, b = (t if t.shape[:-2] == batch else aten.expand.default(t, [*batch, *t.shape[-2:]]) for t in (a, b))
    if len(batch) == 1:
        return _call(aten.bmm.default, a, b)
    product = aten.bmm.default(_view(a, (count, *a.shape[-2:])), _view(b, (count, *b.shape[-2:])))
    return aten._unsafe_view.default(product, [*batch, *product.shape[1:]])


@_shows("prim_addmm")
def _addmm(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    rows = _view(x, (math.prod(x.shape[:-1]), x.shape[-1]))
    columns = aten.t.default(weight)
    product = aten.mm.default(rows, columns) if bias is None else aten.addmm.default(bias, rows, columns)
    return product if x.dim() == 2 else aten._unsafe_view.default(product, [*x.shape[:-1], weight.shape[0]])


# ---- Indexing and ordering


@_shows("prim_index")
def _index(x: Tensor, indices: list[Tensor], dim: int, wraps: bool) -> Call:
    if not wraps and len(indices) == 1 and indices[0].dim() == 1:
        return _call(aten.index_select.default, x, dim, indices[0])
    if not wraps and len(indices) == 1 and (dim, x.dim()) == (0, 2):
        return _call(aten.embedding.default, x, indices[0])
    return _call(aten.index.Tensor, x, [None] * dim + indices)


@_shows("prim_index_put")
def _index_put(x: Tensor, values: Any, indices: list[Tensor], dim: int, wraps: bool, adds: bool = False) -> Call:
    return _call(aten.index_put.default, x, [None] * dim + indices, as_tensor(values, x), adds)


@_shows("prim_index_add")
def _index_add(x: Tensor, values: Any, indices: list[Tensor], dim: int, wraps: bool) -> Call:
    index = indices[0]
    slices = (*x.shape[:dim], index.numel(), *x.shape[dim + 1 :])
    if not wraps and len(indices) == index.dim() == 1 and _any_tensor(values) and values.shape == slices:
        return _call(aten.index_add.default, x, dim, index, values)
    return _index_put(x, values, indices, dim, wraps, adds=True)


@_shows("prim_scatter_reduce")
def _scatter_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, reducer: int) -> Call:
    return _call(aten.scatter_reduce.two, x, dim, index, source, ("sum", "prod", "amax", "amin")[reducer])


@_shows("prim_topk")
def _topk(x: Tensor, ranking: int, k: int, descending: bool) -> Any:
    """The rankings: all in order; the first k in order, or in any; the k-th; and the median, with NaNs or without."""
    if ranking == 0:
        return aten.sort.stable(x, stable=True, descending=descending)[1]
    if ranking <= 2:
        return aten.topk.default(x, k, -1, descending, ranking == 1)[1]
    if ranking == 3:
        return aten.kthvalue.default(x, k, -1, True)[1]
    return (aten.median if ranking == 4 else aten.nanmedian).dim(x, -1, True)[1]


BY_OP.update(
    prim_scatter=lambda x, dim, index, source: _call(aten.scatter, x, dim, index, source),
    prim_scatter_add=lambda *values: _call(aten.scatter_add.default, *values),
    prim_cumsum=lambda x, dim: _call(aten.cumsum.default, x, dim, dtype=None if x.is_floating_point() else x.dtype),
    prim_cumprod=lambda x, dim: _call(aten.cumprod.default, x, dim, dtype=None if x.is_floating_point() else x.dtype),
    argminmax=lambda x, largest: _call((aten.argmax if largest else aten.argmin).default, x, -1),
    prim_argsort=lambda x, descending: aten.sort.stable(x, stable=True, descending=descending)[1],
    prim_searchsorted=lambda edges, values, right: _call(aten.searchsorted, edges, values, right=right),
    prim_repeat_interleave=lambda counts: _cast(aten.repeat_interleave.Tensor(counts), _C.int64),
)


@_shows("prim_bernoulli")
def _bernoulli(x: Tensor, p: Any, generator: Any) -> Any:
    """It draws in the order of x's memory, and ATen's in that of the dimensions."""
    if x.is_contiguous():
        return _call(aten.bernoulli, x, p, generator=generator)
    if _any_tensor(p):
        return aten.bernoulli_.Tensor(aten.empty_like.default(x), p, generator=generator)
    order = sorted(range(x.dim()), key=x.stride, reverse=True)
    drawn = aten.bernoulli.p(aten.permute.default(x, order), p, generator=generator)
    return aten.permute.default(drawn, [order.index(d) for d in range(x.dim())])


# ---- Layers


@_shows("prim_softmax")
def _softmax(x: Tensor, log: bool, dim: int) -> Call:
    return _call((aten._log_softmax if log else aten._softmax).default, x, dim, False)


@_shows("softmax_backward")
def _softmax_backward(grad: Tensor, y: Tensor, log: bool, dim: int) -> Call:
    return _call(
        (aten._log_softmax_backward_data if log else aten._softmax_backward_data).default, grad, y, dim, y.dtype
    )


@_shows("prim_cross_entropy")
def _cross_entropy(logits: Tensor, target: Tensor, ignored: int) -> Any:
    """Backward's kernel gets two numbers for each row, which add up to its logsumexp."""
    if not logits.numel():
        return NotImplemented
    wide = _wide(logits)
    logs = aten._log_softmax.default(wide, 1, False)
    loss = aten.nll_loss_forward.default(logs, _cast(target, _C.int64), None, 0, ignored)[0]
    parts = [aten.amax.default(wide, [1]), aten.neg.default(aten.amax.default(logs, [1]))]
    return _cast(loss, logits.dtype), aten.stack.default(parts, 1)


@_shows("checked_labels")
def _checked_labels(target: Tensor, classes: int, ignored: int) -> Call:
    """The gather that follows refuses a label that is out of range."""
    return _call(aten.masked_fill.Scalar, _cast(target, _C.int64), aten.eq.Scalar(target, ignored), 0)


@_shows("prim_layer_norm")
def _layer_norm(x: Tensor, weight: Any, bias: Any, eps: float) -> Any:
    y, *moments = aten.native_layer_norm.default(x, [x.shape[-1]], weight, bias, eps)
    return y, *(_wide(aten.squeeze.dim(t, -1)) for t in moments)


@_shows("batch_norm_stats")
def _batch_norm_stats(x: Tensor, group: int) -> Any:
    grouped = _view(_wide(x), (x.shape[0], x.shape[1] // group, group * math.prod(x.shape[2:])))
    moments = aten.var_mean.correction(grouped, [0, 2], correction=0)
    return [t if group == 1 else aten.repeat_interleave.self_int(t, group) for t in reversed(moments)]


@_shows("prim_batch_norm")
def _batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, group: int, eps: float, own: bool) -> Any:
    """With `own`, the statistics are found again, so that a graph of these calls is differentiated through them."""
    if group == 1:
        moments = (None, None) if own else (mean, variance)
        return aten.native_batch_norm.default(x, weight, bias, *moments, own, 0.0, eps)[0]
    if x.shape[0] != 1:
        return NotImplemented
    sizes = 1, x.shape[1], math.prod(x.shape[2:]), x.shape[1] // group
    return aten.native_group_norm.default(x, weight, bias, *sizes, eps)[0]


@_shows("flash_attention")
def _attention(q: Tensor, k: Tensor, v: Tensor, bias: Any, causal: bool, scale: float) -> Any:
    """Backward's kernel gets a shift and a factor for each row of exponentials."""
    attend = aten._scaled_dot_product_flash_attention_for_cpu.default
    output, shift = attend(q, k, v, 0.0, causal, attn_mask=bias, scale=scale)
    return output, aten.stack.default([shift, aten.ones_like.default(shift)], -1)


@_shows("flash_attention_backward")
def _attention_backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Any,
    output: Tensor,
    scaling: Tensor,
    grad: Tensor,
    causal: bool,
    scale: float,
) -> Call:
    shift, factor = aten.unbind.int(scaling, -1)
    logsumexp = aten.sub.Tensor(shift, aten.log.default(factor))
    backward = aten._scaled_dot_product_flash_attention_for_cpu_backward.default
    return _call(backward, grad, q, k, v, output, logsumexp, 0.0, causal, attn_mask=bias, scale=scale)


# ---- Images. A primitive is told its result's size, which implies the padding at the far end of each axis.


def _far_padding(x: Any, w: Any, y: Any, stride: Any, padding: Any, dilation: Any) -> list[int]:
    """What a convolution of these sizes needs beyond ATen's, which is the same at both ends."""
    axes = zip(x, w, y, stride, padding, dilation, strict=True)
    return [max((m - 1) * s + (k - 1) * d + 1 - n - 2 * p, 0) for n, k, m, s, p, d in axes]


def _padded(x: Tensor, extra: list[int]) -> Tensor:
    return aten.constant_pad_nd.default(x, [n for e in reversed(extra) for n in (0, e)]) if any(extra) else x


def _cropped(x: Tensor, size: Any) -> Tensor:
    extra = [n - old for n, old in zip(size, x.shape[2:], strict=True)]
    return _padded(x, extra)


@_shows("prim_convolution")
def _convolution(
    x: Tensor, w: Tensor, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int, size: Any
) -> Any:
    x = _padded(x, _far_padding(x.shape[2:], w.shape[2:], size, stride, padding, dilation))
    return _cropped(
        aten.convolution.default(x, w, bias, stride, padding, dilation, False, [0] * len(size), groups), size
    )


def _convolution_backward(y: Tensor, x: Tensor, w: Tensor, which: int, groups: int, *geometry: Any) -> Tensor:
    mask = [which == 0, which == 1, False]
    return aten.convolution_backward.default(y, x, w, None, *geometry, False, [0] * (y.dim() - 2), groups, mask)[which]


def _ordinary_size(x: Any, w: Any, stride: Any, padding: Any, dilation: Any) -> list[int]:
    axes = zip(x, w, stride, padding, dilation, strict=True)
    return [(n + 2 * p - (k - 1) * d - 1) // s + 1 for n, k, s, p, d in axes]


@_shows("convolution_backward_input")
def _convolution_input(
    y: Tensor, w: Tensor, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int, size: Any
) -> Any:
    """It is also what a transposed convolution computes."""
    geometry = stride, padding, dilation
    if _C._is_in_backward() and bias is None and _ordinary_size(size, w.shape[2:], *geometry) == list(y.shape[2:]):
        return _convolution_backward(y, _stand_in(y, (y.shape[0], w.shape[1] * groups, *size)), w, 0, groups, *geometry)
    axes = zip(size, y.shape[2:], w.shape[2:], *geometry, strict=True)
    extra = [max(n - (m - 1) * s + 2 * p - (k - 1) * d - 1, 0) for n, m, k, s, p, d in axes]
    return _cropped(aten.convolution.default(y, w, bias, *geometry, True, extra, groups), size)


@_shows("convolution_backward_weight")
def _convolution_weight(x: Tensor, y: Tensor, stride: Any, padding: Any, dilation: Any, groups: int, size: Any) -> Any:
    geometry = stride, padding, dilation
    x = _padded(x, _far_padding(x.shape[2:], size, y.shape[2:], *geometry))
    y = _cropped(y, _ordinary_size(x.shape[2:], size, *geometry))
    return _convolution_backward(y, x, _stand_in(y, (y.shape[1], x.shape[1] // groups, *size)), 1, groups, *geometry)


def _pool(name: str, images: list[Tensor], lists: list[tuple[Any, int]], *options: Any) -> Any:
    """ATen pools over two axes or three. Each list of sizes comes with the entry for an axis that is put in front."""
    axes = images[0].dim() - 2
    if axes > 1:
        return getattr(aten, name.format(axes)).default(*images, *(sizes for sizes, _ in lists), *options)
    raised = [aten.unsqueeze.default(t, 2) for t in images]
    results = _pool(name, raised, [([first, *sizes], 0) for sizes, first in lists], *options)
    if isinstance(results, Tensor):
        return aten.squeeze.dim(results, 2)
    return [aten.squeeze.dim(t, 2) for t in results]


@_shows("prim_max_pool_with_indices prim_max_pool")
def _max_pool(x: Tensor, size: Any, window: Any, stride: Any, padding: Any, dilation: Any) -> Any:
    if window:
        ceil_mode = size != _ordinary_size(x.shape[2:], window, stride, padding, dilation)
        lists = [(window, 1), (stride, 1), (padding, 0), (dilation, 1)]
        values, places = _pool("max_pool{}d_with_indices", [x], lists, ceil_mode)
    else:
        values, places = _pool("adaptive_max_pool{}d", [x], [(size, 1)])
    return values, _cast(places, _C.int64 if x.itemsize == 8 else _C.int32)


@_shows("max_pool_backward")
def _max_pool_backward(grad: Tensor, places: Tensor, size: Any) -> Tensor:
    rows = (*grad.shape[:2], math.prod(grad.shape[2:]))
    zeros = aten.new_zeros.default(grad, [*grad.shape[:2], math.prod(size)])
    total = aten.scatter_add.default(zeros, 2, _view(_cast(places, _C.int64), rows), _view(grad, rows))
    return aten._unsafe_view.default(total, [*grad.shape[:2], *size])


@_shows("resample")
def _resample(x: Tensor, method: int, size: Any, window: Any, stride: Any, padding: Any, *options: Any) -> Any:
    """The methods are in ops/nn/resample.h: three with windows, the adaptive mean, and then the interpolations."""
    *scales, corners, transposed = options
    axes = len(size)
    before, after = (size, list(x.shape[2:])) if transposed else (x.shape[2:], size)
    suffix = "_backward" * transposed
    if method <= 3:
        images = [x, _stand_in(x, (*x.shape[:2], *size))] if transposed else [x]
        if method == 3:
            return _pool("_adaptive_avg_pool{}d" + suffix, images, [] if transposed else [(size, 1)])
        ceil_mode = after != _ordinary_size(before, window, stride, padding, [1] * axes)
        lists = [(window, 1), (stride, 1), (padding, 0)]
        return _pool("avg_pool{}d" + suffix, images, lists, ceil_mode, method == 2, 1 if method == 0 else None)
    linear = ("linear", "bilinear", "trilinear")[axes - 1]
    mode = ("nearest", "nearest-exact", linear, "bicubic", linear, "bicubic", None)[method - 4]
    if not mode:
        return NotImplemented
    name = UPSAMPLINGS[mode].format(axes)
    operator = getattr(aten, (f"_{name}_aa" if method > 7 else name) + suffix).default
    sizes = [after, [*x.shape[:2], *size]] if transposed else [after]
    return _call(operator, x, *sizes, *([] if method < 6 else [corners]), *(scale or None for scale in scales[-axes:]))


@_shows("prim_pad")
def _pad(x: Tensor, size: Any, first: Any, mode: int, transposed: bool) -> Any:
    kind = {1: "reflection", 2: "replication"}.get(mode)
    if not kind:
        return NotImplemented
    before, after = (size, x.shape[2:]) if transposed else (x.shape[2:], size)
    ends = [(start, n - old - start) for n, old, start in zip(after, before, first, strict=True)]
    images = [x, _stand_in(x, (*x.shape[:2], *size))] if transposed else [x]
    operator = getattr(aten, f"{kind}_pad{len(size)}d{'_backward' * transposed}").default
    return _call(operator, *images, [n for pair in reversed(ends) for n in pair])


@_shows("prim_im2col")
def _im2col(x: Tensor, size: Any, window: Any, stride: Any, padding: Any, dilation: Any, transposed: bool) -> Any:
    if transposed:
        columns = _view(x, (*x.shape[:2], math.prod(x.shape[2:])))
        return _call(aten.col2im.default, columns, size, window, dilation, padding, stride)
    columns = aten.im2col.default(x, window, dilation, padding, stride)
    return _view(columns, (*columns.shape[:2], *size))


@_shows("prim_grid_sampler")
def _grid_sampler(x: Tensor, grid: Tensor, taps: int, padding: int, corners: bool) -> Call:
    operator = aten.grid_sampler_2d if x.dim() == 4 else aten.grid_sampler_3d
    return _call(operator.default, x, grid, (2, 1, 4).index(taps), padding, corners)


# ---- Fourier transforms


@_shows("prim_fft host_fft")
def _fft(x: Tensor, dim: int, n: int, kind: int, inverse: bool, scaling: int) -> Call:
    """The kinds are complex to complex, real to half a spectrum, and back."""
    if kind == 0:
        return _call(aten._fft_c2c.default, x, [dim], scaling, not inverse)
    if kind == 1:
        return _call(aten._fft_r2c.default, x, [dim], scaling, True)
    return _call(aten._fft_c2r.default, x, [dim], scaling, n)


# ---- Compositions


def _whole_softmax(operator: str) -> _Function:
    def show(x: Any, dim: int, dtype: Any) -> Call | None:
        fits = _any_tensor(x) and dtype in (None, x.dtype)
        return _call(getattr(aten, operator).default, x, dim, False) if fits else None

    return show


def _whole_norm(x: Any, p: float | None, dim: Any, keepdim: bool, dtype: Any) -> Call:
    return _call(aten.linalg_vector_norm.default, x, 2 if p is None else p, dim, keepdim, dtype=dtype)


def _whole_batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, *rest: Any) -> Any:
    """ATen's hides its writes to the running statistics, so a training step is shown in its parts."""
    if training or mean is None or x.dim() < 2:
        return None
    return _call(aten.native_batch_norm.default, x, weight, bias, mean, variance, False, *rest[:2])


def _whole_group_norm(x: Tensor, groups: int, weight: Any, bias: Any, eps: float, cudnn_enabled: bool) -> Call | None:
    if x.dim() < 2 or not x.is_contiguous():
        return None
    return _call(aten.native_group_norm.default, x, weight, bias, *x.shape[:2], math.prod(x.shape[2:]), groups, eps)


WHOLE: dict[str, _Function] = {
    "softmax": _whole_softmax("_softmax"),
    "log_softmax": _whole_softmax("_log_softmax"),
    "norm": _whole_norm,
    "index_by_mask": lambda x, mask, dim: _call(aten.index.Tensor, x, [*[None] * dim, mask]),
    "layer_norm": lambda *values: _call(aten.native_layer_norm.default, *values),
    "batch_norm": _whole_batch_norm,
    "group_norm": _whole_group_norm,
}
