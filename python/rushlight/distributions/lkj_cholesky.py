"""The LKJ distribution."""

from __future__ import annotations

import math

from .. import _C
from .._C import Size, Tensor
from .._limits import finfo
from . import constraints
from .beta import Beta
from .distribution import Distribution, _Shape
from .utils import _log_beta, broadcast_all

__all__ = ["LKJCholesky"]


class LKJCholesky(Distribution):
    """Cholesky factors of correlation matrices, whose density goes as `det ** (concentration - 1)`."""

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky

    def __init__(self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"LKJCholesky needs a dim of at least 2, not {dim}")
        self.dim = dim
        (self.concentration,) = broadcast_all(concentration)
        super().__init__(self.concentration.shape, Size((dim, dim)), validate_args)

    def _row_parameters(self) -> tuple[Tensor, Tensor]:
        """For each row but the first: its squared length, left of the diagonal, has this beta distribution."""
        row = _C.arange(1, self.dim, dtype=self.concentration.dtype)
        return row / 2, self.concentration.unsqueeze(-1) + (self.dim - 1 - row) / 2

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        """By the onion method: each row gets a length, and a uniform direction."""
        with _C.no_grad():
            a, b = (_C.cat([p[..., :1], p], -1) for p in self._row_parameters())  # PyTorch draws for row 0 too
            lengths = Beta(a, b).sample(sample_shape).sqrt().unsqueeze(-1)
            noise = _C.randn(self._extended_shape(sample_shape), dtype=lengths.dtype).tril(-1)
            tiny = finfo(lengths.dtype).tiny
            left = lengths * noise / noise.norm(dim=-1, keepdim=True).clamp(min=tiny)
            return left + (1 - left.square().sum(-1)).clamp(min=tiny).sqrt().diag_embed()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        a, b = self._row_parameters()
        log_volume = _log_beta(a, b) + a * math.log(math.pi) - a.lgamma()
        return (2 * (b - 1) * value.diagonal(0, -2, -1)[..., 1:].log() - log_volume).sum(-1)
