"""What the library runs on."""

from . import cpu, mps

__all__ = ["cpu", "mps"]
