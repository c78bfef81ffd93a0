"""FloatTensor and its kin, and the functions on tensors that stored pickles look for in this module."""

from __future__ import annotations

import sys

from . import _C, _values
from ._C import Tensor, _overridable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PICKLE_VERSION = 2  # which added strides; a contiguous tensor is still written as 1
SPARSE_PICKLE_VERSION = 1


class _TensorType(type):
    """FloatTensor and its kin: constructors that also answer isinstance."""

    dtype: _values.dtype

    def __call__(cls, *arguments: Any) -> Tensor:
        return _C._typed_tensor(cls.dtype, arguments)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype and instance.layout is _values.strided


def _tensor_type(name: str, dtype: _values.dtype) -> _TensorType:
    _TYPES[dtype] = _TensorType(
        name, (), {"dtype": dtype, "__module__": "torch", "__doc__": f"Makes tensors of {dtype}."}
    )
    return _TYPES[dtype]


_TYPES: dict[_values.dtype, _TensorType] = {}
BoolTensor = _tensor_type("BoolTensor", _C.bool)
ByteTensor = _tensor_type("ByteTensor", _C.uint8)
CharTensor = _tensor_type("CharTensor", _C.int8)
ShortTensor = _tensor_type("ShortTensor", _C.int16)
IntTensor = _tensor_type("IntTensor", _C.int32)
LongTensor = _tensor_type("LongTensor", _C.int64)
HalfTensor = _tensor_type("HalfTensor", _C.float16)
BFloat16Tensor = _tensor_type("BFloat16Tensor", _C.bfloat16)
FloatTensor = _tensor_type("FloatTensor", _C.float32)
DoubleTensor = _tensor_type("DoubleTensor", _C.float64)
_tensor_type("ComplexFloatTensor", _C.complex64)
_tensor_type("ComplexDoubleTensor", _C.complex128)
_tensor_type("ComplexHalfTensor", _C.complex32)
for _name in "UInt16 UInt32 UInt64 Float8_e4m3fn Float8_e5m2 Float8_e4m3fnuz Float8_e5m2fnuz Float8_e8m0fnu".split():
    _tensor_type(f"{_name}Tensor", getattr(_C, _name.lower()))


def _unpickle(
    version: int,
    cls: type[Tensor],
    dtype: _values.dtype,
    shape: list[int],
    data: bytes,
    requires_grad: bool,
    strides: tuple[int, ...] | None = None,
) -> Tensor:
    """Stored pickles name this function, so it can never move."""
    if version > PICKLE_VERSION:
        raise RuntimeError(f"this tensor was pickled in format {version}, by a newer Rushlight")
    memory = _C._new_storage(len(data))
    _C._write_bytes(memory, 0, data)
    if strides is None:
        values = _C._tensor_over(memory, dtype, 0, [len(data) // dtype.itemsize], [1]).view(shape)
    else:
        values = _C._tensor_over(memory, dtype, 0, shape, strides)
    return Tensor._make_subclass(cls, values, requires_grad)


def _rebuild_from_type_v2(func: Any, new_type: type[Tensor], args: Any, state: Any) -> Tensor:
    """PyTorch's checkpoints name it here, so unpicklers of a library's own do too."""
    from . import _utils

    return _utils._rebuild_from_type_v2(func, new_type, args, state)


def _unpickle_sparse(version: int, cls: type[Tensor], requires_grad: bool, layout: _values.layout, data: Any) -> Tensor:
    """Stored pickles name this function too."""
    from . import _sparse

    if version > SPARSE_PICKLE_VERSION:
        raise RuntimeError(f"this sparse tensor was pickled in format {version}, by a newer Rushlight")
    return Tensor._make_subclass(cls, _sparse.rebuild(layout, data), requires_grad)


@_overridable
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False, out: Any = None) -> tuple[Tensor, ...]:
    """The packed LU factors and the pivots, as linalg.lu_factor gives them."""
    results = _C._functional.linalg_lu_factor_ex(A, pivot=pivot)[: 3 if get_infos else 2]
    return results if out is None else tuple(_C.clone(t, out=place) for t, place in zip(results, out, strict=True))


@_overridable
def nonzero(input: Tensor, *, as_tuple: bool = False, out: Tensor | None = None) -> Any:
    """The indices of the elements that are not zero: a row for each, or with `as_tuple` a vector for each dimension."""
    if as_tuple and out is not None:
        raise TypeError("nonzero: as_tuple=True takes no out")
    return _C.where(input) if as_tuple else _C.argwhere(input, out=out)


class _NoSubclassOverrides:
    """Within the block no argument's __torch_function__ is called."""

    _LEVEL = 1

    def __enter__(self) -> None:
        self.before = _C._switch_off_overrides(max(self._LEVEL, _C._switch_off_overrides(None)))

    def __exit__(self, *exception: object) -> None:
        _C._switch_off_overrides(self.before)


class _NoOverrides(_NoSubclassOverrides):
    """Within the block no __torch_function__ is called, not even a mode's."""

    _LEVEL = 2


# What libraries reach for in torch._C.
vars(_C).update(
    DisableTorchFunction=_NoOverrides,
    DisableTorchFunctionSubclass=_NoSubclassOverrides,
    _is_torch_function_enabled=lambda: not _C._switch_off_overrides(None),
    _is_torch_function_mode_enabled=lambda: _C._has_torch_function_variadic(),
    _len_torch_function_stack=lambda: len(_C._function_modes()),
    _are_functorch_transforms_active=_C._in_transform,
    _is_any_autocast_enabled=lambda: _C._get_autocast() is not None,
    _infer_size=lambda a, b: sys.modules["rushlight"].broadcast_shapes(a, b),
    _TensorBase=Tensor,
    _VariableFunctions=sys.modules["rushlight"],
    device=_values.device,
    dtype=_values.dtype,
)


class _NoDispatch:
    """Within the block no __torch_dispatch__ is called, of a mode or of a subclass."""

    def __enter__(self) -> None:
        self.before = _C._suspend_dispatch(True)

    def __exit__(self, *exception: object) -> None:
        _C._suspend_dispatch(self.before)


def _count_dispatch_modes() -> int:
    dispatch = sys.modules.get("rushlight._aten.dispatch")
    return len(dispatch.modes()) if dispatch else 0


vars(_C).update(_get_default_device=lambda: "cpu")  # that of the default tensor type, which is never meta
vars(_C).update(_DisableTorchDispatch=_NoDispatch, _len_torch_dispatch_stack=_count_dispatch_modes)
