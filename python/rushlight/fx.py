"""What code uses to notice, or hide from, symbolic tracing. Rushlight has none; torch.export captures graphs."""

from __future__ import annotations

from typing import TypeVar

__all__ = ["Proxy", "wrap"]

_T = TypeVar("_T")


class Proxy:
    """For isinstance. No value is one."""


def wrap(fn_or_name: _T) -> _T:
    return fn_or_name
