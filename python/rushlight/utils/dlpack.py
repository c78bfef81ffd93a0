"""Sharing memory with other array libraries."""

from .._C import Tensor
from .._general import from_dlpack

__all__ = ["from_dlpack", "to_dlpack"]


def to_dlpack(tensor: Tensor) -> object:
    """A capsule over the tensor's memory, which one consumer may take."""
    return tensor.detach().__dlpack__()
