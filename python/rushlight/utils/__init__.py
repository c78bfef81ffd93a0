from . import dlpack, hooks

__all__ = ["dlpack", "hooks"]
