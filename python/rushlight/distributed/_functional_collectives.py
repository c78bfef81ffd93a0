"""Collectives that return their results. A group is a ProcessGroup, or a list of all ranks. None runs in the
background, so there is nothing to wait for."""

from __future__ import annotations

from typing import Any

from .. import _C
from .._C import Tensor
from ._collectives import ReduceOp
from ._world import get_process_group_ranks, get_rank, get_world_size
from .nn import functional


def _group(group: Any) -> Any:
    if isinstance(group, list) and group != get_process_group_ranks():
        raise ValueError(f"the ranks {group} are not the whole job; pass a group from new_group()")
    return None if isinstance(group, list) else group


def wait_tensor(tensor: Tensor) -> Tensor:
    return tensor


def all_reduce(self: Tensor, reduceOp: str, group: Any, tag: str = "") -> Tensor:
    """Replaces the tensor on every rank by the reduction of them all."""
    return functional.all_reduce(self, ReduceOp[reduceOp.upper()], _group(group))


def all_gather_tensor(self: Tensor, gather_dim: int, group: Any, tag: str = "") -> Tensor:
    return _C.cat(functional.all_gather(self, _group(group)), gather_dim)


all_gather_tensor_autograd = all_gather_tensor


def reduce_scatter_tensor(self: Tensor, reduceOp: str, scatter_dim: int, group: Any, tag: str = "") -> Tensor:
    """reduce_scatter, for an input that is cut along its first dimension."""
    count = get_world_size(_group(group))
    if self.size(scatter_dim) % count:
        raise ValueError(f"reduce_scatter_tensor: {count} ranks can't share a length of {self.size(scatter_dim)}")
    return all_reduce(self, reduceOp, group).chunk(count, scatter_dim)[get_rank(_group(group))].clone()
