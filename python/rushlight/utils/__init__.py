"""Tools around training. Each loads on first use."""

from . import dlpack, hooks

__all__ = ["dlpack", "hooks"]
