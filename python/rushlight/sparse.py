"""Functions for sparse tensors. A gradient for one has its pattern."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import _C, _sparse, _values
from ._C import Tensor as Tensor, _functional as _ops, _overridable
from ._tensor import _TYPES

__all__ = ["addmm", "check_sparse_tensor_invariants", "log_softmax", "mm", "sampled_addmm", "softmax", "spdiags", "sum"]


@_overridable
def mm(mat1: Tensor, mat2: Tensor, reduce: str = "sum") -> Tensor:
    """The product of a sparse matrix and another, which is sparse if both are.

    With `reduce` as "mean", "amax" or "amin", that takes the place of the sum over each row's stored entries.
    """
    return _ops.sparse_mm(mat1, mat2, reduce)


@_overridable
def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: complex = 1, alpha: complex = 1) -> Tensor:
    """`beta * mat + alpha * mm(mat1, mat2)`."""
    return _ops.sparse_addmm(mat, mat1, mat2, beta=_unless_one(beta), alpha=_unless_one(alpha))


@_overridable
def sampled_addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: complex = 1, alpha: complex = 1, out: Tensor | None = None
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`, computed only where the sparse `input` has entries."""
    return _ops.sampled_addmm(input, mat1, mat2, beta=_unless_one(beta), alpha=_unless_one(alpha), out=out)


def _unless_one(factor: Any) -> Any:
    return None if isinstance(factor, (int, float)) and factor == 1 else factor


@_overridable
def sum(input: Tensor, dim: int | Sequence[int] | None = None, dtype: _values.dtype | None = None) -> Tensor:
    """The sum over some dimensions, or all. It is dense if no sparse dimension is left."""
    return _ops.sparse_sum(input, dim, dtype)


@_overridable
def softmax(input: Tensor, dim: int, dtype: _values.dtype | None = None) -> Tensor:
    """Softmax over the stored entries along a dimension. The others count as minus infinity."""
    return _ops.sparse_softmax(input, dim, dtype=dtype)


@_overridable
def log_softmax(input: Tensor, dim: int, dtype: _values.dtype | None = None) -> Tensor:
    """The logarithm of `softmax` at the stored entries."""
    return _ops.sparse_log_softmax(input, dim, dtype=dtype)


@_overridable
def spdiags(diagonals: Tensor, offsets: Tensor, shape: Sequence[int], layout: _values.layout | None = None) -> Tensor:
    """A sparse matrix that has `diagonals[i, j]` in column j of the diagonal `offsets[i]`."""
    return _ops.spdiags(diagonals, offsets, shape).to_sparse(layout=layout)


class check_sparse_tensor_invariants:
    """Makes the factories check at once that indices are in range and, where a layout says so, sorted.

    It is a context manager or a decorator. Without it, indices out of range raise when an op first needs them.
    """

    def __init__(self, enable: bool = True) -> None:
        self.state = enable
        self._before: list[bool] = []

    @staticmethod
    def is_enabled() -> bool:
        """Whether the factories check by default."""
        return _sparse.checks_invariants

    @staticmethod
    def enable() -> None:
        """For the whole process."""
        _sparse.checks_invariants = True

    @staticmethod
    def disable() -> None:
        """For the whole process."""
        _sparse.checks_invariants = False

    def __enter__(self) -> None:
        self._before.append(_sparse.checks_invariants)
        _sparse.checks_invariants = self.state

    def __exit__(self, *exception: object) -> None:
        _sparse.checks_invariants = self._before.pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return checked


class _SparseTensorType(type):
    """FloatTensor and its kin: constructors of COO tensors that also answer isinstance."""

    dtype: _values.dtype

    def __call__(cls, *arguments: Any, device: Any = None) -> Tensor:
        has_parts = bool(arguments) and isinstance(arguments[0], Tensor)
        sizes = arguments[0] if len(arguments) == 1 and not isinstance(arguments[0], int) else arguments or (0,)
        return _sparse.sparse_coo_tensor(*(arguments if has_parts else [sizes]), dtype=cls.dtype, device=device)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.is_sparse and instance.dtype is cls.dtype


def _tensor_type(dtype: _values.dtype) -> _SparseTensorType:
    return _SparseTensorType(_TYPES[dtype].__name__, (), {"dtype": dtype, "__module__": "torch.sparse"})


ByteTensor, CharTensor, ShortTensor = map(_tensor_type, (_C.uint8, _C.int8, _C.int16))
IntTensor, LongTensor = map(_tensor_type, (_C.int32, _C.int64))
HalfTensor, BFloat16Tensor = map(_tensor_type, (_C.float16, _C.bfloat16))
FloatTensor, DoubleTensor = map(_tensor_type, (_C.float32, _C.float64))
