from __future__ import annotations

import math

from .. import _C
from .._C import Tensor
from . import constraints
from ._families import _LocationScale
from .chi2 import Chi2
from .distribution import _Shape
from .utils import (
    _log_beta,
    broadcast_all,
)

__all__ = ["StudentT"]


class StudentT(_LocationScale):
    """Student's t with `df` degrees of freedom, scaled and shifted."""

    arg_constraints = {"df": constraints.positive, **_LocationScale.arg_constraints}

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, loc, scale = broadcast_all(df, loc, scale)
        super().__init__(loc, scale, validate_args)

    @property
    def mean(self) -> Tensor:
        return _C.where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / _C.where(self.df > 2, self.df - 2, 1)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        noise = _C.randn(self._extended_shape(sample_shape), dtype=self.df.dtype)
        return self.loc + self.scale * noise * (Chi2(self.df, False).rsample(sample_shape) / self.df).rsqrt()

    def _log_width(self) -> Tensor:
        return self.scale.log() + self.df.log() / 2 + _log_beta(self.df / 2, self.df.new_full((), 0.5))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return -(self.df + 1) / 2 * (self._standardized(value).square() / self.df).log1p() - self._log_width()

    def entropy(self) -> Tensor:
        power = (self.df + 1) / 2
        return power * (power.digamma() - (self.df / 2).digamma()) + self._log_width()
