from __future__ import annotations

import math
from typing import Any

from .. import _C
from .._C import Size, Tensor
from . import constraints
from .constraints import Constraint
from .distribution import Distribution, _Shape
from .independent import Independent
from .transforms import ComposeTransform, Transform
from .utils import (
    _sum_rightmost,
)

__all__ = ["TransformedDistribution"]


from .transforms import _with_event_dim


class TransformedDistribution(Distribution):
    """A sample of the base distribution, passed through each transform in turn."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Any],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(isinstance(t, Transform) for t in self.transforms):
            raise ValueError(f"transforms must be a Transform or a list of them, not {transforms!r}")
        whole, base = ComposeTransform(self.transforms), base_distribution
        base_shape, base_dims, needed = base._extended_shape(), len(base.event_shape), whole.domain.event_dim
        if len(base_shape) < needed:
            raise ValueError(f"the transforms need {needed} dimensions, but the base has the shape {tuple(base_shape)}")
        shape = Size(whole.forward_shape(base_shape))
        broadcast = whole.inverse_shape(shape)
        if broadcast != base_shape:
            base = base.expand(broadcast[: len(broadcast) - base_dims])
        self.base_dist: Any = Independent(base, needed - base_dims) if needed > base_dims else base
        batch_dims = len(shape) - whole.codomain.event_dim - max(base_dims - needed, 0)
        super().__init__(shape[:batch_dims], shape[batch_dims:], validate_args)

    @property
    def has_rsample(self) -> bool:
        return self.base_dist.has_rsample

    @constraints.dependent_property
    def support(self) -> Constraint:
        if not self.transforms:
            return self.base_dist.support
        return _with_event_dim(self.transforms[-1].codomain, len(self._event_shape))

    def _forward(self, x: Tensor) -> Tensor:
        for transform in self.transforms:
            x = transform(x)
        return x

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        with _C.no_grad():
            return self._forward(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._forward(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        y, event_dim, stretch = value, len(self._event_shape), 0
        for transform in reversed(self.transforms):
            x, summed = transform.inv(y), event_dim - transform.codomain.event_dim
            stretch = stretch + _sum_rightmost(transform.log_abs_det_jacobian(x, y), summed)
            y, event_dim = x, summed + transform.domain.event_dim
        return _sum_rightmost(self.base_dist.log_prob(y), event_dim - len(self.base_dist.event_shape)) - stretch

    def _oriented(self, mass: Tensor) -> Tensor:
        """A decreasing map swaps the mass below a point with the mass above."""
        sign = math.prod(transform.sign for transform in self.transforms)
        return mass if isinstance(sign, int) and sign == 1 else 0.5 + sign * (mass - 0.5)

    def cdf(self, value: Tensor) -> Tensor:
        return self._oriented(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return self._forward(self.base_dist.icdf(self._oriented(value)))
