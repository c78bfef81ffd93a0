"""Giving the weights of a model's convolutions another layout."""

from __future__ import annotations

from typing import Any

from ..modules import conv

__all__ = ["convert_conv2d_weight_memory_format", "convert_conv3d_weight_memory_format"]


def _convert(root: Any, kinds: tuple[type, ...], memory_format: Any) -> Any:
    for module in root.modules():
        if isinstance(module, kinds):
            module.weight.data = module.weight.detach().clone(memory_format=memory_format)  # type: ignore[attr-defined]
    return root


def convert_conv2d_weight_memory_format(module: Any, memory_format: Any) -> Any:
    """Converts the weight of each Conv2d and ConvTranspose2d in place, and returns the model."""
    return _convert(module, (conv.Conv2d, conv.ConvTranspose2d), memory_format)


def convert_conv3d_weight_memory_format(module: Any, memory_format: Any) -> Any:
    """Converts the weight of each Conv3d and ConvTranspose3d in place, and returns the model."""
    return _convert(module, (conv.Conv3d, conv.ConvTranspose3d), memory_format)
