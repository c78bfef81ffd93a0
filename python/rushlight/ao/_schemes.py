"""The ways in which quantize_dynamic can round a weight, and the view of one that its layers give out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import rushlight as torch

from .. import _C
from .._C import Size, Tensor, _functional as _ops
from .._values import _Constant
from ._packed import Layout, pack

qint8, quint8, quint4x2 = (getattr(torch, name) for name in ("qint8", "quint8", "quint4x2"))  # made on first use


class qscheme(_Constant):
    """How a quantized weight's scales are shared."""

    __slots__ = ()
    __module__ = "rushlight"


per_tensor_affine = qscheme("per_tensor_affine")
per_channel_affine = qscheme("per_channel_affine")


@dataclass(frozen=True)
class DynamicQConfig:
    """The format of a layer's weights, and whether each row of them has a scale of its own."""

    format: str
    per_channel: bool = False

    def pack(self, weight: Tensor) -> tuple[Tensor, Layout]:
        weight = weight.detach()
        scale = None
        if self.format == "int8" and not self.per_channel and weight.numel():
            scale = _C.maximum(weight.amax(), -weight.amin()).float() / 127.5
        return pack(weight, self.format, scale), Layout(self.format, *weight.shape)


default_dynamic_qconfig = DynamicQConfig("int8")
per_channel_dynamic_qconfig = DynamicQConfig("int8", per_channel=True)
float16_dynamic_qconfig = DynamicQConfig("float16")
float_qparams_weight_only_qconfig = DynamicQConfig("grouped8")
float_qparams_weight_only_qconfig_4bit = DynamicQConfig("grouped4")


def qconfig_for(dtype: Any, who: str) -> DynamicQConfig:
    known = {
        qint8: default_dynamic_qconfig,
        _C.float16: float16_dynamic_qconfig,
        quint8: float_qparams_weight_only_qconfig,
        quint4x2: float_qparams_weight_only_qconfig_4bit,
    }
    if dtype not in known:
        raise ValueError(f"{who}: the dtype must be one of {list(known)}, not {dtype}")
    return known[dtype]


def qconfig_of(layer: Any, formats: tuple[str, ...]) -> DynamicQConfig:
    """That which a float layer has been given, which must be for one of those formats; by default, for the first."""
    qconfig = getattr(layer, "qconfig", None) or DynamicQConfig(formats[0])
    if not isinstance(qconfig, DynamicQConfig) or qconfig.format not in formats:
        raise ValueError(f"{type(layer).__name__} can be quantized to {' or '.join(formats)}, and not by {qconfig!r}")
    return qconfig


class QuantizedWeight:
    """A copy of a layer's int8 weight, which answers as PyTorch's quantized tensors do. It is not a Tensor."""

    is_quantized = True

    def __init__(self, packed: Tensor, layout: Layout, per_channel: bool) -> None:
        self._levels, scales = _ops.unpack_weight(packed, *layout)
        self._scales = scales.flatten()
        self._per_channel = per_channel or not bool((self._scales == self._scales[:1]).all())
        self.dtype, self.shape, self.device = qint8, self._levels.shape, self._levels.device

    def size(self, dim: int | None = None) -> Size | int:
        return self.shape if dim is None else self.shape[dim]

    def numel(self) -> int:
        return self._levels.numel()

    def element_size(self) -> int:
        return 1

    def int_repr(self) -> Tensor:
        """The levels, as int8."""
        return self._levels.clone()

    def dequantize(self) -> Tensor:
        """The float32 weight that the levels stand for."""
        return self._levels * self._scales[:, None]

    def qscheme(self) -> qscheme:
        return per_channel_affine if self._per_channel else per_tensor_affine

    def _require(self, per_channel: bool, name: str) -> None:
        if self._per_channel != per_channel:
            raise RuntimeError(f"{name}: the weight's qscheme is {self.qscheme()}")

    def q_scale(self) -> float:
        self._require(False, "q_scale")
        return float(self._scales[0])

    def q_zero_point(self) -> int:
        self._require(False, "q_zero_point")
        return 0

    def q_per_channel_scales(self) -> Tensor:
        self._require(True, "q_per_channel_scales")
        return self._scales.double()

    def q_per_channel_zero_points(self) -> Tensor:
        self._require(True, "q_per_channel_zero_points")
        return _C.zeros_like(self._scales, dtype=_C.int64)

    def q_per_channel_axis(self) -> int:
        self._require(True, "q_per_channel_axis")
        return 0

    def __repr__(self) -> str:
        return f"QuantizedWeight({self.dequantize()}, dtype={self.dtype}, qscheme={self.qscheme()})"
