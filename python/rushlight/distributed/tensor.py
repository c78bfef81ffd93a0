"""Libraries import this even outside a job. Inside one, _sharding.py puts a module with more names in its place."""

from .._C import Tensor

__all__ = ["DTensor"]


class DTensor(Tensor):
    """For isinstance. No tensor is one."""
