"""The generalized Pareto distribution."""

from __future__ import annotations

import math

from .. import _C
from .._C import Tensor
from . import constraints
from .constraints import Constraint
from .distribution import Distribution, _Shape
from .utils import broadcast_all

__all__ = ["GeneralizedPareto"]


class GeneralizedPareto(Distribution):
    """Excesses over the threshold `loc`. The tail is heavy, exponential or bounded as `concentration` is positive, zero
    or negative."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive, "concentration": constraints.real}
    has_rsample = True

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @constraints.dependent_property
    def support(self) -> Constraint:
        end = (self.loc - self.scale / self.concentration).where(self.concentration < 0, math.inf)
        return constraints.interval(self.loc, end)

    def _split(self) -> tuple[Tensor, Tensor]:
        """Where the tail is exponential, and concentrations that can be divided by there too."""
        is_zero = self.concentration.abs() <= 1e-8
        return is_zero, self.concentration.masked_fill(is_zero, 1)

    @property
    def mean(self) -> Tensor:
        has_none = self.concentration >= 1
        return (self.loc + self.scale / (1 - self.concentration.masked_fill(has_none, 0))).where(~has_none, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        has_none = self.concentration >= 0.5
        xi = self.concentration.masked_fill(has_none, 0)
        return (self.scale.square() / ((1 - xi).square() * (1 - 2 * xi))).where(~has_none, math.nan)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.icdf(_C.rand(self._extended_shape(sample_shape), dtype=self.loc.dtype))

    def log_survival_function(self, value: Tensor) -> Tensor:
        """log(1 - cdf(value)), without the rounding of that difference."""
        self._check(value)
        z, (is_zero, xi) = (value - self.loc) / self.scale, self._split()
        return -(z - self.concentration * z.square() / 2).where(is_zero, (xi * z).log1p() / xi)

    def log_prob(self, value: Tensor) -> Tensor:
        return (1 + self.concentration) * self.log_survival_function(value) - self.scale.log()

    def log_cdf(self, value: Tensor) -> Tensor:
        """log(cdf(value))."""
        return self.cdf(value).log()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        hazard, (is_zero, xi) = -(-value).log1p(), self._split()
        z = (hazard + self.concentration * hazard.square() / 2).where(is_zero, (xi * hazard).expm1() / xi)
        return self.loc + self.scale * z

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1
