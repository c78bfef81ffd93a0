"""Sets that a parameter or a sample must lie in. check() gives one bool for each event."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import _C
from .._C import Tensor

__all__ = [
    "Constraint",
    "MixtureSameFamilyConstraint",
    "boolean",
    "cat",
    "corr_cholesky",
    "dependent",
    "dependent_property",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "is_dependent",
    "less_than",
    "lower_cholesky",
    "lower_triangular",
    "multinomial",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "positive_integer",
    "positive_semidefinite",
    "real",
    "real_vector",
    "simplex",
    "square",
    "stack",
    "symmetric",
    "unit_interval",
]


class Constraint:
    """A set of valid values. `check` tests each event for membership."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Whether each event in `value` meets the constraint, as a tensor of bools."""
        raise NotImplementedError(f"{type(self).__name__} has no check()")

    def __repr__(self) -> str:
        shown = (f"{name}={value}" for name, value in vars(self).items() if name not in ("is_discrete", "event_dim"))
        return f"{type(self).__name__.lstrip('_')}({', '.join(shown)})"


class _Dependent(Constraint):
    """Stands for a set that depends on an instance's parameters."""

    def __init__(self, *, is_discrete: bool = False, event_dim: int = 0) -> None:
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, **traits: Any) -> _Dependent:
        return _Dependent(**{**vars(self), **traits})

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("a dependent constraint can't be checked without an instance")


class _DependentProperty(property, _Dependent):
    """A property of an instance, and a dependent constraint of its class."""

    def __init__(self, fn: Callable[[Any], Any] | None = None, **traits: Any) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, **traits)

    def __call__(self, fn: Callable[[Any], Any]) -> Any:  # type: ignore[override]
        return _DependentProperty(fn, is_discrete=self.is_discrete, event_dim=self.event_dim)


def is_dependent(constraint: Constraint) -> bool:
    """Whether the constraint is known only once there is an instance."""
    return isinstance(constraint, _Dependent)


# ---- Of numbers


class _Real(Constraint):
    def check(self, value: Tensor) -> Tensor:
        return value == value


class _GreaterThan(Constraint):
    """Numbers above a bound."""

    def __init__(self, lower_bound: Any) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class _GreaterThanEq(_GreaterThan):
    """Numbers at or above a bound."""

    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


class _LessThan(Constraint):
    """Numbers below a bound."""

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class _Interval(Constraint):
    """Numbers from one bound to another, both included."""

    def __init__(self, lower_bound: Any, upper_bound: Any) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class _HalfOpenInterval(_Interval):
    """Numbers from one bound up to, but not including, another."""

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


def _only_whole(value: Tensor, fits: Tensor) -> Tensor:
    return fits & (value.frac() == 0) if value.is_floating_point() else fits


class _IntegerInterval(_Interval):
    """Integers from one bound to another, both included."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return _only_whole(value, super().check(value))


class _IntegerGreaterThan(_GreaterThanEq):
    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return _only_whole(value, super().check(value))


class _Boolean(Constraint):
    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)


# ---- Of vectors


class _Simplex(Constraint):
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-6)


class _OneHot(Constraint):
    is_discrete, event_dim = True, 1

    def check(self, value: Tensor) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class _Multinomial(Constraint):
    """Vectors of counts whose sum is at most a bound."""

    is_discrete, event_dim = True, 1

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


# ---- Of matrices


class _Square(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        if value.size(-1) != value.size(-2):
            return _C.zeros(value.shape[:-2], dtype=_C.bool)
        return self._check_square(value)

    def _check_square(self, value: Tensor) -> Tensor:
        return _C.ones(value.shape[:-2], dtype=_C.bool)


class _Symmetric(_Square):
    def _check_square(self, value: Tensor) -> Tensor:
        return _C.isclose(value, value.mT, atol=1e-6).flatten(-2).all(-1)


class _PositiveSemidefinite(_Symmetric):
    def _check_square(self, value: Tensor) -> Tensor:
        from ..linalg import eigvalsh

        return super()._check_square(value) & (eigvalsh(value.detach()) >= 0).all(-1)


class _PositiveDefinite(_Symmetric):
    def _check_square(self, value: Tensor) -> Tensor:
        from ..linalg import cholesky_ex

        return super()._check_square(value) & (cholesky_ex(value.detach()).info == 0)


class _LowerTriangular(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return (value.tril() == value).flatten(-2).all(-1)


class _LowerCholesky(_LowerTriangular):
    def check(self, value: Tensor) -> Tensor:
        return super().check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _CorrCholesky(_LowerCholesky):
    def check(self, value: Tensor) -> Tensor:
        from .._limits import finfo

        error = (value.square().sum(-1).sqrt() - 1).abs()
        return super().check(value) & (error <= 10 * value.size(-1) * finfo(value.dtype).eps).all(-1)


# ---- Made from others


class _IndependentConstraint(Constraint):
    """A constraint whose events take in more dimensions."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint, self.reinterpreted_batch_ndims = base_constraint, reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"expected a value with at least {self.event_dim} dimensions, but it has {value.ndim}")
        fits = self.base_constraint.check(value)
        return fits.flatten(-self.reinterpreted_batch_ndims).all(-1) if self.reinterpreted_batch_ndims else fits


class MixtureSameFamilyConstraint(Constraint):
    """What lies in the set of every component."""

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint
        self.is_discrete, self.event_dim = base_constraint.is_discrete, base_constraint.event_dim

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)


class _Cat(Constraint):
    """A constraint for each stretch along `dim`."""

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0, lengths: Sequence[int] | None = None) -> None:
        self.cseq, self.dim, self.lengths = list(cseq), dim, list(lengths or [1] * len(cseq))
        self.is_discrete, self.event_dim = any(c.is_discrete for c in cseq), max(c.event_dim for c in cseq)

    def check(self, value: Tensor) -> Tensor:
        parts = zip(self.cseq, value.split(self.lengths, self.dim), strict=True)
        return _C.cat([constraint.check(part) for constraint, part in parts], self.dim)


class _Stack(Constraint):
    """A constraint for each slice along `dim`."""

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim
        inner = max(c.event_dim for c in cseq)
        self.is_discrete, self.event_dim = any(c.is_discrete for c in cseq), inner + (-inner <= dim < 0)

    def check(self, value: Tensor) -> Tensor:
        parts = zip(self.cseq, value.unbind(self.dim), strict=True)
        return _C.stack([constraint.check(part) for constraint, part in parts], self.dim)


dependent, dependent_property = _Dependent(), _DependentProperty
greater_than, greater_than_eq, less_than = _GreaterThan, _GreaterThanEq, _LessThan
interval, half_open_interval, integer_interval = _Interval, _HalfOpenInterval, _IntegerInterval
independent, multinomial, cat, stack = _IndependentConstraint, _Multinomial, _Cat, _Stack
real, positive, nonnegative, unit_interval = _Real(), _GreaterThan(0.0), _GreaterThanEq(0.0), _Interval(0.0, 1.0)
boolean, nonnegative_integer, positive_integer = _Boolean(), _IntegerGreaterThan(0), _IntegerGreaterThan(1)
real_vector, simplex, one_hot = _IndependentConstraint(real, 1), _Simplex(), _OneHot()
square, symmetric, lower_triangular, lower_cholesky = _Square(), _Symmetric(), _LowerTriangular(), _LowerCholesky()
positive_definite, positive_semidefinite, corr_cholesky = _PositiveDefinite(), _PositiveSemidefinite(), _CorrCholesky()
