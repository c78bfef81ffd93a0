"""Tools around training. Each loads on first use."""

import weakref

from .. import _C
from . import dlpack, hooks

__all__ = ["dlpack", "hooks", "swap_tensors"]


def swap_tensors(t1: _C.Tensor, t2: _C.Tensor) -> None:
    """Makes each of two objects what the other was: its data, gradient, class and attributes. Nothing may refer to
    either weakly, as a view's base, or from a graph."""
    if weakref.getweakrefcount(t1) or weakref.getweakrefcount(t2):
        raise RuntimeError("swap_tensors: there is a weak reference to one of the tensors")
    if getattr(t1, "__slots__", None) or getattr(t2, "__slots__", None):
        raise RuntimeError("swap_tensors: a class with __slots__ can't be swapped")
    _C._swap_tensors(t1, t2)
    if type(t1) is not type(t2):
        t1.__class__, t2.__class__ = type(t2), type(t1)
    t1.__dict__, t2.__dict__ = t2.__dict__, t1.__dict__
