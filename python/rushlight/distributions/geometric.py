from __future__ import annotations

from typing import Any

from .. import _C
from .._C import Tensor
from .._limits import finfo
from ..nn import functional as F
from . import constraints
from ._families import _Chances, _one_of
from .distribution import _Shape
from .utils import (
    broadcast_all,
)

__all__ = ["Geometric"]


class Geometric(_Chances):
    """The number of failures before the first success."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.nonnegative_integer

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        name, given = _one_of(probs, logits)
        self._set_chances(name, *broadcast_all(given))
        super().__init__(self.param_shape, validate_args=validate_args)

    def _validate_parameters(self) -> None:
        super()._validate_parameters()
        if self._given == "probs":
            self._require("parameter probs", self.probs, constraints.positive)

    @property
    def mean(self) -> Tensor:
        return self.probs.reciprocal() - 1

    @property
    def mode(self) -> Tensor:
        return _C.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        p = self.probs.detach()
        u = p.new_empty(self._extended_shape(sample_shape)).uniform_(finfo(p.dtype).tiny, 1)
        return (u.log() / (-p).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return value * (-self.probs).where((value != 0) | (self.probs != 1), 0).log1p() + self.probs.log()

    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none") / self.probs
