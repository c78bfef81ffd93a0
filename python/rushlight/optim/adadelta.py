from __future__ import annotations

from .._C import Tensor
from .optimizer import ParamsT, _BuiltIn

__all__ = ["Adadelta"]


class Adadelta(_BuiltIn):
    """RMSprop, scaled by the size of recent moves."""

    _rule = "Adadelta"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        options = dict(lr=lr, rho=rho, eps=eps, weight_decay=weight_decay)
        common = dict(foreach=foreach, capturable=capturable, maximize=maximize, differentiable=differentiable)
        super().__init__(params, {**options, **common})
