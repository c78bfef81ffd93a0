"""Convolutions as modules."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ... import _C
from ..._C import Tensor
from .. import functional as F
from ..common_types import _size_any_t
from ..parameter import Parameter
from .linear import _reset_uniformly
from .module import Module
from .utils import _ntuple

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _ConvNd(Module):
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: Any,
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: channels {in_channels} and {out_channels} must be divisible by positive groups, not {groups}"
            )
        if isinstance(padding, str) and (transposed or padding not in ("same", "valid")):
            raise ValueError(f"{name}: invalid padding string {padding!r}")
        if padding == "same" and any(step != 1 for step in stride):
            raise ValueError(f"{name}: padding='same' is not supported for strided convolutions")
        modes = ("zeros",) if transposed else ("zeros", "reflect", "replicate", "circular")
        if padding_mode not in modes:
            raise ValueError(f"{name}: padding_mode must be one of {modes}, not {padding_mode!r}")
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel_size
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self.transposed, self.output_padding = transposed, output_padding
        self.groups, self.padding_mode = groups, padding_mode
        if isinstance(padding, str):
            totals = [gap * (size - 1) * (padding == "same") for size, gap in zip(kernel_size, dilation, strict=True)]
        else:
            totals = [2 * margin for margin in padding]
        self._reversed_padding_repeated_twice = [end for n in reversed(totals) for end in (n // 2, n - n // 2)]
        first, second = (in_channels, out_channels) if transposed else (out_channels, in_channels)
        self.weight = Parameter(_C.empty((first, second // groups, *kernel_size), device=device, dtype=dtype))
        self.register_parameter("bias", Parameter(self.weight.new_empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the weight and the bias uniformly, within 1 / sqrt(fan_in) of zero."""
        _reset_uniformly(self.weight, self.bias, math.prod(self.weight.shape[1:]))

    def extra_repr(self) -> str:
        usual = {
            "padding": (0,) * len(self.padding),
            "dilation": (1,) * len(self.dilation),
            "output_padding": (0,) * len(self.output_padding),
            "groups": 1,
        }
        parts = [f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, stride={self.stride}"]
        parts += [f"{name}={getattr(self, name)}" for name in usual if getattr(self, name) != usual[name]]
        parts += ["bias=False"] * (self.bias is None)
        return ", ".join(parts + [f"padding_mode={self.padding_mode}"] * (self.padding_mode != "zeros"))


class _Conv(_ConvNd):
    _axes: int
    _op: Any  # a property, so that a profiler which patches nn.functional sees the call

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _size_any_t,
        stride: _size_any_t = 1,
        padding: str | _size_any_t = 0,
        dilation: _size_any_t = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        each = _ntuple(self._axes)
        geometry = (
            each(kernel_size),
            each(stride),
            padding if isinstance(padding, str) else each(padding),
            each(dilation),
        )
        _ConvNd.__init__(
            self, in_channels, out_channels, *geometry, False, each(0), groups, bias, padding_mode, device, dtype
        )

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.padding_mode == "zeros":
            return self._op(input, weight, bias, self.stride, self.padding, self.dilation, self.groups)
        padded = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
        return self._op(padded, weight, bias, self.stride, 0, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_Conv):
    """A learned convolution of sequences."""

    _axes, _op = 1, property(lambda self: F.conv1d)


class Conv2d(_Conv):
    """A learned convolution of images."""

    _axes, _op = 2, property(lambda self: F.conv2d)


class Conv3d(_Conv):
    """A learned convolution of volumes."""

    _axes, _op = 3, property(lambda self: F.conv3d)


class _ConvTransposeNd(_ConvNd):
    _axes: int
    _op: Any  # a property, so that a profiler which patches nn.functional sees the call

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _size_any_t,
        stride: _size_any_t = 1,
        padding: _size_any_t = 0,
        output_padding: _size_any_t = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: _size_any_t = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        each = _ntuple(self._axes)
        geometry = (
            each(kernel_size),
            each(stride),
            padding if isinstance(padding, str) else each(padding),
            each(dilation),
        )
        super().__init__(
            in_channels, out_channels, *geometry, True, each(output_padding), groups, bias, padding_mode, device, dtype
        )

    def _padding_for(self, input: Tensor, output_size: Sequence[int]) -> list[int]:
        axes = self._axes
        geometry = zip(input.shape[-axes:], self.stride, self.padding, self.dilation, self.kernel_size, strict=True)
        least = [
            (size - 1) * step - 2 * margin + gap * (window - 1) + 1 for size, step, margin, gap, window in geometry
        ]
        extra = [asked - size for asked, size in zip(output_size[-axes:], least, strict=False)]
        if len(output_size) not in (axes, input.ndim) or not all(
            0 <= n < step for n, step in zip(extra, self.stride, strict=True)
        ):
            raise ValueError(
                f"{type(self).__name__}: output_size {output_size} must be {least}, or less than a stride more"
            )
        return extra

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` picks among the sizes that the stride leaves possible."""
        extra = self.output_padding if output_size is None else self._padding_for(input, output_size)
        return self._op(input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation)


class ConvTranspose1d(_ConvTransposeNd):
    """A learned transposed convolution of sequences, in which a stride enlarges the result."""

    _axes, _op = 1, property(lambda self: F.conv_transpose1d)


class ConvTranspose2d(_ConvTransposeNd):
    """A learned transposed convolution of images, in which a stride enlarges the result."""

    _axes, _op = 2, property(lambda self: F.conv_transpose2d)


class ConvTranspose3d(_ConvTransposeNd):
    """A learned transposed convolution of volumes, in which a stride enlarges the result."""

    _axes, _op = 3, property(lambda self: F.conv_transpose3d)


_ConvTransposeMixin = _ConvTransposeNd  # its old name
