"""From an object to its pickle and the storages that the pickle refers to."""

from __future__ import annotations

import io
import pickle
import threading
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from .. import _C, _sparse, _utils, _values
from .._C import Tensor
from .._storage import _KINDS, TypedStorage, UntypedStorage
from ..nn.parameter import Parameter
from . import _names

CHUNK_BYTES = 1 << 18  # data moves in pieces that stay in the cache
_ATOMS, _CONTAINERS = {int, float, bool, type(None)}, {str, tuple, list, dict}  # which need no look at hooks


class _State(threading.local):
    skips_data = False


state = _State()
packages: list[tuple[int, Any, Any]] = []  # see register_package
CPU_PRIORITY = 10


def _location(storage: UntypedStorage) -> str:
    return next(filter(None, (tag(storage) for priority, tag, _ in packages if priority < CPU_PRIORITY)), "cpu")


def chunks(storage: UntypedStorage) -> Iterator[bytes]:
    size = len(storage)
    for start in range(0, size, CHUNK_BYTES):
        length = min(CHUNK_BYTES, size - start)
        yield bytes(length) if state.skips_data else _C._to_bytes(storage._tensor(_C.uint8, start, [length], [1]))


def _no_hooks() -> OrderedDict[int, Any]:
    return OrderedDict()


class Writer:
    def __init__(self, root: object, pickle_module: Any, protocol: int, legacy: bool) -> None:
        self.storages: dict[int, TypedStorage] = {}  # each with the dtype that it was first seen as
        self.keys: dict[int, str] = {}
        self.protocol, self.legacy = protocol, legacy
        # Only the pickler written in Python lets a global go by another name than its own.
        base: Any = pickle._Pickler if pickle_module is pickle else pickle_module.Pickler
        writer = self

        class Pickler(base):
            def persistent_id(self, value: Any) -> Any:
                return writer._reference(value) if isinstance(value, (TypedStorage, UntypedStorage)) else None

            def reducer_override(self, value: Any) -> Any:
                reduced = writer._reduce(value)
                if reduced is NotImplemented and hasattr(base, "reducer_override"):
                    return super().reducer_override(value)
                return reduced

            def save(self, value: Any, save_persistent_id: bool = True) -> None:
                if (kind := type(value)) in _ATOMS:
                    self.dispatch[kind](self, value)
                elif known := self.memo.get(id(value)):
                    self.write(self.get(known[0]))
                elif kind in _CONTAINERS:
                    self.framer.commit_frame()
                    self.dispatch[kind](self, value)
                elif name := _names.name_of(value):
                    self.write(pickle.GLOBAL + f"{name[0]}\n{name[1]}\n".encode())
                    self.memoize(value)
                else:
                    super().save(value, save_persistent_id)

        stream = io.BytesIO()
        Pickler(stream, protocol=protocol).dump(root)
        self.pickle = stream.getvalue()

    def records(self) -> Iterator[tuple[str, TypedStorage]]:
        return ((self.keys[identity], storage) for identity, storage in self.storages.items())

    def _record(self, storage: UntypedStorage, dtype: _values.dtype) -> TypedStorage:
        if storage._cdata not in self.storages:
            self.keys[storage._cdata] = str(len(self.keys))
            whole = dtype in _KINDS and len(storage) % dtype.itemsize == 0
            self.storages[storage._cdata] = TypedStorage(wrap_storage=storage, dtype=dtype if whole else _C.uint8)
        return self.storages[storage._cdata]

    def _reference(self, value: TypedStorage | UntypedStorage) -> tuple[Any, ...]:
        typed = self._record(value.untyped(), getattr(value, "dtype", _C.uint8))
        if isinstance(value, TypedStorage) and value.dtype is not typed.dtype:
            raise RuntimeError(f"save: one storage can't be saved both as {typed.dtype} and as {value.dtype}")
        reference = "storage", _KINDS[typed.dtype], self.keys[typed._cdata], _location(typed.untyped()), len(typed)
        return (*reference, None) if self.legacy else reference

    def _reduce_data(self, t: Tensor, requires_grad: bool) -> tuple[Any, tuple[Any, ...]]:
        if t.layout is not _values.strided:
            return _utils._rebuild_sparse_tensor, _sparse.fields_of(t)
        if not t.is_cpu:
            return _utils._rebuild_meta_tensor_no_storage, (t.dtype, tuple(t.shape), t.stride(), requires_grad)
        typed = self._record(UntypedStorage._of(t), t.dtype)
        fields = typed, t.storage_offset(), tuple(t.shape), t.stride(), requires_grad, _no_hooks()
        signs = [_utils._signs_of(t)] if t.is_conj() or t.is_neg() else []
        if typed.dtype is t.dtype:
            return _utils._rebuild_tensor_v2, (*fields, *signs)
        return _utils._rebuild_tensor_v3, (*fields, t.dtype, *signs)

    def _reduce(self, value: Any) -> Any:
        if isinstance(value, _values.layout):
            return _names._get_layout, (str(value),)
        if isinstance(value, _C.Size):
            return _C.Size, (tuple(value),)
        if owner := _names.owner_of(value):  # or pickle might spell the class's name itself
            return getattr, (owner, value.__name__)
        if not isinstance(value, Tensor) or type(value).__reduce_ex__ is not Tensor.__reduce_ex__:
            return NotImplemented
        if _C._is_hollow(value):
            return _utils._reduce_wrapper(value)
        state = _utils._get_state(value)
        if type(value) is Parameter:
            fields = value.data, value.requires_grad, _no_hooks()
            if state:
                return _utils._rebuild_parameter_with_state, (*fields, state)
            return _utils._rebuild_parameter, fields
        with _C.DisableTorchFunction():  # a lazy parameter would refuse to tell its layout
            rebuild, arguments = self._reduce_data(value, value.requires_grad)
        if type(value) is Tensor and not state:
            return rebuild, arguments
        return _utils._rebuild_from_type_v2, (rebuild, type(value), arguments, state)
