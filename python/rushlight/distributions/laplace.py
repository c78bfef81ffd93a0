from __future__ import annotations

import math

from .._C import Tensor
from .._limits import finfo
from ._families import _LocationScale
from .distribution import _Shape

__all__ = ["Laplace"]


class Laplace(_LocationScale):
    """A density that falls exponentially on both sides of `loc`."""

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    @property
    def stddev(self) -> Tensor:
        return math.sqrt(2) * self.scale

    def _at_signed_mass(self, mass: Tensor) -> Tensor:
        return self.loc - self.scale * mass.sign() * (-mass.abs()).log1p()

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        empty = self.loc.new_empty(self._extended_shape(sample_shape))
        return self._at_signed_mass(empty.uniform_(finfo(empty.dtype).eps - 1, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return -(2 * self.scale).log() - self._standardized(value).abs()

    def cdf(self, value: Tensor) -> Tensor:
        self._check(value)
        z = self._standardized(value)
        return (1 - z.sign() * (-z.abs()).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self._at_signed_mass(2 * value - 1)

    def entropy(self) -> Tensor:
        return (2 * self.scale).log() + 1
