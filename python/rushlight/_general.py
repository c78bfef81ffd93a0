"""Top-level functions that only ask a tensor something, or pass a setting on."""

from __future__ import annotations

from . import _C
from ._C import Tensor
from ._values import _CPU, _META, _is_meta, _require_cpu, device

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PRINT_PROFILES = {"default": (4, 1000, 3, 80), "short": (2, 1000, 2, 80), "full": (4, float("inf"), 3, 80)}


def is_tensor(obj: object) -> bool:
    return isinstance(obj, Tensor)


def is_floating_point(input: Tensor) -> bool:
    return input.is_floating_point()


def is_complex(input: Tensor) -> bool:
    return input.is_complex()


def is_inference(input: Tensor) -> bool:
    return input.is_inference()


def numel(input: Tensor) -> int:
    return input.numel()


def get_default_device() -> device:
    return _META if _C._default_to_meta(None) else _CPU


def set_default_device(device: device | str | None) -> None:
    _C._default_to_meta(_is_meta(device))


def from_dlpack(ext_tensor: Any, *, device: device | str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor over the memory of a DLPack capsule, or of an object that can give one."""
    _require_cpu(device)
    if hasattr(ext_tensor, "__dlpack__"):
        try:
            ext_tensor = ext_tensor.__dlpack__(max_version=(1, 0))
        except TypeError:  # a producer from before DLPack 1.0
            ext_tensor = ext_tensor.__dlpack__()
    shared = _C._from_capsule(ext_tensor)
    return shared.clone() if copy else shared


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    if profile is not None and profile not in _PRINT_PROFILES:
        raise ValueError(f"set_printoptions: profile must be one of {list(_PRINT_PROFILES)}, not {profile!r}")
    before = _PRINT_PROFILES[profile] if profile else _C._get_print_options()[:4]
    asked = (precision, threshold, edgeitems, linewidth)
    settings = [int(min(old if new is None else new, 2**62)) for old, new in zip(before, asked, strict=True)]
    _C._set_print_options(*settings, -1 if sci_mode is None else int(sci_mode))
