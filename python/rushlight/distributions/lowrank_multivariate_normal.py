from __future__ import annotations

from .. import _C
from .._C import Tensor
from . import constraints
from .distribution import _Shape
from .multivariate_normal import _Gaussian
from .utils import (
    _broadcast_shapes,
    _cholesky,
    _solve,
    lazy_property,
)

__all__ = ["LowRankMultivariateNormal"]


from .multivariate_normal import _batch_mahalanobis, _batch_mv, _half_log_det


class LowRankMultivariateNormal(_Gaussian):
    """The covariance is W W' + diag(d). By Woodbury's identity, only the small I + W' diag(1/d) W is factored."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        if loc.ndim < 1 or not loc.shape[-1:] == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]:
            shapes = [tuple(t.shape) for t in (loc, cov_factor, cov_diag)]
            raise ValueError(f"loc, cov_factor and cov_diag must end in (n), (n, rank) and (n), but are {shapes}")
        batch = _broadcast_shapes(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        self.loc, self.cov_diag = loc.expand(*batch, -1), cov_diag.expand(*batch, -1)
        self.cov_factor = cov_factor.expand(*batch, -1, -1)
        super().__init__(batch, loc.shape[-1:], validate_args)
        self._factor, self._diagonal, self._weighted = cov_factor, cov_diag, cov_factor.mT / cov_diag.unsqueeze(-2)
        self._core = _cholesky(self._weighted @ cov_factor + _C.eye(cov_factor.size(-1), dtype=loc.dtype))

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """cov_factor @ cov_factor.mT, with cov_diag added to its diagonal."""
        return self._for_batch(self._factor @ self._factor.mT + self._diagonal.diag_embed())

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        whitened = _solve(self._core, self._weighted)
        return self._for_batch(self._diagonal.reciprocal().diag_embed() - whitened.mT @ whitened)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return _cholesky(self.covariance_matrix)

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1) + self.cov_diag

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        shared = _batch_mv(self._factor, _C.randn((*shape[:-1], self._factor.size(-1)), dtype=self.loc.dtype))
        return self.loc + shared + self._diagonal.sqrt() * _C.randn(shape, dtype=self.loc.dtype)

    def _half_log_det(self) -> Tensor:
        return _half_log_det(self._core) + self._diagonal.log().sum(-1) / 2

    def _distance(self, offset: Tensor) -> Tensor:
        explained = _batch_mahalanobis(self._core, _batch_mv(self._weighted, offset))
        return (offset.square() / self._diagonal).sum(-1) - explained
