"""Attention whose scores and mask are functions of position, which are vmapped.

With a block mask, each block of queries meets only the blocks of keys that it can see.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ... import _C
from ..._C import Tensor
from ...func import vmap
from .. import functional as F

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


def _everywhere(function: _Modifier, positions: Sequence[Tensor], *scores: Tensor) -> Tensor:
    """function([score,] batch, head, query, key) at each combination of those four lists of positions."""
    for axis in reversed(range(4)):
        function = vmap(function, (*[0] * len(scores), *(0 if i == axis else None for i in range(4))))
    return function(*scores, *positions)


def _unrepeated(mask: Tensor) -> Tensor:
    """One batch or head stands for all, if the function that made the mask ignored it."""
    return mask[tuple(slice(1) if mask.stride(axis) == 0 else slice(None) for axis in range(2))]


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
    return _everywhere(mod_fn, [_C.arange(size) for size in (B or 1, H or 1, Q_LEN, KV_LEN)]).to(device)


@dataclasses.dataclass
class BlockMask:
    """A mask function, and the blocks in which it allowed something, in any batch or head, when this was made."""

    mask_mod: _Modifier
    shape: tuple[int, int, int, int]
    BLOCK_SIZE: tuple[int, int] = (_DEFAULT_SPARSE_BLOCK_SIZE, _DEFAULT_SPARSE_BLOCK_SIZE)
    _visible: tuple[tuple[int, ...], ...] | None = None  # the blocks of keys, for each block of queries; or all

    @property
    def seq_lengths(self) -> tuple[int, int]:
        """The number of queries and the number of keys."""
        return self.shape[2:]

    def to(self, device: Any) -> BlockMask:
        """The mask on `device`."""
        _C.empty(0, device=device)
        return self


def _visible_blocks(mask: BlockMask) -> tuple[tuple[int, ...], ...]:
    batches, heads, queries, keys = (_C.arange(size) for size in mask.shape)
    found = []
    for block in queries.split(mask.BLOCK_SIZE[0]):
        seen = _unrepeated(_everywhere(mask.mask_mod, (batches, heads, block, keys))).any((0, 1, 2))
        found.append(tuple(sorted(set((keys[seen] // mask.BLOCK_SIZE[1]).tolist()))))
    return tuple(found)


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
    """The BlockMask of a function of (batch, head, query, key). Where values can't be read, it skips no block."""
    sizes = (BLOCK_SIZE, BLOCK_SIZE) if isinstance(BLOCK_SIZE, int) else tuple(BLOCK_SIZE)
    if len(sizes) != 2 or min(sizes) < 1:
        raise ValueError(f"create_block_mask: BLOCK_SIZE must be one or two positive numbers, not {BLOCK_SIZE}")
    mask = BlockMask(mask_mod, (B or 1, H or 1, Q_LEN, KV_LEN), (sizes[0], sizes[1])).to(device)
    if Q_LEN and KV_LEN and _C._may_read_values() and not _C._in_transform():
        mask._visible = _visible_blocks(mask)
    return mask


def _take_blocks(t: Tensor, dim: int, blocks: Sequence[int], size: int) -> Tensor:
    """Neighbouring blocks are taken together, so a single run of them is a view."""
    starts = [block for block in blocks if block - 1 not in blocks]
    ends = [block + 1 for block in blocks if block + 1 not in blocks]
    spans = [(start * size, min(end * size, t.shape[dim])) for start, end in zip(starts, ends, strict=True)]
    runs = [t.narrow(dim, start, end - start) for start, end in spans]
    return runs[0] if len(runs) == 1 else _C.cat(runs, dim)


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    positions: Sequence[Tensor],
    score_mod: _Modifier | None,
    mask_mod: _Modifier | None,
    scale: float | None,
    wants_aux: bool,
) -> tuple[Tensor, ...]:
    """The result; and if wanted, each row's log-sum-exp and greatest score."""
    allowed = _unrepeated(_everywhere(mask_mod, positions)) if mask_mod else None
    if not (score_mod or wants_aux) and query.dtype == key.dtype == value.dtype:
        return (F.scaled_dot_product_attention(query, key, value, allowed, scale=scale, enable_gqa=True),)
    wide = _C.promote_types(query.dtype, _C.float32)
    key, value = (t.repeat_interleave(query.shape[1] // t.shape[1], 1).to(wide) for t in (key, value))
    scores = query.to(wide) @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if score_mod:
        scores = _everywhere(score_mod, positions, scores)
    if allowed is not None:
        scores = scores.masked_fill(~allowed, float("-inf"))
    highest = scores.detach().amax(-1, keepdim=True)
    shut_out = highest == float("-inf")
    scores = scores.masked_fill(shut_out, 0)
    result = (scores.softmax(-1) @ value).masked_fill(shut_out, 0).to(query.dtype)
    if not wants_aux:
        return (result,)
    lse = scores.logsumexp(-1, keepdim=True).masked_fill(shut_out, float("-inf"))
    return result, lse.squeeze(-1), highest.squeeze(-1)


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
    batches, heads, queries, keys = (_C.arange(size) for size in (*query.shape[:3], key.shape[2]))
    options = score_mod, block_mask.mask_mod if block_mask else None, scale, bool(return_aux or return_lse)
    if block_mask and block_mask._visible:
        height, width = block_mask.BLOCK_SIZE
        parts = []
        strips = zip(query.split(height, 2), queries.split(height), block_mask._visible, strict=True)
        for rows, places, visible in strips:
            blocks = visible or (0,)  # which the mask then hides
            seen_key, seen_value = (_take_blocks(t, 2, blocks, width) for t in (key, value))
            positions = batches, heads, places, _take_blocks(keys, 0, blocks, width)
            parts.append(_attend(rows, seen_key, seen_value, positions, *options))
        result, *aux = (_C.cat(part, 2) for part in zip(*parts, strict=True))
    else:
        result, *aux = _attend(query, key, value, (batches, heads, queries, keys), *options)
    if not aux:
        return result
    if return_aux is None:
        return result, aux[0]
    return result, AuxOutput(aux[0] if return_aux.lse else None, aux[1] if return_aux.max_scores else None)
