from __future__ import annotations

from .._C import Tensor
from . import constraints
from .categorical import Categorical
from .constraints import Constraint
from .distribution import Distribution, _Shape
from .utils import (
    _broadcast_shapes,
)

__all__ = ["MixtureSameFamily"]


class MixtureSameFamily(Distribution):
    """A Categorical picks one distribution along the components' last batch dimension."""

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        if not (isinstance(mixture_distribution, Categorical) and isinstance(component_distribution, Distribution)):
            raise ValueError("MixtureSameFamily takes a Categorical and a Distribution")
        weights, parts = mixture_distribution.param_shape, component_distribution.batch_shape
        if weights[-1:] != parts[-1:] or any(
            1 != a != b != 1 for a, b in zip(weights[::-1], parts[::-1], strict=False)
        ):
            raise ValueError(f"weights of shape {tuple(weights)} don't fit components of batch shape {tuple(parts)}")
        self.mixture_distribution, self.component_distribution = mixture_distribution, component_distribution
        self._dim = -1 - len(component_distribution.event_shape)  # of the components, in a sample of them all
        super().__init__(parts[:-1], component_distribution.event_shape, validate_args)

    @constraints.dependent_property
    def support(self) -> Constraint:
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    def _average(self, each: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs
        return (weights.reshape(*weights.shape, *[1] * len(self._event_shape)) * each).sum(self._dim)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._average(parts.variance + (parts.mean - self.mean.unsqueeze(self._dim)).square())

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        mixture = self.mixture_distribution
        if len(mixture.batch_shape) <= len(self._batch_shape):  # each distribution of the batch makes its own choice
            mixture = mixture.expand(_broadcast_shapes(mixture.batch_shape, self._batch_shape))
        choice = mixture.sample(sample_shape)
        each = self.component_distribution.sample(sample_shape)
        index = choice.reshape(*choice.shape, *[1] * -self._dim).expand(*choice.shape, 1, *self._event_shape)
        return each.gather(self._dim, index).squeeze(self._dim)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        each = self.component_distribution.log_prob(value.unsqueeze(self._dim))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._average(self.component_distribution.cdf(value.unsqueeze(self._dim)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n  {self.mixture_distribution},\n  {self.component_distribution})"
