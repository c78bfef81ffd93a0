from .._no_gpu import is_available

__all__ = ["is_available", "is_built"]

is_built = is_available
