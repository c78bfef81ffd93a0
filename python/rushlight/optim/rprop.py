from __future__ import annotations

from .._C import Tensor
from .optimizer import ParamsT, _BuiltIn

__all__ = ["Rprop"]


class Rprop(_BuiltIn):
    """Follows the gradient's sign, by steps that grow while it holds."""

    _rule = "Rprop"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        options = dict(lr=lr, etas=etas, step_sizes=step_sizes)
        common = dict(capturable=capturable, foreach=foreach, maximize=maximize, differentiable=differentiable)
        super().__init__(params, {**options, **common})
