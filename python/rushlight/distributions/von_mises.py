"""The von Mises distribution."""

from __future__ import annotations

import math

from .. import _C, special
from .._C import Tensor
from . import constraints
from .distribution import Distribution, _Shape
from .utils import broadcast_all, lazy_property

__all__ = ["VonMises"]


def _centered_angles(kappa: Tensor) -> Tensor:
    """By Best and Fisher's rejection from a wrapped Cauchy distribution."""
    tau = 1 + (1 + 4 * kappa.square()).sqrt()
    rho = (tau - (2 * tau).sqrt()) / (2 * kappa)
    r = _C.where(kappa < 1e-5, 1 / kappa + kappa, (1 + rho.square()) / (2 * rho))
    angles, done = _C.full_like(kappa, math.nan), ~(r.isfinite() & (kappa > 0))  # these would never be accepted
    while not done.all():
        turn, height, side = _C.rand((3, *kappa.shape), dtype=kappa.dtype)
        z = (math.pi * turn).cos()
        cosine = (1 + r * z) / (r + z)
        c = kappa * (r - cosine)
        accepted = (c * (2 - c) > height) | ((c / height).log() + 1 >= c) | (r == 1)
        angles = _C.where(accepted, (side - 0.5).sign() * cosine.acos(), angles)
        done = done | accepted
    return angles


class VonMises(Distribution):
    """Angles that gather around `loc`, more tightly as `concentration` grows. Samples lie from -pi to pi."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real

    def __init__(self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @lazy_property
    def variance(self) -> Tensor:
        """The circular variance, from 0 to 1."""
        return 1 - special.i1e(self.concentration) / special.i0e(self.concentration)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        angles = _centered_angles(self.concentration.detach().double().expand(self._extended_shape(sample_shape)))
        return ((angles + math.pi + self.loc.detach()) % math.tau - math.pi).to(self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return self.concentration * ((value - self.loc).cos() - 1) - (math.tau * special.i0e(self.concentration)).log()
