from __future__ import annotations

import math

from .. import _C
from .._C import Tensor
from . import constraints
from .distribution import Distribution, _Shape
from .utils import (
    _LOG_ROOT_TWO_PI,
    _broadcast_shapes,
    _cholesky,
    _solve,
    lazy_property,
)

__all__ = ["MultivariateNormal"]


def _half_log_det(tril: Tensor) -> Tensor:
    """Of the matrix whose Cholesky factor this is."""
    return tril.diagonal(0, -2, -1).log().sum(-1)


def _inverse(tril: Tensor) -> Tensor:
    return _solve(tril, _C.eye(tril.size(-1), dtype=tril.dtype))


def _precision_to_scale_tril(precision: Tensor) -> Tensor:
    """The matrix is reversed, so that the inverse of its factor is lower triangular."""
    return _inverse(_cholesky(precision.flip(-2, -1)).flip(-2, -1).mT)


def _one_matrix(owner: str, *forms: Tensor | None) -> tuple[str, Tensor]:
    names = "covariance_matrix", "precision_matrix", "scale_tril"
    given = [(name, matrix) for name, matrix in zip(names, forms, strict=True) if matrix is not None]
    if len(given) != 1:
        raise ValueError(f"{owner} takes exactly one of covariance_matrix, precision_matrix and scale_tril")
    return given[0]


def _covariance_factor(name: str, matrix: Tensor) -> Tensor:
    if name == "scale_tril":
        return matrix
    return _cholesky(matrix) if name == "covariance_matrix" else _precision_to_scale_tril(matrix)


def _batch_mv(matrix: Tensor, vector: Tensor) -> Tensor:
    return vector @ matrix.mT if matrix.ndim == 2 else (matrix @ vector.unsqueeze(-1)).squeeze(-1)


def _batch_mahalanobis(tril: Tensor, x: Tensor) -> Tensor:
    """The squared length of each vector, whitened. The vectors that share a matrix are columns of one solve."""
    shared = max(x.ndim - tril.ndim + 1, 0)
    columns = x.reshape(math.prod(x.shape[:shared]), *x.shape[shared:]).movedim(0, -1)
    lengths = _solve(tril, columns).square().sum(-2).movedim(-1, 0)
    return lengths.reshape((*x.shape[:shared], *lengths.shape[1:]))


class _Gaussian(Distribution):
    """A subclass gives what depends on the form of the covariance."""

    support = constraints.real_vector
    has_rsample = True
    loc: Tensor

    def _half_log_det(self) -> Tensor:
        raise NotImplementedError

    def _distance(self, offset: Tensor) -> Tensor:
        raise NotImplementedError

    def _for_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(self._batch_shape + matrix.shape[-2:])

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return -self._distance(value - self.loc) / 2 - (self._half_log_det() + self.loc.size(-1) * _LOG_ROOT_TWO_PI)

    def entropy(self) -> Tensor:
        return (self._half_log_det() + self.loc.size(-1) * (0.5 + _LOG_ROOT_TWO_PI)).expand(self._batch_shape)


class MultivariateNormal(_Gaussian):
    """Normal vectors, given by their mean and one of a covariance, a precision, or the covariance's Cholesky factor."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = _one_matrix("MultivariateNormal", covariance_matrix, precision_matrix, scale_tril)
        if loc.ndim < 1 or matrix.ndim < 2:
            raise ValueError(
                f"loc must be a vector and {name} a matrix, not {tuple(loc.shape)} and {tuple(matrix.shape)}"
            )
        batch = _broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch, -1)
        setattr(self, name, matrix.expand(*batch, -1, -1))
        super().__init__(batch, loc.shape[-1:], validate_args)
        self._unbroadcasted_scale_tril = _covariance_factor(name, matrix)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._for_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance, whichever matrix was given."""
        return self._for_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        inverse = _inverse(self._unbroadcasted_scale_tril)
        return self._for_batch(inverse.mT @ inverse)

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand_as(self.loc)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        noise = _C.randn(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.loc + _batch_mv(self._unbroadcasted_scale_tril, noise)

    def _half_log_det(self) -> Tensor:
        return _half_log_det(self._unbroadcasted_scale_tril)

    def _distance(self, offset: Tensor) -> Tensor:
        return _batch_mahalanobis(self._unbroadcasted_scale_tril, offset)
