import importlib
from types import ModuleType

from . import dlpack, hooks

__all__ = ["dlpack", "hooks"]


def __getattr__(name: str) -> ModuleType:
    if name not in ("checkpoint", "data"):
        raise AttributeError(f"Rushlight has no torch.utils.{name}")
    return importlib.import_module(f"{__name__}.{name}")
