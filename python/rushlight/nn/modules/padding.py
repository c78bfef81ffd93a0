"""Padding as modules."""

from __future__ import annotations

from ..._C import Tensor
from .. import functional as F
from ..common_types import _size_any_t
from .module import Module
from .utils import _ntuple

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _PadNd(Module):
    _axes: int
    _mode: str

    def __init__(self, padding: _size_any_t) -> None:
        super().__init__()
        self.padding = _ntuple(2 * self._axes)(padding)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return f"{self.padding}"


class _CircularPadNd(_PadNd):
    _mode = "circular"

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim - self._axes not in (1, 2):
            name, least = type(self).__name__, self._axes + 1
            raise ValueError(f"{name}: expected a {least}D or {least + 1}D input, got {input.ndim}D")
        return super().forward(input)


class CircularPad1d(_CircularPadNd):
    """Pads sequences with what lies at the opposite edge."""

    _axes = 1


class CircularPad2d(_CircularPadNd):
    """Pads images with what lies at the opposite edge."""

    _axes = 2


class CircularPad3d(_CircularPadNd):
    """Pads volumes with what lies at the opposite edge."""

    _axes = 3


class ReflectionPad1d(_PadNd):
    """Pads sequences with their mirror image."""

    _axes, _mode = 1, "reflect"


class ReflectionPad2d(_PadNd):
    """Pads images with their mirror image."""

    _axes, _mode = 2, "reflect"


class ReflectionPad3d(_PadNd):
    """Pads volumes with their mirror image."""

    _axes, _mode = 3, "reflect"


class ReplicationPad1d(_PadNd):
    """Pads sequences with copies of the edge."""

    _axes, _mode = 1, "replicate"


class ReplicationPad2d(_PadNd):
    """Pads images with copies of the edge."""

    _axes, _mode = 2, "replicate"


class ReplicationPad3d(_PadNd):
    """Pads volumes with copies of the edge."""

    _axes, _mode = 3, "replicate"


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: _size_any_t, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class ConstantPad1d(_ConstantPadNd):
    """Pads sequences with `value`."""

    _axes = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads images with `value`."""

    _axes = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads volumes with `value`."""

    _axes = 3


class _ZeroPadNd(_ConstantPadNd):
    def __init__(self, padding: _size_any_t) -> None:
        super().__init__(padding, 0.0)

    def extra_repr(self) -> str:
        return f"{self.padding}"


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Pads sequences with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Pads images with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Pads volumes with zeros."""
