from .. import _C

__all__ = ["get_cpu_capability"]


def get_cpu_capability() -> str:
    """The ISA of the kernels in use: SCALAR, AVX2, AVX512 or NEON."""
    return _C._isa().upper()
