"""Samplers, from uniform and normal numbers."""

from __future__ import annotations

from typing import Any

from ... import _C
from ..._C import Tensor
from ..._decomp._rules import aten, cast, widened
from ._table import decomposes


@decomposes("native_dropout")
def _dropout(x: Tensor, p: float, train: bool | None) -> Any:
    if train is False:
        return x.clone(), _C.ones_like(x, dtype=_C.bool)
    is_kept = _C.rand(x.shape) >= p
    return x * is_kept * (0 if p == 1 else 1 / (1 - p)), is_kept


decomposes("bernoulli.default")(lambda p, generator: cast(_C.rand(p.shape) < p, p.dtype))
decomposes("bernoulli.p bernoulli.Tensor")(lambda x, p, generator: cast(_C.rand(x.shape) < p, x.dtype))
decomposes("uniform")(lambda x, low, high, generator: _C.rand_like(x) * (high - low) + low)
decomposes("normal_functional")(lambda x, mean, std, generator: _C.randn_like(x) * std + mean)


@decomposes("normal.Tensor_Tensor normal.Tensor_float normal.float_Tensor")
def _normal(mean: Any, std: Any, generator: None) -> Tensor:
    return _C.randn_like(mean + std) * std + mean


def _integers(low: Any, high: Any, shape: Any, dtype: Any) -> Tensor:
    """Runtimes may draw no more than a float32's 24 bits at a time."""
    coarse, fine = (_C.rand(shape, dtype=_C.float32).double() for _ in range(2))
    steps = cast(((coarse * 2**16).floor() + fine) / 2**16 * (high - low), _C.int64)
    return cast(steps.clamp(max=high - low - 1) + low, dtype)


def _waits(shape: Any) -> Tensor:
    """Exponential samples, none of which is 0 or infinite."""
    return -_C.rand(shape, dtype=_C.float32).clamp(2**-25, 1 - 2**-24).log()


@decomposes("multinomial")
def _multinomial(weights: Tensor, count: int, replaces: bool, generator: None) -> Tensor:
    """A race, in which each category waits for a time that is inversely proportional to its weight."""
    if not replaces:
        return (widened(weights) / _waits(weights.shape)).topk(count).indices
    return (widened(weights).unsqueeze(-2) / _waits([*weights.shape[:-1], count, weights.shape[-1]])).argmax(-1)


decomposes("randint.default")(lambda high, shape, dtype, *_: _integers(0, high, shape, dtype))
decomposes("randint.low")(lambda low, high, shape, dtype, *_: _integers(low, high, shape, dtype))
decomposes("randint_like.default")(lambda x, high, dtype, *_: _integers(0, high, x.shape, dtype or x.dtype))
decomposes("randint_like.low_dtype")(lambda x, low, high, dtype, *_: _integers(low, high, x.shape, dtype or x.dtype))
decomposes("randperm.default")(lambda count, dtype, *_: cast(_integers(0, 2**40, [count], None).argsort(), dtype))
decomposes("exponential")(lambda x, rate, generator: cast(_waits(x.shape) / rate, x.dtype))
decomposes("rrelu")(
    lambda x, low, high, training, _: NotImplemented if training else aten.leaky_relu(x, (low + high) / 2)
)
