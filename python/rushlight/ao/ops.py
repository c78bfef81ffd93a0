"""The ops on packed weights, for layers of your own. They are Rushlight's, and not in PyTorch."""

from .._C import _functional as _ops

__all__ = ["quantize_weight", "quantized_embedding", "quantized_linear", "quantized_recurrent_layer", "unpack_weight"]

quantize_weight = _ops.quantize_weight
quantized_embedding = _ops.quantized_embedding
quantized_linear = _ops.quantized_linear
quantized_recurrent_layer = _ops.quantized_recurrent_layer
unpack_weight = _ops.unpack_weight
