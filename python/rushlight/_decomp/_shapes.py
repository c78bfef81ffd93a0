"""Rules for views, copies, joins and factories."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .. import _C, _values
from .._C import Tensor
from .._capture import named
from .._capture.symbols import sym_max
from ._rules import as_written, aten, broadcast_shape, cast, example, positions, rule, rules, where

_CONTIGUOUS = _values.contiguous_format

# ---- Reshaping


def _can_view(x: Tensor, shape: Sequence[Any]) -> bool:
    """In the example: whether each run of dimensions that memory has as one is made up of whole new ones."""
    old = [(example(size), stride) for size, stride in zip(x.shape, x.stride(), strict=True) if example(size) != 1]
    total, new = math.prod(size for size, _ in old), [example(size) for size in shape]
    new = [total // (-math.prod(new) or 1) if size == -1 else size for size in new]
    cuts = {math.prod(new[:d]) for d in range(len(new))}
    breaks = (d for d in range(1, len(old)) if old[d - 1][1] != old[d][0] * old[d][1])
    return total == 0 or all(math.prod(size for size, _ in old[:d]) in cuts for d in breaks)


@rule("reshape _unsafe_view")
def _reshape(x: Tensor, shape: Sequence[Any]) -> Tensor:
    if not _can_view(x, shape):
        x = aten.clone.default(x, memory_format=_CONTIGUOUS)
    if _C._is_exporting() and not named.has_rule(aten.view.default):
        # The graph shows a view. The Program reshapes, and so still takes inputs that are laid out otherwise.
        return named.named(aten.view.default, (x, list(shape)), {}, Tensor.reshape)
    return aten.view.default(x, shape)


@rule("flatten")
def _flatten(x: Tensor, start: int, end: int) -> Tensor:
    start, end, shape = start % (x.ndim or 1), end % (x.ndim or 1), x.shape
    return aten.reshape.default(x, [*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]])


@rule("unflatten")
def _unflatten(x: Tensor, dim: int, sizes: list[Any]) -> Tensor:
    dim, shape = dim % x.ndim, x.shape
    known = math.prod(size for size in sizes if example(size) != -1)
    sizes = [shape[dim] // known if example(size) == -1 else size for size in sizes]
    return aten.reshape.default(x, [*shape[:dim], *sizes, *shape[dim + 1 :]])


def _at_least(x: Tensor, rank: int) -> Tensor:
    while x.ndim < rank:
        x = aten.unsqueeze.default(x, 2 if x.ndim == 2 else 0)
    return x


rules(
    ravel=lambda x: aten.reshape.default(x, [-1]),
    reshape_as=lambda x, other: aten.reshape.default(x, other.shape),
    view_as=lambda x, other: aten.reshape.default(x, other.shape),
    expand_as=lambda x, other: aten.expand.default(x, other.shape),
    broadcast_to=lambda x, shape: aten.expand.default(x, shape),
    broadcast_tensors=lambda ts: [aten.expand.default(t, broadcast_shape(*(u.shape for u in ts))) for t in ts],
    squeeze=lambda x: aten.squeeze.dims(x, list(range(x.ndim))),
    atleast_1d__default=lambda x: _at_least(x, 1),
    atleast_2d__default=lambda x: _at_least(x, 2),
    atleast_3d__default=lambda x: _at_least(x, 3),
    positive=lambda x: aten.alias.default(x),
)

# ---- Reordering


@rule("transpose swapaxes swapdims")
def _transpose(x: Tensor, first: int, second: int) -> Tensor:
    order = list(range(x.ndim))
    if order:
        order[first], order[second] = order[second], order[first]
    return aten.permute.default(x, order)


@rule("movedim moveaxis")
def _movedim(x: Tensor, source: Any, destination: Any) -> Tensor:
    sources, places = ([dims] if isinstance(dims, int) else dims for dims in (source, destination))
    moved = {place % x.ndim: d % x.ndim for d, place in zip(sources, places, strict=True)} if x.ndim else {}
    others = (d for d in range(x.ndim) if d not in moved.values())
    return aten.permute.default(x, [moved[place] if place in moved else next(others) for place in range(x.ndim)])


@rule("roll")
def _roll(x: Tensor, shifts: list[Any], dims: list[int]) -> Tensor:
    if not dims:
        return aten.reshape.default(_roll(x.reshape(-1), shifts, [0]), x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        cut = -shift % sym_max(x.shape[dim], 1)
        x = aten.cat.default([aten.slice.Tensor(x, dim, cut), aten.slice.Tensor(x, dim, 0, cut)], dim)
    return x


@rule("rot90")
def _rot90(x: Tensor, turns: int, dims: list[int]) -> Tensor:
    if turns % 2:
        return x.flip(dims[turns % 4 == 1]).transpose(*dims)
    return x.flip(dims) if turns % 4 else x.clone()


@rule("pixel_shuffle")
def _pixel_shuffle(x: Tensor, r: int) -> Tensor:
    *batch, c, h, w = x.shape
    blocks = x.reshape(-1, c // (r * r), r, r, h, w).permute(0, 1, 4, 2, 5, 3)
    return blocks.clone(memory_format=_CONTIGUOUS).view(*batch, c // (r * r), h * r, w * r)


@rule("pixel_unshuffle")
def _pixel_unshuffle(x: Tensor, r: int) -> Tensor:
    *batch, c, h, w = x.shape
    blocks = x.reshape(-1, c, h // r, r, w // r, r).permute(0, 1, 3, 5, 2, 4)
    return blocks.clone(memory_format=_CONTIGUOUS).view(*batch, c * r * r, h // r, w // r)


rules(
    t=lambda x: aten.permute.default(x, list(reversed(range(x.ndim)))),
    fliplr=lambda x: x.flip(1),
    flipud=lambda x: x.flip(0),
    tile=lambda x, counts: x.repeat([1] * (x.ndim - len(counts)) + counts),
    channel_shuffle=lambda x, groups: x.unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2),
)

# ---- Pieces. How many there are is the example's: a run in which that differs is refused.


@rule("narrow.default")
def _narrow(x: Tensor, dim: int, start: Any, length: Any) -> Tensor:
    start = start + x.shape[dim] * (start < 0) if type(start) is not int or start < 0 else start
    return aten.split_with_sizes.default(x, [start, length, x.shape[dim] - start - length], dim)[1]


@rule("split.Tensor unsafe_split")
def _split(x: Tensor, size: Any, dim: int) -> Any:
    total = x.shape[dim]
    count = max(-(-example(total) // max(example(size), 1)), 1)
    last = total - (count - 1) * size
    named.require((last <= size) & ((last > 0) | (count == 1)), f"a split gives {count} pieces")
    return aten.split_with_sizes.default(x, [size] * (count - 1) + [last], dim)


@rule("chunk unsafe_chunk")
def _chunk(x: Tensor, chunks: int, dim: int) -> Any:
    total = x.shape[dim]
    return _split(x, (total + (chunks - 1)) // chunks, dim) if example(total) else NotImplemented


@rule("unbind")
def _unbind(x: Tensor, dim: int) -> list[Tensor]:
    count = example(x.shape[dim])
    named.require(x.shape[dim] == count, f"an unbind gives {count} tensors")
    return [aten.select.int(x, dim, i) for i in range(count)]


@rule("tensor_split.sections")
def _sections(x: Tensor, count: int, dim: int) -> Any:
    total = x.shape[dim]
    return aten.split_with_sizes.default(x, [(total + (count - 1 - i)) // count for i in range(count)], dim)


rules(
    split__sizes=lambda x, sizes, dim: aten.split_with_sizes.default(x, sizes, dim),
    tensor_split__indices=lambda x, cuts, dim: [
        aten.slice.Tensor(x, dim, start, end) for start, end in zip([0, *cuts], [*cuts, None], strict=True)
    ],
)

# ---- Joining, repeating and padding


@rule("repeat_interleave.self_int")
def _repeat_each(x: Tensor, count: Any, dim: int | None, output_size: Any) -> Tensor:
    x, dim = (x.reshape(-1), 0) if dim is None else (x, dim % x.ndim)
    sizes = [-1] * (dim + 1) + [count] + [-1] * (x.ndim - dim - 1)
    return x.unsqueeze(dim + 1).expand(sizes).clone(memory_format=_CONTIGUOUS).flatten(dim, dim + 1)


@rule("meshgrid")
def _meshgrid(vectors: list[Tensor], indexing: str = "ij") -> list[Tensor]:
    order = list(range(len(vectors)))
    if indexing == "xy" and len(order) > 1:
        order[:2] = 1, 0
    shape = [vectors[i].numel() for i in order]
    return [v.reshape([-1 if i == d else 1 for d in order]).expand(shape) for i, v in enumerate(vectors)]


@rule("pad")
def _pad(x: Tensor, pad: list[Any], mode: str, value: Any) -> Tensor:
    if mode == "constant":
        return aten.constant_pad_nd.default(x, pad, 0 if value is None else value)
    if mode != "circular":
        return getattr(aten, f"{'reflection' if mode == 'reflect' else 'replication'}_pad{len(pad) // 2}d")(x, pad)
    if any(example(size) < 0 for size in pad):
        return NotImplemented
    for d in range(len(pad) // 2):
        size = x.shape[-1 - d]
        x = x.index_select(-1 - d, aten.arange.start_step(-pad[2 * d], size + pad[2 * d + 1]) % size)
    return x


@rule("diag_embed")
def _diag_embed(x: Tensor, offset: int, first: int, second: int) -> Tensor:
    before, after = max(offset, 0), max(-offset, 0)
    row = aten.constant_pad_nd.default(x, [before, after]).unsqueeze(-2)
    columns = positions(row, -1)
    return where(columns - columns.unsqueeze(1) == offset, row, 0).movedim((-2, -1), (first, second))


rules(
    stack=lambda ts, dim: aten.cat.default([t.unsqueeze(dim) for t in ts], dim),
    concat=lambda ts, dim: aten.cat.default(ts, dim),
    concatenate=lambda ts, dim: aten.cat.default(ts, dim),
    hstack=lambda ts: aten.cat.default([_at_least(t, 1) for t in ts], int(ts[0].ndim > 1)),
    vstack=lambda ts: aten.cat.default([_at_least(t, 2) for t in ts], 0),
    dstack=lambda ts: aten.cat.default([_at_least(t, 3) for t in ts], 2),
    column_stack=lambda ts: aten.cat.default([t.reshape(-1, 1) if t.ndim < 2 else t for t in ts], 1),
    replication_pad1d=lambda x, pad: aten.replication_pad2d.default(x.unsqueeze(-2), [*pad, 0, 0]).squeeze(-2),
    diag=lambda x, offset: _diag_embed(x, offset, -2, -1) if x.ndim == 1 else x.diagonal(offset).clone(),
    tril=lambda x, offset: where(positions(x, -1) - positions(x, -2) <= offset, x, 0),
    triu=lambda x, offset: where(positions(x, -1) - positions(x, -2) >= offset, x, 0),
)

# ---- Copies


@rule("to.dtype")
def _to(x: Tensor, dtype: Any, non_blocking: bool, copy: bool, layout: Any) -> Tensor:
    if not copy and dtype == x.dtype and layout in (None, _values.preserve_format):
        return x
    return aten._to_copy.default(x, dtype=dtype, memory_format=layout)


@rule("contiguous")
def _contiguous(x: Tensor, layout: Any) -> Tensor:
    return x if x.is_contiguous(memory_format=layout) else aten.clone.default(x, memory_format=layout)


as_written("""alias_copy diagonal_copy expand_copy permute_copy select_copy slice_copy split_copy split_with_sizes_copy
squeeze_copy t_copy transpose_copy unbind_copy unfold_copy unsqueeze_copy view_copy to.device to.dtype_layout to.other
select_backward slice_backward empty_permuted""")
rules(type_as=lambda x, other: cast(x, other.dtype), lift_fresh_copy=lambda x: x.clone())

# ---- Factories. Their options are dtype, layout, device and pin_memory.


def _options(dtype: Any, values: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(("dtype", "layout", "device", "pin_memory", "memory_format"), (dtype, *values), strict=False))


def _filled_with(value: int, name: str) -> None:
    rule(name)(lambda size, dtype, *rest: aten.full(size, value, **_options(dtype or _C.get_default_dtype(), rest)))
    rule(f"{name}_like")(lambda x, dtype, *rest: aten.full_like(x, value, **_options(dtype, rest)))
    rule(f"new_{name}")(lambda x, size, dtype, *rest: aten.full(size, value, **_options(dtype or x.dtype, rest)))


_filled_with(0, "zeros")
_filled_with(1, "ones")


@rule("eye.m")
def _eye(rows: Any, columns: Any, dtype: Any, *options: Any) -> Tensor:
    indices = [aten.arange.start_step(0, size, **_options(None, options)) for size in (rows, columns)]
    return cast(indices[0].unsqueeze(1) == indices[1], dtype or _C.get_default_dtype())


@rule("linspace.default")
def _linspace(start: Any, end: Any, steps: Any, dtype: Any, *options: Any) -> Tensor:
    """Each half counts from its own end, so that both ends are exact."""
    if dtype and not dtype.is_floating_point:
        return NotImplemented
    i, step = aten.arange.start_step(0, steps, **_options(_C.float64, options)), (end - start) / sym_max(steps - 1, 1)
    values = where(i < steps / 2, i * step + start, (i - (steps - 1)) * step + end)
    return cast(values, dtype or _C.get_default_dtype())


rules(
    eye__default=lambda size, *options: _eye(size, size, *options),
    arange__default=lambda end, dtype, *rest: aten.arange.start_step(0, end, **_options(dtype, rest)),
    arange__start=lambda start, end, dtype, *rest: aten.arange.start_step(start, end, **_options(dtype, rest)),
    new_full=lambda x, size, value, dtype, *rest: aten.full(size, value, **_options(dtype or x.dtype, rest)),
    new_empty=lambda x, size, dtype, *rest: aten.empty(size, **_options(dtype or x.dtype, rest)),
    empty_like=lambda x, dtype, *rest: aten.full_like(x, 0, **_options(dtype, rest)),
    fill__Tensor=lambda x, value: aten.copy.default(x, value),
    rand_like__default=lambda x, dtype, *rest: aten.rand(x.shape, **_options(dtype or x.dtype, rest[:-1])),
    randn_like__default=lambda x, dtype, *rest: aten.randn(x.shape, **_options(dtype or x.dtype, rest[:-1])),
    zero=lambda x: aten.fill.Scalar(x, 0),
    item=lambda x: aten._local_scalar_dense.default(x),
)
