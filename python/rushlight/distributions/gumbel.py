from __future__ import annotations

import math

from .. import _C
from .._C import Tensor
from .._limits import finfo
from . import constraints
from .transformed_distribution import TransformedDistribution
from .transforms import AffineTransform, ExpTransform
from .uniform import Uniform
from .utils import (
    broadcast_all,
    euler_constant,
)

__all__ = ["Gumbel"]


class Gumbel(TransformedDistribution):
    """The limit of the maximum of many variables with light tails."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = loc, scale = broadcast_all(loc, scale)
        limits, log = finfo(loc.dtype), ExpTransform().inv
        base = Uniform(_C.full_like(loc, limits.tiny), 1 - limits.eps, False)
        super().__init__(base, [log, AffineTransform(0, -1), log, AffineTransform(loc, -scale)], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc + euler_constant * self.scale

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale * (math.pi / math.sqrt(6))

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        z = (value - self.loc) / self.scale
        return -(z + (-z).exp() + self.scale.log())

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + euler_constant)
