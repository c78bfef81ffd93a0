from __future__ import annotations

from .. import _C
from .._C import Tensor
from .._limits import finfo
from . import constraints
from .distribution import _Shape
from .exp_family import ExponentialFamily
from .utils import (
    broadcast_all,
)

__all__ = ["Gamma"]


class Gamma(ExponentialFamily):
    """Positive numbers, with a density in proportion to `x**(concentration - 1) * exp(-rate * x)`."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate.square()

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        value = _C._standard_gamma(self.concentration.expand(self._extended_shape(sample_shape))) / self.rate
        return value.clamp(min=finfo(value.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        value, a = _C.as_tensor(value, dtype=self.rate.dtype), self.concentration
        self._check(value)
        return a.xlogy(self.rate) + (a - 1).xlogy(value) - self.rate * value - a.lgamma()

    def cdf(self, value: Tensor) -> Tensor:
        self._check(value)
        return _C.igamma(self.concentration, self.rate * value)

    def entropy(self) -> Tensor:
        a = self.concentration
        return a + a.lgamma() + (1 - a) * a.digamma() - self.rate.log()
