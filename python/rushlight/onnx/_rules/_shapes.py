"""Rules for views, copies, joins and factories. ONNX has no layouts, so a copy is its source."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ... import _C
from .._builder import Builder, Value, type_of
from ._table import constant, filled, int64, permuted, reshaped, rule, rules, squeezed, unsqueezed

_END = 2**63 - 1

rule("alias detach clone contiguous lift_fresh resolve_conj resolve_neg to _to_copy")(lambda g, x, *options: x)
rule("view.default reshape _unsafe_view")(reshaped)
rules(
    permute=lambda g, x, dims: permuted(g, x, [d % x.rank for d in dims]),
    unsqueeze=lambda g, x, dim: unsqueezed(g, x, dim % (x.rank + 1)),
    select__int=lambda g, x, dim, index: g.op("Gather", x, int64(g, index), axis=dim % x.rank),
    repeat=lambda g, x, counts: g.op("Tile", unsqueezed(g, x, *range(len(counts) - x.rank)), counts) if counts else x,
    copy=lambda g, x, source, _: filled(g, g.op("Shape", x), source, x.dtype),
)


@rule("squeeze.dims")
def _squeeze(g: Builder, x: Value, dims: list[int]) -> Value:
    """A tensor has one rank in ONNX, which is the example's."""
    axes = sorted(d % x.rank for d in dims) if x.rank else []
    return squeezed(g, x, *(d for d in axes if getattr(x.shape[d], "_value", x.shape[d]) == 1))


rule("squeeze.dim")(lambda g, x, dim: _squeeze(g, x, [dim]))


@rule("expand")
def _expand(g: Builder, x: Value, shape: list[Any], _: bool) -> Value:
    """Expand broadcasts both ways, so there a 1 keeps a size, as -1 does here."""
    if x.is_fixed and list(x.shape) == list(shape):
        return x
    return g.op("Expand", x, [g.op("Abs", size) if isinstance(size, Value) else abs(size) for size in shape])


@rule("slice.Tensor")
def _slice(g: Builder, x: Value, dim: int, start: Any, end: Any, step: Any) -> Value:
    start, end = 0 if start is None else start, _END if end is None else end
    if (start, end, step) == (0, _END, 1):
        return x
    return g.op("Slice", x, [start], [end], [dim % x.rank], *([] if step == 1 else [[step]]))


@rule("flip")
def _flip(g: Builder, x: Value, dims: list[int]) -> Value:
    backward = [-1] * len(dims)
    return g.op("Slice", x, backward, [-_END] * len(dims), list(dims), backward) if x.rank and dims else x


@rule("split_with_sizes")
def _split(g: Builder, x: Value, sizes: list[Any], dim: int) -> list[Value]:
    if g.opset >= 13 or not any(isinstance(size, Value) for size in sizes):
        return g.several(len(sizes), "Split", x, axis=dim % x.rank, split=list(sizes))
    ends: list[Any] = [0]
    for size in sizes:
        ends.append(g.op("Add", ends[-1], size))
    return [_slice(g, x, dim, start, end, 1) for start, end in zip(ends, ends[1:], strict=False)]


@rule("cat")
def _cat(g: Builder, parts: list[Value], dim: int) -> Value:
    """A part of a lower rank is an empty vector, which ATen skips."""
    rank = max(part.rank for part in parts)
    return g.op("Concat", *(g.cast(part, g.dtype) for part in parts if part.rank == rank), axis=dim % rank)


def _padding(mode: str) -> Callable[..., Value]:
    def translate(g: Builder, x: Value, pad: list[Any], value: Any = None) -> Value:
        spare = [0] * (x.rank - len(pad) // 2)
        pads = [*spare, *pad[-2::-2], *spare, *pad[::-2]]
        return g.op("Pad", x, pads, None if value is None else g.cast(value, x.dtype), mode=mode) if pad else x

    return translate


rule("constant_pad_nd")(_padding("constant"))
rule("reflection_pad1d reflection_pad2d reflection_pad3d")(_padding("reflect"))
rule("replication_pad1d replication_pad2d replication_pad3d")(_padding("edge"))


@rule("col2im")
def _col2im(g: Builder, x: Value, size: Any, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Value:
    dilation, padding, stride = (list(constant(pair, "window")) for pair in (dilation, padding, stride))
    batch = range(3 - x.rank)
    y = g.op("Col2Im", unsqueezed(g, x, *batch), size, kernel, dilations=dilation, pads=padding * 2, strides=stride)
    return squeezed(g, y, *batch)


# ---- Factories


@rule("arange.start_step")
def _arange(g: Builder, start: Any, end: Any, step: Any, *options: Any) -> Value:
    """Range adds its step again and again, so floats count in float64, as the kernel does."""
    is_float = any(x.dtype.is_floating_point if isinstance(x, Value) else type(x) is float for x in (start, end, step))
    if not is_float:
        return g.op("Range", *(int64(g, x) for x in (start, end, step)))
    start, end, step = (g.cast(x, _C.float64) for x in (start, end, step))
    count = g.op("Ceil", g.op("Div", g.op("Sub", end, start), step))
    return g.op("Add", start, g.op("Mul", g.op("Range", 0, count, 1), step))


def _random(op: str) -> Callable[..., Value]:
    def translate(g: Builder, shape: list[Any], *options: Any) -> Value:
        dtype = _C.promote_types(g.dtype, _C.float32)
        return g.emit(op, [filled(g, shape, 0, dtype)], [dtype], dtype=type_of(dtype))[0]

    return translate


rules(
    scalar_tensor=lambda g, value, *options: g.cast(value, g.dtype),
    full=lambda g, shape, value, *options: filled(g, shape, value, g.dtype),
    full_like=lambda g, x, value, *options: filled(g, g.op("Shape", x), value, g.dtype),
    fill__Scalar=lambda g, x, value: filled(g, g.op("Shape", x), value, g.dtype),
    empty=lambda g, shape, *options: filled(g, shape, 0, g.dtype),
    empty_strided=lambda g, shape, *options: filled(g, shape, 0, g.dtype),
    rand__default=_random("RandomUniformLike"),
    randn__default=_random("RandomNormalLike"),
)
