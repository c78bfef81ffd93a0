"""The parts of Tensor that are about Python and not about numbers: copying, pickling, formatting and old spellings."""

from __future__ import annotations

from . import _C, _values
from ._C import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

PICKLE_VERSION = 1


class _TensorType(type):
    """FloatTensor and its kin: constructors that also answer isinstance."""

    dtype: _values.dtype

    def __call__(cls, *arguments: Any) -> Tensor:
        return _C._typed_tensor(cls.dtype, arguments)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype


def _tensor_type(name: str, dtype: _values.dtype) -> _TensorType:
    _TYPES[dtype] = _TensorType(name, (), {"dtype": dtype, "__module__": "torch"})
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


def _unpickle(
    version: int, cls: type[Tensor], dtype: _values.dtype, shape: list[int], data: bytes, requires_grad: bool
) -> Tensor:
    """Stored pickles name this function, so it can never move."""
    if version > PICKLE_VERSION:
        raise RuntimeError(f"this tensor was pickled in format {version}, by a newer Rushlight")
    values = _C.frombuffer(bytearray(data), dtype=dtype).clone() if data else _C.empty(0, dtype=dtype)
    return Tensor._make_subclass(cls, values.view(shape), requires_grad)


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    return _C.where(input) if as_tuple else _C.argwhere(input)


# ---- Each function below becomes the method of its name, without the leading `tensor_`.


def tensor___reduce_ex__(self: Tensor, protocol: int) -> tuple[Any, ...]:
    if not self.is_leaf:
        raise RuntimeError("a tensor with a grad_fn can't be pickled; detach() it first")
    data = self.detach().clone(memory_format=_values.contiguous_format).as_strided([self.numel()], [1])
    fields = type(self), self.dtype, list(self.shape), data.view(_C.uint8).numpy().tobytes(), self.requires_grad
    return _unpickle, (PICKLE_VERSION, *fields), self.__dict__ or None


def tensor___copy__(self: Tensor) -> Tensor:
    twin = Tensor._make_subclass(type(self), self, self.requires_grad)
    twin.__dict__.update(self.__dict__)
    return twin


def tensor___deepcopy__(self: Tensor, memo: dict[int, Any]) -> Tensor:
    import copy

    if not self.is_leaf:
        raise RuntimeError("deepcopy: only leaf tensors can be copied, and this one has a grad_fn; detach() it first")
    twin = memo[id(self)] = Tensor._make_subclass(type(self), self.detach().clone(), self.requires_grad)
    twin.grad = copy.deepcopy(self.grad, memo)
    twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
    return twin


def tensor___format__(self: Tensor, specification: str) -> str:
    if self.ndim == 0 and type(self) is Tensor:
        return format(self.item(), specification)
    return object.__format__(self, specification)


def tensor___array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    array = self.numpy()
    if copy is False and dtype is not None and array.dtype != dtype:
        raise ValueError(f"a {self.dtype} tensor can't become an array of {dtype} without a copy")
    return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))


def tensor___array_wrap__(self: Tensor, array: Any, context: Any = None, return_scalar: bool = False) -> Tensor:
    return _C.as_tensor(array)


def tensor___dlpack_device__(self: Tensor) -> tuple[int, int]:
    return 1, 0  # DLPack's number for the CPU


def tensor___contains__(self: Tensor, element: Tensor | float) -> bool:
    return bool(self.eq(element).any())


def tensor___reversed__(self: Tensor) -> Iterator[Tensor] | Tensor:
    return self.flip(0) if self.ndim else self


def tensor_type(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    if dtype is None:
        return f"torch.{_TYPES[self.dtype].__name__}"
    named = {key: kind.dtype for kind in _TYPES.values() for key in (kind, f"torch.{kind.__name__}")}
    return self.to(dtype=_C.get_default_dtype() if dtype is Tensor else named.get(dtype, dtype))


def tensor_new(self: Tensor, *arguments: Any) -> Tensor:
    return _C._typed_tensor(self.dtype, arguments)


def tensor_new_tensor(self: Tensor, data: Any, *, dtype: _values.dtype | None = None, **options: Any) -> Tensor:
    return _C.tensor(data, dtype=dtype or self.dtype, **options)


def tensor_is_complex(self: Tensor) -> bool:
    return self.dtype.is_complex


def tensor_resolve_conj(self: Tensor) -> Tensor:
    return self  # a real tensor is its own conjugate


def tensor_cuda(self: Tensor, *arguments: Any, **options: Any) -> Tensor:
    return self.to("cuda")


_MEMBERS = {
    **{name.removeprefix("tensor_"): member for name, member in globals().items() if name.startswith("tensor_")},
    "nonzero": nonzero,
    "__array_priority__": 1000,  # so that array * tensor comes here
    "is_cpu": True,
    **dict.fromkeys(("is_cuda", "is_mps", "is_xpu", "is_meta", "is_sparse", "is_quantized", "is_nested"), False),
}
for _name, _member in _MEMBERS.items():
    setattr(Tensor, _name, _member)
