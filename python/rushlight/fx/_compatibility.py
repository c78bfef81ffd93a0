"""The decorator with which PyTorch labels its stable API, and which libraries copy along with a method."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")


def compatibility(is_backward_compatible: bool) -> Callable[[_T], _T]:
    """The label concerns only PyTorch's own documentation."""
    return lambda definition: definition
