from __future__ import annotations

from .. import _C
from .._C import Tensor
from . import constraints
from .distribution import _Shape
from .exp_family import ExponentialFamily

__all__ = ["Dirichlet"]


class Dirichlet(ExponentialFamily):
    """Vectors of probabilities, whose mean is in proportion to `concentration`."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.ndim < 1:
            raise ValueError("Dirichlet: the concentration must be at least one-dimensional")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, True) + 1)

    @property
    def mode(self) -> Tensor:
        """With every concentration below 1, the density peaks at each corner; this is the first."""
        excess = (self.concentration - 1).clamp(min=0)
        first = (_C.arange(excess.size(-1)) == 0).to(excess.dtype)
        return _C.where((self.concentration < 1).all(-1, True), first, excess / excess.sum(-1, True))

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return _C._sample_dirichlet(self.concentration.expand(self._extended_shape(sample_shape)))

    def _log_volume(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, True).digamma()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return (self.concentration - 1).xlogy(value).sum(-1) - self._log_volume()

    def entropy(self) -> Tensor:
        return self._log_volume() - ((self.concentration - 1) * self._mean_log()).sum(-1)
