"""The older spellings of torch.amp, for a GPU. With none, each switches itself off."""

from __future__ import annotations

from functools import partial
from typing import Any

from ... import _C, _values, amp

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]


class autocast(amp.autocast):
    """torch.autocast for a GPU. There is none, so it converts nothing."""

    def __init__(self, enabled: bool = True, dtype: _values.dtype = _C.float16, cache_enabled: bool = True) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    """torch.amp.GradScaler for a GPU. There is none, so it scales nothing."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__("cuda", *arguments, **options)


custom_fwd, custom_bwd = partial(amp.custom_fwd, device_type="cuda"), partial(amp.custom_bwd, device_type="cuda")
