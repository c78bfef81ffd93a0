"""A convolution's gradients as functions of the gradient of its output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._C import Tensor
from ..func import vjp
from . import functional as F
from .functional._images import _named


def _gradients(conv: Callable[..., Tensor]) -> tuple[Callable[..., Tensor], ...]:
    def of_input(input_size: Sequence[int], weight: Tensor, grad_output: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """The gradient of a convolution's input, given that of its result."""
        return vjp(lambda x: conv(x, weight, None, *args, **kwargs), weight.new_zeros(input_size))[1](grad_output)[0]

    def of_weight(input: Tensor, weight_size: Sequence[int], grad_output: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """The gradient of a convolution's weight, given that of its result."""
        return vjp(lambda w: conv(input, w, None, *args, **kwargs), input.new_zeros(weight_size))[1](grad_output)[0]

    return _named(f"{conv.__name__}_input", of_input), _named(f"{conv.__name__}_weight", of_weight)


conv1d_input, conv1d_weight = _gradients(F.conv1d)
conv2d_input, conv2d_weight = _gradients(F.conv2d)
conv3d_input, conv3d_weight = _gradients(F.conv3d)
