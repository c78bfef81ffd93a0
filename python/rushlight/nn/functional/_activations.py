"""Activations."""

from __future__ import annotations

import warnings

from ... import _C, _values
from ..._C import Tensor, _functional as _ops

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
