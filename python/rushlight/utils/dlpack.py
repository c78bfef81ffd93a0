"""Sharing memory with other array libraries."""

import enum

from .._C import Tensor
from .._general import from_dlpack

__all__ = ["DLDeviceType", "from_dlpack", "to_dlpack"]


class DLDeviceType(enum.IntEnum):
    """DLPack's codes for devices."""

    kDLCPU = 1
    kDLCUDA = 2
    kDLCUDAHost = 3
    kDLOpenCL = 4
    kDLVulkan = 7
    kDLMetal = 8
    kDLVPI = 9
    kDLROCM = 10
    kDLROCMHost = 11
    kDLExtDev = 12
    kDLCUDAManaged = 13
    kDLOneAPI = 14
    kDLWebGPU = 15
    kDLHexagon = 16
    kDLMAIA = 17


def to_dlpack(tensor: Tensor) -> object:
    """A capsule over the tensor's memory, which one consumer may take."""
    try:
        return tensor.detach().__dlpack__()
    except BufferError:  # only the newer kind can say that its memory is read-only
        return tensor.detach().__dlpack__(max_version=(1, 0))
