from __future__ import annotations

import math

from .._C import Tensor
from .._limits import finfo
from . import constraints
from .distribution import Distribution, _Shape
from .gamma import Gamma
from .utils import (
    _log_beta,
    broadcast_all,
)

__all__ = ["FisherSnedecor"]


class FisherSnedecor(Distribution):
    """The F distribution: the ratio of two chi-squared variables, each over its degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support = constraints.positive
    has_rsample = True

    def __init__(self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None) -> None:
        self.df1, self.df2 = broadcast_all(df1, df2)
        super().__init__(self.df1.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.df2 / (self.df2 - 2).masked_fill(self.df2 <= 2, math.nan)

    @property
    def mode(self) -> Tensor:
        return ((1 - 2 / self.df1) * self.df2 / (self.df2 + 2)).masked_fill(self.df1 <= 2, math.nan)

    @property
    def variance(self) -> Tensor:
        excess = (self.df2 - 4).masked_fill(self.df2 <= 4, math.nan)
        return 2 * self.mean.square() * (self.df1 + self.df2 - 2) / (self.df1 * excess)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        above, below = (Gamma(df / 2, df, False).rsample(sample_shape) for df in (self.df1, self.df2))
        return (above / below).clamp(min=finfo(above.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        a, b, odds = self.df1 / 2, self.df2 / 2, value * self.df1 / self.df2
        return a * odds.log() - (a + b) * odds.log1p() - value.log() - _log_beta(a, b)
