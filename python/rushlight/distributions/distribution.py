from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _C
from .._C import Size, Tensor
from . import constraints
from .constraints import Constraint
from .utils import (
    _same_shape,
    lazy_property,
)

__all__ = ["Distribution"]


_Shape = Sequence[int]
_NO_SHAPE = Size()


class Distribution:
    """A batch of distributions. A sample has the shape sample_shape + batch_shape + event_shape."""

    has_rsample: Any = False
    has_enumerate_support: Any = False
    arg_constraints: Any = {}
    support: Any = constraints.dependent
    _validate_args = __debug__

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Sets whether distributions check their parameters and values, unless told themselves."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args takes True or False, not {value!r}")
        Distribution._validate_args = value

    def __init__(
        self, batch_shape: Any = _NO_SHAPE, event_shape: Any = _NO_SHAPE, validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = batch_shape, event_shape
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args and _C._may_read_values():
            self._validate_parameters()

    def _validate_parameters(self) -> None:
        for name, constraint in self.arg_constraints.items():
            if name in self.__dict__ or not isinstance(getattr(type(self), name, None), lazy_property):
                self._require(f"parameter {name}", getattr(self, name), constraint)

    def _require(self, what: str, value: Tensor, constraint: Constraint) -> None:
        if not constraints.is_dependent(constraint) and not _C._is_all_true(constraint.check(value)):
            raise ValueError(
                f"Expected {what} (Tensor of shape {tuple(value.shape)}) of distribution {type(self).__name__} "
                f"to satisfy the constraint {constraint}, but found invalid values:\n{value!r}"
            )

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(f"the value must be a Tensor, not {type(value).__name__}")
        shape, event = value.shape, self._event_shape
        if event and shape[-len(event) :] != event:
            raise ValueError(f"a value of shape {tuple(shape)} does not end in the event shape {tuple(event)}")
        expected = self._batch_shape + event if event else self._batch_shape
        pairs = () if _same_shape(shape, expected) else zip(shape[::-1], expected[::-1], strict=False)
        if pairs and any(1 != a != b != 1 for a, b in pairs):
            raise ValueError(f"a value of shape {tuple(shape)} does not broadcast with {tuple(expected)}")
        if _C._may_read_values():
            self._require("the value", value, self.support)

    def _check(self, value: Tensor) -> None:
        if self._validate_args:
            self._validate_sample(value)

    # ---- Shapes

    @property
    def batch_shape(self) -> Size:
        """The shape over which the distributions are independent, and may differ."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw from one distribution."""
        return self._event_shape

    def _extended_shape(self, sample_shape: _Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _get_checked_instance(self, cls: type | None, _instance: Any = None) -> Any:
        """An empty object for expand() to fill, unless a subclass has attributes that `cls` does not know."""
        init = type(self).__init__
        known = init is cls.__init__ if cls else init.__module__.startswith(__package__)  # type: ignore[misc]
        if _instance is None and not known:
            raise NotImplementedError(f"{type(self).__name__} has its own __init__, so it needs its own expand()")
        return object.__new__(type(self)) if _instance is None else _instance

    def expand(self, batch_shape: _Shape, _instance: Any = None) -> Any:
        """The same distribution with a larger batch shape. Its parameters are views."""
        new, shape, old = self._get_checked_instance(None, _instance), Size(batch_shape), len(self._batch_shape)
        for name, value in vars(self).items():
            if isinstance(value, Distribution):
                value = value.expand(shape + value.batch_shape[old:])
            elif isinstance(value, Tensor) and name in self.arg_constraints:
                value = value.expand(shape + value.shape[old:])
            elif isinstance(getattr(type(self), name, None), lazy_property):
                continue
            vars(new).setdefault(name, value)
        new._batch_shape = shape
        return new

    # ---- What a subclass may give

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The likeliest value."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element of an event."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        """Draws of shape sample_shape + batch_shape + event_shape. They have no gradient."""
        with _C.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        """A sample that is differentiable with respect to the parameters."""
        raise self._lacks("rsample()")

    def sample_n(self, n: int) -> Tensor:
        """The same as sample((n,))."""
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the mass, at `value`."""
        raise self._lacks("log_prob()")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw that is at most `value`."""
        raise self._lacks("cdf()")

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile function, which is the inverse of cdf."""
        raise self._lacks("icdf()")

    def entropy(self) -> Tensor:
        """The entropy in nats, of shape batch_shape."""
        raise self._lacks("entropy()")

    def perplexity(self) -> Tensor:
        """exp(entropy)."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every event, along a new first dimension."""
        events = self._events()
        events = events.view(len(events), *[1] * len(self._batch_shape), *self._event_shape)
        return events.expand(self._extended_shape((-1,))) if expand else events

    def _events(self) -> Tensor:
        raise self._lacks("enumerate_support()")

    def __repr__(self) -> str:
        given = [(name, vars(self)[name]) for name in self.arg_constraints if name in vars(self)]
        return f"{type(self).__name__}({', '.join(f'{name}: {t if t.numel() == 1 else t.shape}' for name, t in given)})"
