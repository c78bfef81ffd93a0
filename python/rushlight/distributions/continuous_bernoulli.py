"""The continuous Bernoulli distribution."""

from __future__ import annotations

import math
from typing import Any

from .. import _C
from .._C import Tensor
from . import constraints
from ._families import _Chances, _one_of
from .distribution import _Shape
from .exp_family import ExponentialFamily
from .utils import broadcast_all, clamp_probs

__all__ = ["ContinuousBernoulli"]


class ContinuousBernoulli(_Chances, ExponentialFamily):
    """On [0, 1], with a density in proportion to `probs**x * (1 - probs)**(1 - x)`.

    The closed forms are 0 / 0 where `probs` is one half, so between the two `lims` series take their place.
    """

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        probs: Any = None,
        logits: Any = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        name, given = _one_of(probs, logits)
        self._set_chances(name, *broadcast_all(given))
        self._lims = lims
        super().__init__(self.param_shape, validate_args=validate_args)
        if name == "probs":
            self.probs = clamp_probs(self.probs)

    def _split(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Where the series apply, and logits for the closed forms, which are harmless there."""
        chances = logits.sigmoid()
        is_flat = (chances > self._lims[0]) & (chances <= self._lims[1])
        return is_flat, logits.masked_fill(is_flat, 1)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    @property
    def _mean_carrier_measure(self) -> Any:
        return 0

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        (logits,) = natural_params
        is_flat, t = self._split(logits)
        series = logits / 2 + logits.square() / 24 - logits**4 / 2880
        return series.where(is_flat, t.relu() + (-(-t.abs()).expm1() / t.abs()).log())

    @property
    def mean(self) -> Tensor:
        is_flat, t = self._split(self.logits)
        return (0.5 + self.logits / 12 - self.logits**3 / 720).where(is_flat, 0.5 + 0.5 / (t / 2).tanh() - 1 / t)

    @property
    def variance(self) -> Tensor:
        is_flat, t = self._split(self.logits)
        closed = t.double() ** -2 - (2 * (t.double() / 2).sinh()) ** -2  # a difference of two large numbers
        return (1 / 12 - self.logits.square() / 240).where(is_flat, closed.to(t.dtype))

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.icdf(_C.rand(self._extended_shape(sample_shape), dtype=self._param.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return self.logits * value - self._log_normalizer(self.logits)

    def cdf(self, value: Tensor) -> Tensor:
        self._check(value)
        is_flat, t = self._split(self.logits)
        x = value.clamp(0, 1)
        closed = (t.relu() * (x - 1)).exp() * (-t.abs() * x).expm1() / (-t.abs()).expm1()
        return (x - self.logits * x * (1 - x) / 2).where(is_flat, closed)

    def icdf(self, value: Tensor) -> Tensor:
        is_flat, t = self._split(self.logits)
        t = t.clamp(max=-math.log(1e-30))  # so that exp(t) is finite
        beyond = self.logits.where(self.logits > t, t)
        closed = ((value * t.expm1()).log1p() + (beyond - t) * (value > 0)) / beyond
        return (value + self.logits * value * (1 - value) / 2).where(is_flat, closed)

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.logits) - self.logits * self.mean
