from __future__ import annotations

import math
from typing import Any

from .. import _C
from .._C import Tensor
from . import constraints
from ._families import _Wrapper
from .binomial import Binomial
from .categorical import Categorical
from .constraints import Constraint
from .distribution import _Shape

__all__ = ["Multinomial"]


class Multinomial(_Wrapper):
    """How often each category comes up in `total_count` draws."""

    arg_constraints = Categorical.arg_constraints

    def __init__(
        self, total_count: int = 1, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(f"Multinomial: total_count must be an int, not {type(total_count).__name__}")
        self.total_count = total_count
        self._categorical = inner = Categorical(probs, logits, validate_args)
        super().__init__(inner.batch_shape, inner.param_shape[-1:], validate_args)

    @property
    def _inner(self) -> Categorical:
        return self._categorical

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        draws = self._inner.sample((self.total_count, *sample_shape)).movedim(0, -1)
        counts = draws.new_zeros(self._extended_shape(sample_shape)).scatter_add(-1, draws, _C.ones_like(draws))
        return counts.to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        ways = (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return ways + (value * self.logits.where((value != 0) | (self.logits != -math.inf), 0)).sum(-1)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(False)
        log_factorials = (each.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * self._inner.entropy() - math.lgamma(self.total_count + 1) + log_factorials
