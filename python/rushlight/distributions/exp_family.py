from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _C
from .._C import Tensor
from .distribution import Distribution
from .utils import (
    _sum_rightmost,
)

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """A subclass that gives its natural parameters and log normaliser gets its entropy and KL divergence from them."""

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise self._lacks("_natural_params")

    @property
    def _mean_carrier_measure(self) -> Any:
        raise self._lacks("_mean_carrier_measure")

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        raise self._lacks("_log_normalizer()")

    def _tangent_at(self, point: Sequence[Any]) -> Tensor:
        """The plane that touches the log normaliser at these natural parameters, evaluated at another point."""
        from ..autograd import grad

        with _C.enable_grad():
            here = [p.clone().requires_grad_() for p in self._natural_params]
            height = self._log_normalizer(*here)
            slopes = grad(height.sum(), here, create_graph=True)
        for slope, start, end in zip(slopes, here, point, strict=True):
            height = height + _sum_rightmost(slope * (end - start), start.ndim - len(self._batch_shape))
        return height

    def entropy(self) -> Tensor:
        return self._tangent_at([0] * len(self._natural_params)) - self._mean_carrier_measure
