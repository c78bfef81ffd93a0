"""Forward mode with dual tensors. There is one level on each thread; func.jvp nests."""

from __future__ import annotations

from contextlib import ContextDecorator
from typing import NamedTuple

from .. import _C
from .._C import Tensor

__all__ = ["UnpackedDualTensor", "dual_level", "enter_dual_level", "exit_dual_level", "make_dual", "unpack_dual"]


class UnpackedDualTensor(NamedTuple):
    """A tensor's value, and its tangent or None."""

    primal: Tensor
    tangent: Tensor | None


def _require_level(level: int | None) -> None:
    if level:
        raise RuntimeError(f"forward_ad has only level 0, not {level}")


def enter_dual_level() -> int:
    """Opens the level in which tensors can have tangents, and returns its number."""
    _C._set_dual_level(True)
    return 0


def exit_dual_level(*, level: int | None = None) -> None:
    """Every tensor loses its tangent."""
    _require_level(level)
    _C._set_dual_level(False)


class dual_level(ContextDecorator):
    """A block in which tensors can have tangents, for forward mode."""

    def __enter__(self) -> int:
        return enter_dual_level()

    def __exit__(self, *exception: object) -> None:
        exit_dual_level()


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A view of the tensor that carries this tangent."""
    _require_level(level)
    return _C._make_dual(tensor, tangent)


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """The tensor's value, and its tangent or None."""
    _require_level(level)
    return UnpackedDualTensor(*_C._unpack_dual(tensor))
