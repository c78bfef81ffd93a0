"""Names for annotations."""

from . import _values
from ._values import Size as Size

Number = int | float | bool
Device = _values.device | str | int | None

_device, _dtype = _values.device, _values.dtype
_size = tuple[int, ...] | list[int]
