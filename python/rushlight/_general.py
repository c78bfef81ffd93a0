"""Top-level functions that only ask a tensor something, or pass a setting on."""

from __future__ import annotations

from . import _C, _loading, _values
from ._C import Tensor, _overridable
from ._values import _CPU, _META, _is_meta, _require_cpu, device, dtype

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_PRINT_PROFILES = {"default": (4, 1000, 3, 80), "short": (2, 1000, 2, 80), "full": (4, float("inf"), 3, 80)}


def is_tensor(obj: object) -> bool:
    """Whether this is a Tensor, or of a subclass."""
    return isinstance(obj, Tensor)


def is_storage(obj: object) -> bool:
    """Whether this is a typed or an untyped storage."""
    return isinstance(obj, _loading.storages()._Storage)


@_overridable
def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is real and floating point."""
    return input.is_floating_point()


@_overridable
def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex."""
    return input.is_complex()


@_overridable
def is_conj(input: Tensor) -> bool:
    """Whether the tensor is a conjugated view of its memory."""
    return input.is_conj()


@_overridable
def is_neg(input: Tensor) -> bool:
    """Whether the tensor is a negated view of its memory."""
    return input.is_neg()


@_overridable
def is_inference(input: Tensor) -> bool:
    """Whether the tensor was made in inference mode."""
    return input.is_inference()


@_overridable
def numel(input: Tensor) -> int:
    """The number of elements."""
    return input.numel()


@_overridable
def _assert(condition: object, message: str) -> None:
    if condition is not True:
        _check_with(AssertionError, condition, lambda: message)


def _check_with(error_type: type[Exception], cond: Any, message: Callable[[], str] | None = None) -> None:
    """Raises unless the condition holds. An exported Program checks it on each run, even if it depends on data."""
    if isinstance(cond, Tensor) and _C._is_exporting():
        cond = cond.item()
    if not getattr(cond, "_value", cond):
        raise error_type(message() if message else "a condition that was checked is False")
    if hasattr(cond, "_number"):
        cond._check(f"{cond} holds")


def _check(cond: object, message: Callable[[], str] | None = None) -> None:
    _check_with(RuntimeError, cond, message)


def _check_value(cond: object, message: Callable[[], str] | None = None) -> None:
    _check_with(ValueError, cond, message)


def _check_index(cond: object, message: Callable[[], str] | None = None) -> None:
    _check_with(IndexError, cond, message)


def _check_is_size(i: Any, message: Callable[[], str] | None = None, *, max: Any = None) -> None:
    _check(i >= 0, message)
    if max is not None:
        _check(i <= max, message)


def _check_tensor_all_with(error_type: type[Exception], cond: Tensor, message: Callable[[], str] | None = None) -> None:
    _check_with(error_type, cond.all(), message)


def _check_tensor_all(cond: Tensor, message: Callable[[], str] | None = None) -> None:
    _check_tensor_all_with(RuntimeError, cond, message)


def get_default_device() -> device:
    """Where factories put tensors: the CPU, or `meta`."""
    return _META if _C._default_to_meta(None) else _CPU


def get_device_module(device: device | str | None = None) -> Any:
    """torch.cpu, torch.cuda and so on."""
    return _loading.submodule("rushlight", _values.device(device or "cpu").type)


def set_default_device(device: device | str | None) -> None:
    """Makes this thread's factories put tensors on the CPU, or on `meta`."""
    _C._default_to_meta(_is_meta(device))


def from_dlpack(ext_tensor: Any, *, device: device | str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor over the memory of a DLPack capsule, or of an object that can give one."""
    _require_cpu(device)
    if hasattr(ext_tensor, "__dlpack__"):
        asked = {"dl_device": None if device is None else (1, 0), "copy": copy}
        try:
            ext_tensor = ext_tensor.__dlpack__(max_version=(1, 0), **{k: v for k, v in asked.items() if v is not None})
            copy = False
        except TypeError:  # a producer from before DLPack 1.0
            ext_tensor = ext_tensor.__dlpack__()
    shared = _C._from_capsule(ext_tensor)
    return shared.clone() if copy else shared


def _foreign(data: Any, dtype: dtype | None) -> Tensor | None:
    """For the constructors: a tensor over a storage, or over another library's array."""
    if isinstance(vector := getattr(data, "_vector", None), Tensor):
        own = getattr(data, "dtype", None)
        if own and dtype and own is not dtype:
            raise RuntimeError(f"expected a storage of {dtype}, not {own}")
        return vector.view(own or dtype or _C.get_default_dtype())
    return from_dlpack(data) if hasattr(data, "__dlpack__") else None


def _over_memory(source: Any, dtype: dtype | None) -> Tensor | None:
    """A tensor that shares with a storage, a NumPy array, a DLPack object or a buffer; None for anything else."""
    if isinstance(vector := getattr(source, "_vector", None), Tensor):
        return vector.data.view(dtype or _C.get_default_dtype())
    if type(source).__module__ == "numpy":
        return _C.as_tensor(source, device="cpu") if hasattr(source, "__len__") else None
    if hasattr(source, "__dlpack__") or type(source).__name__ == "PyCapsule":
        return from_dlpack(source)
    try:
        memoryview(source)
    except TypeError:
        return None
    return _C.frombuffer(source, dtype=dtype or _C.get_default_dtype())


@_overridable
def asarray(
    obj: Any,
    *,
    dtype: dtype | None = None,
    device: device | str | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """Shares memory if it can, unless `copy` says that it must or must not."""
    shared = obj if isinstance(obj, Tensor) else _over_memory(obj, dtype)
    if shared is None:
        result = _C.tensor(obj, dtype=dtype, device=device)
    else:
        result = shared.to(device, dtype, copy=bool(copy))
    if copy is False and result is not shared:
        raise ValueError(f"asarray: this {type(obj).__name__} can't become such a tensor without a copy")
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Sets how tensors print. One with more than `threshold` elements shows only `edgeitems` at each end."""
    if profile is not None and profile not in _PRINT_PROFILES:
        raise ValueError(f"set_printoptions: profile must be one of {list(_PRINT_PROFILES)}, not {profile!r}")
    before = _PRINT_PROFILES[profile] if profile else _C._get_print_options()[:4]
    asked = (precision, threshold, edgeitems, linewidth)
    settings = [int(min(old if new is None else new, 2**62)) for old, new in zip(before, asked, strict=True)]
    _C._set_print_options(*settings, -1 if sci_mode is None else int(sci_mode))
