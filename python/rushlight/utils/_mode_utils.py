"""Stepping out of __torch_dispatch__."""

from .._tensor import _NoDispatch as no_dispatch

__all__ = ["no_dispatch"]
