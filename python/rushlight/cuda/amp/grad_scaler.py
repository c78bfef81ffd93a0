"""Another home of cuda.amp.GradScaler."""

from . import GradScaler

__all__ = ["GradScaler"]
