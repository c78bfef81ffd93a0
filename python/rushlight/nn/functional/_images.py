"""Convolution, pooling and resampling."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from ... import _C
from ..._C import Tensor, _functional as _ops, _overridable

_Sizes = int | Sequence[int]

conv1d, conv2d, conv3d = _C.conv1d, _C.conv2d, _C.conv3d
conv_transpose1d, conv_transpose2d, conv_transpose3d = _C.conv_transpose1d, _C.conv_transpose2d, _C.conv_transpose3d
avg_pool1d, avg_pool2d, avg_pool3d = _C.avg_pool1d, _ops.avg_pool2d, _ops.avg_pool3d
adaptive_avg_pool1d = _C.adaptive_avg_pool1d
pad, unfold, fold = _ops.pad, _ops.im2col, _ops.col2im
pixel_shuffle, pixel_unshuffle = _C.pixel_shuffle, _C.pixel_unshuffle
channel_shuffle = native_channel_shuffle = _C.channel_shuffle


def _each(value: Any, axes: int) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,) * axes


def _named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """So that a function which a factory made pickles, and shows in tracebacks, under its public name."""
    function.__name__ = function.__qualname__ = name
    return _overridable(function)


# ---- Pooling


def _max_pool(name: str, plain: Callable[..., Any], with_indices: Callable[..., Any]) -> Callable[..., Any]:
    def max_pool(
        input: Tensor,
        kernel_size: _Sizes,
        stride: _Sizes | None = None,
        padding: _Sizes = 0,
        dilation: _Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The maxima of sliding windows, and if asked their indices within each plane."""
        return (with_indices if return_indices else plain)(input, kernel_size, stride, padding, dilation, ceil_mode)

    return _named(name, max_pool)


max_pool1d = _max_pool("max_pool1d", _C.max_pool1d, _C.max_pool1d_with_indices)
max_pool2d = _max_pool("max_pool2d", _C.max_pool2d, _ops.max_pool2d_with_indices)
max_pool3d = _max_pool("max_pool3d", _C.max_pool3d, _ops.max_pool3d_with_indices)
max_pool1d_with_indices = _max_pool("max_pool1d_with_indices", *[_C.max_pool1d_with_indices] * 2)
max_pool2d_with_indices = _max_pool("max_pool2d_with_indices", *[_ops.max_pool2d_with_indices] * 2)
max_pool3d_with_indices = _max_pool("max_pool3d_with_indices", *[_ops.max_pool3d_with_indices] * 2)


def _adapted(input: Tensor, output_size: Any) -> Any:
    """None keeps an axis as it is."""
    if isinstance(output_size, list | tuple) and None in output_size and len(output_size) < input.ndim:
        return [input.shape[i] if size is None else size for i, size in enumerate(output_size, -len(output_size))]
    return output_size


@_overridable
def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """The means of windows of images that are sized to give `output_size`."""
    return _ops.adaptive_avg_pool2d(input, _adapted(input, output_size))


@_overridable
def adaptive_avg_pool3d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """The means of windows of volumes that are sized to give `output_size`."""
    return _ops.adaptive_avg_pool3d(input, _adapted(input, output_size))


def _adaptive_max_pool(name: str, op: Callable[..., Any]) -> Callable[..., Any]:
    def adaptive_max_pool(input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False) -> Any:
        """The maxima of windows that are sized to give `output_size`, and if asked their indices."""
        both = op(input, _adapted(input, output_size))
        return both if return_indices or name.endswith("indices") else both[0]

    return _named(name, adaptive_max_pool)


adaptive_max_pool1d = _adaptive_max_pool("adaptive_max_pool1d", _C.adaptive_max_pool1d)
adaptive_max_pool2d = _adaptive_max_pool("adaptive_max_pool2d", _ops.adaptive_max_pool2d)
adaptive_max_pool3d = _adaptive_max_pool("adaptive_max_pool3d", _ops.adaptive_max_pool3d)
adaptive_max_pool1d_with_indices = _adaptive_max_pool("adaptive_max_pool1d_with_indices", _C.adaptive_max_pool1d)
adaptive_max_pool2d_with_indices = _adaptive_max_pool("adaptive_max_pool2d_with_indices", _ops.adaptive_max_pool2d)
adaptive_max_pool3d_with_indices = _adaptive_max_pool("adaptive_max_pool3d_with_indices", _ops.adaptive_max_pool3d)


def _fractional_max_pool(axes: int, always_indices: bool = False) -> Callable[..., Any]:
    name = f"fractional_max_pool{axes}d" + "_with_indices" * always_indices

    def pool(
        input: Tensor,
        kernel_size: _Sizes,
        output_size: _Sizes | None = None,
        output_ratio: Any = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        """The maxima of windows that are spread at random, so as to give `output_size`, or that ratio of the input."""
        if output_size is None and output_ratio is None:
            raise ValueError(f"{name}: it needs an output_size or an output_ratio")
        if input.ndim - axes not in (1, 2):
            raise RuntimeError(f"{name}: the input must have {axes + 1} or {axes + 2} dimensions, not {input.ndim}")
        if output_size is None:
            output_size = [int(n * r) for n, r in zip(input.shape[-axes:], _each(output_ratio, axes), strict=True)]
        if _random_samples is None:
            planes = len(input) if input.ndim == axes + 2 else 1, input.size(-axes - 1)
            _random_samples = _C.rand(*planes, axes, dtype=input.dtype, device=input.device)
        found = _ops.fractional_max_pool(input, _random_samples, _each(kernel_size, axes), _each(output_size, axes))
        return tuple(found) if return_indices or always_indices else found[0]

    return _named(name, pool)


fractional_max_pool2d, fractional_max_pool2d_with_indices = _fractional_max_pool(2), _fractional_max_pool(2, True)
fractional_max_pool3d, fractional_max_pool3d_with_indices = _fractional_max_pool(3), _fractional_max_pool(3, True)


def _max_unpool(axes: int) -> Callable[..., Tensor]:
    def max_unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: _Sizes,
        stride: _Sizes | None = None,
        padding: _Sizes = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        """Puts maxima back at their indices, with zeros elsewhere."""
        steps = _each(kernel_size if stride is None else stride, axes)
        geometry = zip(input.shape[-axes:], _each(kernel_size, axes), steps, _each(padding, axes), strict=True)
        usual = [(size - 1) * step + window - 2 * margin for size, window, step, margin in geometry]
        if output_size is None:
            return _ops.max_unpool(input, indices, usual)
        asked = list(output_size[-axes:])
        if len(output_size) not in (axes, axes + 2) or any(
            abs(a - u) >= s for a, u, s in zip(asked, usual, steps, strict=True)
        ):
            raise ValueError(f"max_unpool{axes}d: output_size {output_size} must be less than a stride from {usual}")
        return _ops.max_unpool(input, indices, asked)

    return _named(f"max_unpool{axes}d", max_unpool)


max_unpool1d, max_unpool2d, max_unpool3d = _max_unpool(1), _max_unpool(2), _max_unpool(3)


def _lp_pool(axes: int, average: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def lp_pool(
        input: Tensor, norm_type: float, kernel_size: _Sizes, stride: _Sizes | None = None, ceil_mode: bool = False
    ) -> Tensor:
        """The norms of sliding windows."""
        means = average(input.pow(norm_type), kernel_size, stride, 0, ceil_mode)
        return (means.masked_fill(means == 0, 0) * math.prod(_each(kernel_size, axes))).pow(
            1 / norm_type
        )  # no slope at 0

    return _named(f"lp_pool{axes}d", lp_pool)


lp_pool1d, lp_pool2d, lp_pool3d = _lp_pool(1, avg_pool1d), _lp_pool(2, avg_pool2d), _lp_pool(3, avg_pool3d)


# ---- Resampling


@_overridable
def interpolate(
    input: Tensor,
    size: _Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resamples the dimensions after the channels to `size`, or by `scale_factor`."""
    if (size is None) == (scale_factor is None) or (size is not None and recompute_scale_factor):
        raise ValueError("interpolate: give either size, or scale_factor with or without recompute_scale_factor")
    if align_corners is not None and mode in ("nearest", "nearest-exact", "area"):
        raise ValueError(f"interpolate: align_corners has no meaning in mode {mode!r}")
    given = _each(scale_factor if size is None else size, input.ndim - 2)
    if 3 <= input.ndim <= 5 and len(given) != input.ndim - 2:
        raise ValueError(
            f"interpolate: {given} must have an entry for each spatial dimension of the input, {input.shape}"
        )
    scales = given[:-4:-1] if size is None else ()
    return _ops.interpolate(
        input, size, mode, bool(align_corners), bool(antialias), bool(recompute_scale_factor), *scales
    )


def _upsample(name: str, input: Tensor, *args: Any) -> Tensor:
    warnings.warn(f"nn.functional.{name} is deprecated; use nn.functional.interpolate", stacklevel=3)
    return interpolate(input, *args)


@_overridable
def upsample(
    input: Tensor, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: bool | None = None
) -> Tensor:
    """The old name of interpolate."""
    return _upsample("upsample", input, size, scale_factor, mode, align_corners)


@_overridable
def upsample_nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """Resamples by taking the nearest element."""
    return _upsample("upsample_nearest", input, size, scale_factor)


@_overridable
def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """Resamples bilinearly, with the corners aligned."""
    return _upsample("upsample_bilinear", input, size, scale_factor, "bilinear", True)


def _corners(name: str, align_corners: bool | None) -> bool:
    if align_corners is None:
        warnings.warn(f"{name}: align_corners defaults to False; before PyTorch 1.3 it was True", stacklevel=3)
    return bool(align_corners)


@_overridable
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Samples the input at the grid's points, whose coordinates run from -1 to 1."""
    modes, paddings = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    if mode not in modes or padding_mode not in paddings:
        raise ValueError(
            f"grid_sample: the modes must be among {modes} and {paddings}, not {mode!r} and {padding_mode!r}"
        )
    return _C.grid_sampler(
        input, grid, modes.index(mode), paddings.index(padding_mode), _corners("grid_sample", align_corners)
    )


@_overridable
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid that affine maps `theta` make, for grid_sample."""
    return _C.affine_grid_generator(theta, size, _corners("affine_grid", align_corners))
