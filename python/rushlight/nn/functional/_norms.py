"""Normalisation."""

from __future__ import annotations

import math

from ... import _C
from ..._C import Tensor, _functional as _ops, _overridable

layer_norm, rms_norm, group_norm, normalize = _C.layer_norm, _C.rms_norm, _C.group_norm, _ops.normalize
local_response_norm = _ops.local_response_norm


@_overridable
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes each channel by the batch's statistics in training, and by the running ones otherwise."""
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"batch_norm: eps must be {'positive' if training else 'non-negative'}, not {eps}")
    if training and input.ndim > 1 and input.numel() == input.shape[1] != 0:
        raise ValueError(
            f"batch_norm: Expected more than 1 value per channel when training, but the input is {input.shape}"
        )
    return _C.batch_norm(input, weight, bias, running_mean, running_var, bool(training), momentum, eps)


@_overridable
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes each channel of each sample by its own statistics."""
    if use_input_stats and math.prod(input.shape[2:]) == 1:
        raise ValueError(
            f"instance_norm: expected more than 1 spatial element when training, but the input is {input.shape}"
        )
    return _C.instance_norm(input, weight, bias, running_mean, running_var, bool(use_input_stats), momentum, eps)
