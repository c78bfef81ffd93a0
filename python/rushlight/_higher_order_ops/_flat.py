"""Between the containers that control flow is given and the flat lists that the library runs it on."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, _tree
from .._C import Tensor


def tensors_in(name: str, tree: Any) -> tuple[list[Any], Any]:
    """The leaves, which must be tensors or None, and the structure."""
    leaves: list[Any] = []
    structure = _tree.flatten(tree, leaves)
    for leaf in leaves:
        if leaf is not None and not isinstance(leaf, Tensor):
            raise RuntimeError(f"{name} must be tensors, not {type(leaf).__name__}")
    return leaves, structure


def arranged_like(name: str, tree: Any, structure: Any, count: int) -> list[Any]:
    """The `count` tensors of a tree that must have this structure, though a list may stand for a tuple."""
    own, _ = tensors_in(name, tree)
    leaves: list[Any] = []
    if len(own) != count or not _tree.spread(tree, structure, leaves, True):
        raise RuntimeError(f"{name} must have the same containers on every turn")
    return leaves


def loop_dim(name: str, xs: Sequence[Tensor], dim: int) -> int:
    """A negative `dim` counts from the end of the first tensor."""
    given = operator.index(dim)
    if any(x is None for x in xs):
        raise RuntimeError(f"{name}: xs must be tensors, not None")
    dim = given + xs[0].ndim if given < 0 else given
    for x in xs:
        if not 0 <= dim < x.ndim:
            raise IndexError(f"{name}: dim {given} is out of range for a tensor of xs with {x.ndim} dimensions")
    return dim


def to_loop_order(x: Tensor, dim: int, reverse: bool) -> Tensor:
    x = x.movedim(dim, 0) if dim else x
    return x.flip(0) if reverse else x


def from_loop_order(y: Tensor | None, dim: int, reverse: bool) -> Tensor | None:
    """A stack that has no dimension `dim` keeps its turns in front."""
    if y is None:
        return None
    y = y.flip(0) if reverse else y
    return y.movedim(0, dim) if 0 < dim < y.ndim else y


def run_loop(name: str, turn: Callable[..., Sequence[Any]], tensors: Sequence[Any], *options: int) -> list[Any]:
    return list(_C._loop(name, lambda arguments: (list(turn(*arguments)), 0), list(tensors), options))
