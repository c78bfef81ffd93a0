"""The block of memory behind a tensor, as checkpoints and older code see it."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from . import _C, _values
from ._C import Tensor


class _Storage:
    """Both kinds are a vector over the whole block, of bytes or of elements."""

    _owner: Tensor  # any tensor over the block, which may grow
    is_cuda = is_sparse = False

    @property
    def _vector(self) -> Tensor:
        return _C._storage_of(self._owner)

    @property
    def device(self) -> _values.device:
        """The CPU, or meta."""
        return self._owner.device

    @property
    def _cdata(self) -> int:
        return _C._storage_id(self._owner)

    def data_ptr(self) -> int:
        """The address of the first byte."""
        return self._vector.data_ptr()

    def nbytes(self) -> int:
        """The size in bytes."""
        return self._vector.nbytes

    def element_size(self) -> int:
        """The bytes in one element: 1, unless the storage is typed."""
        return self._vector.itemsize

    def size(self) -> int:
        """The number of elements."""
        return len(self._vector)

    __len__ = size

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + self.nbytes()

    def resizable(self) -> bool:
        """Whether the storage may move to larger memory."""
        return _C._is_resizable(self._owner)

    def resize_(self, size: int) -> Any:
        """Grows to `size` elements and keeps the contents. Its tensors follow. It can't shrink."""
        if size < len(self):
            raise NotImplementedError("resize_: a storage can't shrink, since its tensors would reach past its end")
        _C._grow_storage(self._owner, size * self.element_size())
        return self

    def share_memory_(self) -> Any:
        """Moves to memory that other processes can map."""
        self._owner.share_memory_()
        return self

    def is_shared(self) -> bool:
        """Whether other processes can map the memory."""
        return self._owner.is_shared()

    def tolist(self) -> list[Any]:
        """The elements as Python numbers."""
        return self._vector.tolist()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __setitem__(self, index: int | slice, value: float) -> None:
        self._vector[index] = value

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self._vector[index].item()
        if index.step not in (None, 1):
            raise RuntimeError(f"a slice of a storage must have a step of 1, not {index.step}")
        part = self._vector[index]
        return self._like(_C._part_of(part) if part.numel() and part.is_cpu else part.clone())

    def _like(self, tensor: Tensor) -> Any:
        raise NotImplementedError

    def fill_(self, value: float) -> Any:
        """Sets every element to `value`."""
        self._vector.fill_(value)
        return self

    def copy_(self, source: _Storage, non_blocking: bool | None = None) -> Any:
        """Takes the contents of a storage of the same length."""
        if len(source) != len(self):
            raise RuntimeError(f"copy_: the storages have {len(self)} and {len(source)} elements")
        self._vector.copy_(source._vector)
        return self

    def clone(self) -> Any:
        """A copy in new memory."""
        return self._like(self._vector.clone())

    def to(self, *, device: _values.device | str, non_blocking: bool = False) -> Any:
        """The storage on `device`: itself if it is there already."""
        moved = (vector := self._vector).to(device)
        return self if moved is vector else self._like(moved)

    def cpu(self) -> Any:
        """The storage on the CPU: itself if it is there already."""
        return self.to(device="cpu")

    def cuda(self, device: Any = None, non_blocking: bool = False) -> Any:
        """Raises, since Rushlight has no GPU back end."""
        return self.to(device="cuda")

    def is_pinned(self, device: Any = "cuda") -> bool:
        """False: memory is pinned only for GPUs."""
        return False

    def __repr__(self) -> str:
        return f"[torch.storage.{type(self).__name__}(device={self.device}) of size {len(self)}]"

    def _tensor(self, dtype: _values.dtype, offset: int, shape: Any, strides: Any) -> Tensor:
        return _C._tensor_over(self._owner, dtype, offset, shape, strides)


class UntypedStorage(_Storage):
    """The bytes that a tensor and its views share."""

    _live: dict[int, weakref.ref[UntypedStorage]] = {}  # a WeakValueDictionary would triple the cost of `_of`

    def __new__(cls, source: Any = 0, *, device: _values.device | str | None = None) -> UntypedStorage:
        """`source` is a number of bytes, or the bytes themselves."""
        if isinstance(source, int):
            return cls._of(_C.empty(source, dtype=_C.uint8, device=device or "cpu"))
        return cls._of(_C.tensor(list(source), dtype=_C.uint8, device=device or "cpu"))

    @classmethod
    def _of(cls, tensor: Tensor) -> UntypedStorage:
        """The one object for this tensor's storage."""
        fresh = object.__new__(cls)
        fresh._owner = _C._storage_of(tensor)
        key = _C._storage_id(fresh._owner)
        found = cls._live.setdefault(key, weakref.ref(fresh, functools.partial(cls._live.pop, key)))()
        return fresh if found is None else found

    _like = _of

    @classmethod
    def from_buffer(cls, buffer: Any, byte_order: str = "native", *, dtype: _values.dtype = _C.uint8) -> UntypedStorage:
        """A copy of a buffer that holds whole elements of `dtype`, in this machine's byte order."""
        if dtype.itemsize > 1 and byte_order not in ("native", sys.byteorder):
            raise ValueError(f"from_buffer: the byte order must be 'native' or {sys.byteorder!r}, not {byte_order!r}")
        if len(data := bytes(memoryview(buffer))) % dtype.itemsize:
            raise ValueError(f"from_buffer: {len(data)} bytes are not a whole number of {dtype} elements")
        return _from_bytes(data)

    @classmethod
    def from_file(cls, filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """Maps the file's first `nbytes`. Writes reach the file only if it is `shared`."""
        try:
            with open(filename, "a+b" if shared else "rb") as file:
                size = os.fstat(file.fileno()).st_size
                if size < nbytes and not shared:
                    raise RuntimeError(f"from_file: {filename} has {size} bytes, fewer than {nbytes}")
                if size < nbytes:
                    file.truncate(nbytes)
                return cls._of(_C._map_file(file.fileno(), nbytes, shared)) if nbytes else cls()
        except OSError as error:
            raise RuntimeError(f"from_file: can't map {filename}: {error.strerror}") from error

    def untyped(self) -> UntypedStorage:
        """The storage itself."""
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> UntypedStorage:
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (_C._to_bytes(self._vector),)


StorageBase = UntypedStorage


class _Kind(type):
    """Makes FloatStorage and its kin answer isinstance."""

    def __instancecheck__(cls, instance: object) -> bool:
        if not type.__instancecheck__(TypedStorage, instance):
            return False
        return cls is TypedStorage or getattr(instance, "dtype", None) is getattr(cls, "dtype", None)


class TypedStorage(_Storage, metaclass=_Kind):
    """A storage, seen as elements of one dtype."""

    dtype: _values.dtype

    def __init__(
        self,
        source: Any = 0,
        *,
        wrap_storage: UntypedStorage | None = None,
        dtype: _values.dtype | None = None,
        device: _values.device | str | None = None,
    ) -> None:
        self.dtype = dtype or getattr(type(self), "dtype", None) or _C.get_default_dtype()
        if wrap_storage is None:
            make: Any = _C.empty if isinstance(source, int) else _C.tensor
            wrap_storage = UntypedStorage._of(make(source, dtype=self.dtype, device=device or "cpu"))
        self._untyped_storage = wrap_storage
        self._owner = wrap_storage._owner

    @classmethod
    def from_buffer(
        cls, buffer: Any, byte_order: str = "native", *, dtype: _values.dtype | None = None
    ) -> TypedStorage:
        """A copy of a buffer, in this machine's byte order."""
        dtype = dtype or cls.dtype
        return TypedStorage(wrap_storage=UntypedStorage.from_buffer(buffer, byte_order, dtype=dtype), dtype=dtype)

    _from_buffer = from_buffer

    @property
    def _vector(self) -> Tensor:
        return self._tensor(self.dtype, 0, [len(self._untyped_storage) // self.dtype.itemsize], [1])

    def _like(self, tensor: Tensor) -> TypedStorage:
        return TypedStorage(wrap_storage=UntypedStorage._of(tensor), dtype=self.dtype)

    def untyped(self) -> UntypedStorage:
        """The same memory, as bytes."""
        return self._untyped_storage

    def __reduce__(self) -> tuple[Any, ...]:
        return _typed, (self._untyped_storage, self.dtype)


def _from_bytes(data: bytes) -> UntypedStorage:
    """Stored pickles name this function and the next."""
    vector = _C._new_storage(len(data))
    _C._write_bytes(vector, 0, data)
    return UntypedStorage._of(vector)


def _typed(storage: UntypedStorage, dtype: _values.dtype) -> TypedStorage:
    return TypedStorage(wrap_storage=storage, dtype=dtype)


# By dtype. Checkpoints name these classes.
_KINDS: dict[_values.dtype, type[TypedStorage]] = {
    getattr(_C, dtype): _Kind(
        f"{name}Storage",
        (TypedStorage,),
        {"dtype": getattr(_C, dtype), "__module__": "rushlight", "__doc__": f"A storage of {dtype}."},
    )  # type: ignore[misc]
    for name, dtype in _values._LEGACY_NAMES.items()
    if hasattr(_C, dtype)
}

for _pickled in TypedStorage, UntypedStorage, _from_bytes, _typed:
    _pickled.__module__ = "rushlight.storage"  # where pickles and checkpoints look for them
