"""Top-level functions whose arguments or results take more forms than an op's signature can say."""

from __future__ import annotations

from . import _C
from ._C import Size, Tensor, _functional as _ops, _overridable
from ._values import contiguous_format

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    from ._values import dtype

__all__ = [
    "fill_",
    "zero_",
    "detach_",
    "alias_copy",
    "broadcast_shapes",
    "can_cast",
    "detach_copy",
    "diagonal_copy",
    "einsum",
    "expand_copy",
    "gradient",
    "histogram",
    "histogramdd",
    "is_nonzero",
    "is_same_size",
    "is_signed",
    "narrow_copy",
    "permute_copy",
    "promote_types",
    "result_type",
    "scalar_tensor",
    "select_copy",
    "slice_copy",
    "split_copy",
    "split_with_sizes_copy",
    "squeeze_copy",
    "t_copy",
    "tensordot",
    "transpose_copy",
    "unbind_copy",
    "unfold_copy",
    "unique",
    "unique_consecutive",
    "unsqueeze_copy",
    "view_as_complex_copy",
    "view_as_real_copy",
    "view_copy",
]

# ---- Products

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def _spell(sublist: Iterable[Any]) -> str:
    def letter(subscript: Any) -> str:
        if subscript is ...:
            return "..."
        if not 0 <= subscript < len(_LETTERS):
            raise ValueError(f"einsum: the subscript {subscript} is not in the range [0, {len(_LETTERS)})")
        return _LETTERS[int(subscript)]

    return "".join(map(letter, sublist))


@_overridable
def einsum(*args: Any) -> Tensor:
    """einsum(equation, *operands), or einsum(operand, sublist, operand, sublist, ..., [sublist of the result])."""
    if len(args) < 2:
        raise ValueError("einsum: needs an equation and an operand, or an operand and its list of subscripts")
    if isinstance(args[0], Tensor):
        result = "->" + _spell(args[-1]) if len(args) % 2 else ""
        return _ops.einsum(",".join(map(_spell, args[1::2])) + result, args[:-1:2])
    return _ops.einsum(args[0], args[1] if len(args) == 2 and isinstance(args[1], (list, tuple)) else args[1:])


@_overridable
def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Tensor:
    """Contracts the last `dims` dimensions of a with the first of b, or those that `dims` lists for each."""
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise RuntimeError(f"tensordot: shapes {list(a.shape)} and {list(b.shape)} can't share {dims} dimensions")
        dims = range(-dims, 0), range(dims)
    if not isinstance(dims, (list, tuple)) or len(dims) != 2:
        raise RuntimeError(f"tensordot: dims must be an int or a list of dimensions for each tensor, not {dims!r}")
    return _ops.tensordot(a, b, dims[0], dims[1], out=out)


@_overridable
def gradient(
    input: Tensor, *, spacing: Any = None, dim: int | Sequence[int] | None = None, edge_order: int = 1
) -> tuple[Tensor, ...]:
    """The derivative along each of `dim`. `spacing` is a step, or for each dimension a step or the coordinates."""
    dims = range(input.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    spacings = spacing if isinstance(spacing, (list, tuple)) else [1 if spacing is None else spacing] * len(dims)
    if len(spacings) != len(dims) or len({d % max(input.ndim, 1) for d in dims}) != len(dims):
        raise RuntimeError(
            f"gradient: needs distinct dimensions and a spacing for each, not {dims} and {len(spacings)}"
        )
    return tuple(_ops.slopes_along(input, step, d, edge_order) for step, d in zip(spacings, dims, strict=True))


# ---- Counting


def _distinct(input: Tensor, sorts: bool, inverse: bool, counts: bool, dim: int | None) -> Any:
    found = _ops.distinct(input, sorts, bool(inverse), bool(counts), dim)
    wanted = tuple(result for result, asked in zip(found, (True, inverse, counts), strict=True) if asked)
    return wanted if inverse or counts else found.values


@_overridable
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`. They are always sorted, which sorted=False also allows."""
    return _distinct(input, True, return_inverse, return_counts, dim)


@_overridable
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """The first of each run of equal elements, or slices along `dim`."""
    return _distinct(input, False, return_inverse, return_counts, dim)


class _Histogram(tuple[Tensor, "Any"]):
    __slots__ = ()
    hist = property(lambda self: self[0])
    bin_edges = property(lambda self: self[1])


@_overridable
def histogramdd(
    input: Tensor, bins: Any, range: Sequence[float] | None = None, weight: Tensor | None = None, density: bool = False
) -> _Histogram:
    """Counts points, whose coordinates are the last dimension. For each, `bins` has a number or the edges."""
    coordinates = input.unbind(-1)
    bins = bins if isinstance(bins, (list, tuple)) else [bins] * len(coordinates)
    if len(bins) != len(coordinates) or (range is not None and len(range) != 2 * len(bins)):
        raise RuntimeError(
            f"histogram: points of shape {list(input.shape)} need bins, and any range, for each coordinate"
        )
    if range is not None and any(isinstance(given, Tensor) for given in bins):
        raise TypeError("histogram: a range can't be given together with the edges of the bins")
    edges = tuple(
        given.clone() if isinstance(given, Tensor) else _ops.even_edges(x, given, *(range or ())[2 * d : 2 * d + 2])
        for d, (x, given) in enumerate(zip(coordinates, bins, strict=True))
    )
    return _Histogram((_ops.count_in_cells(input, weight, edges, density), edges))


@_overridable
def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
    out: tuple[Tensor, Tensor] | None = None,
) -> _Histogram:
    """The counts of the elements in equal bins, or between given edges, and the edges."""
    counts, (edges,) = histogramdd(
        input.flatten()[:, None], bins, range, weight if weight is None else weight.flatten(), density
    )
    return _Histogram((counts, edges) if out is None else (_C.clone(counts, out=out[0]), _C.clone(edges, out=out[1])))


# ---- Making tensors


@_overridable
def scalar_tensor(s: float, *, dtype: dtype | None = None, **options: Any) -> Tensor:
    """A tensor with no dimensions, of the default floating point dtype unless told."""
    return _C.full((), s, dtype=dtype or _C.get_default_dtype(), **options)


def _copying(name: str, view: Callable[..., Any]) -> Callable[..., Any]:
    def copy(input: Tensor, *arguments: Any, out: Any = None, **options: Any) -> Any:
        """As the view of the same name, but the result has contiguous memory of its own."""
        views = view(input, *arguments, **options)
        if isinstance(views, Tensor):
            return _C.clone(views, memory_format=contiguous_format, out=out)
        if out is not None and len(out) != len(views):
            raise RuntimeError(f"out= has {len(out)} tensors, for {len(views)} results")
        places = zip(views, out or [None] * len(views), strict=True)
        copies = tuple(_C.clone(part, memory_format=contiguous_format, out=place) for part, place in places)
        return copies if out is None else None

    copy.__name__ = copy.__qualname__ = f"{name}_copy"
    return _overridable(copy)


def _narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    if dim >= input.ndim:  # an IndexError from narrow(), but not from PyTorch's narrow_copy()
        raise RuntimeError(f"narrow_copy: a tensor of shape {list(input.shape)} has no dimension {dim}")
    return input.narrow(dim, start, length)


def _slice(input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    return input.movedim(dim, 0)[start:end:step].movedim(0, dim)


alias_copy = _copying("alias", lambda input: input)
detach_copy = _copying("detach", Tensor.detach)
diagonal_copy = _copying("diagonal", Tensor.diagonal)
expand_copy = _copying("expand", Tensor.expand)
narrow_copy = _copying("narrow", _narrow)
permute_copy = _copying("permute", Tensor.permute)
select_copy = _copying("select", Tensor.select)
slice_copy = _copying("slice", _slice)
split_copy = _copying("split", Tensor.split)
split_with_sizes_copy = _copying("split_with_sizes", Tensor.split_with_sizes)
squeeze_copy = _copying("squeeze", Tensor.squeeze)
t_copy = _copying("t", Tensor.t)
transpose_copy = _copying("transpose", Tensor.transpose)
unbind_copy = _copying("unbind", Tensor.unbind)
unfold_copy = _copying("unfold", Tensor.unfold)
unsqueeze_copy = _copying("unsqueeze", Tensor.unsqueeze)
view_as_complex_copy = _copying("view_as_complex", _C.view_as_complex)
view_as_real_copy = _copying("view_as_real", _C.view_as_real)
view_copy = _copying("view", lambda input, *size, **options: input.contiguous().view(*size, **options))

# ---- Questions about shapes and dtypes


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    point = _C.empty((), dtype=_C.bool)
    return _C.broadcast_tensors(point, *map(point.expand, shapes))[0].shape


@_overridable
def result_type(tensor: Tensor | complex, other: Tensor | complex) -> dtype:
    """The dtype of a product. Only whether an operand has dimensions matters, so small stand-ins take their place."""
    a, b = (_C.zeros((0,) * (x.ndim > 0), dtype=x.dtype) if isinstance(x, Tensor) else x for x in (tensor, other))
    return _C.mul(a, b).dtype


def promote_types(type1: dtype, type2: dtype) -> dtype:
    """The least dtype that both of these convert to."""
    common = _C.promote_types(type1, type2)
    if type1 is not type2 and _C.uint64 in (type1, type2) and not (common.is_floating_point or common.is_complex):
        raise RuntimeError(f"promote_types: {type1} and {type2} have no common dtype")
    return common


def can_cast(from_: dtype, to: dtype) -> bool:
    """Whether a result of dtype `from_` may be written to a tensor of dtype `to`."""
    return _C.can_cast(from_, to)


@_overridable
def is_nonzero(input: Tensor) -> bool:
    """Whether the tensor's one element is other than zero."""
    return bool(input)


@_overridable
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have one shape."""
    return input.shape == other.shape


@_overridable
def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative numbers."""
    return input.dtype.is_signed


fill_, zero_, detach_ = Tensor.fill_, Tensor.zero_, Tensor.detach_
