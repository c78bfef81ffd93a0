from __future__ import annotations

import math

from .. import _C
from .._C import Tensor
from ._families import _LocationScale
from .distribution import _Shape
from .exp_family import ExponentialFamily
from .utils import (
    _LOG_ROOT_TWO_PI,
)

__all__ = ["Normal"]


class Normal(_LocationScale, ExponentialFamily):
    """The Gaussian distribution with the mean `loc` and the standard deviation `scale`."""

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    def _draw(self, sample_shape: _Shape) -> Tensor:
        return self.loc + _C.randn(self._extended_shape(sample_shape), dtype=self.loc.dtype) * self.scale

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        with _C.no_grad():
            return self._draw(sample_shape)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._draw(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return (-_LOG_ROOT_TWO_PI - self.scale.log()).sub(self._standardized(value).square(), alpha=0.5)

    def cdf(self, value: Tensor) -> Tensor:
        self._check(value)
        return (self._standardized(value) * -math.sqrt(0.5)).erfc() / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * (2 * value - 1).erfinv() * math.sqrt(2)

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + _LOG_ROOT_TWO_PI)
