"""The older spellings of torch.amp, for the CPU."""

from __future__ import annotations

from typing import Any

from .. import _C, _values, amp

__all__ = ["GradScaler", "autocast"]


class autocast(amp.autocast):
    """torch.autocast for the CPU."""

    def __init__(self, enabled: bool = True, dtype: _values.dtype = _C.bfloat16, cache_enabled: bool = True) -> None:
        super().__init__("cpu", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    """torch.amp.GradScaler for the CPU."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__("cpu", *arguments, **options)
