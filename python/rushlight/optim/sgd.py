from __future__ import annotations

from .._C import Tensor
from ._functional import sgd
from .optimizer import ParamsT, _BuiltIn

__all__ = ["SGD", "sgd"]


class SGD(_BuiltIn):
    """Gradient descent, optionally with momentum."""

    _rule = "SGD"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        options = dict(lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay, nesterov=nesterov)
        super().__init__(
            params, dict(options, maximize=maximize, foreach=foreach, differentiable=differentiable, fused=fused)
        )
