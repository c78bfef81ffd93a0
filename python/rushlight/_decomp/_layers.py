"""Rules for convolutions, pools, normalisations, attention and losses."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from .. import _C
from .._C import Tensor
from .._higher_order_ops.scan import scan
from ._pointwise import softplus
from ._rules import along, aten, cast, in_floats, positions, rule, rules, where, widened

# ---- Convolutions and pools


def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
    output_padding: list[int] | None = None,
) -> Tensor:
    is_batch, axes = x.ndim == weight.ndim, weight.ndim - 2
    stride, padding, dilation, extra = (
        sizes * axes if len(sizes) == 1 else sizes for sizes in (stride, padding, dilation, output_padding or [0])
    )
    options = stride, padding, dilation, output_padding is not None, extra, groups
    y = aten.convolution.default(x if is_batch else x.unsqueeze(0), weight, bias, *options)
    return y if is_batch else y.squeeze(0)


rule("conv1d.default conv2d.default conv3d.default")(_convolution)


@rule("conv1d.padding conv2d.padding conv3d.padding")
def _padded_convolution(
    x: Tensor, weight: Tensor, bias: Any, stride: Any, padding: str, dilation: list[int], groups: int
) -> Tensor:
    """Where "same" can't pad both ends alike, the far one gets more."""
    gaps = dilation * (weight.ndim - 2) if len(dilation) == 1 else dilation
    totals = [gap * (size - 1) * (padding == "same") for gap, size in zip(gaps, weight.shape[2:], strict=True)]
    if any(total % 2 for total in totals):
        x = aten.constant_pad_nd.default(x, [side for total in reversed(totals) for side in (0, total % 2)])
    return _convolution(x, weight, bias, stride, [total // 2 for total in totals], dilation, groups)


@rule("conv_transpose1d conv_transpose2d conv_transpose3d")
def _transposed_convolution(
    x: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, extra: Any, groups: int, dilation: Any
) -> Tensor:
    return _convolution(x, weight, bias, stride, padding, dilation, groups, extra)


@rule("max_pool1d_with_indices")
def _max_pool1d(x: Tensor, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool) -> Any:
    options = [1, *kernel], [1, *(stride or kernel)], [0, *padding], [1, *dilation], ceil_mode
    return tuple(t.squeeze(-2) for t in aten.max_pool2d_with_indices.default(x.unsqueeze(-2), *options))


rules(
    max_pool1d=lambda *values: _max_pool1d(*values)[0],
    max_pool2d=lambda *values: aten.max_pool2d_with_indices.default(*values)[0],
    max_pool3d=lambda *values: aten.max_pool3d_with_indices.default(*values)[0],
    adaptive_avg_pool2d=lambda x, size: aten._adaptive_avg_pool2d.default(x, size),
    adaptive_avg_pool3d=lambda x, size: aten._adaptive_avg_pool3d.default(x, size),
)


@rule("upsample_nearest1d.vec")
def _nearest1d(x: Tensor, size: Any, factors: Any) -> Tensor:
    return aten.upsample_nearest2d.vec(x.unsqueeze(2), size and [1, *size], factors and [1.0, *factors]).squeeze(2)


@rule("upsample_linear1d.vec")
def _linear1d(x: Tensor, size: Any, corners: bool, factors: Any) -> Tensor:
    image = aten.upsample_bilinear2d.vec(x.unsqueeze(2), size and [1, *size], corners, factors and [1.0, *factors])
    return image.squeeze(2)


@rule("grid_sampler")
def _grid_sampler(x: Tensor, *options: Any) -> Tensor:
    return (aten.grid_sampler_2d if x.ndim == 4 else aten.grid_sampler_3d).default(x, *options)


# ---- Normalisation


@rule("batch_norm")
def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, training: bool, momentum: float, eps: float, _: bool
) -> Tensor:
    if mean is None:
        return aten._native_batch_norm_legit.no_stats(x, weight, bias, training, momentum, eps)[0]
    if training:
        return aten._native_batch_norm_legit.default(x, weight, bias, mean, var, training, momentum, eps)[0]
    return aten._native_batch_norm_legit_no_training.default(x, weight, bias, mean, var, momentum, eps)[0]


@rule("group_norm")
def _group_norm(x: Tensor, groups: Any, weight: Any, bias: Any, eps: float, _: bool) -> Tensor:
    return aten.native_group_norm.default(x, weight, bias, *x.shape[:2], math.prod(x.shape[2:]), groups, eps)[0]


@rule("instance_norm")
def _instance_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, uses_input: bool, momentum: float, eps: float, _: bool
) -> Tensor:
    if not uses_input:
        return _batch_norm(x, weight, bias, mean, var, False, momentum, eps, False)
    return _group_norm(x, x.shape[1], weight, bias, eps, False) if mean is None and var is None else NotImplemented


@rule("rms_norm")
def _rms_norm(x: Tensor, shape: list[int], weight: Tensor | None, eps: float | None) -> Tensor:
    eps = eps if eps is not None else 2.0**-52 if x.dtype is _C.float64 else 2.0**-23
    wide = widened(x)
    y = wide * ((wide * wide).mean(list(range(-len(shape), 0)), True) + eps).rsqrt()
    return cast(y if weight is None else y * weight, x.dtype)


def _dropout(x: Tensor, p: float, train: bool) -> Tensor:
    return aten.native_dropout.default(x, p, True)[0] if train and p else x.clone()


@rule("feature_dropout")
def _feature_dropout(x: Tensor, p: float, train: bool) -> Tensor:
    if not (train and p):
        return x.clone()
    return x * _dropout(x.new_ones([*x.shape[:2]] + [1] * (x.ndim - 2)), p, train)


rules(
    layer_norm=lambda x, shape, weight, bias, eps, _: aten.native_layer_norm.default(x, shape, weight, bias, eps)[0],
    dropout=_dropout,
    alpha_dropout=lambda x, p, train: NotImplemented if train and p else x.clone(),
    feature_alpha_dropout=lambda x, p, train: NotImplemented if train and p else x.clone(),
)

# ---- Attention


@rule("scaled_dot_product_attention")
def _attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Any, p: float, is_causal: bool, scale: Any, shares_heads: bool
) -> Tensor:
    q, k, v = map(widened, (query, key, value))
    if shares_heads:
        k, v = (t.repeat_interleave(q.shape[-3] // t.shape[-3], -3) for t in (k, v))
    scores = q @ k.transpose(-2, -1) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        scores = where(positions(scores, -1) <= positions(scores, -2), scores, -math.inf)
    if mask is None:
        weights = scores.softmax(-1)
    else:  # a row with nothing to attend to gives zeros
        scores = where(mask, scores, -math.inf) if mask.dtype is _C.bool else scores + mask
        is_live = (scores != -math.inf).any(-1, True)
        weights = where(is_live, where(is_live, scores, 0).softmax(-1), 0)
    return cast((_dropout(weights, p, True) if p else weights) @ v, query.dtype)


# ---- Recurrent layers


def _cell(mode: str, drive: Tensor, state: tuple[Tensor, ...], weights: tuple[Any, ...]) -> tuple[Tensor, ...]:
    """The next state. `drive` is the input's share of every gate."""
    weight, bias, projection = weights
    recurrent = aten.linear.default(state[0], weight, bias)
    if mode == "GRU":
        (r, z, n), (own_r, own_z, own_n) = (
            drive.unflatten(-1, (3, -1)).unbind(-2),
            recurrent.unflatten(-1, (3, -1)).unbind(-2),
        )
        candidate = (n + (r + own_r).sigmoid() * own_n).tanh()
        return (candidate + (z + own_z).sigmoid() * (state[0] - candidate),)
    if mode != "LSTM":
        return ((drive + recurrent).tanh() if mode == "RNN_TANH" else (drive + recurrent).relu(),)
    i, f, g, o = (drive + recurrent).unflatten(-1, (4, -1)).unbind(-2)
    c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
    h = o.sigmoid() * c.tanh()
    return h if projection is None else aten.linear.default(h, projection), c


@rule("rushlight::recurrent_layer")
def _recurrent_layer(x: Tensor, h: Tensor, c: Any, input_weight: Tensor, weight: Tensor, *rest: Any) -> Any:
    """A fixed number of steps is unrolled. Any other is a scan."""
    input_bias, bias, projection, mode, reverse, batch_sizes = rest
    if batch_sizes is not None:
        return NotImplemented

    def step(state: Any, drive: Tensor) -> tuple[Any, Tensor]:
        state = _cell(mode, drive, state, (weight, bias, projection))
        return state, state[0]

    drives = aten.linear.default(x if x.ndim == 3 else x.unsqueeze(0), input_weight, input_bias)
    state = (h,) if c is None else (h, c)
    if type(drives.shape[0]) is int:
        outputs = list(drives.unbind())
        for t in sorted(range(len(outputs)), reverse=reverse):
            state, outputs[t] = step(state, outputs[t])
        output = _C.stack(outputs)
    else:
        state, output = scan(step, state, drives, reverse=reverse)
    return output, state[0], state[-1]


# ---- Losses. ATen numbers the reductions.

_NONE, _MEAN, _SUM = range(3)


def _reduce(losses: Tensor, reduction: int) -> Tensor:
    return losses if reduction == _NONE else losses.mean() if reduction == _MEAN else losses.sum()


def _elementwise(name: str, reduction_at: int) -> Callable[[Callable[..., Tensor]], None]:
    """The function gets all but the reduction."""

    def register(function: Callable[..., Tensor]) -> None:
        @functools.wraps(function)
        def loss(*values: Any) -> Tensor:
            return _reduce(function(*values[:reduction_at], *values[reduction_at + 1 :]), values[reduction_at])

        rule(name)(in_floats(loss))

    return register


def _huber(x: Tensor, target: Tensor, delta: float) -> Tensor:
    error = (x - target).abs()
    return where(error < delta, error * error * 0.5, (error - 0.5 * delta) * delta)


def _weighted(losses: Tensor, weight: Tensor | None) -> Tensor:
    return losses if weight is None else losses * weight


_elementwise("mse_loss", 2)(lambda x, target: (x - target) ** 2)
_elementwise("l1_loss", 2)(lambda x, target: (x - target).abs())
_elementwise("huber_loss", 2)(_huber)
_elementwise("smooth_l1_loss", 2)(lambda x, y, beta: _huber(x, y, beta) / beta if beta else (x - y).abs())
_elementwise("soft_margin_loss", 2)(lambda x, target: softplus(-x * target))
_elementwise("kl_div", 2)(lambda x, y, is_log: y.exp() * (y - x) if is_log else aten.xlogy(y, y) - y * x)
rule("rushlight::kl_div")(  # ATen has no number for this one reduction
    lambda x, y, reduction, is_log: (
        aten.kl_div(x, y, _SUM, log_target=is_log) / (x.shape[0] if x.ndim else 1)
        if reduction == "batchmean"
        else NotImplemented
    )
)
_elementwise("binary_cross_entropy_with_logits", 4)(
    lambda x, y, weight, positive: _weighted(_weighted(y, positive) * softplus(-x) - (y - 1) * softplus(x), weight)
)


@_elementwise("binary_cross_entropy", 3)
def _binary_cross_entropy(p: Tensor, y: Tensor, weight: Tensor | None) -> Tensor:
    def log(t: Tensor) -> Tensor:
        return where(t == 0, -100, where(t == 0, 1, t).log().clamp(min=-100))

    return _weighted((y - 1) * log(-p + 1) - y * log(p), weight)


def _by_labels(
    log_p: Tensor, labels: Tensor, weight: Tensor | None, reduction: int, ignored: int, smoothing: float = 0.0
) -> Tensor:
    dim, counts = int(log_p.ndim > 1), labels != ignored
    labels = cast(where(counts, labels, 0), _C.int64)
    log_p = _weighted(log_p, None if weight is None else along(weight, dim, log_p.ndim))
    picked = log_p.gather(dim, labels.unsqueeze(dim) if log_p.ndim > labels.ndim else labels).squeeze(dim)
    losses = where(counts, -(picked * (1 - smoothing) + log_p.mean(dim) * smoothing if smoothing else picked), 0)
    if reduction != _MEAN:
        return _reduce(losses, reduction)
    shares = counts if weight is None else where(counts, aten.index.Tensor(weight, [labels]), 0)
    return losses.sum() / shares.sum()


rule("nll_loss nll_loss_nd")(_by_labels)


@rule("cross_entropy_loss")
def _cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, smoothing: float
) -> Tensor:
    dim = int(x.ndim > 1)
    log_p = widened(x).log_softmax(dim)
    if not target.is_floating_point():
        return cast(_by_labels(log_p, target, weight, reduction, ignored, smoothing), x.dtype)
    target = target * (1 - smoothing) + smoothing / x.shape[dim] if smoothing else target
    terms = _weighted(log_p * target, None if weight is None else along(weight, dim, x.ndim))
    return cast(_reduce(-terms.sum(dim), reduction), x.dtype)
