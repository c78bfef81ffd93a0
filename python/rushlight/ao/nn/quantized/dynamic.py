"""The layers that quantize_dynamic makes. Weights are int8, and each row of the input is rounded as it comes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from .... import _C, nn
from ...._C import Tensor, _functional as _ops
from ....nn.modules.rnn import _KINDS
from ..._packed import PackedModule, pack, unpack
from ..._schemes import QuantizedWeight, per_channel_affine, per_tensor_affine, qconfig_for, qconfig_of, qint8

__all__ = ["GRU", "LSTM", "GRUCell", "LSTMCell", "Linear", "RNNCell"]

_D = TypeVar("_D", bound="_Dynamic")


def _copy_of(bias: Tensor | None) -> Tensor | None:
    return None if bias is None else bias.detach().clone()


def _like(x: Tensor, *weights: Tensor | None) -> list[Any]:
    """In the input's dtype. Integers would round the weights away."""
    if not x.is_floating_point():
        raise TypeError(f"a layer with float16 weights needs a floating-point input, not {x.dtype}")
    return [None if t is None else t.to(x.dtype) for t in weights]


class _Dynamic(PackedModule):
    _FLOAT_MODULE: Any

    def __init__(self, *args: Any, dtype: Any = None, **kwargs: Any) -> None:
        """The float layer's arguments, and torch.qint8 or torch.float16."""
        layer = self._FLOAT_MODULE(*args, **kwargs)
        layer.qconfig = qconfig_for(dtype or qint8, type(self).__name__)
        vars(self).update(vars(self.from_float(layer)))

    @classmethod
    def from_float(cls: type[_D], mod: Any) -> _D:
        """The quantized form of a float layer, by its `qconfig` if it has one."""
        if not isinstance(mod, cls._FLOAT_MODULE):
            raise TypeError(f"{cls.__name__}.from_float: expected nn.{cls._FLOAT_MODULE.__name__}, not {type(mod)}")
        qconfig = qconfig_of(mod, ("int8", "float16"))
        self = cls._replacing(mod)
        vars(self).pop("qconfig", None)
        self._per_channel = qconfig.per_channel
        self.dtype = qint8 if qconfig.format == "int8" else _C.float16
        self._take_weights(mod, qconfig)
        return self

    def _take_weights(self, layer: Any, qconfig: Any) -> None:
        raise NotImplementedError

    def _weight(self, name: str) -> Any:
        packed, layout = getattr(self, name), self._layout(name)
        if layout.format == "float16":
            return unpack(packed, layout, _C.float32)
        return QuantizedWeight(packed, layout, self._per_channel)

    def _get_name(self) -> str:
        return f"DynamicQuantized{self._FLOAT_MODULE.__name__}"


class Linear(_Dynamic):
    """nn.Linear, with an int8 weight."""

    _FLOAT_MODULE = nn.Linear

    def __init__(self, in_features: int, out_features: int, bias_: bool = True, dtype: Any = None) -> None:
        super().__init__(in_features, out_features, bias_, dtype=dtype)

    def _take_weights(self, layer: Any, qconfig: Any) -> None:
        self._hold("packed_weight", *qconfig.pack(layer.weight))
        self.register_buffer("float_bias", _copy_of(layer.bias))

    def forward(self, input: Tensor) -> Tensor:
        format, rows, columns = self._layouts["packed_weight"]
        if format == "float16":
            return _ops.linear(input, *_like(input, self.packed_weight, self.float_bias))
        return _ops.quantized_linear(input, self.packed_weight, self.float_bias, format, rows, columns)

    def weight(self) -> Any:
        """A copy of the weight, with int_repr(), q_scale() and dequantize(); or, if it is float16, as float32."""
        return self._weight("packed_weight")

    def bias(self) -> Tensor | None:
        """The bias, which stays in floating point."""
        return self.float_bias

    def set_weight_bias(self, w: Any, b: Tensor | None) -> None:
        """Takes what another layer's weight() and bias() give."""
        layout = self._layout("packed_weight")
        if isinstance(w, QuantizedWeight) != (layout.format == "int8") or w.shape != layout[1:]:
            raise ValueError(f"set_weight_bias: expected the weight() of a {self.dtype} layer of shape {layout[1:]}")
        self.packed_weight = pack(w.dequantize(), layout.format, w._scales if layout.format == "int8" else None)
        self.float_bias = _copy_of(b)

    def extra_repr(self) -> str:
        scheme = per_channel_affine if self._per_channel else per_tensor_affine
        text = f"in_features={self.in_features}, out_features={self.out_features}, dtype={self.dtype}"
        return text if self.dtype == _C.float16 else f"{text}, qscheme={scheme}"


class _DynamicRecurrent(_Dynamic):
    def _take_weights(self, layer: Any, qconfig: Any) -> None:
        if isinstance(layer, nn.RNNBase):
            self._all_weights = [list(names) for names in layer._all_weights]
            self._slots = [list(names) for names in layer._slots]
            self._flat_weights_names = list(layer._flat_weights_names)
        for name in getattr(layer, "_flat_weights_names", _KINDS[:4]):
            if name.startswith("weight"):
                self._hold(name, *qconfig.pack(getattr(layer, name)))
            else:
                self.register_buffer(name, _copy_of(getattr(layer, name)))

    def _run_layer(self, x: Tensor, h: Tensor, c: Tensor | None, names: Sequence[str], *options: Any) -> Any:
        weights: list[Any] = [getattr(self, name) if name else None for name in names]
        format, _, features = self._layouts[names[0]]
        if format == "float16":
            return _ops.recurrent_layer(x, h, c, *_like(x, *weights), *options)
        weights += [features, self.hidden_size, *options]
        return _ops.quantized_recurrent_layer(x, h, c, *weights)

    def get_weight(self) -> dict[str, Any]:
        """Copies of the weights, by their names in the float layer."""
        return {name: self._weight(name) for name in self._layouts}

    def get_bias(self) -> dict[str, Tensor | None]:
        """The biases, by their names in the float layer."""
        return {name: t for name, t in self._buffers.items() if name not in self._layouts}


class LSTM(_DynamicRecurrent, nn.RNNBase):
    """nn.LSTM, with int8 weights."""

    _FLOAT_MODULE = nn.LSTM


class GRU(_DynamicRecurrent, nn.RNNBase):
    """nn.GRU, with int8 weights."""

    _FLOAT_MODULE = nn.GRU


class RNNCell(_DynamicRecurrent, nn.RNNCellBase):
    """nn.RNNCell, with int8 weights."""

    _FLOAT_MODULE = nn.RNNCell
    forward = nn.RNNCell.forward


class GRUCell(_DynamicRecurrent, nn.RNNCellBase):
    """nn.GRUCell, with int8 weights."""

    _FLOAT_MODULE = nn.GRUCell
    forward = nn.GRUCell.forward


class LSTMCell(_DynamicRecurrent, nn.RNNCellBase):
    """nn.LSTMCell, with int8 weights."""

    _FLOAT_MODULE = nn.LSTMCell
    forward = nn.LSTMCell.forward
