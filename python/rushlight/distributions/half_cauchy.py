from __future__ import annotations

import math

from .. import _C
from .._C import Tensor
from ._folded import _Folded
from .cauchy import Cauchy

__all__ = ["HalfCauchy"]


class HalfCauchy(_Folded):
    """The magnitude of a Cauchy variable that is centred on 0."""

    _whole = Cauchy

    @property
    def mean(self) -> Tensor:
        return _C.full_like(self.scale, math.inf)

    @property
    def variance(self) -> Tensor:
        return self.mean
