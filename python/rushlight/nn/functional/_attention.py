"""Attention."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ... import _C
from ..._C import Tensor, _functional as _ops, _overridable

scaled_dot_product_attention = _ops.scaled_dot_product_attention


def _as_bias(name: str, mask: Tensor, like: Tensor, *shapes: tuple[int, ...]) -> Tensor:
    """Here True hides a key, the opposite of scaled_dot_product_attention's rule."""
    if mask.dtype != _C.bool and not mask.is_floating_point():
        raise AssertionError(f"{name} must be bool or floating point, not {mask.dtype}")
    if mask.shape not in shapes:
        raise RuntimeError(f"the shape of {name} is {tuple(mask.shape)}, but should be {' or '.join(map(str, shapes))}")
    return like.new_zeros(()).masked_fill(mask, -math.inf) if mask.dtype == _C.bool else mask


def _project(inputs: Sequence[Tensor], weights: Tensor | Sequence[Tensor], bias: Tensor | None) -> Sequence[Tensor]:
    """Self-attention takes one product for all three."""
    if isinstance(weights, Tensor):
        if inputs[0] is inputs[1] is inputs[2]:
            return _ops.linear(inputs[0], weights, bias).chunk(3, -1)
        weights = weights.chunk(3)
    biases = (None,) * 3 if bias is None else bias.chunk(3)
    return [_ops.linear(*operands) for operands in zip(inputs, weights, biases, strict=True)]


@_overridable
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """The inputs are [length, batch, features], or lack the batch. is_causal promises that attn_mask is causal."""
    batched, width = query.ndim == 3, query.shape[-1]
    if (
        query.ndim not in (2, 3)
        or key.shape[:-1] != value.shape[:-1]
        or key.shape[1:-1] != query.shape[1:-1]
        or key.ndim != query.ndim
    ):
        raise AssertionError(f"query {query.shape}, key {key.shape} and value {value.shape} don't fit each other")
    if width != embed_dim_to_check or width % num_heads:
        raise AssertionError(f"expected {embed_dim_to_check} features for {num_heads} heads, but the query has {width}")
    if is_causal and attn_mask is None:
        raise RuntimeError("is_causal is a hint about attn_mask; see Transformer.generate_square_subsequent_mask")
    separate = [w for w in (q_proj_weight, k_proj_weight, v_proj_weight) if w is not None]
    weights = separate if use_separate_proj_weight or in_proj_weight is None else in_proj_weight
    batch, depth = query.shape[1] if batched else 1, width // num_heads

    def as_heads(t: Tensor) -> Tensor:
        return t.reshape(t.shape[0], batch, num_heads, depth).permute(1, 2, 0, 3)

    q, k, v = map(as_heads, _project((query, key, value), weights, in_proj_bias))
    k = k if static_k is None else static_k.unflatten(0, (batch, num_heads))
    v = v if static_v is None else static_v.unflatten(0, (batch, num_heads))
    queries, keys = q.shape[2], k.shape[2]

    causal, bias = bool(is_causal) and key_padding_mask is None and not need_weights, None
    if attn_mask is not None and not causal:
        bias = _as_bias("attn_mask", attn_mask, q, (queries, keys), (batch * num_heads, queries, keys))
        bias = bias if bias.ndim == 2 else bias.unflatten(0, (batch, num_heads))
    if key_padding_mask is not None:
        padding = _as_bias("key_padding_mask", key_padding_mask, q, (batch, keys) if batched else (keys,))
        padding = padding.reshape(batch, 1, 1, keys)
        bias = padding if bias is None else bias + padding

    extras = [] if bias_k is None or bias_v is None else [(bias_k, bias_v)]
    for pair in extras + ([(q.new_zeros(width),) * 2] if add_zero_attn else []):
        k, v = (_C.cat([t, as_heads(extra.expand(1, batch, width))], 2) for t, extra in zip((k, v), pair, strict=True))
        bias = None if bias is None else _ops.pad(bias, (0, 1))

    attention = None
    if need_weights:
        scores = (q / math.sqrt(depth)) @ k.transpose(2, 3)
        attention = _C.dropout((scores if bias is None else scores + bias).softmax(-1), dropout_p, bool(training))
        mixed = attention @ v
        attention = attention.mean(1) if average_attn_weights else attention
        attention = attention if batched else attention.squeeze(0)
    else:
        mixed = scaled_dot_product_attention(q, k, v, bias, dropout_p if training else 0.0, causal)
    return _ops.linear(mixed.permute(2, 0, 1, 3).reshape(query.shape), out_proj_weight, out_proj_bias), attention
