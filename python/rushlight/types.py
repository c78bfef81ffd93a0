"""Names for annotations."""

from os import PathLike as _PathLike
from typing import IO as _IO

from . import _C, _storage, _values
from ._C import Size as Size

Number = int | float | bool
Device = _values.device | str | int | None
FileLike = str | _PathLike[str] | _IO[bytes]
Storage = _storage.UntypedStorage | _storage.TypedStorage

_bool, _float, _int = bool, float, int
_TensorOrTensors = _C.Tensor | list[_C.Tensor] | tuple[_C.Tensor, ...]
_device, _dtype = _values.device, _values.dtype
_size = tuple[int, ...] | list[int]
