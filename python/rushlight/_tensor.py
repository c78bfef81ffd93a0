"""The parts of Tensor that are about Python and not about numbers: copying, pickling, formatting and old spellings."""

from __future__ import annotations

import sys

from . import _C, _lacking, _loading, _values
from ._C import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

PICKLE_VERSION = 2  # which added strides; a contiguous tensor is still written as 1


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
_tensor_type("ComplexFloatTensor", _C.complex64)
_tensor_type("ComplexDoubleTensor", _C.complex128)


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


def _copy_values(t: Tensor, memo: dict[int, Any]) -> Tensor:
    """Within one deepcopy, tensors that share a storage get copies that share one."""
    import copy

    from ._storage import UntypedStorage

    if _C._in_transform() or t.is_conj() or t.is_neg():
        return t.clone()
    storage = UntypedStorage._of(t)
    if id(storage) in memo or not t.is_contiguous() or t.nbytes != len(storage):
        return copy.deepcopy(storage, memo)._tensor(t.dtype, t.storage_offset(), t.shape, t.stride())
    twin = t.clone()
    memo[id(storage)] = UntypedStorage._of(twin)
    memo.setdefault(id(memo), []).append(storage)  # where deepcopy keeps alive what it has the id of
    return twin


def lu(A: Tensor, pivot: bool = True, get_infos: bool = False, out: Any = None) -> tuple[Tensor, ...]:
    results = _C._functional.linalg_lu_factor_ex(A, pivot=pivot)[: 3 if get_infos else 2]
    return results if out is None else tuple(_C.clone(t, out=place) for t, place in zip(results, out, strict=True))


def nonzero(input: Tensor, *, as_tuple: bool = False, out: Tensor | None = None) -> Any:
    if as_tuple and out is not None:
        raise TypeError("nonzero: as_tuple=True takes no out")
    return _C.where(input) if as_tuple else _C.argwhere(input, out=out)


def _own_version(func: Any) -> Any:
    """PyTorch, if it is in the process, hands over a call of its own that meets our tensors. Our namesake takes it."""
    pytorch = sys.modules.get("torch")
    name = pytorch.overrides.resolve_name(func) if pytorch and not hasattr(pytorch, "__rushlight__") else None
    if not name:
        return func
    found: Any = sys.modules[__package__]
    for part in name.split(".")[1:]:
        found = getattr(found, part)
    return found


def _keep_class(cls: type[Tensor], func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """The default __torch_function__: the call as usual, with results of this class."""
    if not all(issubclass(cls, kind) for kind in types):
        return NotImplemented
    return _C._call_as(cls, _own_version(func), tuple(args), kwargs or {})


class _PlainTensors:
    """Within the block no __torch_function__ is called."""

    def __enter__(self) -> None:
        self.before = _C._switch_off_overrides(True)

    def __exit__(self, *exception: object) -> None:
        _C._switch_off_overrides(self.before)


class _DispatchKey:
    AutocastCPU, AutocastCUDA, AutocastXPU = "AutocastCPU", "AutocastCUDA", "AutocastXPU"


# What libraries reach for in torch._C.
vars(_C).update(
    DisableTorchFunction=_PlainTensors,
    DisableTorchFunctionSubclass=_PlainTensors,
    DispatchKey=_DispatchKey,
    DispatchKeySet=lambda key: frozenset([key]),
    Size=_values.Size,
    device=_values.device,
    dtype=_values.dtype,
    _get_tracing_state=lambda: None,
    _log_api_usage_once=lambda name: None,
)


# ---- Each function below becomes the method of its name, without the leading `tensor_`.


def tensor___reduce_ex__(self: Tensor, protocol: int) -> tuple[Any, ...]:
    plain = Tensor._make_subclass(Tensor, self)
    if not plain.is_cpu:
        from . import _utils

        layout = plain.dtype, tuple(plain.shape), plain.stride(), self.requires_grad
        return _utils._rebuild_from_type_v2, (_utils._rebuild_meta_tensor_no_storage, type(self), layout, self.__dict__)
    head = type(self), plain.dtype, list(plain.shape)
    if plain.is_contiguous():
        return _unpickle, (1, *head, _C._to_bytes(plain), self.requires_grad), self.__dict__ or None
    dense = plain.clone()
    fields = *head, _C._to_bytes(_C._storage_of(dense)), self.requires_grad, dense.stride()
    return _unpickle, (PICKLE_VERSION, *fields), self.__dict__ or None


def tensor_untyped_storage(self: Tensor) -> Any:
    from ._storage import UntypedStorage

    return UntypedStorage._of(self)


def tensor_set_(
    self: Tensor, source: Any = None, storage_offset: int = 0, size: Any = None, stride: Any = None
) -> Tensor:
    """Makes the tensor show another's memory, or a storage, which grows if it must."""
    source = self.new_empty(0) if source is None else source
    if getattr(source, "dtype", self.dtype) is not self.dtype:
        raise RuntimeError(f"set_: expected a source of {self.dtype}, not {source.dtype}")
    if size is not None or not isinstance(source, Tensor):
        owner = source if isinstance(source, Tensor) else source._vector
        size = [owner.nbytes // self.itemsize] if size is None else size
        stride = stride or _C.empty(size, device="meta").stride()
        offset = owner.storage_offset() + storage_offset
        if all(size) and len(size) == len(stride):
            last = offset + sum((length - 1) * step for length, step in zip(size, stride, strict=True))
            _C._grow_storage(owner, (last + 1) * self.itemsize)
        source = _C._tensor_over(owner, self.dtype, offset, size, stride)
    return _C._take_layout(self, source, True)


def tensor_resize_(self: Tensor, *size: Any, memory_format: Any = None) -> Tensor:
    """Keeps the storage's first elements. A storage that grows takes all of its tensors along."""
    wanted = _C.empty(*size, dtype=self.dtype, device="meta", memory_format=memory_format)
    if wanted.shape == self.shape and memory_format is None and not self.requires_grad:
        return self
    return _C._take_layout(self, wanted, False)


def tensor_resize_as_(self: Tensor, the_template: Tensor, *, memory_format: Any = None) -> Tensor:
    if memory_format is _values.preserve_format:
        like = _C.empty_like(the_template, device="meta")
        formats = _values.contiguous_format, _values.channels_last, _values.channels_last_3d
        memory_format = next((f for f in formats if like.is_contiguous(memory_format=f)), formats[0])
    return tensor_resize_(self, the_template.shape, memory_format=memory_format)


def tensor_is_set_to(self: Tensor, tensor: Tensor) -> bool:
    ours, theirs = ((_C._storage_id(t), t.storage_offset(), t.shape, t.stride()) for t in (self, tensor))
    return ours == theirs


def tensor_is_shared(self: Tensor) -> bool:
    return _C._shared_file(self) is not None


def tensor_share_memory_(self: Tensor) -> Tensor:
    """Moves the storage, with all of its tensors, to memory that other processes can write."""
    from . import _sharing

    _sharing.share(self)
    return self


def tensor_storage(self: Tensor) -> Any:
    from ._storage import TypedStorage

    return TypedStorage(wrap_storage=tensor_untyped_storage(self), dtype=self.dtype)


def tensor___copy__(self: Tensor) -> Tensor:
    twin = Tensor._make_subclass(type(self), self, self.requires_grad)
    twin.__dict__.update(self.__dict__)
    return twin


def tensor___deepcopy__(self: Tensor, memo: dict[int, Any]) -> Tensor:
    import copy

    if not self.is_leaf:
        raise RuntimeError("deepcopy: only leaf tensors can be copied, and this one has a grad_fn; detach() it first")
    values = _copy_values(Tensor._make_subclass(Tensor, self), memo)
    twin = memo[id(self)] = Tensor._make_subclass(type(self), values, self.requires_grad)
    twin.grad = copy.deepcopy(self.grad, memo)
    twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
    return twin


def tensor___format__(self: Tensor, specification: str) -> str:
    if self.ndim == 0 and type(self) is Tensor and not self.is_meta:
        return format(self.item(), specification)
    return object.__format__(self, specification)


def tensor___array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    array = self.numpy()
    if copy is False and dtype is not None and array.dtype != dtype:
        raise ValueError(f"a {self.dtype} tensor can't become an array of {dtype} without a copy")
    return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))


def tensor___array_wrap__(self: Tensor, array: Any, context: Any = None, return_scalar: bool = False) -> Tensor:
    t = _C.as_tensor(array, device="cpu")
    return t.as_subclass(type(self)) if _C._overrides(self) else t


def tensor___dlpack_device__(self: Tensor) -> tuple[int, int]:
    from .utils.dlpack import DLDeviceType

    if self.is_meta:
        raise ValueError("__dlpack_device__: DLPack has no meta device")
    return DLDeviceType.kDLCPU, 0


def tensor___contains__(self: Tensor, element: Tensor | float) -> bool:
    return bool(self.eq(element).any())


def tensor___reversed__(self: Tensor) -> Iterator[Tensor] | Tensor:
    return self.flip(0) if self.ndim else self


def tensor_type(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    if dtype is None:
        return f"torch.{_TYPES[self.dtype].__name__}"
    named = {key: kind.dtype for kind in _TYPES.values() for key in (kind, f"torch.{kind.__name__}")}
    return self.to(dtype=_C.get_default_dtype() if dtype is Tensor else named.get(dtype, dtype))


def tensor_new(self: Tensor, *arguments: Any, device: Any = None) -> Tensor:
    return _C._typed_tensor(self.dtype, arguments).to(self.device if device is None else device)


def tensor_new_tensor(self: Tensor, data: Any, *, dtype: _values.dtype | None = None, **options: Any) -> Tensor:
    made = _C.tensor(data, dtype=dtype or self.dtype, **{"device": self.device, **options})
    return Tensor._make_subclass(type(self), made, made.requires_grad) if _C._overrides(self) else made


def tensor_as_subclass(self: Tensor, cls: type[Tensor]) -> Tensor:
    return _C._as_subclass(self, cls)


def tensor__describe(self: Tensor, text: str | None) -> str:
    """The repr of a subclass, from that of a plain tensor; or of a meta tensor, for which there is none."""
    if text is None:
        notes = [f"device='{self.device}'", f"size={tuple(self.shape)}"]
        notes += [f"dtype={self.dtype}"] * (self.dtype is not _C.get_default_dtype())
        notes += [f"grad_fn=<{self.grad_fn.name()}>"] if self.grad_fn else ["requires_grad=True"] * self.requires_grad
        text = f"tensor(..., {', '.join(notes)})"
    if type(self) is Tensor or type(self).__torch_function__ is _C._disabled_torch_function_impl:
        return text
    name = type(self).__name__
    return name + text.removeprefix("tensor").replace("\n" + " " * len("tensor"), "\n" + " " * len(name))


def tensor_pin_memory(self: Tensor, device: Any = None) -> Tensor:
    """Pinning only speeds up copies to a GPU."""
    return self


def tensor_is_pinned(self: Tensor, device: Any = None) -> bool:
    return False


def tensor_get_device(self: Tensor) -> int:
    return -1


def tensor_cuda(self: Tensor, *arguments: Any, **options: Any) -> Tensor:
    return self.to("cuda")


_MEMBERS = {
    **{name.removeprefix("tensor_"): member for name, member in globals().items() if name.startswith("tensor_")},
    "lu": lu,
    "nonzero": nonzero,
    "__array_priority__": 1000,  # so that a NumPy scalar times a tensor comes here
    "__torch_function__": classmethod(_keep_class),
    **dict.fromkeys(
        (
            "is_cuda",
            "is_mps",
            "is_xpu",
            "is_xla",
            "is_mkldnn",
            "is_sparse_csr",
            "is_sparse",
            "is_quantized",
            "is_nested",
        ),
        False,
    ),
}
for _name, _member in _MEMBERS.items():
    setattr(Tensor, _name, _member)
_C._set_last_resort(_lacking.Members)
_loading.after_import("multiprocessing.reduction", "rushlight._sharing", "send_tensors_shared")
