"""Instance normalisation as modules."""

from __future__ import annotations

import warnings
from typing import Any

from ..._C import Tensor
from .. import functional as F
from .batchnorm import _NormBase

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batched = input.ndim == self._ranks[1]
        if input.shape[batched] != self.num_features:
            problem = f"{type(self).__name__}: num_features is {self.num_features}, but the input is {input.shape}"
            if self.affine:
                raise ValueError(problem)
            warnings.warn(problem, stacklevel=2)
        own = self.training or not self.track_running_stats
        state = self.running_mean, self.running_var, self.weight, self.bias
        output = F.instance_norm(input if batched else input.unsqueeze(0), *state, own, self.momentum or 0.0, self.eps)
        return output if batched else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Normalizes each channel of each of a batch of sequences by its own statistics."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalizes each channel of each of a batch of images by its own statistics."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Normalizes each channel of each of a batch of volumes by its own statistics."""

    _ranks = (4, 5)
