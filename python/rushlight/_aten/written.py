"""The ATen overloads that are not just one op of ours. Each function takes a value for every argument.

A backward operator asks autograd for the derivative, so that no formula is written a second time.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, _functions, _values
from .._C import Tensor, _functional as F
from .._values import channels_last
from . import ours
from .pairing import reduction_named
from .respellings import UPSAMPLINGS

_Function = Callable[..., Any]
CONTIGUOUS = _values.contiguous_format
_WRITTEN: dict[str, _Function] = {}


def _writes(names: str) -> Callable[[_Function], _Function]:
    """For `name.overload`, or for every overload of `name` that has no function of its own."""

    def register(function: _Function) -> _Function:
        _WRITTEN.update(dict.fromkeys(names.split(), function))
        return function

    return register


def find(name: str, overload: str) -> _Function | None:
    return _WRITTEN.get(f"{name}.{overload}") or _WRITTEN.get(name)


def _pull_back(forward: _Function, grad: Tensor, *inputs: Tensor | None, wanted: Sequence[bool] = (True,)) -> Any:
    """The gradient for each input that is wanted, and None for the others."""
    chosen = {i: t for i, t in enumerate(inputs) if t is not None and wanted[i]}

    def of_chosen(tensors: tuple[Tensor, ...]) -> Any:
        given = dict(zip(chosen, tensors, strict=True))
        return [forward(*(given.get(i, t) for i, t in enumerate(inputs)))], 0

    grads = {}
    if chosen:
        tape = _C._record_tape(of_chosen, list(chosen.values()))[0]
        grads = dict(zip(chosen, _C._pull_back(tape, [grad], False, _C.is_grad_enabled()), strict=True))
    return grads[0] if len(inputs) == 1 else tuple(grads.get(i) for i in range(len(inputs)))


def _refuse(name: str, **options: Any) -> None:
    for option, value in options.items():
        if value:
            raise NotImplementedError(f"aten::{name}: {option}={value!r} is not supported")


# ---- Sizes, values and checks

_WRITTEN.update(
    sym_size=Tensor.size,
    sym_stride=Tensor.stride,
    sym_numel=Tensor.numel,
    sym_storage_offset=Tensor.storage_offset,
    sym_is_contiguous=lambda x, memory_format: x.is_contiguous(memory_format=memory_format),
    is_same_size=lambda x, other: x.shape == other.shape,
    is_nonzero=bool,
    _is_all_true=Tensor.all,
    item=Tensor.item,
    _local_scalar_dense=Tensor.item,
)


@_writes("_assert_async _assert_scalar")
def _assert(condition: Any, message: str = "the tensor's value is zero") -> None:
    if not condition:
        raise RuntimeError(message)


@_writes("_assert_tensor_metadata")
def _assert_metadata(x: Tensor, *wanted: Any) -> None:
    found = {
        "size": list(x.shape),
        "stride": list(x.stride()),
        "dtype": x.dtype,
        "device": x.device,
        "layout": x.layout,
    }
    for (name, value), expected in zip(found.items(), wanted, strict=True):
        if expected is not None and value != (_values.device(expected) if name == "device" else expected):
            raise RuntimeError(f"the tensor's {name} is {value}, but must be {expected}")


@_writes("sym_constrain_range_for_size")
def _constrain_size(size: Any, least: int | None, most: int | None) -> None:
    _assert(size >= (least or 0), f"a size must be at least {least or 0}")
    _assert(most is None or size <= most, f"a size must be at most {most}")


# ---- Making, copying and viewing

_WRITTEN.update(
    alias=lambda x: x.view_as(x),
    lift_fresh=lambda x: x,
    lift_fresh_copy=Tensor.clone,
    detach_=Tensor.detach_,
    _unsafe_view=Tensor.view,
    _conj=lambda x: x.conj() if x.is_complex() else x.view_as(x),
    _pin_memory=lambda x, device: x.pin_memory().clone(),
    copy=lambda x, source, non_blocking: ours.function("copy")(x, source),
    resize_=lambda x, size, memory_format: x.resize_(size, memory_format=memory_format),
)


def _options(dtype: Any, layout: Any, device: Any, pin_memory: Any) -> dict[str, Any]:
    return {"dtype": dtype, "layout": layout, "device": device, "pin_memory": pin_memory}


@_writes("scalar_tensor")
def _scalar_tensor(value: Any, dtype: Any, *options: Any) -> Tensor:
    default = None if isinstance(value, complex) else _C.get_default_dtype()
    return _C.full((), value, **_options(dtype or default, *options))


@_writes("new_empty_strided")
def _new_empty_strided(x: Tensor, size: Any, stride: Any, dtype: Any, layout: Any, device: Any, pins: Any) -> Tensor:
    return _C.empty_strided(size, stride, **_options(dtype or x.dtype, layout, device or x.device, pins))


@_writes("empty_permuted")
def _empty_permuted(size: list[int], order: list[int], *options: Any) -> Tensor:
    stored = _C.empty([size[d] for d in order], **_options(*options))
    return stored.permute([order.index(d) for d in range(len(size))])


@_writes("to.dtype_layout")
def _to(x: Tensor, dtype: Any, layout: Any, device: Any, pins: Any, non_blocking: bool, copy: bool, order: Any) -> Any:
    _refuse("to", layout=layout not in (None, _values.strided) and layout, pin_memory=pins)
    return x.to(device or x.device, dtype or x.dtype, copy=copy, memory_format=order or _values.preserve_format)


_WRITTEN["_to_copy"] = lambda x, *options: _to(x, *options[:-1], True, options[-1])
_WRITTEN["to.dtype"] = lambda x, dtype, *rest: _to(x, dtype, None, None, None, *rest)
_WRITTEN["to.device"] = lambda x, device, dtype, *rest: _to(x, dtype, None, device, None, *rest)
_WRITTEN["to.other"] = lambda x, other, *rest: _to(x, other.dtype, None, other.device, None, *rest)


@_writes("as_strided_scatter")
def _as_strided_scatter(x: Tensor, source: Tensor, size: Any, stride: Any, offset: Any) -> Tensor:
    length = x.storage_offset() + sum((n - 1) * step for n, step in zip(x.shape, x.stride(), strict=True)) + 1
    if x.storage_offset() == 0 and length == x.numel():
        result = x.clone()
    else:
        result = x.new_zeros(length).as_strided(x.shape, x.stride(), x.storage_offset()).copy_(x)
    result.as_strided(size, stride, offset).copy_(source)
    return result


@_writes("select_backward")
def _select_backward(grad: Tensor, sizes: Any, dim: int, index: int) -> Tensor:
    return grad.new_zeros(sizes).select_scatter(grad, dim, index)


@_writes("slice_backward")
def _slice_backward(grad: Tensor, sizes: Any, dim: int, start: int, end: int, step: int) -> Tensor:
    return grad.new_zeros(sizes).slice_scatter(grad, dim, start, end, step)


# ---- Indexing


def _key(indices: list[Tensor | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


@_writes("index _unsafe_index")
def _index(x: Tensor, indices: list[Tensor | None]) -> Tensor:
    """A subscript would read a 0-d index as an integer, and give a view."""
    places = [i for i, index in enumerate(indices) if index is not None]
    is_position = [index is not None and index.dim() == 0 and index.dtype is not _C.bool for index in indices]
    key = _key([index[None] if raised else index for index, raised in zip(indices, is_position, strict=True)])  # type: ignore[index]
    if not places:
        return x.clone()
    if sum(is_position) < len(places):
        return x[key]
    return x[key].squeeze(places[0] if places[-1] - places[0] == len(places) - 1 else 0)


@_writes("index_put_")
def _index_put_(x: Tensor, indices: list[Any], values: Tensor, accumulate: bool) -> Tensor:
    if all(index is not None for index in indices):
        return x.index_put_(indices, values, accumulate)
    if not accumulate:
        x[_key(indices)] = values
        return x
    return x.add_(_pull_back(lambda t: t[_key(indices)], values.expand_as(x[_key(indices)]), x))


_WRITTEN["index_put"] = _WRITTEN["_unsafe_index_put"] = lambda x, *rest: _index_put_(x.clone(), *rest)


@_writes("embedding")
def _embedding(weight: Tensor, indices: Tensor, padding: int, by_frequency: bool, sparse: bool) -> Tensor:
    rows = (F.sparse_embedding if sparse else F.embedding)(indices, weight, None if padding == -1 else padding)
    return F.scale_grad_by_freq(rows, indices, weight.shape[0]) if by_frequency else rows


@_writes("embedding_dense_backward")
def _embedding_backward(grad: Tensor, indices: Tensor, count: int, padding: int, by_frequency: bool) -> Tensor:
    weight = grad.new_zeros(count, grad.shape[-1])
    return _pull_back(lambda w: _embedding(w, indices, padding, by_frequency, False), grad, weight)


@_writes("_embedding_bag _embedding_bag_forward_only embedding_bag")
def _embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    factors: Tensor | None,
    has_end: bool,
    padding: int | None = None,
) -> tuple[Tensor, ...]:
    """The bags; and, for ATen's own backward, each index's bag, their sizes, and the rows that the maxima are in."""
    _refuse("embedding_bag", sparse=sparse)
    padding = None if padding == -1 else padding
    bags = F.embedding_bag(
        indices, weight, offsets, ["sum", "mean", "max"][mode], factors, has_end, padding, by_frequency
    )
    places = _C.arange(indices.shape[0], device=indices.device)
    owners = _C.bucketize(places, offsets[: bags.shape[0]].long(), right=True) - 1
    counts = _C.ones_like(owners) if padding is None else (indices != padding).long()
    sizes = owners.new_zeros(bags.shape[0]).index_add(0, owners, counts)
    if mode != 2:
        return bags, owners, sizes, sizes.clone()
    rows = _C.where(weight[indices] == bags[owners], indices[:, None], 0)
    return (
        bags,
        owners,
        sizes,
        rows.new_zeros(bags.shape).scatter_reduce(0, owners[:, None].expand_as(rows), rows, "amax"),
    )


def _distinct(x: Tensor, sorts: bool, inverse: bool, counts: bool, dim: int | None) -> tuple[Tensor, ...]:
    found = (_functions.unique if sorts else _functions.unique_consecutive)(
        x, return_inverse=True, return_counts=True, dim=dim
    )
    return found[0], *(t if wanted else t.new_empty(0) for t, wanted in zip(found[1:], (inverse, counts), strict=True))


_WRITTEN.update(
    _unique2=lambda x, sorts, inverse, counts: _distinct(x, True, inverse, counts, None),
    unique_dim=lambda x, dim, sorts, inverse, counts: _distinct(x, True, inverse, counts, dim),
    unique_consecutive=lambda x, inverse, counts, dim: _distinct(x, False, inverse, counts, dim),
)

# ---- Activations and losses

_WRITTEN.update(
    _softmax=lambda x, dim, widens: x.softmax(dim, _C.float32 if widens else None),
    _log_softmax=lambda x, dim, widens: x.log_softmax(dim, _C.float32 if widens else None),
    log_sigmoid_forward=lambda x: (F.logsigmoid(x), x.new_empty(0)),
    threshold_backward=lambda grad, x, threshold: _C.where(x <= threshold, 0, grad),
    sigmoid_backward=lambda grad, y: grad * ((1 - y) * y).conj(),
    tanh_backward=lambda grad, y: grad * (1 - y * y).conj(),
    gelu_backward=lambda grad, x, approximate: _pull_back(lambda t: F.gelu(t, approximate), grad, x),
    silu_backward=lambda grad, x: _pull_back(F.silu, grad, x),
    _softmax_backward_data=lambda grad, y, dim, dtype: (y * (grad - (grad * y).sum(dim, True))).to(dtype),
    _log_softmax_backward_data=lambda grad, y, dim, dtype: (grad - y.exp() * grad.sum(dim, True)).to(dtype),
    hardtanh_backward=lambda grad, x, low, high: _pull_back(lambda t: F.hardtanh(t, low, high), grad, x),
    leaky_relu_backward=lambda grad, x, slope, is_result: _pull_back(lambda t: F.leaky_relu(t, slope), grad, x),
    mse_loss_backward=lambda grad, x, y, how: _pull_back(lambda t: F.mse_loss(t, y, reduction_named(how)), grad, x),
    chain_matmul=F.linalg_multi_dot,
    _int_mm=lambda a, b: a.int() @ b.int(),
    native_dropout_backward=lambda grad, mask, scale: grad * mask * scale,
)


@_writes("_safe_softmax")
def _safe_softmax(x: Tensor, dim: int, dtype: Any) -> Tensor:
    return _C.where((x == -math.inf).all(dim, True), 0, x.softmax(dim, dtype))


@_writes("elu")
def _elu(x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    result = F.elu(x, alpha) if input_scale == 1 else _C.where(x > 0, x, F.elu(x * input_scale, alpha))
    return result if scale == 1 else result * scale


@_writes("native_dropout")
def _native_dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x.clone(), _C.ones_like(x, dtype=_C.bool)
    factors = _C.dropout(_C.ones_like(x), p, True)
    return x * factors, factors != 0


@_writes("nll_loss_forward")
def _nll_loss_forward(x: Tensor, target: Tensor, weight: Any, reduction: int, ignored: int) -> tuple[Tensor, Tensor]:
    loss = F.nll_loss(x, target, weight, ignored, reduction_named(reduction))
    if reduction == 0 and x.dim() > 1:
        return loss, x.new_zeros(())
    return loss, F.nll_loss(_C.full_like(x, -1), target, weight, ignored, "sum")


@_writes("nll_loss_backward")
def _nll_loss_backward(grad: Tensor, x: Tensor, target: Tensor, weight: Any, how: int, ignored: int, _: Any) -> Any:
    return _pull_back(lambda t: F.nll_loss(t, target, weight, ignored, reduction_named(how)), grad, x)


@_writes("ctc_loss.IntList")
def _ctc_loss(x: Tensor, targets: Tensor, lengths: Any, counts: Any, blank: int, reduction: int, zeroes: bool) -> Any:
    return F.ctc_loss(x, targets, _C.tensor(lengths), _C.tensor(counts), blank, reduction_named(reduction), zeroes)


@_writes("cdist _cdist_forward")
def _cdist(x1: Tensor, x2: Tensor, p: float, mode: int | None) -> Tensor:
    modes = "use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"
    return _C.cdist(x1, x2, p, modes[mode or 0])


@_writes("_pdist_forward")
def _pdist(x: Tensor, p: float) -> Tensor:
    rows, columns = _C.triu_indices(x.shape[0], x.shape[0], 1, device=x.device)
    return _cdist(x, x, p, 2)[rows, columns]


# ---- Normalisation


@_writes("_native_batch_norm_legit_functional")
def _batch_norm_functional(x: Tensor, weight: Any, bias: Any, mean: Tensor, var: Tensor, *rest: Any) -> tuple[Any, ...]:
    running = mean.clone(), var.clone()
    return *_C.native_batch_norm(x, weight, bias, *running, *rest), *running


_WRITTEN["_native_batch_norm_legit"] = lambda *values: tuple(_C.native_batch_norm(*values))
_WRITTEN["_native_batch_norm_legit.no_stats"] = lambda x, weight, bias, *rest: tuple(
    _C.native_batch_norm(x, weight, bias, None, None, *rest)
)
_WRITTEN["_native_batch_norm_legit_no_training"] = lambda x, weight, bias, mean, var, momentum, eps: tuple(
    _C.native_batch_norm(x, weight, bias, mean, var, False, momentum, eps)
)


@_writes("native_batch_norm_backward")
def _batch_norm_backward(grad: Tensor, x: Tensor, weight: Any, mean: Any, var: Any, *options: Any) -> Any:
    *_, training, eps, mask = options
    running = (None, None) if training else (mean, var)
    weight = x.new_ones(x.shape[1]) if weight is None else weight

    def forward(*tensors: Tensor) -> Tensor:
        return _C.batch_norm(tensors[0], tensors[1], tensors[2], running[0], running[1], training, 0.0, eps)

    return _pull_back(forward, grad, x, weight, _C.zeros_like(weight), wanted=mask)


def _norm_backward(grad: Tensor, rows: Tensor, mean: Tensor, rstd: Tensor, weight: Any, shape: Any, mask: Any) -> Any:
    """`rows` is the input with each set of values that are normalised together as a row. `shape` is the weight's, so
    that it broadcasts to the gradient. These operators are given the statistics and no epsilon."""
    mean, rstd = (t.detach().reshape(*rows.shape[:-1], 1) for t in (mean, rstd))
    variance, centre = _C.var_mean(rows, -1, correction=0, keepdim=True)  # only for their derivatives
    rstd = rstd * (1 + (variance - variance.detach()) * rstd * rstd).rsqrt()
    normalised = (rows - mean - (centre - centre.detach())) * rstd
    scaled = (grad if weight is None else grad * weight.reshape(shape)).reshape(rows.shape)
    centred = scaled - scaled.mean(-1, True) - normalised * (scaled * normalised).mean(-1, True)
    parts: tuple[Callable[[], Tensor], ...] = (
        lambda: (centred * rstd).reshape(grad.shape),
        lambda: (grad * normalised.reshape(grad.shape)).sum_to_size(shape),
        lambda: grad.sum_to_size(shape).clone(),
    )
    return tuple(part().to(grad.dtype) if wanted else None for part, wanted in zip(parts, mask, strict=True))


@_writes("native_layer_norm_backward")
def _layer_norm_backward(
    grad: Tensor, x: Tensor, shape: Any, mean: Any, rstd: Any, weight: Any, _: Any, mask: Any
) -> Any:
    return _norm_backward(grad, x.flatten(-len(shape)), mean, rstd, weight, shape, mask)


@_writes("native_group_norm_backward")
def _group_norm_backward(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight: Any,
    n: int,
    c: int,
    pixels: int,
    groups: int,
    mask: Any,
) -> Any:
    rows = x.reshape(n, groups, c // groups * pixels)
    first, *rest = _norm_backward(grad, rows, mean, rstd, weight, [c] + [1] * (x.dim() - 2), mask)
    return first, *(None if t is None else t.flatten() for t in rest)


# ---- Images


@_writes("_convolution")
def _convolution_with_gpu_settings(*arguments: Any) -> Tensor:
    return _C.convolution(*arguments[:-4])


@_writes("convolution_backward")
def _convolution_backward(grad: Tensor, x: Tensor, weight: Tensor, bias_sizes: Any, *options: Any) -> Any:
    bias = grad.new_zeros(grad.shape[1])
    return _pull_back(lambda *ts: _C.convolution(*ts, *options[:-1]), grad, x, weight, bias, wanted=options[-1])


@_writes("max_pool2d_with_indices_backward")
def _max_pool_backward(grad: Tensor, x: Tensor, *options: Any) -> Tensor:
    spread = _C.zeros_like(x).flatten(-2).scatter_add(-1, options[-1].flatten(-2), grad.flatten(-2)).reshape(x.shape)
    is_last = x.ndim == 4 and not x.is_contiguous() and x.is_contiguous(memory_format=channels_last)
    return spread.contiguous(memory_format=channels_last) if is_last else spread


def _backward_of(forward: _Function) -> _Function:
    """For an operator that takes the gradient, and then the arguments of a forward one with one tensor."""
    return lambda grad, x, *options: _pull_back(lambda t: forward(t, *options), grad, x)


_WRITTEN.update(
    avg_pool2d_backward=_backward_of(F.avg_pool2d),
    avg_pool3d_backward=_backward_of(F.avg_pool3d),
    _adaptive_avg_pool2d_backward=lambda grad, x: _backward_of(F.adaptive_avg_pool2d)(grad, x, grad.shape[-2:]),
    _adaptive_avg_pool3d_backward=lambda grad, x: _backward_of(F.adaptive_avg_pool3d)(grad, x, grad.shape[-3:]),
)


def _upsample_by_vector(mode: str, antialias: bool, x: Tensor, size: Any, *options: Any) -> Tensor:
    *corners, factors = options
    scales = dict(zip(("width_scale", "height_scale", "depth_scale"), reversed(factors or ()), strict=False))
    return F.interpolate(x, size, mode, any(corners), antialias, **scales)


def _upsample(mode: str, antialias: bool, x: Tensor, size: list[int], *options: Any) -> Tensor:
    """It has both sizes and scales, and the scales say where each sample is taken."""
    corners, scales = options[: -len(size)], options[-len(size) :]
    if not any(scales):
        return _upsample_by_vector(mode, antialias, x, size, *corners, None)
    factors = [scale or (n + 1e-9) / old for scale, n, old in zip(scales, size, x.shape[2:], strict=True)]
    result = _upsample_by_vector(mode, antialias, x, None, *corners, factors)
    if list(result.shape[2:]) != size:
        raise NotImplementedError(f"upsample: the scales {scales} must turn {list(x.shape[2:])} into {size}")
    return result


def _upsample_backward(forward: _Function, grad: Tensor, size: list[int], shape: list[int], *options: Any) -> Tensor:
    return _backward_of(forward)(grad, grad.new_zeros(shape), size, *options)


for _axes in (1, 2, 3):
    for _name, _mode in (f"reflection_pad{_axes}d", "reflect"), (f"replication_pad{_axes}d", "replicate"):
        _WRITTEN[_name] = functools.partial(F.pad, mode=_mode)
        _WRITTEN[f"{_name}_backward"] = _backward_of(_WRITTEN[_name])
    for _mode, _pattern in UPSAMPLINGS.items():
        for _name, _smooth in (_pattern.format(_axes), False), (f"_{_pattern}_aa", True):
            _WRITTEN[_name] = functools.partial(_upsample, _mode, _smooth)
            _WRITTEN[f"{_name}.vec"] = functools.partial(_upsample_by_vector, _mode, _smooth)
            _WRITTEN[f"{_name}_backward"] = functools.partial(_upsample_backward, _WRITTEN[_name])

# ---- Attention


def _attend(q: Tensor, k: Tensor, v: Tensor, dropout: float, causal: bool, mask: Any, scale: Any) -> Tensor:
    _refuse("_scaled_dot_product_flash_attention_for_cpu", dropout_p=dropout)
    return F.scaled_dot_product_attention(q, k, v, mask, 0.0, causal, scale=scale, enable_gqa=q.shape[1] != k.shape[1])


@_writes("_scaled_dot_product_flash_attention_for_cpu")
def _flash_attention(q: Tensor, k: Tensor, v: Tensor, dropout: float, causal: bool, mask: Any, scale: Any) -> Any:
    output = _attend(q, k, v, dropout, causal, mask, scale)
    wide = _C.promote_types(q.dtype, _C.float32)
    keys = k.detach().to(wide).repeat_interleave(q.shape[1] // k.shape[1], 1)
    scores = q.detach().to(wide) @ keys.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = scores + mask.detach()
    if causal:
        scores = scores.masked_fill(_C.ones_like(scores, dtype=_C.bool).triu(1), -math.inf)
    return output, scores.logsumexp(-1).nan_to_num(math.nan, math.inf, 0.0)  # 0 for a row with no key


@_writes("_scaled_dot_product_flash_attention_for_cpu_backward")
def _flash_attention_backward(grad: Tensor, q: Tensor, k: Tensor, v: Tensor, _: Any, __: Any, *options: Any) -> Any:
    return _pull_back(lambda *ts: _attend(*ts, *options), grad, q, k, v, wanted=(True,) * 3)


# ---- Fourier transforms. ATen numbers the scalings: none, by the root of the size, or by the size.

_FORWARD_NORMS = "backward", "ortho", "forward"
_INVERSE_NORMS = "forward", "ortho", "backward"


@_writes("_fft_r2c")
def _fft_r2c(x: Tensor, dims: list[int], scaling: int, onesided: bool) -> Tensor:
    return (F.fft_rfftn if onesided else F.fft_fftn)(x, None, dims, _FORWARD_NORMS[scaling])


@_writes("_fft_c2r")
def _fft_c2r(x: Tensor, dims: list[int], scaling: int, last_size: int) -> Tensor:
    return F.fft_irfftn(x, [*(x.shape[d] for d in dims[:-1]), last_size], dims, _INVERSE_NORMS[scaling])


@_writes("_fft_c2c")
def _fft_c2c(x: Tensor, dims: list[int], scaling: int, forward: bool) -> Tensor:
    if forward:
        return F.fft_fftn(x, None, dims, _FORWARD_NORMS[scaling])
    return F.fft_ifftn(x, None, dims, _INVERSE_NORMS[scaling])
