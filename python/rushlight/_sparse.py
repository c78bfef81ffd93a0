"""The Python side of sparse tensors: factories that take lists, `to_sparse`, printing, and their stored form."""

from __future__ import annotations

from . import _C, _values
from ._C import Tensor, _functional as _ops, _overridable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

__all__ = ["sparse_compressed_tensor", "sparse_coo_tensor", "sparse_csc_tensor", "sparse_csr_tensor"]

checks_invariants = False  # when a factory is not told

PARTS = {
    _values.sparse_coo: ("_indices", "_values"),
    _values.sparse_csr: ("crow_indices", "col_indices", "_values"),
    _values.sparse_csc: ("ccol_indices", "row_indices", "_values"),
}


def parts_of(t: Tensor) -> list[Tensor]:
    """Its indices and then its values, as they are stored, with no history."""
    return [getattr(t, name)() for name in PARTS[t.layout]]


def _as_indices(data: Any) -> Tensor:
    is_array = isinstance(data, Tensor) or hasattr(data, "dtype")
    return _C.as_tensor(data, dtype=None if is_array else _C.int64, device="cpu")


def _as_values(data: Any, dtype: _values.dtype | None, device: Any, pin_memory: bool | None) -> Tensor:
    if pin_memory:
        raise RuntimeError("pin_memory needs an accelerator, and there is none")
    return _C.as_tensor(data, dtype=dtype, device=device)


def _finished(t: Tensor, requires_grad: bool) -> Tensor:
    return t.requires_grad_() if requires_grad else t


@_overridable
def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: _values.dtype | None = None,
    device: Any = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """A sparse tensor with `values[i]` at `indices[:, i]`. Values at the same position add up.

    It shares the memory of tensors that it is given. With only a size, it has no entries.
    """
    if values is None:
        if (indices is None) == (size is None):
            raise TypeError("sparse_coo_tensor: give indices and values, or only a size")
        options: Any = {"dtype": dtype, "device": device, "pin_memory": pin_memory, "requires_grad": requires_grad}
        return _C.zeros(indices if size is None else size, layout=_values.sparse_coo, **options)
    checks = checks_invariants if check_invariants is None else check_invariants
    parts = _as_indices(indices).long(), _as_values(values, dtype, device, pin_memory)
    return _finished(_ops.sparse_coo_tensor(*parts, size, checks, bool(is_coalesced)), requires_grad)


@_overridable
def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: _values.dtype | None = None,
    layout: _values.layout | None = None,
    device: Any = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """`sparse_csr_tensor` or `sparse_csc_tensor`, as `layout` says."""
    if layout in (_values.sparse_bsr, _values.sparse_bsc):
        raise NotImplementedError(f"Rushlight has no layout {layout}")
    if layout not in (_values.sparse_csr, _values.sparse_csc):
        raise RuntimeError(f"sparse_compressed_tensor: the layout must be sparse_csr or sparse_csc, not {layout}")
    make = _ops.sparse_csr_tensor if layout is _values.sparse_csr else _ops.sparse_csc_tensor
    checks = checks_invariants if check_invariants is None else check_invariants
    parts = _as_indices(compressed_indices), _as_indices(plain_indices), _as_values(values, dtype, device, pin_memory)
    return _finished(make(*parts, size, checks), requires_grad)


def _compressed(layout: _values.layout, parts: tuple[Any, ...], options: dict[str, Any]) -> Tensor:
    if options.pop("layout", None) not in (None, layout):
        raise RuntimeError(f"{layout._name}_tensor: the layout can only be {layout}")
    return sparse_compressed_tensor(*parts, layout=layout, **options)


@_overridable
def sparse_csr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: Sequence[int] | None = None, **options: Any
) -> Tensor:
    """A sparse matrix, or a batch of them, whose row i has the entries from `crow_indices[i]` to `crow_indices[i + 1]`.

    The options are those of `sparse_compressed_tensor`.
    """
    return _compressed(_values.sparse_csr, (crow_indices, col_indices, values, size), options)


@_overridable
def sparse_csc_tensor(
    ccol_indices: Any, row_indices: Any, values: Any, size: Sequence[int] | None = None, **options: Any
) -> Tensor:
    """Like `sparse_csr_tensor`, but a column at a time."""
    return _compressed(_values.sparse_csc, (ccol_indices, row_indices, values, size), options)


def to_sparse(t: Tensor, sparse_dim: int | None, layout: Any, blocksize: Any, dense_dim: int | None) -> Tensor:
    layout = _values.sparse_coo if layout is None else layout
    if blocksize is not None or layout in (_values.sparse_bsr, _values.sparse_bsc):
        raise NotImplementedError("to_sparse: Rushlight has no layouts with blocks")
    if layout not in PARTS:
        raise RuntimeError(f"to_sparse: {layout} is not a sparse layout")
    if sparse_dim is not None and (dense_dim is not None or layout is not _values.sparse_coo):
        raise TypeError("to_sparse: sparse_dim goes with no other argument")
    return getattr(t, f"to_{layout._name}")(dense_dim if sparse_dim is None else t.dim() - sparse_dim)


# ---- Printing


def _describe_part(name: str, part: Tensor) -> str:
    """As the part prints, but with no dtype, which is said once for the whole tensor."""
    text = repr(part)
    end = text.rindex("]") + 1 if part.dim() else len(text) - 1
    size = "" if part.numel() else f", size={tuple(part.shape)}"
    return f"{name}={text[:end]}{size})".replace("\n ", "\n " + " " * (len("tensor(") + len(name) + 1))


def describe(t: Tensor) -> str:
    parts = zip(PARTS[t.layout], parts_of(t), strict=True)
    text = "tensor(" + ",\n       ".join(_describe_part(name.lstrip("_"), part) for name, part in parts)
    notes = [f"size={tuple(t.shape)}", f"nnz={t._nnz()}"]
    default = _C.get_default_dtype()
    if t.dtype not in (default, _C.int64, _C.bool, _C.promote_types(default, _C.complex64)):
        notes.append(f"dtype={t.dtype}")
    notes.append(f"layout={t.layout}")
    if t.requires_grad:
        notes.append(f"grad_fn=<{t.grad_fn.name()}>" if t.grad_fn else "requires_grad=True")
    for note in notes:
        is_full = len(text) - text.rindex("\n") + len(note) + 3 > 80
        text += f",\n       {note}" if is_full or (t.is_sparse and note is notes[0]) else f", {note}"
    return text + ")"


# ---- Copying and storing


def fields_of(t: Tensor) -> tuple[_values.layout, tuple[Any, ...]]:
    """The arguments of `_utils._rebuild_sparse_tensor`, which are PyTorch's."""
    flag = [t.is_coalesced()] if t.is_sparse else []
    return t.layout, (*parts_of(t), t.shape, *flag)


def rebuild(layout: _values.layout, data: tuple[Any, ...]) -> Tensor:
    """The indices are checked when they are first used, since a file's tensors may not have been read yet."""
    if layout is _values.sparse_coo:
        indices, values, size, *flag = data
        return _ops.sparse_coo_tensor(indices, values.detach(), size, False, any(flag))
    offsets, indices, values, size = data
    return sparse_compressed_tensor(offsets, indices, values.detach(), size, layout=layout, check_invariants=False)
