"""Maps from unconstrained numbers onto a constraint's set. biject_to's have a Jacobian; transform_to's are cheaper."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .._C import Tensor
from . import constraints
from .constraints import Constraint
from .transforms import (
    AffineTransform,
    CatTransform,
    ComposeTransform,
    CorrCholeskyTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    SigmoidTransform,
    SoftmaxTransform,
    StackTransform,
    StickBreakingTransform,
    Transform,
    identity_transform,
)

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]


class ConstraintRegistry:
    """Maps a constraint to a transform from unconstrained numbers into it."""

    def __init__(self) -> None:
        self._registry: dict[type, Callable[[Any], Transform]] = {}

    def register(self, constraint: Any, factory: Callable[[Any], Transform] | None = None) -> Any:
        """`constraint` is a class or an instance of one. With no factory, this is a decorator."""
        if factory is None:
            return functools.partial(self.register, constraint)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, Constraint):
            raise TypeError(f"expected a Constraint or a subclass, not {constraint!r}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"no transform onto {constraint} is registered")
        return self._registry[type(constraint)](constraint)


def _onto_half_line(end: Any, direction: int) -> Transform:
    return ComposeTransform([ExpTransform(), AffineTransform(end, direction)])


def _onto_interval(c: Any) -> Transform:
    if not isinstance(c.lower_bound + c.upper_bound, Tensor) and (c.lower_bound, c.upper_bound) == (0, 1):
        return SigmoidTransform()
    return ComposeTransform([SigmoidTransform(), AffineTransform(c.lower_bound, c.upper_bound - c.lower_bound)])


def _standard_registry() -> ConstraintRegistry:
    to = ConstraintRegistry()
    to.register(constraints.real, lambda c: identity_transform)
    to.register(constraints.greater_than, lambda c: _onto_half_line(c.lower_bound, 1))
    to.register(constraints.greater_than_eq, lambda c: _onto_half_line(c.lower_bound, 1))
    to.register(constraints.less_than, lambda c: _onto_half_line(c.upper_bound, -1))
    to.register(constraints.interval, _onto_interval)
    to.register(constraints.half_open_interval, _onto_interval)
    to.register(
        constraints.independent, lambda c: IndependentTransform(to(c.base_constraint), c.reinterpreted_batch_ndims)
    )
    to.register(constraints.corr_cholesky, lambda c: CorrCholeskyTransform())
    to.register(constraints.cat, lambda c: CatTransform([to(part) for part in c.cseq], c.dim, c.lengths))
    to.register(constraints.stack, lambda c: StackTransform([to(part) for part in c.cseq], c.dim))
    return to


biject_to = _standard_registry()
biject_to.register(constraints.simplex, lambda c: StickBreakingTransform())

transform_to = _standard_registry()
transform_to.register(constraints.simplex, lambda c: SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda c: LowerCholeskyTransform())
transform_to.register(constraints.positive_definite, lambda c: PositiveDefiniteTransform())
transform_to.register(constraints.positive_semidefinite, lambda c: PositiveDefiniteTransform())
