"""Attention whose scores and mask are functions of position. It is computed densely, with those functions vmapped."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from ... import _C
from ..._C import Tensor
from ...func import vmap

__all__ = [
    "AuxOutput",
    "AuxRequest",
    "BlockMask",
    "and_masks",
    "create_block_mask",
    "create_mask",
    "flex_attention",
    "noop_mask",
    "or_masks",
]

_DEFAULT_SPARSE_BLOCK_SIZE = 128
_Modifier = Callable[..., Tensor]


class AuxRequest(NamedTuple):
    """Asks flex_attention for each row's log-sum-exp, or greatest score."""

    lse: bool = False
    max_scores: bool = False


class AuxOutput(NamedTuple):
    """What an AuxRequest asked for."""

    lse: Tensor | None = None
    max_scores: Tensor | None = None


def _everywhere(function: _Modifier, shape: tuple[int, ...], *scores: Tensor) -> Tensor:
    """function([score,] batch, head, query, key) at each position."""
    for axis in reversed(range(4)):
        function = vmap(function, (*[0] * len(scores), *(0 if i == axis else None for i in range(4))))
    return function(*scores, *(_C.arange(size) for size in shape))


def noop_mask(batch: Tensor, head: Tensor, token_q: Tensor, token_kv: Tensor) -> Tensor:
    """A mask function that allows everything."""
    return batch.new_ones((), dtype=_C.bool)


def and_masks(*mask_mods: _Modifier) -> _Modifier:
    """A mask function that allows what all of these allow."""
    return lambda *position: functools.reduce(operator.and_, (m(*position) for m in mask_mods), noop_mask(*position))


def or_masks(*mask_mods: _Modifier) -> _Modifier:
    """A mask function that allows what any of these allows."""
    return lambda *position: functools.reduce(operator.or_, (m(*position) for m in mask_mods), ~noop_mask(*position))


def create_mask(mod_fn: _Modifier, B: int | None, H: int | None, Q_LEN: int, KV_LEN: int, device: Any = None) -> Tensor:
    """A mask function's answers, as a bool tensor of (batch, head, query, key)."""
    return _everywhere(mod_fn, (B or 1, H or 1, Q_LEN, KV_LEN)).to(device)


@dataclasses.dataclass
class BlockMask:
    """Only the function is kept, since no block is skipped."""

    mask_mod: _Modifier
    shape: tuple[int, int, int, int]

    @property
    def seq_lengths(self) -> tuple[int, int]:
        """The number of queries and the number of keys."""
        return self.shape[2:]

    def to(self, device: Any) -> BlockMask:
        """The mask on `device`."""
        _C.empty(0, device=device)
        return self


def create_block_mask(
    mask_mod: _Modifier,
    B: int | None,
    H: int | None,
    Q_LEN: int,
    KV_LEN: int,
    device: Any = None,
    BLOCK_SIZE: int | tuple[int, int] = _DEFAULT_SPARSE_BLOCK_SIZE,
    _compile: bool = False,
) -> BlockMask:
    """The BlockMask of a function of (batch, head, query, key)."""
    return BlockMask(mask_mod, (B or 1, H or 1, Q_LEN, KV_LEN)).to(device)


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: _Modifier | None = None,
    block_mask: BlockMask | None = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: dict[str, Any] | None = None,
    *,
    return_aux: AuxRequest | None = None,
) -> Any:
    """A query with no key left to it gives zeros. `kernel_options` tune GPU kernels."""
    if (query.ndim, key.ndim, value.ndim) != (4, 4, 4):
        raise ValueError("flex_attention: query, key and value must each be [batch, heads, length, features]")
    groups, rest = divmod(query.shape[1], key.shape[1])
    if rest or (groups != 1 and not enable_gqa):
        raise ValueError(f"flex_attention: {query.shape[1]} query heads don't suit {key.shape[1]} key heads")
    if block_mask and block_mask.seq_lengths != (query.shape[2], key.shape[2]):
        raise ValueError(f"flex_attention: the mask is for lengths {block_mask.seq_lengths}, which are not these")
    wide = _C.promote_types(query.dtype, _C.float32)
    key, value = (t.repeat_interleave(groups, 1).to(wide) for t in (key, value))
    scores = query.to(wide) @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if score_mod:
        scores = _everywhere(score_mod, scores.shape, scores)
    if block_mask:
        scores = scores.masked_fill(~_everywhere(block_mask.mask_mod, scores.shape), float("-inf"))
    highest = scores.detach().amax(-1, keepdim=True)
    shut_out = highest == float("-inf")
    scores = scores.masked_fill(shut_out, 0)
    result = (scores.softmax(-1).masked_fill(shut_out, 0) @ value).to(query.dtype)
    if not (return_aux or return_lse):
        return result
    lse = scores.logsumexp(-1, keepdim=True).masked_fill(shut_out, float("-inf")).squeeze(-1)
    if return_aux is None:
        return result, lse
    return result, AuxOutput(lse if return_aux.lse else None, highest.squeeze(-1) if return_aux.max_scores else None)
