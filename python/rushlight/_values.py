"""The small value types that describe tensors. The extension imports this module, so it can't import the extension."""

from __future__ import annotations

import _thread

TYPE_CHECKING = False  # `typing` alone would take longer to import than all of Rushlight
if TYPE_CHECKING:
    from typing import Any


class _Constant:
    """One of a fixed set of objects, each an attribute of the package."""

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class dtype(_Constant):
    """The type of a tensor's elements, such as torch.float32."""

    __slots__ = ("is_complex", "is_floating_point", "is_signed", "itemsize")
    __module__ = "rushlight"

    def __init__(self, name: str, itemsize: int, is_floating_point: int, is_signed: int, is_complex: int) -> None:
        super().__init__(name)
        self.itemsize = itemsize
        self.is_floating_point = bool(is_floating_point)
        self.is_signed = bool(is_signed)
        self.is_complex = bool(is_complex)

    def to_real(self) -> dtype:
        """The dtype of a complex number's parts. Any other dtype gives itself."""
        if not self.is_complex:
            return self
        from . import _C

        return getattr(_C, f"float{4 * self.itemsize}")

    def to_complex(self) -> dtype:
        """The complex dtype whose parts can hold this one."""
        from . import _C

        if not (self.is_floating_point or self.is_complex):
            raise RuntimeError(f"{self} has no complex counterpart")
        return {_C.float64: _C.complex128, _C.float16: _C.complex32}.get(self.to_real(), _C.complex64)


# The first word of FloatTensor, FloatStorage and their kin.
_LEGACY_NAMES = {
    "Bool": "bool", "Byte": "uint8", "Char": "int8", "Short": "int16", "Int": "int32", "Long": "int64",
    "Half": "float16", "BFloat16": "bfloat16", "Float": "float32", "Double": "float64",
    "ComplexFloat": "complex64", "ComplexDouble": "complex128",
}  # fmt: skip


class layout(_Constant):
    """How a tensor's elements are stored: by strides, or sparsely."""

    __slots__ = ()
    __module__ = "rushlight"


class memory_format(_Constant):
    """The order in which a tensor's dimensions lie in memory."""

    __slots__ = ()
    __module__ = "rushlight"


strided = layout("strided")
sparse_coo = layout("sparse_coo")
sparse_csr = layout("sparse_csr")
sparse_csc = layout("sparse_csc")
sparse_bsr = layout("sparse_bsr")
sparse_bsc = layout("sparse_bsc")
jagged = layout("jagged")
preserve_format = memory_format("preserve_format")
contiguous_format = memory_format("contiguous_format")
legacy_contiguous_format = contiguous_format
channels_last = memory_format("channels_last")
channels_last_3d = memory_format("channels_last_3d")


_DEVICE_TYPES = "cpu", "cuda", "mps", "xpu", "meta", "xla", "hpu", "mtia"
_named_devices: dict[tuple[str, int | None], device] = {}
_USABLE: dict[object, device] = {}  # `cpu` and `meta`, by name and by themselves


class device:
    """Any of PyTorch's devices can be named, so that scripts can test for one. Only `cpu` and `meta` can be used."""

    # Equal devices are one object, so comparing and hashing run no Python, and the extension knows one by its address.
    __slots__ = ("index", "type")
    __module__ = "rushlight"
    type: str
    index: int | None

    def __new__(cls, type: str | int | device, index: int | None = None) -> device:
        if not isinstance(type, (str, device, int)):
            raise TypeError(f"device: expected a string or a device, not {type!r}")
        if index is None and type in _USABLE:
            return _USABLE[type]
        kind, colon, number = (f"cuda:{type}" if isinstance(type, int) else str(type)).partition(":")
        if kind not in _DEVICE_TYPES:  # libraries learn the types by parsing this list
            raise RuntimeError(f"device: Expected one of {', '.join(_DEVICE_TYPES)} device types, not {type!r}")
        if colon and not number.isdecimal():
            raise RuntimeError(f"device: {type!r} is not a valid device string")
        if index is not None and not hasattr(index, "__index__"):
            raise TypeError(f"device: the index must be an int, not {index!r}")
        key = kind, int(number) if colon else None if index is None else index.__index__()
        if key not in _named_devices:
            made = object.__new__(cls)
            object.__setattr__(made, "type", kind)
            object.__setattr__(made, "index", key[1])
            _named_devices.setdefault(key, made)
        return _named_devices[key]

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError(f"a device's {name} can't be changed")

    __delattr__ = __setattr__

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)

    def __enter__(self) -> device:
        """Within the block, this thread's factories put their tensors here."""
        from . import _C

        _outer_defaults.before = _C._default_to_meta(_is_meta(self)), getattr(_outer_defaults, "before", None)
        return self

    def __exit__(self, *exception: object) -> None:
        from . import _C

        was_meta, _outer_defaults.before = _outer_defaults.before
        _C._default_to_meta(was_meta)


_CPU, _META = device("cpu"), device("meta")
_USABLE.update({"cpu": _CPU, _CPU: _CPU, "meta": _META, _META: _META})
_outer_defaults = _thread._local()  # a linked list, of the `with device` blocks that the thread is in


def _require_cpu(asked: str | int | device | None) -> None:
    if asked is not None and device(asked).type != "cpu":
        raise RuntimeError(f"device '{device(asked)}' is not available: Rushlight runs on the CPU only")


def _is_meta(asked: str | int | device | None) -> bool:
    """Refuses a GPU."""
    if asked is not None and device(asked).type == "meta":
        return True
    _require_cpu(asked)
    return False
