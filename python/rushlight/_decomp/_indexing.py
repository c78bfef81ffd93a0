"""Rules for the operators that read or write at indices."""

from __future__ import annotations

from typing import Any

from .. import _C
from .._C import Tensor
from ._rules import along, aten, broadcast_shape, cast, example, positions, rule, rules, scalar, where


def _put_along(x: Tensor, dim: int, index: Tensor, values: Tensor) -> Tensor:
    return (
        aten.index_put.default(x, [None] * (dim % x.ndim) + [index.reshape(-1)], values) if x.ndim else NotImplemented
    )


@rule("index_add")
def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any) -> Tensor:
    if not x.ndim:
        return NotImplemented
    places = along(cast(index, _C.int64).reshape(-1), dim, x.ndim).expand(source.shape)
    return x.scatter_add(dim, places, source if type(alpha) is int and alpha == 1 else source * alpha)


@rule("take_along_dim")
def _take_along_dim(x: Tensor, index: Tensor, dim: int | None) -> Tensor:
    if dim is None:
        x, index, dim = x.reshape(-1), index.reshape(-1), 0
    dim %= x.ndim
    shape = broadcast_shape(*([*t.shape[:dim], 1, *t.shape[dim + 1 :]] for t in (x, index)))
    shape[dim] = -1
    return x.expand(shape).gather(dim, where(index < 0, index + x.shape[dim], index).expand(shape))


@rule("one_hot")
def _one_hot(x: Tensor, classes: Any) -> Tensor:
    """A scatter, unlike a comparison, refuses a label that is out of range."""
    if example(classes) < 0:
        return NotImplemented
    return aten.scatter.value(aten.full([*x.shape, classes], 0, dtype=_C.int64), -1, x.unsqueeze(-1), 1)


@rule("masked_select")
def _masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x, mask = aten.broadcast_tensors([x, mask])
    return aten.index.Tensor(x.reshape(-1), [mask.reshape(-1)])


@rule("diagonal_scatter")
def _diagonal_scatter(x: Tensor, values: Tensor, offset: int, first: int, second: int) -> Tensor:
    steps = positions(values, -1)
    indices = [steps + max(-offset, 0), steps + max(offset, 0)]
    moved = aten.index_put.default(x.movedim((first, second), (-2, -1)), [None] * (x.ndim - 2) + indices, values)
    return moved.movedim((-2, -1), (first, second))


def _windows(count: Any, step: int, size: int, dilation: int = 1) -> Tensor:
    """The indices of `count` windows, a row for each."""
    starts = aten.arange.start_step(0, count * step, step)
    return starts.unsqueeze(1) + aten.arange.start_step(0, size * dilation, dilation)


@rule("unfold")
def _unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    if not x.ndim:
        return NotImplemented
    dim %= x.ndim
    windows = _windows((x.shape[dim] - size) // step + 1, step, size)
    return aten.index.Tensor(x, [None] * dim + [windows]).movedim(dim + 1, -1)


@rule("im2col")
def _im2col(x: Tensor, kernel: list[int], dilation: list[int], padding: list[int], stride: list[int]) -> Tensor:
    x = aten.constant_pad_nd.default(x, [padding[1], padding[1], padding[0], padding[0]])
    rows, columns = (
        _windows((size - gap * (width - 1) - 1) // step + 1, step, width, gap).t()
        for size, width, gap, step in zip(x.shape[-2:], kernel, dilation, stride, strict=True)
    )
    patches = aten.index.Tensor(x, [None] * (x.ndim - 2) + [rows[:, None, :, None], columns[:, None]])
    return patches.flatten(-2).flatten(-4, -2)


rules(
    index_copy=_put_along,
    index_fill=lambda x, dim, index, value: _put_along(x, dim, index, scalar(value, x)),
    masked_fill=lambda x, mask, value: where(mask, scalar(value, x), x),
    take=lambda x, index: aten.index.Tensor(x.reshape(-1), [index]),
    argwhere=lambda x: aten.nonzero.default(x),
    where__default=lambda mask: aten.nonzero.default(mask).unbind(1) if mask.ndim else NotImplemented,
    _unsafe_index=lambda x, indices: aten.index.Tensor(x, indices),
    argsort__default=lambda x, dim, descending: aten.sort.default(x, dim, descending)[1],
    msort=lambda x: aten.sort.default(x, 0)[0],
)
