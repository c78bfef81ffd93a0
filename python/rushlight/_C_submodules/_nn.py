"""torch._C._nn: the functions of nn.functional under their other name, and the parser of the arguments of `to`."""

from __future__ import annotations

import sys
from typing import Any

from .. import _C, _loading, _values


def _parse_to(
    *args: Any, memory_format: Any = None, non_blocking: bool = False, **kwargs: Any
) -> tuple[_values.device | None, _values.dtype | None, bool, _values.memory_format | None]:
    """(device, dtype, non_blocking, memory_format), with None for what is not asked for."""
    if unknown := kwargs.keys() - {"device", "dtype", "tensor"}:
        raise TypeError(f"to: unexpected arguments {sorted(unknown)}")
    device = dtype = None
    for value in (*args, *kwargs.values()):
        if isinstance(value, _C.Tensor):
            device, dtype = value.device, value.dtype
        elif isinstance(value, bool):
            non_blocking = value
        elif isinstance(value, (_values.dtype, type)):
            dtype = value if isinstance(value, _values.dtype) else _C.empty(0, dtype=value).dtype  # type: ignore[call-overload]
        elif value is not None:
            device = _values.device(value)
    return device, dtype, non_blocking, memory_format


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not hasattr(functional := sys.modules["rushlight"].nn.functional, name):
        raise _loading.lacking(f"torch._C._nn.{name}")
    return getattr(functional, name)
