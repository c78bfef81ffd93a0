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


def _as_it_is_now() -> autocast:
    return autocast("cpu", get_autocast_dtype("cpu"), is_autocast_enabled("cpu"))


class autocast:
    """A context manager or decorator, for this thread. Weights are converted at each use, so no cache can go stale."""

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
        self._before: list[_values.dtype | None] = []

    def __enter__(self) -> autocast:
        self._before.append(_C._get_autocast())
        if self.device == "cpu":
            _C._set_autocast(self.fast_dtype if self._enabled else None)
        return self

    def __exit__(self, *exception: object) -> None:
        _C._set_autocast(self._before.pop())

    def clone(self) -> autocast:
        """Another block with the same settings."""
        return autocast(self.device, self.fast_dtype, self._enabled)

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
