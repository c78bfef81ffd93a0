"""Losses."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence

from ... import _C
from ..._C import Tensor, _functional as _ops, _overridable
from . import _chunking
from ._chunking import LinearCrossEntropyOptions

gaussian_nll_loss = _ops.gaussian_nll_loss


def _reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    meant = "none" if reduce is False else "sum" if size_average is False else "mean"
    warnings.warn(f"size_average and reduce are deprecated; pass reduction='{meant}'", stacklevel=3)
    return meant


def _paired(input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    if isinstance(input, Tensor) and isinstance(target, Tensor) and input.shape != target.shape:
        warnings.warn(
            f"the target size {target.shape} differs from the input size {input.shape}, so they will broadcast",
            stacklevel=3,
        )
    return input, target


def _weighted(
    op: Callable[..., Tensor], pair: tuple[Tensor, Tensor], weight: Tensor, reduction: str, *args: float
) -> Tensor:
    if weight.shape != pair[0].shape or reduction not in ("none", "sum", "mean"):
        raise ValueError(f"the weight must be of size {pair[0].shape}, and the reduction 'none', 'sum' or 'mean'")
    losses = op(*pair, "none", *args) * weight
    if reduction == "mean":
        return losses.mean() if op is _ops.huber_loss else losses.sum() / weight.sum()
    return losses.sum() if reduction == "sum" else losses


@_overridable
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared difference."""
    pair, reduction = _paired(input, target), _reduction(size_average, reduce, reduction)
    return _ops.mse_loss(*pair, reduction) if weight is None else _weighted(_ops.mse_loss, pair, weight, reduction)


@_overridable
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute difference."""
    pair, reduction = _paired(input, target), _reduction(size_average, reduce, reduction)
    return _ops.l1_loss(*pair, reduction) if weight is None else _weighted(_ops.l1_loss, pair, weight, reduction)


@_overridable
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute difference, rounded into a parabola within `beta` of 0."""
    return _ops.smooth_l1_loss(*_paired(input, target), _reduction(size_average, reduce, reduction), beta)


@_overridable
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared difference up to `delta`, and a straight line beyond."""
    pair = _paired(input, target)
    if weight is None:
        return _ops.huber_loss(*pair, reduction, delta)
    return _weighted(_ops.huber_loss, pair, weight, reduction, delta)


@_overridable
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target * (log(target) - input), for an input of log probabilities."""
    return _ops.kl_div(input, target, _reduction(size_average, reduce, reduction), log_target)


@_overridable
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross entropy of probabilities with targets from 0 to 1."""
    return _ops.binary_cross_entropy(input, target, weight, _reduction(size_average, reduce, reduction))


@_overridable
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The binary cross entropy of sigmoid(input), computed without overflow."""
    return _ops.binary_cross_entropy_with_logits(
        input, target, weight, _reduction(size_average, reduce, reduction), pos_weight
    )


@_overridable
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the input's log probability of the target class."""
    return _ops.nll_loss(input, target, weight, ignore_index, _reduction(size_average, reduce, reduction))


@_overridable
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross entropy of the logits' softmax with class indices, or with probabilities."""
    return _ops.cross_entropy(
        input, target, weight, ignore_index, _reduction(size_average, reduce, reduction), label_smoothing
    )


@_overridable
def soft_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """log(1 + exp(-target * input)), for targets of 1 and -1."""
    return _ops.soft_margin_loss(input, target, _reduction(size_average, reduce, reduction))


@_overridable
def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """The hinge loss of each target class against each other one. A row of targets ends at -1."""
    return _ops.multilabel_margin_loss(input, target, _reduction(size_average, reduce, reduction))


@_overridable
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross entropy of the logits, averaged over the classes."""
    return _ops.multilabel_soft_margin_loss(input, target, weight, _reduction(size_average, reduce, reduction))


@_overridable
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss of the target class against each other one."""
    return _ops.multi_margin_loss(input, target, p, margin, weight, _reduction(size_average, reduce, reduction))


@_overridable
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The input where the target is 1, and max(0, margin - input) where it is -1."""
    return _ops.hinge_embedding_loss(input, target, margin, _reduction(size_average, reduce, reduction))


@_overridable
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin - target * (input1 - input2))."""
    return _ops.margin_ranking_loss(input1, input2, target, margin, _reduction(size_average, reduce, reduction))


@_overridable
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """1 - cosine where the target is 1, and max(0, cosine - margin) where it is -1."""
    return _ops.cosine_embedding_loss(input1, input2, target, margin, _reduction(size_average, reduce, reduction))


@_overridable
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + the anchor's distance to the positive - that to the negative)."""
    return _ops.triplet_margin_loss(
        anchor, positive, negative, margin, p, eps, swap, _reduction(size_average, reduce, reduction)
    )


@_overridable
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """The triplet margin loss, with any function for the distance."""
    if distance_function is None:
        return _ops.triplet_margin_loss(anchor, positive, negative, margin, swap=swap, reduction=reduction)
    near, far = distance_function(anchor, positive), distance_function(anchor, negative)
    return _ops.triplet_hinge(near, far, distance_function(positive, negative) if swap else None, margin, reduction)


@_overridable
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative log likelihood of counts, given their rates or log rates."""
    return _ops.poisson_nll_loss(input, target, log_input, full, eps, _reduction(size_average, reduce, reduction))


@_overridable
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The negative log probability of a sequence of labels, summed over its alignments with blanks and repeats."""
    lengths = _C.as_tensor(input_lengths), _C.as_tensor(target_lengths)
    return _ops.ctc_loss(log_probs, targets, *lengths, blank, reduction, zero_infinity)


@_overridable
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: LinearCrossEntropyOptions | None = None,
) -> Tensor:
    """The cross entropy of a linear layer's logits. `linear_weight` is (classes, ..., features)."""
    classes = linear_weight.shape[:-1]
    if input.ndim not in (1, 2) or not classes or (input.ndim == 1 and len(classes) > 1):
        raise RuntimeError(
            f"linear_cross_entropy: the input {list(input.shape)} and linear_weight {list(linear_weight.shape)} "
            "must be [batch, features] and [classes, ..., features], or [features] and [classes, features]"
        )
    if linear_bias is not None and linear_bias.shape != classes:
        raise RuntimeError(f"linear_cross_entropy: linear_bias must be {list(classes)}, not {list(linear_bias.shape)}")
    if ignore_index is not None and target.is_floating_point():
        raise RuntimeError("linear_cross_entropy: ignore_index can't be used with probabilities as the target")
    ignored = -100 if ignore_index is None else ignore_index
    matrix, bias = linear_weight.flatten(0, -2), None if linear_bias is None else linear_bias.flatten()

    def loss(x: Tensor, labels: Tensor, reduction: str = "none") -> Tensor:
        logits = _ops.linear(x, matrix, bias).unflatten(-1, classes)
        return _ops.cross_entropy(logits, labels, weight, ignored, reduction, label_smoothing)

    if options is None:
        return loss(input, target, reduction)
    asks_for_double = options.acc_dtype is not None and options.acc_dtype.itemsize == 8
    wide = _C.promote_types(input.dtype, _C.float64 if asks_for_double else _C.float32)
    x, matrix, target = input.to(wide), matrix.to(wide), target.to(wide) if target.is_floating_point() else target
    bias, weight = (t if t is None else t.to(wide) for t in (bias, weight))
    if x.ndim == 1 or target.shape[:1] != x.shape[:1] or reduction not in ("none", "sum", "mean"):
        return loss(x, target, reduction).to(input.dtype)
    losses = _chunking.losses_by_chunks(
        loss, x, target, _chunking.rows_at_once(options, len(x), x.size(1), len(matrix))
    )
    if reduction == "mean" and not target.is_floating_point():
        counts = target != ignored
        total = counts.sum() if weight is None else (weight[target * counts] * counts).sum()
        return (losses.sum() / total).to(input.dtype)
    return (losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()).to(input.dtype)
