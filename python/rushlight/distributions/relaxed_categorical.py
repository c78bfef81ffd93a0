from __future__ import annotations

import math
from typing import Any

from .. import _C
from .._C import Tensor
from . import constraints
from ._families import _Wrapper
from .categorical import Categorical
from .distribution import _Shape
from .transformed_distribution import TransformedDistribution
from .transforms import ExpTransform
from .utils import (
    clamp_probs,
)

__all__ = ["ExpRelaxedCategorical", "RelaxedOneHotCategorical"]


class ExpRelaxedCategorical(_Wrapper):
    """The logarithm of a RelaxedOneHotCategorical."""

    arg_constraints = Categorical.arg_constraints
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self, temperature: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self._categorical = inner = Categorical(probs, logits, validate_args)
        self.temperature = _C.as_tensor(temperature)
        super().__init__(inner.batch_shape, inner.param_shape[-1:], validate_args)

    @property
    def _inner(self) -> Categorical:
        return self._categorical

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        u = clamp_probs(_C.rand(self._extended_shape(sample_shape), dtype=self.logits.dtype))
        return ((self.logits - (-u.log()).log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        n, scores = self._event_shape[0], self.logits - value * self.temperature
        return scores.log_softmax(-1).sum(-1) + (n - 1) * self.temperature.to(scores.dtype).log() + math.lgamma(n)


class RelaxedOneHotCategorical(_Wrapper, TransformedDistribution):
    """Gumbel-softmax: on the simplex, and the closer to its corners the lower the temperature."""

    arg_constraints = Categorical.arg_constraints
    support = constraints.simplex
    has_rsample = True

    def __init__(
        self, temperature: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(
            ExpRelaxedCategorical(temperature, probs, logits, validate_args), ExpTransform(), validate_args
        )

    @property
    def _inner(self) -> Any:
        return self.base_dist

    @property
    def temperature(self) -> Tensor:
        """As it falls towards zero, the draws approach one-hot vectors."""
        return self.base_dist.temperature
