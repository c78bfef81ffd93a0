from __future__ import annotations

from .._C import Tensor
from ._functional import adam
from .optimizer import ParamsT, _BuiltIn

__all__ = ["Adam", "adam"]


class Adam(_BuiltIn):
    """Steps by the running mean of the gradient, over the root of its running mean square."""

    _rule = "Adam"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        if isinstance(betas[0], Tensor) != isinstance(betas[1], Tensor):
            raise ValueError("Adam: the betas must be two numbers or two Tensors")
        if foreach and not capturable and (isinstance(lr, Tensor) or isinstance(betas[0], Tensor)):
            raise ValueError("Adam: with foreach=True, lr and betas can be Tensors only if capturable=True")
        options = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize)
        implementation = dict(foreach=foreach, capturable=capturable, differentiable=differentiable, fused=fused)
        super().__init__(params, {**options, **implementation, "decoupled_weight_decay": decoupled_weight_decay})
