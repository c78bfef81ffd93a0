"""Another home of some top-level functions."""

from ._C import (
    Tensor as Tensor,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    block_diag,
    broadcast_tensors,
    cartesian_prod,
    cdist,
    istft,
    meshgrid,
    norm,
    pca_lowrank,
    split,
    stft,
    svd_lowrank,
)
from ._functions import broadcast_shapes, einsum, tensordot, unique, unique_consecutive
from .nn import functional as F  # noqa: F401

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "broadcast_shapes",
    "broadcast_tensors",
    "cartesian_prod",
    "cdist",
    "einsum",
    "istft",
    "meshgrid",
    "norm",
    "pca_lowrank",
    "split",
    "stft",
    "svd_lowrank",
    "tensordot",
    "unique",
    "unique_consecutive",
]
