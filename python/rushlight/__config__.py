"""How this copy of the library was built, and how it runs."""

from . import _C


def show() -> str:
    """The version, and the instruction set of the kernels in use."""
    facts = f"CPU capability usage: {_C._isa().upper()}", "USE_CUDA=0, USE_MKL=OFF"
    return f"Rushlight {_C._version}, built with:\n" + "".join(f"  - {fact}\n" for fact in facts)


def parallel_info() -> str:
    """How many threads an op can use."""
    return f"Rushlight's own pool:\n\tget_num_threads() : {_C.get_num_threads()}\n"
