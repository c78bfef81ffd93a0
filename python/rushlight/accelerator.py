"""The questions of torch.cuda, for any kind of GPU."""

from __future__ import annotations

from ._no_gpu import device_count, empty_cache, is_available, refuse as _refuse, synchronize

__all__ = [
    "current_accelerator",
    "current_device_index",
    "device_count",
    "empty_cache",
    "is_available",
    "set_device_index",
    "synchronize",
]

current_device_index = set_device_index = _refuse


def current_accelerator(check_available: bool = False) -> None:
    return None
