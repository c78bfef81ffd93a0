"""What the library runs on. The other back ends come from the table of stand-ins."""

from typing import TYPE_CHECKING, Any

from . import cpu

__all__ = ["cpu", "cuda", "cudnn", "mkl", "mkldnn", "mps"]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...  # the stand-ins
