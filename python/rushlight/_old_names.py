"""Old and internal spellings of what other functions do. They load on first use."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from typing import Any

from . import _C, _storage, _values
from ._C import Tensor, _functional as _ops, _overridable

has_lapack = True
dsmm = spmm = _C.mm
_grouped_mm = _ops.grouped_mm
Storage = _storage._KINDS[_C.float32]


def _cast_to(dtype: _values.dtype) -> Callable[..., Tensor]:
    return lambda input, non_blocking=False: input.to(dtype)


_cast_Byte, _cast_Char, _cast_Short, _cast_Int, _cast_Long = map(
    _cast_to, [_C.uint8, _C.int8, _C.int16, _C.int32, _C.int64]
)
_cast_Half, _cast_Float, _cast_Double = map(_cast_to, [_C.float16, _C.float32, _C.float64])


def _has_compatible_shallow_copy_type(input: Tensor, other: Tensor) -> bool:
    """Whether `input.data = other` may be asked for."""
    return (input.layout, input.device) == (other.layout, other.device)


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    from .nn.utils._reparametrize import scaled_direction

    return scaled_direction(g, v, dim)


@_overridable
def chain_matmul(*matrices: Any, out: Tensor | None = None) -> Tensor:
    """The product of the matrices, as linalg.multi_dot computes it."""
    if not matrices or any(matrix.ndim != 2 for matrix in matrices):
        raise RuntimeError("chain_matmul: it needs at least one tensor, and each must be a matrix")
    return _ops.linalg_multi_dot(matrices, out=out) if len(matrices) > 1 else _C.clone(matrices[0], out=out)


def range(start: float, end: float, step: float = 1, *, dtype: _values.dtype | None = None, **options: Any) -> Tensor:
    """As arange, but it includes `end`, and is floating point by default."""
    if not step or not 0 <= (end - start) / step < math.inf:
        raise RuntimeError(f"range: steps of {step} don't lead from {start} to {end}")
    dtype = dtype or getattr(options.get("out"), "dtype", _C.get_default_dtype())
    return _C.arange(start, start + (math.floor((end - start) / step) + 0.5) * step, step, dtype=dtype, **options)


def empty_permuted(size: Sequence[int], physical_layout: Sequence[int], **options: Any) -> Tensor:
    """An uninitialised tensor whose dimensions lie in memory in this order, outermost first."""
    if sorted(physical_layout) != [dim for dim, _ in enumerate(size)]:
        raise RuntimeError(f"empty_permuted: {physical_layout} is not an order of {len(size)} dimensions")
    steps = _C.empty([size[dim] for dim in physical_layout], device="meta").stride()
    return _C.empty_strided(size, [step for _, step in sorted(zip(physical_layout, steps, strict=True))], **options)


def from_file(
    filename: str | os.PathLike[str],
    shared: bool | None = None,
    size: int = 0,
    *,
    dtype: _values.dtype | None = None,
    device: Any = None,
) -> Tensor:
    """A vector over the first `size` elements of a mapped file. Writes reach the file only if it is `shared`."""
    _values._require_cpu(device)
    dtype = dtype or _C.get_default_dtype()
    return _storage.UntypedStorage.from_file(filename, bool(shared), size * dtype.itemsize)._tensor(
        dtype, 0, [size], [1]
    )


def typename(obj: Any) -> str:
    """A tensor's `type()`, or else the full name of a function, a class, or an object's class."""
    if isinstance(obj, Tensor):
        return obj.type()
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    module = getattr(named, "__module__", None) or "builtins"
    top, dot, rest = module.partition(".")
    return (
        named.__qualname__
        if top == "builtins"
        else f"{'torch' if top == 'rushlight' else top}{dot}{rest}.{named.__qualname__}"
    )


def _shape_as_tensor(input: Tensor) -> Tensor:
    return _C.tensor(input.shape, dtype=_C.int64)


def _assert_async(input: Tensor, assert_msg: str = "a tensor that must be nonzero is zero") -> None:
    if not input.is_meta and not input:
        raise RuntimeError(assert_msg)


def _softmax_backward_data(grad_output: Tensor, output: Tensor, dim: int, input_dtype: _values.dtype) -> Tensor:
    return (output * (grad_output - (grad_output * output).sum(dim, keepdim=True))).to(input_dtype)


def _log_softmax_backward_data(grad_output: Tensor, output: Tensor, dim: int, input_dtype: _values.dtype) -> Tensor:
    return (grad_output - output.exp() * grad_output.sum(dim, keepdim=True)).to(input_dtype)


def get_device(input: Tensor) -> int:
    """-1, as for every tensor that is not on a GPU."""
    return input.get_device()  # type: ignore[attr-defined]


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """As autograd.set_detect_anomaly."""
    _C._set_anomaly_mode(enabled and check_nan)


def frobenius_norm(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The root of the sum of squared magnitudes."""
    return _ops.linalg_vector_norm(input, 2, dim, keepdim)


def nuclear_norm(input: Tensor, dim: Sequence[int] = (-2, -1), keepdim: bool = False) -> Tensor:
    """The sum of the singular values."""
    return _ops.linalg_matrix_norm(input, "nuc", dim, keepdim)


@_overridable
def fake_quantize_per_tensor_affine(
    input: Tensor, scale: Any, zero_point: Any, quant_min: int, quant_max: int
) -> Tensor:
    """Rounds to the values (level - zero_point) * scale. The gradient passes through where no level was clamped."""
    if quant_min > quant_max:
        raise RuntimeError(f"fake_quantize: quant_min {quant_min} is above quant_max {quant_max}")
    with _C.no_grad():
        level = (input * (1 / scale)).round() + zero_point
        kept = level.clamp(quant_min, quant_max)
        rounded = ((kept - zero_point) * scale).to(input.dtype)
    return rounded + (input - input.detach()).where(level == kept, 0)


@_overridable
def fake_quantize_per_channel_affine(
    input: Tensor, scale: Tensor, zero_point: Tensor, axis: int, quant_min: int, quant_max: int
) -> Tensor:
    """fake_quantize_per_tensor_affine, with a scale and a zero point for each slice along `axis`."""
    if not scale.shape == zero_point.shape == (input.size(axis),):
        raise RuntimeError(f"fake_quantize: each of {input.size(axis)} channels needs a scale and a zero point")
    return fake_quantize_per_tensor_affine(input.movedim(axis, -1), scale, zero_point, quant_min, quant_max).movedim(
        -1, axis
    )
