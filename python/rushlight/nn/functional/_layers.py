"""Linear maps, dropout and embeddings."""

from __future__ import annotations

from ... import _C
from ..._C import Tensor, _functional as _ops

linear, one_hot = _ops.linear, _ops.one_hot


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return (_C.dropout_ if inplace else _C.dropout)(input, p, bool(training))


def _refuse_embedding_options(max_norm: float | None, scale_grad_by_freq: bool, sparse: bool) -> None:
    if max_norm is not None or scale_grad_by_freq or sparse:
        raise NotImplementedError("embedding: max_norm, scale_grad_by_freq and sparse are not supported")


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    _refuse_embedding_options(max_norm, scale_grad_by_freq, sparse)
    return _ops.embedding(input, weight, padding_idx)
