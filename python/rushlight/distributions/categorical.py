from __future__ import annotations

import math
from typing import Any

from .. import _C
from .._C import Tensor
from .._limits import finfo
from . import constraints
from ._families import _Chances, _one_of
from .constraints import Constraint
from .distribution import _Shape
from .utils import _same_shape

__all__ = ["Categorical"]


class Categorical(_Chances):
    """An index into the last dimension of `probs` or `logits`, which need not be normalised."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True
    _is_binary = False

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        name, given = _one_of(probs, logits)
        if given.ndim < 1:
            raise ValueError(f"`{name}` must be at least one-dimensional")
        if probs is None:
            self._set_chances(
                name, given.log_softmax(-1) if given.is_floating_point() else (given * 1.0).log_softmax(-1)
            )
        else:
            self._set_chances(name, given / given.sum(-1, True))
        self._num_events = given.size(-1)
        super().__init__(given.shape[:-1], validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True)
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return self.probs.new_full(self._batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        draws = self.probs.reshape(-1, self._num_events).multinomial(math.prod(sample_shape), True)
        return draws.t().reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        index, logits = value.long().unsqueeze(-1), self.logits
        if not _same_shape(value.shape, self._batch_shape):
            index, logits = _C.broadcast_tensors(index, logits)
            index = index[..., :1]
        return logits.gather(-1, index).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.clamp(min=finfo(self.logits.dtype).min)).sum(-1)

    def _events(self) -> Tensor:
        return _C.arange(self._num_events)
