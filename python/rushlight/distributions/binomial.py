from __future__ import annotations

from typing import Any

from .. import _C
from .._C import Tensor
from . import constraints
from ._families import _Counts
from .constraints import Constraint
from .distribution import _Shape

__all__ = ["Binomial"]


class Binomial(_Counts):
    """The number of successes in `total_count` trials."""

    arg_constraints = {
        "total_count": constraints.nonnegative_integer,
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }
    has_enumerate_support = True

    def __init__(
        self, total_count: Tensor | int = 1, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(total_count, probs, logits, validate_args)

    @constraints.dependent_property(is_discrete=True)
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return _C.binomial(self.total_count.expand(self._extended_shape(sample_shape)), self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        rest = self.total_count - value
        ways = (self.total_count + 1).lgamma() - (value + 1).lgamma() - (rest + 1).lgamma()
        return ways + self._log_chance_of(value, rest)

    def entropy(self) -> Tensor:
        log_prob = self.log_prob(self.enumerate_support(False))
        return -(log_prob.exp() * log_prob).sum(0)

    def _events(self) -> Tensor:
        most = int(self.total_count.max())
        if self.total_count.min() != most:
            raise self._lacks("entropy() or enumerate_support() when total_count varies")
        return _C.arange(most + 1, dtype=self._param.dtype)
