from __future__ import annotations

from .._C import Tensor
from .optimizer import ParamsT, _BuiltIn

__all__ = ["ASGD"]


class ASGD(_BuiltIn):
    """Gradient descent at a falling rate. From step `t0` on, the state "ax" is the average of the parameter."""

    _rule = "ASGD"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        options = dict(lr=lr, lambd=lambd, alpha=alpha, t0=t0, weight_decay=weight_decay)
        common = dict(foreach=foreach, maximize=maximize, differentiable=differentiable, capturable=capturable)
        super().__init__(params, {**options, **common})
