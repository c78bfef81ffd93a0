"""What scripts ask before they choose a device. There is no GPU back end."""

from __future__ import annotations

import contextlib
from typing import Any

from .. import _no_gpu, _values
from .._no_gpu import (
    device_count as device_count,
    empty_cache as empty_cache,
    is_available as is_available,
    manual_seed as manual_seed,
    synchronize as synchronize,
)

manual_seed_all, ipc_collect = manual_seed, empty_cache
is_initialized = is_current_stream_capturing = is_tf32_supported = is_available
memory_allocated = max_memory_allocated = memory_reserved = max_memory_reserved = _no_gpu.bytes_used
reset_peak_memory_stats = reset_max_memory_allocated = _no_gpu.reset_statistics
current_device = current_stream = default_stream = init = _no_gpu.refuse
get_device_capability = get_device_name = get_device_properties = get_rng_state = mem_get_info = _no_gpu.refuse


class OutOfMemoryError(RuntimeError):
    """Never raised. Scripts name it in `except`."""


class _OnGpu:
    """A class that annotations and isinstance can name, with no instances."""

    is_cuda = True

    def __init__(self, *arguments: Any, **options: Any) -> None:
        _no_gpu.refuse()


class CUDAGraph(_OnGpu): ...


class graph(_OnGpu): ...


class Event(_OnGpu): ...


class Stream(_OnGpu): ...


globals().update({f"{kind}Tensor": type(f"{kind}Tensor", (_OnGpu,), {}) for kind in _values._LEGACY_NAMES})


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return False


def set_device(device: Any) -> None:
    """A negative index selects nothing."""
    if not (isinstance(device, int) and device < 0):
        _no_gpu.refuse()


def device(device: Any) -> contextlib.AbstractContextManager[None]:
    if device is not None:
        set_device(device)
    return contextlib.nullcontext()


class StreamContext(contextlib.nullcontext[None]):
    """Selects a stream, which can only be None."""

    def __init__(self, stream: Stream | None) -> None:
        super().__init__()


stream = StreamContext


def get_rng_state_all() -> list[Any]:
    return []


def set_rng_state_all(new_states: Any) -> None:
    if list(new_states):
        _no_gpu.refuse()
