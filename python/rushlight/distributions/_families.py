"""What several distributions have in common."""

from __future__ import annotations

from typing import Any

from .._C import Size, Tensor
from ..nn import functional as F
from . import constraints
from .distribution import Distribution
from .utils import (
    broadcast_all,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)


class _LocationScale(Distribution):
    """loc + scale * z, for a standard z."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        Distribution.__init__(self, self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _standardized(self, value: Tensor) -> Tensor:
        return (value - self.loc) / self.scale


def _one_of(probs: Any, logits: Any) -> tuple[str, Any]:
    if (probs is None) == (logits is None):
        raise ValueError("Either `probs` or `logits` must be specified, but not both.")
    return ("logits", logits) if probs is None else ("probs", probs)


class _Chances(Distribution):
    """Has `probs` and `logits`. One is given, and the other follows from it on first use."""

    _is_binary = True

    def _set_chances(self, name: str, value: Tensor) -> None:
        self._given = name
        setattr(self, name, value)

    @property
    def _param(self) -> Tensor:
        return getattr(self, self._given)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return self._param.shape

    @lazy_property
    def probs(self) -> Tensor:
        """The parameter as probabilities."""
        return logits_to_probs(self.logits, self._is_binary)

    @lazy_property
    def logits(self) -> Tensor:
        """The parameter as log odds, or for several outcomes as log probabilities."""
        return probs_to_logits(self.probs, self._is_binary)

    def _log_chance_of(self, successes: Any, failures: Any) -> Tensor:
        return successes * F.logsigmoid(self.logits) + failures * F.logsigmoid(-self.logits)


class _Counts(_Chances):
    def __init__(
        self, total_count: Tensor | float, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        name, given = _one_of(probs, logits)
        count, given = broadcast_all(total_count, given)
        self.total_count = count.to(given.dtype)
        self._set_chances(name, given)
        super().__init__(given.shape, validate_args=validate_args)


class _Wrapper(Distribution):
    """Shows the chances of the distribution in `_inner`."""

    @property
    def _inner(self) -> Any:
        raise NotImplementedError

    def _validate_parameters(self) -> None:
        if type(self).probs is not _Wrapper.probs or type(self).logits is not _Wrapper.logits:
            super()._validate_parameters()  # otherwise `_inner` has checked them

    @property
    def probs(self) -> Tensor:
        """The parameter as probabilities."""
        return self._inner.probs

    @property
    def logits(self) -> Tensor:
        """The parameter as log odds, or for several outcomes as log probabilities."""
        return self._inner.logits

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return self._inner.param_shape
