from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C
from .._C import Tensor
from .._limits import finfo

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]

euler_constant = 0.5772156649015329
_LOG_ROOT_TWO_PI = math.log(math.tau) / 2


def _same_shape(a: Sequence[int], b: Sequence[int]) -> bool:
    """Tuples compare their items before their lengths, which under export would guard on unrelated sizes."""
    return len(a) == len(b) and a == b


def broadcast_all(*values: Any) -> Sequence[Tensor]:
    """Numbers take the dtype of the first tensor."""
    for value in values:
        if not isinstance(value, Tensor) or not _same_shape(value.shape, values[0].shape):
            break
    else:
        return values
    from numbers import Number

    if not all(isinstance(value, Tensor | Number) for value in values):
        raise ValueError(f"parameters must be tensors or numbers, not {[type(value).__name__ for value in values]}")
    dtype = next((value.dtype for value in values if isinstance(value, Tensor)), _C.get_default_dtype())
    return _C.broadcast_tensors(*[v if isinstance(v, Tensor) else _C.tensor(v, dtype=dtype) for v in values])


def _broadcast_shapes(*shapes: Sequence[int]) -> Any:
    return _C.broadcast_tensors(*[_C.empty(()).expand(shape) for shape in shapes])[0].shape


def _standard_normal(shape: Sequence[int], dtype: Any, device: Any = None) -> Tensor:
    return _C.randn(shape, dtype=dtype, device=device)


def _sum_rightmost(value: Any, dim: int) -> Any:
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


def _cholesky(matrix: Tensor) -> Tensor:
    from ..linalg import cholesky

    return cholesky(matrix)


def _solve(tril: Tensor, columns: Tensor) -> Tensor:
    from ..linalg import solve_triangular

    return solve_triangular(tril, columns, upper=False)


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps probabilities a rounding error away from 0 and 1."""
    eps = finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """The sigmoid if `is_binary`, and otherwise the softmax of the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The log odds if `is_binary`, and otherwise the log."""
    p = clamp_probs(probs)
    return p.log() - (-p).log1p() if is_binary else p.log()


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements on and below a diagonal, row by row."""
    size = mat.size(-1)
    if not -size <= diag < size:
        raise ValueError(f"a matrix of size {size} has no diagonal {diag}")
    rows, columns = _C.tril_indices(size, size, diag)
    return mat[..., rows, columns]


def _triangle_size(count: int, diag: int) -> int:
    """Of the matrix that has this many elements on and below a diagonal."""
    above = max(diag, 0)
    size = (math.isqrt(8 * (count + above * (above + 1)) + 1) - 1) // 2 - diag
    if (size + diag) * (size + diag + 1) // 2 - above * (above + 1) != count:
        raise ValueError(f"no square matrix has {count} elements on and below its diagonal {diag}")
    return size


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of tril_matrix_to_vec, with zeros above."""
    size = _triangle_size(vec.size(-1), diag)
    rows, columns = _C.tril_indices(size, size, diag)
    flat = vec.new_zeros((*vec.shape[:-1], size * size)).index_copy(-1, rows * size + columns, vec)
    return flat.unflatten(-1, (size, size))


class lazy_property:
    """Computed on first use, and always with its graph, since a later use may need one."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped, self.__doc__ = wrapped, wrapped.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with _C.enable_grad():
            value = vars(instance)[self.wrapped.__name__] = self.wrapped(instance)
        return value
