"""Layers whose weights have 8 or 4 bits, with a scale for each group of 32. `dynamic` has the int8 layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from .... import _C, nn
from ...._C import Tensor, _functional as _ops
from ....nn import functional as F
from ..._packed import Layout, PackedModule, pack, unpack
from ..._schemes import qconfig_of

__all__ = ["Embedding", "EmbeddingBag", "GroupedLinear"]

_G = TypeVar("_G", bound="_Grouped")


def format_of(bits: int, name: str = "bits") -> str:
    """The ops' name for grouped weights of 8 or 4 bits."""
    if not isinstance(bits, int) or bits not in (8, 4):
        raise ValueError(f"{name} must be 8 or 4, not {bits!r}")
    return f"grouped{bits}"


class _Grouped(PackedModule):
    _float_dtype: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(f"{type(self).__name__} is made from a float layer, by from_float or quantize_weights")

    @classmethod
    def from_float(cls: type[_G], mod: Any, bits: int | None = None) -> _G:
        """The quantized form of a float layer. Without `bits` it goes by the layer's `qconfig`, or takes 8."""
        format = qconfig_of(mod, ("grouped8", "grouped4")).format if bits is None else format_of(bits)
        return cls._around(mod, pack(mod.weight, format), format)

    @classmethod
    def _around(cls: type[_G], layer: Any, packed: Tensor, format: str) -> _G:
        if getattr(layer, "max_norm", None) is not None:
            raise ValueError("an embedding with max_norm writes to its weight, so it can't be quantized")
        self = cls._replacing(layer)
        vars(self).pop("qconfig", None)
        self._float_dtype = layer.weight.dtype
        self._hold("packed_weight", packed, Layout(format, *layer.weight.shape))
        if issubclass(cls, GroupedLinear):
            bias = getattr(layer, "bias", None)
            own = None if bias is None else nn.Parameter(bias.detach().clone(), bias.requires_grad)
            self.register_parameter("bias", own)
        return self

    @property
    def bits(self) -> int:
        """8 or 4."""
        return int(self._layouts["packed_weight"][0][-1])

    @property
    def weight(self) -> Tensor:
        """The float weight that the levels stand for, as a new tensor."""
        return unpack(self.packed_weight, self._layout("packed_weight"), self._float_dtype)

    def _apply(self: _G, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> _G:
        self._float_dtype = fn(_C.empty(0, dtype=self._float_dtype, device=self.packed_weight.device)).dtype
        return super()._apply(fn, recurse)


class GroupedLinear(_Grouped):
    """nn.Linear, with a weight of 8 or 4 bits."""

    def forward(self, input: Tensor) -> Tensor:
        return _ops.quantized_linear(input, self.packed_weight, self.bias, *self._layouts["packed_weight"])

    def extra_repr(self) -> str:
        _, rows, columns = self._layouts["packed_weight"]
        return f"in_features={columns}, out_features={rows}, bias={self.bias is not None}, bits={self.bits}"


class _GroupedTable(_Grouped):
    def _rows(self, input: Tensor) -> Tensor:
        return _ops.quantized_embedding(input, self.packed_weight, *self._layouts["packed_weight"], self._float_dtype)

    def _get_name(self) -> str:
        return f"Quantized{type(self).__name__}"

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, bits={self.bits}"


class Embedding(_GroupedTable):
    """nn.Embedding, with a table of 8 or 4 bits."""

    def forward(self, input: Tensor) -> Tensor:
        return self._rows(input)


class EmbeddingBag(_GroupedTable):
    """nn.EmbeddingBag, with a table of 8 or 4 bits."""

    def forward(self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None) -> Tensor:
        # The rows that are used make a table of their own, with one more to stand for the padding.
        count = input.numel()
        rows = F.pad(self._rows(input.flatten()), (0, 0, 0, 1))
        places = _C.arange(count, dtype=input.dtype, device=input.device).view(input.shape)
        padding = None if self.padding_idx is None else count
        if padding is not None:
            places = places.masked_fill(input == self.padding_idx, padding)
        options = per_sample_weights, self.include_last_offset, padding
        return F.embedding_bag(places, rows, offsets, None, 2.0, False, self.mode, False, *options)
