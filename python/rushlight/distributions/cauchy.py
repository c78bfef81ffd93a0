from __future__ import annotations

import math

from .. import _C
from .._C import Tensor
from ._families import _LocationScale
from .distribution import _Shape

__all__ = ["Cauchy"]


class Cauchy(_LocationScale):
    """The bell curve with tails so heavy that it has no mean. `scale` is half its width at half its height."""

    @property
    def mean(self) -> Tensor:
        return _C.full_like(self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        return _C.full_like(self.loc, math.inf)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.loc + self.loc.new_empty(self._extended_shape(sample_shape)).cauchy_() * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return -(self.scale * math.pi).log() - self._standardized(value).square().log1p()

    def cdf(self, value: Tensor) -> Tensor:
        self._check(value)
        return self._standardized(value).atan() / math.pi + 0.5

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * ((value - 0.5) * math.pi).tan()

    def entropy(self) -> Tensor:
        return (self.scale * (4 * math.pi)).log()
