from __future__ import annotations

from typing import Any

from .._C import Tensor
from . import constraints
from ._families import _Wrapper
from .categorical import Categorical
from .distribution import _Shape

__all__ = ["OneHotCategorical", "OneHotCategoricalStraightThrough"]


class OneHotCategorical(_Wrapper):
    """A category, as a vector with a 1 in its place."""

    arg_constraints = Categorical.arg_constraints
    support = constraints.one_hot
    has_enumerate_support = True

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        self._categorical = inner = Categorical(probs, logits, validate_args)
        super().__init__(inner.batch_shape, inner.param_shape[-1:], validate_args)

    @property
    def _inner(self) -> Categorical:
        return self._categorical

    def _encoded(self, index: Tensor) -> Tensor:
        return (index.unsqueeze(-1) == self._inner._events()).to(self._inner._param.dtype)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._encoded(self._inner.mode)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._encoded(self._inner.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return self._inner.log_prob(value.argmax(-1))

    def entropy(self) -> Tensor:
        return self._inner.entropy()

    def _events(self) -> Tensor:
        return self._encoded(self._inner._events())


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """A sample has the gradient that `probs` would have."""

    has_rsample = True

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
