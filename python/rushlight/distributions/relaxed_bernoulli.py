from __future__ import annotations

from typing import Any

from .. import _C
from .._C import Tensor
from ..nn import functional as F
from . import constraints
from ._families import _Chances, _one_of, _Wrapper
from .distribution import _Shape
from .transformed_distribution import TransformedDistribution
from .transforms import SigmoidTransform
from .utils import (
    broadcast_all,
    probs_to_logits,
)

__all__ = ["LogitRelaxedBernoulli", "RelaxedBernoulli"]


class LogitRelaxedBernoulli(_Chances):
    """A logistic distribution: the logit of a RelaxedBernoulli."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.real
    has_rsample = True

    def __init__(
        self, temperature: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        name, given = _one_of(probs, logits)
        self._set_chances(name, *broadcast_all(given))
        self.temperature = _C.as_tensor(temperature)
        super().__init__(self.param_shape, validate_args=validate_args)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        noise = probs_to_logits(_C.rand(self._extended_shape(sample_shape), dtype=self._param.dtype), True)
        return (self.logits + noise) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        z = value * self.temperature - self.logits
        return self.temperature.log() + F.logsigmoid(z) + F.logsigmoid(-z)


class RelaxedBernoulli(_Wrapper, TransformedDistribution):
    """In (0, 1), and the closer to a Bernoulli the lower the temperature."""

    arg_constraints = LogitRelaxedBernoulli.arg_constraints
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self, temperature: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)

    @property
    def _inner(self) -> Any:
        return self.base_dist

    @property
    def temperature(self) -> Tensor:
        """As it falls towards zero, the draws approach 0 and 1."""
        return self.base_dist.temperature
