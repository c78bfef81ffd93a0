"""Linear maps, distances, dropout and embeddings."""

from __future__ import annotations

import warnings

from ... import _C
from ..._C import Tensor, _functional as _ops, _overridable

linear, bilinear, one_hot = _ops.linear, _C.bilinear, _ops.one_hot
grouped_mm = _ops.grouped_mm
cosine_similarity, pairwise_distance = _C.cosine_similarity, _C.pairwise_distance


@_overridable
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The p-norm distance of each pair of rows, in the order of the upper triangle."""
    if input.ndim != 2:
        raise RuntimeError(f"pdist: the input must be 2D, but its shape is {input.shape}")
    rows, columns = _C.triu_indices(input.shape[0], input.shape[0], 1)
    return _C.cdist(input, input, p, "donot_use_mm_for_euclid_dist")[rows, columns]


# ---- Dropout


@_overridable
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zeroes each element with the chance `p`, and scales the rest by 1 / (1 - p)."""
    return (_C.dropout_ if inplace else _C.dropout)(input, p, bool(training))


@_overridable
def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Dropout that keeps the mean and variance of SELU's activations."""
    return (_C.alpha_dropout_ if inplace else _C.alpha_dropout)(input, p, bool(training))


@_overridable
def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Alpha dropout of whole channels."""
    return (_C.feature_alpha_dropout_ if inplace else _C.feature_alpha_dropout)(input, p, bool(training))


def _drop_channels(input: Tensor, batched: bool, p: float, training: bool, inplace: bool) -> Tensor:
    op = _C.feature_dropout_ if inplace else _C.feature_dropout
    return op(input, p, bool(training)) if batched else op(input.unsqueeze(0), p, bool(training)).squeeze(0)


@_overridable
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of sequences."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d: expected a 2D or 3D input, but its shape is {input.shape}")
    return _drop_channels(input, input.ndim == 3, p, training, inplace)


@_overridable
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of images."""
    if input.ndim != 4:
        warnings.warn(f"dropout2d: a {input.ndim}D input is taken as [batch, channels, ...]", stacklevel=2)
    return _drop_channels(input, True, p, training, inplace)


@_overridable
def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of volumes."""
    if input.ndim not in (4, 5):
        warnings.warn(f"dropout3d: a {input.ndim}D input is taken as [channels, ...]", stacklevel=2)
    return _drop_channels(input, input.ndim == 5, p, training, inplace)


# ---- Embeddings


@_overridable
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that the indices name."""
    if max_norm is not None:
        _C.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    rows = (_ops.sparse_embedding if sparse else _ops.embedding)(input, weight, padding_idx)
    return _ops.scale_grad_by_freq(rows, input, len(weight)) if scale_grad_by_freq else rows


@_overridable
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or maximum of the rows of `weight` that each bag of indices names."""
    if max_norm is not None:
        _C.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    if sparse and weight.requires_grad:  # the bags are then of the rows that were looked up, after one for padding
        rows = embedding(input.flatten(), weight, padding_idx, scale_grad_by_freq=scale_grad_by_freq, sparse=True)
        places = _C.arange(1, input.numel() + 1, dtype=input.dtype).view(input.shape)
        if padding_idx is not None:
            places, padding_idx = places * (input != padding_idx % len(weight)), 0
        input, weight, scale_grad_by_freq = places, _ops.pad(rows, (0, 0, 1, 0)), False
    return _ops.embedding_bag(
        input, weight, offsets, mode, per_sample_weights, include_last_offset, padding_idx, scale_grad_by_freq
    )
