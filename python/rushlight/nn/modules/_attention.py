"""MultiheadAttention, which programs find among the activations."""

from __future__ import annotations

from typing import Any

from ... import _C
from ..._C import Tensor
from .. import functional as F, init
from ..parameter import Parameter
from .linear import NonDynamicallyQuantizableLinear
from .module import Module


class MultiheadAttention(Module):
    """Attention in several heads, with projections of the query, key, value and result."""

    __module__ = "rushlight.nn.modules.activation"  # where pickles look for it

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"MultiheadAttention: embed_dim {embed_dim} and num_heads {num_heads} must be positive")
        if embed_dim % num_heads:
            raise AssertionError(f"MultiheadAttention: embed_dim must be divisible by num_heads, {num_heads}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = embed_dim if kdim is None else kdim, embed_dim if vdim is None else vdim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        joint = self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim

        def add(name: str, wanted: bool, *shape: int) -> None:
            self.register_parameter(name, Parameter(_C.empty(shape, device=device, dtype=dtype)) if wanted else None)

        add("in_proj_weight", joint, 3 * embed_dim, embed_dim)
        for letter, features in zip("qkv", (embed_dim, self.kdim, self.vdim), strict=True):
            add(f"{letter}_proj_weight", not joint, embed_dim, features)
        add("in_proj_bias", bias, 3 * embed_dim)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        for letter in "kv":
            add(f"bias_{letter}", add_bias_kv, 1, 1, embed_dim)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for fill, parameters in (
            (init.xavier_uniform_, (self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for parameter in parameters:
                if parameter is not None:
                    fill(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Attends from `query` to `key` and `value`, and gives the output with the weights, or with None. True in a
        boolean mask hides a key, and a float mask is added to the scores."""
        swaps = self.batch_first and query.ndim == 3
        if swaps:
            swapped = query.transpose(0, 1)
            key, value = (swapped if t is query else t.transpose(0, 1) for t in (key, value))
            query = swapped
        output, weights = F.multi_head_attention_forward(
            query, key, value, self.embed_dim, self.num_heads, self.in_proj_weight, self.in_proj_bias,
            self.bias_k, self.bias_v, self.add_zero_attn, self.dropout, self.out_proj.weight, self.out_proj.bias,
            self.training, key_padding_mask, need_weights, attn_mask, not self._qkv_same_embed_dim,
            self.q_proj_weight, self.k_proj_weight, self.v_proj_weight, None, None, average_attn_weights, is_causal,
        )  # fmt: skip
        return output.transpose(0, 1) if swaps else output, weights
