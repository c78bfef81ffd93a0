"""What the library runs on, and the settings of what it doesn't."""

from . import cpu, cuda, cudnn, mkl, mkldnn, mps

__all__ = ["cpu", "cuda", "cudnn", "mkl", "mkldnn", "mps"]
