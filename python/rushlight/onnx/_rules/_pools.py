"""Rules for pooling and resampling. ONNX wants a batch axis, which ATen's pools can do without."""

from __future__ import annotations

import functools
import math
from typing import Any

from ... import _C
from .._builder import Builder, Inexpressible, Value
from ._pointwise import extreme
from ._table import constant, for_each_axis, int64, inverse, permuted, reshaped, rule, squeezed, unsqueezed


def _window(axes: int, kernel: Any, stride: Any, padding: Any, ceil_mode: Any) -> dict[str, Any]:
    return {
        "kernel_shape": for_each_axis(kernel, axes, "kernel size"),
        "strides": for_each_axis(stride or kernel, axes, "stride"),
        "pads": for_each_axis(padding, axes, "padding") * 2,
        "ceil_mode": int(ceil_mode),
    }


def _without_idle_windows(g: Builder, window: dict[str, Any], may_pad: bool) -> dict[str, Any]:
    """ATen's ceil_mode drops a window that starts beyond the input, and ONNX's does so only from opset 22 on.

    Rounding down, with more padding at the far end, gives the same windows.
    """
    axes = list(zip(window["kernel_shape"], window["strides"], window["pads"], strict=False))
    gaps = window.get("dilations", [1] * len(axes))
    fits = all(step + pad <= gap * (width - 1) + 1 for (width, step, pad), gap in zip(axes, gaps, strict=True))
    if fits or not window["ceil_mode"] or g.opset >= 22:
        return window
    if not may_pad or max(gaps) > 1:
        raise Inexpressible("with this stride and padding, ceil_mode needs opset 22")
    ends = [min(pad + step, width) - 1 for width, step, pad in axes]
    return window | {"pads": window["pads"][: len(axes)] + ends, "ceil_mode": 0}


def _max_pool(axes: int, count: int, g: Builder, x: Value, *options: Any) -> Any:
    """With a `count` of 2, also the indices. ONNX counts them through the whole batch, and ATen in each plane."""
    kernel, stride, padding, dilation, ceil_mode = options
    batch, window = range(axes + 2 - x.rank), _window(axes, kernel, stride, padding, ceil_mode)
    window = _without_idle_windows(g, window | {"dilations": for_each_axis(dilation, axes, "dilation")}, True)
    results = g.several(count, "MaxPool", unsqueezed(g, x, *batch), **window)
    if count == 1:
        return squeezed(g, results[0], *batch)
    plane = g.op("ReduceProd", int64(g, g.sizes(x)[-axes:]), keepdims=0)
    return [squeezed(g, y, *batch) for y in (results[0], g.op("Mod", results[1], plane))]


def _avg_pool(axes: int, g: Builder, x: Value, *options: Any) -> Value:
    kernel, stride, padding, ceil_mode, counts_padding, divisor = (*options, None)[:6]
    batch, window = range(axes + 2 - x.rank), _window(axes, kernel, stride, padding, ceil_mode)
    if divisor is not None and ceil_mode:
        raise Inexpressible("it has both divisor_override and ceil_mode")
    counts_padding = any(window["pads"]) and (counts_padding or divisor is not None)
    y, window = unsqueezed(g, x, *batch), _without_idle_windows(g, window, not counts_padding)
    y = squeezed(g, g.op("AveragePool", y, count_include_pad=int(counts_padding), **window), *batch)
    return y if divisor is None else g.op("Mul", y, math.prod(window["kernel_shape"]) / constant(divisor, "divisor"))


# ---- Adaptive pools


def _sizes(sizes: Any, axes: int) -> list[Any]:
    return list(sizes) * (axes if len(sizes) == 1 else 1)


def _even_kernel(g: Builder, x: Value, sizes: list[Any]) -> list[int] | None:
    """Where fixed sizes make an adaptive pool a plain one."""
    own = list(x.shape[-len(sizes) :])
    if not all(type(n) is type(m) is int and m and n % m == 0 for n, m in zip(own, sizes, strict=True)):
        return None
    for d in () if x.is_fixed else range(-len(sizes), 0):
        g.check(g.op("Equal", g.size(x, d), own[d]), f"an adaptive pool's input has the sizes {own}")
    return [n // m for n, m in zip(own, sizes, strict=True)]


def _averaged(g: Builder, x: Value, rank: int, dim: int, size: Value, count: Value) -> Value:
    """`count` overlapping means along one axis. Window i holds j if [j, j + 1) * count meets [i, i + 1) * size."""
    starts, places = g.op("Mul", g.op("Range", 0, count, 1), size), g.op("Mul", g.op("Range", 0, size, 1), count)
    offsets = g.op("Sub", unsqueezed(g, places, 1), starts)
    holds = g.op("And", g.op("Less", offsets, size), g.op("Less", g.op("Neg", count), offsets))
    weights = g.cast(holds, x.dtype)
    weights = g.op("Div", weights, g.op("ReduceSum", weights, axes=[0]))
    order = sorted(range(rank), key=lambda d: d == dim)
    return permuted(g, g.op("MatMul", permuted(g, x, order), weights), inverse(order))


def _adaptive_avg_pool(axes: int, g: Builder, x: Value, sizes: Any) -> Value:
    sizes, batch = _sizes(sizes, axes), range(axes + 2 - x.rank)
    if all(size == 1 for size in sizes):
        return squeezed(g, g.op("GlobalAveragePool", unsqueezed(g, x, *batch)), *batch)
    if kernel := _even_kernel(g, x, sizes):
        return _avg_pool(axes, g, x, kernel, kernel, 0, False, False)
    y = x
    for d, count in enumerate(sizes, x.rank - axes):
        y = _averaged(g, y, x.rank, d, int64(g, g.size(x, d)), int64(g, count))
    return y


def _adaptive_windows(g: Builder, size: Value, count: Value) -> Value:
    """A row of positions for each window. One that is shorter than the rows repeats its last."""
    edges = unsqueezed(g, g.op("Mul", g.op("Range", 0, count, 1), size), 1)
    first, last = g.op("Div", edges, count), g.op("Div", g.op("Add", edges, g.op("Sub", size, 1)), count)
    steps = g.op("Range", 0, g.op("Add", g.op("Div", size, count), 2), 1)
    return extreme("Min", g, g.op("Add", first, steps), last)


def _adaptive_max_pool(axes: int, g: Builder, x: Value, sizes: Any) -> Any:
    sizes = _sizes(sizes, axes)
    if all(size == 1 for size in sizes):
        first = x.rank - axes
        rows = g.op("Reshape", x, [0] * first + [-1])
        results = g.op("ReduceMax", rows, axes=[first]), g.op("ArgMax", rows, axis=first)
        return [unsqueezed(g, y, *range(first + 1, x.rank)) for y in results]
    if kernel := _even_kernel(g, x, sizes):
        return _max_pool(axes, 2, g, x, kernel, kernel, 0, 1, False)
    plane = g.op("Range", 0, g.op("ReduceProd", int64(g, g.sizes(x)[-axes:]), keepdims=0), 1)
    y, places = x, g.op("Expand", reshaped(g, plane, g.sizes(x)[-axes:]), g.op("Shape", x))
    for d in reversed(range(x.rank - axes, x.rank)):  # so that the first of equal values wins
        windows = _adaptive_windows(g, int64(g, g.size(x, d)), int64(g, sizes[d - x.rank]))
        y, places = (g.op("Gather", t, windows, axis=d) for t in (y, places))
        places = squeezed(g, g.op("GatherElements", places, g.op("ArgMax", y, axis=d + 1), axis=d + 1), d + 1)
        y = g.op("ReduceMax", y, axes=[d + 1], keepdims=0)
    return [y, places]


# ---- Resampling


def _resize(g: Builder, x: Value, sizes: Any, factors: Any, **attributes: Any) -> Value:
    """Before opset 13, an input that is not used must be given as empty."""
    nothing = g.cast([], _C.float32) if g.opset < 13 else None
    if sizes is None:
        return g.op("Resize", x, nothing, g.cast([1, 1, *factors], _C.float32), **attributes)
    return g.op("Resize", x, nothing, nothing, [*g.sizes(x)[:2], *sizes], **attributes)


def _scaled_sizes(g: Builder, x: Value, factors: list[Any]) -> list[Value]:
    pairs = zip(g.sizes(x)[2:], factors, strict=True)
    return [int64(g, g.op("Mul", *(g.cast(n, _C.float64) for n in pair))) for pair in pairs]


def _nearest(offset: float, g: Builder, x: Value, sizes: Any, factors: Any) -> Value:
    """With a factor that is not whole, Resize may round to the other neighbour, so the indices are computed."""
    if sizes is not None and x.is_fixed and all(type(size) is int for size in sizes):
        ratios = [m / n for n, m in zip(x.shape[2:], sizes, strict=True)]
        sizes, factors = (None, ratios) if all(ratio % 1 == 0 for ratio in ratios) else (sizes, None)
    if sizes is None and all(type(factor) in (int, float) and factor % 1 == 0 for factor in factors):
        return _resize(g, x, None, factors, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    y = x
    for d, count in enumerate(sizes or _scaled_sizes(g, x, factors), 2):
        size = g.size(x, d)
        if sizes is None:
            step = g.cast(g.op("Reciprocal", g.cast(factors[d - 2], _C.float64)), _C.float32)
        else:
            step = g.op("Div", g.cast(size, _C.float32), g.cast(count, _C.float32))
        places = g.op("Mul", g.op("Add", g.op("Range", 0, g.cast(count, _C.float32), 1), offset), step)
        y = g.op("Gather", y, int64(g, g.op("Min", places, g.op("Sub", g.cast(size, _C.float32), 1))), axis=d)
    return y


def _interpolated(mode: str, is_smoothed: bool, g: Builder, x: Value, sizes: Any, corners: bool, factors: Any) -> Value:
    if is_smoothed and corners:
        raise Inexpressible("it has both antialias and align_corners")
    sizes = _scaled_sizes(g, x, factors) if corners and sizes is None else sizes
    smoothing = {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5} if is_smoothed else {}
    coordinates = "align_corners" if corners else "half_pixel"
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates, **smoothing}
    if sizes is not None or all(
        type(factor) in (int, float) and (factor % 1 == 0 or factor == 0.5) for factor in factors
    ):
        return _resize(g, x, sizes, factors, **attributes)
    # In float32, 10 * 0.7 is under 7. So the factors are rounded up, and any extra row is cut off.
    raised = [g.op("Mul", g.cast(factor, _C.float64), 1 + 2**-23) for factor in factors]
    sizes = _scaled_sizes(g, x, factors)
    is_kept = [g.op("Equal", *pair) for pair in zip(sizes, g.sizes(x)[2:], strict=True)]
    if mode == "linear" and not is_smoothed:  # an axis whose size does not change is copied, whatever its factor
        raised = [g.op("Where", kept, 1, factor) for kept, factor in zip(is_kept, raised, strict=True)]
    else:  # here ATen resamples it, but runtimes may copy
        for kept in (kept for kept, factor in zip(is_kept, factors, strict=True) if factor != 1):
            g.check(g.op("Not", kept), "a scale factor other than 1 changes the size")
    return g.op("Slice", _resize(g, x, None, raised, **attributes), [0] * len(sizes), sizes, list(range(2, x.rank)))


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def _grid_sample(g: Builder, x: Value, grid: Value, mode: int, padding: int, corners: bool) -> Value:
    if x.rank == 5 and g.opset < 20:
        raise Inexpressible("a volume needs opset 20")
    modes = ("linear", "nearest", "cubic") if g.opset >= 20 else ("bilinear", "nearest", "bicubic")
    outside = ("zeros", "border", "reflection")[padding]
    return g.op("GridSample", x, grid, mode=modes[mode], padding_mode=outside, align_corners=int(corners))


for _axes, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    rule(f"max_pool{_axes}d")(functools.partial(_max_pool, _axes, 1))
    rule(f"max_pool{_axes}d_with_indices")(functools.partial(_max_pool, _axes, 2))
    rule(f"avg_pool{_axes}d")(functools.partial(_avg_pool, _axes))
    rule(f"adaptive_avg_pool{_axes}d")(functools.partial(_adaptive_avg_pool, _axes))
    rule(f"adaptive_max_pool{_axes}d")(functools.partial(_adaptive_max_pool, _axes))
    rule(f"upsample_nearest{_axes}d.vec")(functools.partial(_nearest, 0.0))
    rule(f"_upsample_nearest_exact{_axes}d.vec")(functools.partial(_nearest, 0.5))
    rule(f"upsample_{_linear}{_axes}d.vec")(functools.partial(_interpolated, "linear", False))
rule("_adaptive_avg_pool2d")(functools.partial(_adaptive_avg_pool, 2))
rule("_adaptive_avg_pool3d")(functools.partial(_adaptive_avg_pool, 3))
rule("upsample_bicubic2d.vec")(functools.partial(_interpolated, "cubic", False))
rule("_upsample_bilinear2d_aa.vec")(functools.partial(_interpolated, "linear", True))
rule("_upsample_bicubic2d_aa.vec")(functools.partial(_interpolated, "cubic", True))
