"""The layers and losses as functions. What is defined here only adapts PyTorch's older arguments to an op's."""

from __future__ import annotations

import warnings

from .. import _C, _values
from .._C import Tensor, _functional as _ops

linear = _ops.linear
scaled_dot_product_attention = _ops.scaled_dot_product_attention
layer_norm, rms_norm, normalize = _C.layer_norm, _C.rms_norm, _ops.normalize
one_hot, pad = _ops.one_hot, _ops.pad

# ---- Activations

tanh, sigmoid, logsigmoid = _C.tanh, _C.sigmoid, _ops.logsigmoid
gelu, glu, softplus = _ops.gelu, _ops.glu, _ops.softplus
relu_, selu_, elu_, leaky_relu_, hardtanh_ = _C.relu_, _C.selu_, _ops.elu_, _ops.leaky_relu_, _ops.hardtanh_


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return (relu_ if inplace else _C.relu)(input)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    return (selu_ if inplace else _C.selu)(input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return (_ops.silu_ if inplace else _ops.silu)(input)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    return (_ops.mish_ if inplace else _ops.mish)(input)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return (elu_ if inplace else _ops.elu)(input, alpha)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return (leaky_relu_ if inplace else _ops.leaky_relu)(input, negative_slope)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    return (hardtanh_ if inplace else _ops.hardtanh)(input, min_val, max_val)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    return hardtanh(input, 0.0, 6.0, inplace)


def _implied_dim(name: str, input: Tensor, stacklevel: int) -> int:
    warnings.warn(
        f"{name} should be given dim=; choosing it from the number of dimensions is deprecated", stacklevel=stacklevel
    )
    return 0 if input.ndim in (0, 1, 3) else 1


def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _values.dtype | None = None) -> Tensor:
    return _C.softmax(input, _implied_dim("softmax", input, _stacklevel) if dim is None else dim, dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _values.dtype | None = None
) -> Tensor:
    return _C.log_softmax(input, _implied_dim("log_softmax", input, _stacklevel) if dim is None else dim, dtype)


# ---- Layers


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return (_C.dropout_ if inplace else _C.dropout)(input, p, bool(training))


def _refuse_embedding_options(max_norm: float | None, scale_grad_by_freq: bool, sparse: bool) -> None:
    if max_norm is not None or scale_grad_by_freq or sparse:
        raise NotImplementedError("embedding: max_norm, scale_grad_by_freq and sparse are not supported")


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    _refuse_embedding_options(max_norm, scale_grad_by_freq, sparse)
    return _ops.embedding(input, weight, padding_idx)


# ---- Losses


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


def mse_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    return _ops.mse_loss(*_paired(input, target), _reduction(size_average, reduce, reduction))


def l1_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    return _ops.l1_loss(*_paired(input, target), _reduction(size_average, reduce, reduction))


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    return _ops.smooth_l1_loss(*_paired(input, target), _reduction(size_average, reduce, reduction), beta)


def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    return _ops.huber_loss(*_paired(input, target), reduction, delta)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    return _ops.kl_div(input, target, _reduction(size_average, reduce, reduction), log_target)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    return _ops.binary_cross_entropy(input, target, weight, _reduction(size_average, reduce, reduction))


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    return _ops.binary_cross_entropy_with_logits(
        input, target, weight, _reduction(size_average, reduce, reduction), pos_weight
    )


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    return _ops.nll_loss(input, target, weight, ignore_index, _reduction(size_average, reduce, reduction))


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
    return _ops.cross_entropy(
        input, target, weight, ignore_index, _reduction(size_average, reduce, reduction), label_smoothing
    )
