"""Autocast: products run in a half type, and what needs range or accuracy runs in float32."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

from .. import _C, _tree, _values
from .._decorate import decorate

__all__ = ["autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]


def is_autocast_available(device_type: str) -> bool:
    """Whether autocast knows this kind of device."""
    return _values.device(device_type).type != "meta"


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is inside an autocast block for this kind of device."""
    return device_type == "cpu" and _C._get_autocast() is not None


def get_autocast_dtype(device_type: str) -> _values.dtype:
    """The dtype in which autocast runs products on this kind of device."""
    return _C._get_autocast() or _C.bfloat16 if device_type == "cpu" else _C.float16


def get_autocast_cpu_dtype() -> _values.dtype:
    """The dtype in which autocast runs products on the CPU."""
    return get_autocast_dtype("cpu")


def get_autocast_gpu_dtype() -> _values.dtype:
    """The dtype in which autocast would run products on a GPU."""
    return get_autocast_dtype("cuda")


def is_autocast_cpu_enabled() -> bool:
    """Whether this thread is inside an autocast block for the CPU."""
    return is_autocast_enabled("cpu")


def is_autocast_cache_enabled() -> bool:
    """Whether this thread's autocast keeps a weight's converted copy until its region ends."""
    return _C._is_autocast_cache_enabled()


def set_autocast_cache_enabled(enabled: bool) -> None:
    """Sets whether this thread's autocast keeps converted weights. No result depends on it."""
    _C._set_autocast_cache_enabled(enabled)


def clear_autocast_cache() -> None:
    """Frees the converted weights that this thread's autocast has kept."""
    _C._clear_autocast_cache()


def _as_it_is_now() -> autocast:
    return autocast("cpu", get_autocast_dtype("cpu"), is_autocast_enabled("cpu"))


class autocast:
    """A context manager or decorator, for this thread. A weight is converted once, and again after any write to it."""

    def __init__(
        self,
        device_type: str,
        dtype: _values.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"autocast: device_type must be a str, not {type(device_type).__name__}")
        if not is_autocast_available(device_type):
            raise RuntimeError(f"autocast: the device type {device_type!r} is not supported")
        self.device, self.fast_dtype = device_type, dtype or get_autocast_dtype(device_type)
        if enabled and device_type != "cpu":
            warnings.warn(f"autocast: {device_type!r} is not available, so autocast is disabled", stacklevel=2)
        elif enabled and self.fast_dtype not in (_C.bfloat16, _C.float16):
            warnings.warn(f"autocast: {self.fast_dtype} is not a half type, so autocast is disabled", stacklevel=2)
        self._enabled = enabled and device_type == "cpu" and self.fast_dtype in (_C.bfloat16, _C.float16)
        self._cache_enabled = is_autocast_cache_enabled() if cache_enabled is None else bool(cache_enabled)
        self._before: list[tuple[_values.dtype | None, bool]] = []

    def __enter__(self) -> autocast:
        self._before.append((_C._get_autocast(), is_autocast_cache_enabled()))
        set_autocast_cache_enabled(self._cache_enabled)
        if self._enabled:
            _C._set_autocast(self.fast_dtype)
        elif self.device == "cpu":
            _C._pause_autocast()
        return self

    def __exit__(self, *exception: object) -> None:
        dtype, cache_enabled = self._before.pop()
        set_autocast_cache_enabled(cache_enabled)
        if dtype or self._enabled:
            _C._set_autocast(dtype)
        else:
            _C._pause_autocast()

    def clone(self) -> autocast:
        """Another block with the same settings."""
        return autocast(self.device, self.fast_dtype, self._enabled, self._cache_enabled)

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        return decorate(self, func)


def custom_fwd(fwd: Any = None, *, device_type: str, cast_inputs: _values.dtype | None = None) -> Any:
    """For a Function's forward. With `cast_inputs`, under autocast it gets that dtype and runs without autocast."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    def cast(value: Any) -> Any:
        is_eligible = isinstance(value, _C.Tensor) and value.is_floating_point() and value.dtype is not _C.float64
        return value.to(cast_inputs) if is_eligible else value

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        ctx._autocast = _as_it_is_now()
        if cast_inputs is not None and is_autocast_enabled(device_type):
            leaves: list[Any] = []
            args, kwargs = _tree.unflatten(_tree.flatten((args, kwargs), leaves), map(cast, leaves))
            ctx._autocast = autocast(device_type, enabled=False)
        with ctx._autocast:
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Any = None, *, device_type: str) -> Any:
    """For a Function's backward, which then runs with the autocast that its custom_fwd had."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with ctx._autocast:
            return bwd(ctx, *grads)

    return backward
