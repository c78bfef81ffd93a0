"""Replacing a model's layers by ones whose weights are small integers."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar

from .. import nn
from .._C import Tensor
from ..nn import Identity, Module
from ._packed import computes_weights, pack
from ._schemes import (
    DynamicQConfig,
    default_dynamic_qconfig,
    float16_dynamic_qconfig,
    float_qparams_weight_only_qconfig,
    float_qparams_weight_only_qconfig_4bit,
    per_channel_dynamic_qconfig,
    qconfig_for,
)
from .nn import quantized
from .nn.quantized import dynamic

__all__ = [
    "DeQuantStub",
    "QuantStub",
    "default_dynamic_qconfig",
    "float16_dynamic_qconfig",
    "float_qparams_weight_only_qconfig",
    "float_qparams_weight_only_qconfig_4bit",
    "get_default_dynamic_quant_module_mappings",
    "per_channel_dynamic_qconfig",
    "quantize_dynamic",
    "quantize_weights",
]

_M = TypeVar("_M", bound=Module)

_TABLES = {nn.Embedding: quantized.Embedding, nn.EmbeddingBag: quantized.EmbeddingBag}
_PRODUCTS = {
    nn.Linear: dynamic.Linear,
    nn.LSTM: dynamic.LSTM,
    nn.GRU: dynamic.GRU,
    nn.LSTMCell: dynamic.LSTMCell,
    nn.GRUCell: dynamic.GRUCell,
    nn.RNNCell: dynamic.RNNCell,
}


def _with_replacements(model: _M, replacements: dict[int, Module], inplace: bool) -> _M:
    """`replacements` goes by the id of a layer. A copy never holds the float weights that they replace."""
    if not inplace:
        return copy.deepcopy(model, dict(replacements))
    for parent in list(model.modules()):
        for name, child in list(parent._modules.items()):
            if id(child) in replacements:
                parent._modules[name] = replacements[id(child)]
    return model


def _require_module(model: object, who: str) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"{who}: expected a Module, not {type(model).__name__}")


# ---- quantize_dynamic


def get_default_dynamic_quant_module_mappings() -> dict[Any, Any]:
    """For each class of float layer, the one that quantize_dynamic puts in its place."""
    return {**_PRODUCTS, **_TABLES}


def _chosen(module: Module, name: str, qconfigs: Mapping[Any, Any], outer: Any) -> Iterator[tuple[Module, Any, bool]]:
    """Each module of a tree that has a qconfig, and whether that is its own, and not one of a module around it."""
    unset = object()
    own = getattr(module, "qconfig", qconfigs.get(name, qconfigs.get(type(module), unset)))
    qconfig = outer if own is unset else own
    if qconfig is not None:
        yield module, qconfig, own is not unset
    for label, child in module._modules.items():  # a shared one may be chosen by either of its names
        if child is not None:
            yield from _chosen(child, f"{name}.{label}" if name else label, qconfigs, qconfig)


def _idle_requests(model: Module, qconfigs: Mapping[Any, Any], dtype: Any) -> Iterator[str]:
    """PyTorch passes over these, so scripts have them, and they can't be errors."""
    names = {name for name, _ in model.named_modules(remove_duplicate=False)}
    yield from (f"the model has no submodule {key!r}" for key in qconfigs if isinstance(key, str) and key not in names)
    if type(model) in _PRODUCTS or type(model) in _TABLES:
        yield f"a lone {type(model).__name__} is not replaced; put it in an nn.Sequential"
    formats = {getattr(qconfig, "format", None) for qconfig in qconfigs.values()} - {None}
    if dtype is not None and formats and qconfig_for(dtype, "quantize_dynamic").format not in formats:
        yield f"dtype={dtype} has no effect, since the dict gives other qconfigs"


def quantize_dynamic(
    model: _M,
    qconfig_spec: Collection[Any] | None = None,
    dtype: Any = None,
    mapping: Mapping[Any, Any] | None = None,
    inplace: bool = False,
) -> _M:
    """The model in eval mode, with int8 weights in its Linear, LSTM and GRU layers and its recurrent cells.

    `qconfig_spec` is a set of classes and of names of submodules, or a dict that gives each a qconfig or None. A
    choice holds for the modules inside the chosen one too. `dtype` is torch.qint8, the default, or torch.float16; for
    embeddings it is torch.quint8 or torch.quint4x2. `mapping` gives for a class one that has `from_float`.
    """
    _require_module(model, "quantize_dynamic")
    if not isinstance(qconfig_spec, Mapping):
        usual = default_dynamic_qconfig if dtype is None else qconfig_for(dtype, "quantize_dynamic")
        if isinstance(qconfig_spec, (str, type)):
            raise TypeError(f"quantize_dynamic: qconfig_spec must be a set or a dict, such as {{{qconfig_spec!r}}}")
        if qconfig_spec is None:
            qconfig_spec = _TABLES.keys() if usual.format.startswith("grouped") else _PRODUCTS.keys()
        qconfig_spec = dict.fromkeys(qconfig_spec, usual)
    for request in _idle_requests(model, qconfig_spec, dtype):
        warnings.warn(f"quantize_dynamic: {request}", stacklevel=2)
    mapping = get_default_dynamic_quant_module_mappings() if mapping is None else mapping
    replacements = {}
    for layer, qconfig, is_own in _chosen(model, "", qconfig_spec, None):
        is_for_tables = isinstance(qconfig, DynamicQConfig) and qconfig.format.startswith("grouped")
        suits = is_own or is_for_tables == isinstance(layer, tuple(_TABLES))
        is_plain = type(layer) in mapping and not computes_weights(layer)
        if suits and is_plain and layer is not model and id(layer) not in replacements:
            marked = copy.copy(layer)
            marked.qconfig = qconfig
            replacements[id(layer)] = mapping[type(layer)].from_float(marked)
    return _with_replacements(model, replacements, inplace).eval()


# ---- quantize_weights

_GROUPED: dict[Any, Any] = {nn.Linear: quantized.GroupedLinear, **_TABLES}


def _layers_to_group(model: Module, skip: Collection[str]) -> list[Any]:
    """A layer stays as it is if its weight is computed, as by pruning, or is one that a skipped layer has too."""
    modules = dict(model.named_modules(remove_duplicate=False))
    if isinstance(skip, str):
        raise TypeError(f"quantize_weights: skip must be a collection of names, such as [{skip!r}]")
    if unknown := [name for name in skip if name not in modules]:
        raise ValueError(f"quantize_weights: the model has no submodule {unknown[0]!r}")
    kept = {id(parameter) for name in skip for parameter in modules[name].parameters()}
    layers = (layer for layer in model.modules() if type(layer) in _GROUPED and not computes_weights(layer))
    return [layer for layer in layers if id(layer.weight) not in kept and getattr(layer, "max_norm", None) is None]


def quantize_weights(
    model: _M, bits: int = 8, *, embedding_bits: int = 8, skip: Collection[str] = (), inplace: bool = False
) -> _M:
    """The model with weights of 8 or 4 bits in its Linear layers, each group of 32 with a scale of its own.

    Embeddings get `embedding_bits`, and so does a Linear that shares its weight with one, as an output head may: the
    two go on sharing it. `skip` names submodules to leave as they are. This is Rushlight's own, and not in PyTorch.
    """
    _require_module(model, "quantize_weights")
    usual = quantized.format_of(bits, "quantize_weights: bits")
    for_tables = quantized.format_of(embedding_bits, "quantize_weights: embedding_bits")
    if inplace and type(model) in _GROUPED:
        raise ValueError("quantize_weights: a lone layer can't be replaced in place")
    layers = _layers_to_group(model, skip)
    tables = {id(layer.weight) for layer in layers if type(layer) in _TABLES}
    packed: dict[int, Tensor] = {}
    replacements = {}
    for layer in layers:
        key = id(layer.weight)
        format = for_tables if key in tables else usual
        if key not in packed:
            packed[key] = pack(layer.weight, format)
        replacements[id(layer)] = _GROUPED[type(layer)]._around(layer, packed[key], format)
    return _with_replacements(model, replacements, inplace)


# ---- Markers for static quantization, which Rushlight lacks


class QuantStub(Identity):
    """Marks where a model's quantized part would begin. It returns its input."""

    def __init__(self, qconfig: Any = None) -> None:
        super().__init__()
        self.qconfig = qconfig


class DeQuantStub(Identity):
    """Marks where a model's quantized part would end. It returns its input."""

    def __init__(self, qconfig: Any = None) -> None:
        super().__init__()
        self.qconfig = qconfig
