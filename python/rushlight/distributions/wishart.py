"""The Wishart distribution."""

from __future__ import annotations

import math
import warnings

from .. import _C
from .._C import Tensor
from .._limits import finfo
from . import constraints
from .chi2 import Chi2
from .distribution import _Shape
from .exp_family import ExponentialFamily
from .multivariate_normal import _covariance_factor, _half_log_det, _inverse, _one_matrix
from .utils import _broadcast_shapes, _cholesky, _solve, lazy_property

__all__ = ["Wishart"]


class Wishart(ExponentialFamily):
    """Positive definite matrices: the sum of `df` outer products of normal vectors with the given covariance."""

    arg_constraints = {
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
        "df": constraints.positive,
    }
    support = constraints.positive_definite
    has_rsample = True

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = _one_matrix("Wishart", covariance_matrix, precision_matrix, scale_tril)
        if matrix.ndim < 2:
            raise ValueError(f"{name} must be a matrix, not of shape {tuple(matrix.shape)}")
        size, df = matrix.size(-1), df if isinstance(df, Tensor) else _C.tensor(df, dtype=matrix.dtype)
        if _C._may_read_values() and (df <= size - 1).any():
            raise ValueError(f"df must be greater than {size - 1} for matrices of size {size}, not {df}")
        batch = _broadcast_shapes(df.shape, matrix.shape[:-2])
        self.df = df.expand(batch)
        setattr(self, name, matrix.expand(*batch, -1, -1))
        self.arg_constraints = {**self.arg_constraints, "df": constraints.greater_than(size - 1)}
        super().__init__(batch, matrix.shape[-2:], validate_args)
        self._unbroadcasted_scale_tril = _covariance_factor(name, matrix)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the scale matrix."""
        return self._unbroadcasted_scale_tril.expand(self._extended_shape())

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The scale matrix, whichever matrix was given."""
        return (self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT).expand(self._extended_shape())

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the scale matrix."""
        inverse = _inverse(self._unbroadcasted_scale_tril)
        return (inverse.mT @ inverse).expand(self._extended_shape())

    @property
    def _size(self) -> int:
        return self._event_shape[-1]

    def _row_freedoms(self) -> Tensor:
        return self.df.unsqueeze(-1) - _C.arange(self._size, dtype=self.df.dtype)

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        factor = self.df - self._size - 1
        return factor.where(factor > 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        spread = self.covariance_matrix.diagonal(0, -2, -1)
        return self.df[..., None, None] * (self.covariance_matrix.square() + spread[..., None] * spread[..., None, :])

    def _bartlett(self, sample_shape: _Shape) -> Tensor:
        diagonal = Chi2(self._row_freedoms(), False).rsample(sample_shape).sqrt()
        noise = diagonal.clamp(min=finfo(diagonal.dtype).eps).diag_embed()
        rows, columns = _C.tril_indices(self._size, self._size, -1)
        noise[..., rows, columns] = _C.randn((*diagonal.shape[:-1], len(rows)), dtype=noise.dtype)
        factor = self._unbroadcasted_scale_tril @ noise
        return factor @ factor.mT

    def rsample(self, sample_shape: _Shape = (), max_try_correction: int | None = None) -> Tensor:
        """A sample that rounding has made singular is drawn again, up to `max_try_correction` times (10)."""
        sample = self._bartlett(sample_shape)
        if not _C._may_read_values():
            return sample
        for _ in range(10 if max_try_correction is None else max_try_correction):
            if (is_regular := self.support.check(sample)).all():
                return sample
            sample = sample.where(is_regular[..., None, None], self._bartlett(sample_shape))
        if not self.support.check(sample).all():
            warnings.warn("Wishart: a sample is singular; raise df, or use float64", stacklevel=2)
        return sample

    def _log_volume(self) -> Tensor:
        log_scale = _half_log_det(self._unbroadcasted_scale_tril) + self._size * math.log(2) / 2
        return self.df * log_scale + (self.df / 2).mvlgamma(self._size)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        factor = self._unbroadcasted_scale_tril
        trace = _solve(factor, _solve(factor, value).mT).diagonal(0, -2, -1).sum(-1)
        return ((self.df - self._size - 1) * value.slogdet().logabsdet - trace) / 2 - self._log_volume()

    def entropy(self) -> Tensor:
        mean_log_det = (self._row_freedoms() / 2).digamma().sum(-1) + self._size * math.log(2)
        mean_log_det = mean_log_det + 2 * _half_log_det(self._unbroadcasted_scale_tril)
        return self._log_volume() + (self.df * self._size - (self.df - self._size - 1) * mean_log_det) / 2

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return -self.precision_matrix / 2, (self.df - self._size - 1) / 2

    @property
    def _mean_carrier_measure(self) -> int:
        return 0

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        matrix, power = natural_params
        half_df = power + (self._size + 1) / 2
        return half_df.mvlgamma(self._size) - 2 * half_df * _half_log_det(_cholesky(-matrix))
