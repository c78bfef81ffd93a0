from __future__ import annotations

from .._C import Tensor
from .optimizer import _BuiltIn, _Parameters

__all__ = ["Adagrad"]


class Adagrad(_BuiltIn):
    """Divides the gradient by the root of the sum of its squares so far."""

    _rule = "Adagrad"

    def __init__(
        self,
        params: _Parameters,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        options = dict(
            lr=lr,
            lr_decay=lr_decay,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
        )
        common = dict(foreach=foreach, maximize=maximize, differentiable=differentiable, fused=fused)
        super().__init__(params, {**options, **common})
