"""Activations."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TypeVar

from ... import _C, _values
from ..._C import Tensor, _functional as _ops, _overridable

_Function = TypeVar("_Function", bound=Callable[..., Tensor])

tanh, sigmoid, logsigmoid = _C.tanh, _C.sigmoid, _ops.logsigmoid
gelu, glu, softplus = _ops.gelu, _ops.glu, _ops.softplus
relu_, selu_, elu_, leaky_relu_, hardtanh_ = _C.relu_, _C.selu_, _ops.elu_, _ops.leaky_relu_, _ops.hardtanh_
celu_, rrelu_, threshold_, prelu = _C.celu_, _C.rrelu_, _C.threshold_, _C.prelu
hardshrink, softshrink, softsign, tanhshrink = _C.hardshrink, _ops.softshrink, _ops.softsign, _ops.tanhshrink


def _by_default(op: Callable[[Tensor], Tensor]) -> Callable[[_Function], _Function]:
    """Makes a function overridable. When it is given only the input, it is `op`, and its Python doesn't run."""
    return lambda function: _overridable(function, op)


@_by_default(_C.relu)
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return (relu_ if inplace else _C.relu)(input)


@_by_default(_C.selu)
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """ELU, with the constants that keep activations at mean 0 and variance 1."""
    return (selu_ if inplace else _C.selu)(input)


@_by_default(_ops.silu)
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)."""
    return (_ops.silu_ if inplace else _ops.silu)(input)


@_by_default(_ops.mish)
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(softplus(x))."""
    return (_ops.mish_ if inplace else _ops.mish)(input)


@_overridable
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x above 0, and alpha * (exp(x) - 1) below."""
    return (elu_ if inplace else _ops.elu)(input, alpha)


@_overridable
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x above 0, and negative_slope * x below."""
    return (leaky_relu_ if inplace else _ops.leaky_relu)(input, negative_slope)


@_overridable
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """x, clamped between min_val and max_val."""
    return (hardtanh_ if inplace else _ops.hardtanh)(input, min_val, max_val)


@_overridable
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """x, clamped between 0 and 6."""
    return hardtanh(input, 0.0, 6.0, inplace)


def _implied_dim(name: str, input: Tensor, stacklevel: int) -> int:
    warnings.warn(
        f"{name} should be given dim=; choosing it from the number of dimensions is deprecated", stacklevel=stacklevel
    )
    return 0 if input.ndim in (0, 1, 3) else 1


@_overridable
def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _values.dtype | None = None) -> Tensor:
    """exp(x), scaled to sum to 1 along `dim`."""
    return _C.softmax(input, _implied_dim("softmax", input, _stacklevel) if dim is None else dim, dtype)


@_overridable
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _values.dtype | None = None
) -> Tensor:
    """The log of the softmax along `dim`, computed without overflow."""
    return _C.log_softmax(input, _implied_dim("log_softmax", input, _stacklevel) if dim is None else dim, dtype)


@_overridable
def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _values.dtype | None = None) -> Tensor:
    """The softmax of -x."""
    return _C.softmax(-input, _implied_dim("softmin", input, _stacklevel) if dim is None else dim, dtype)


@_overridable
def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A differentiable sample of a category. If `hard`, it is one-hot, with the gradient of the soft one."""
    if eps != 1e-10:
        warnings.warn("gumbel_softmax: eps is deprecated and has no effect", stacklevel=2)
    soft = ((logits - logits.new_empty(logits.shape).exponential_().log()) / tau).softmax(dim)
    return _C.zeros_like(soft).scatter(dim, soft.argmax(dim, True), 1.0) - soft.detach() + soft if hard else soft


@_overridable
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x above 0, and alpha * (exp(x / alpha) - 1) below."""
    return (celu_ if inplace else _C.celu)(input, alpha)


@_overridable
def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> Tensor:
    """A leaky ReLU whose slope is drawn between `lower` and `upper` in training, and is their mean otherwise."""
    return (rrelu_ if inplace else _C.rrelu)(input, lower, upper, bool(training))


@_overridable
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """x above `threshold`, and `value` elsewhere."""
    return (threshold_ if inplace else _C.threshold)(input, threshold, value)


@_by_default(_ops.hardsigmoid)
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """x / 6 + 1 / 2, clamped between 0 and 1."""
    return (_ops.hardsigmoid_ if inplace else _ops.hardsigmoid)(input)


@_by_default(_ops.hardswish)
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * hardsigmoid(x)."""
    return (_ops.hardswish_ if inplace else _ops.hardswish)(input)
