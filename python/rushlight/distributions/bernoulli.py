from __future__ import annotations

import math
from typing import Any

from .. import _C
from .._C import Tensor
from ..nn import functional as F
from . import constraints
from ._families import _Chances, _one_of
from .distribution import _Shape
from .exp_family import ExponentialFamily
from .utils import (
    broadcast_all,
)

__all__ = ["Bernoulli"]


class Bernoulli(_Chances, ExponentialFamily):
    """1 with the chance `probs`, and otherwise 0."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.boolean
    has_enumerate_support = True

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        name, given = _one_of(probs, logits)
        self._set_chances(name, *broadcast_all(given))
        super().__init__(self.param_shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        logits, value = broadcast_all(self.logits, value)
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")

    def _events(self) -> Tensor:
        return _C.arange(2, dtype=self._param.dtype)
