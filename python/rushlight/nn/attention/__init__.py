"""PyTorch's choice among attention kernels. They all compute the same function, and Rushlight has one."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any

__all__ = ["SDPBackend"]


class SDPBackend(enum.Enum):
    """PyTorch's kernels of attention. Rushlight has one, whichever is named."""

    ERROR, MATH, FLASH_ATTENTION, EFFICIENT_ATTENTION, CUDNN_ATTENTION, OVERRIDEABLE = range(-1, 5)


if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...  # the stand-ins
