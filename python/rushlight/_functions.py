"""Top-level functions whose arguments or results take more forms than an op's signature can say."""

from __future__ import annotations

from ._C import Tensor, _functional as _ops

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

__all__ = ["einsum", "tensordot"]

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def _spell(sublist: Iterable[Any]) -> str:
    def letter(subscript: Any) -> str:
        if subscript is ...:
            return "..."
        if not 0 <= subscript < len(_LETTERS):
            raise ValueError(f"einsum: the subscript {subscript} is not in the range [0, {len(_LETTERS)})")
        return _LETTERS[int(subscript)]

    return "".join(map(letter, sublist))


def einsum(*args: Any) -> Tensor:
    """einsum(equation, *operands), or einsum(operand, sublist, operand, sublist, ..., [sublist of the result])."""
    if len(args) < 2:
        raise ValueError("einsum: needs an equation and an operand, or an operand and its list of subscripts")
    if isinstance(args[0], Tensor):
        result = "->" + _spell(args[-1]) if len(args) % 2 else ""
        return _ops.einsum(",".join(map(_spell, args[1::2])) + result, args[:-1:2])
    return _ops.einsum(args[0], args[1] if len(args) == 2 and isinstance(args[1], (list, tuple)) else args[1:])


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
