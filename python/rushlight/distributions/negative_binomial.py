from __future__ import annotations

from .. import _C
from .._C import Tensor
from . import constraints
from ._families import _Counts
from .distribution import _Shape
from .gamma import Gamma

__all__ = ["NegativeBinomial"]


class NegativeBinomial(_Counts):
    """The number of successes before `total_count` failures."""

    arg_constraints = {
        "total_count": constraints.nonnegative,
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return _C.poisson(Gamma(self.total_count, (-self.logits).exp(), False).sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        trials = self.total_count + value
        ways = trials.lgamma() - (value + 1).lgamma() - self.total_count.lgamma()
        return ways.masked_fill(trials == 0, 0) + self._log_chance_of(value, self.total_count)
