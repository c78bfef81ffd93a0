from __future__ import annotations

from .. import _C
from .._C import Tensor
from .optimizer import ParamsT, _BuiltIn

__all__ = ["Adagrad"]


class Adagrad(_BuiltIn):
    """Divides the gradient by the root of the sum of its squares so far."""

    _rule = "Adagrad"

    def __init__(
        self,
        params: ParamsT,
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
        for group in self.param_groups:  # as in PyTorch, the state is there before the first step
            for p in group["params"]:
                start = group["initial_accumulator_value"] * (1 + 1j if p.is_complex() else 1)
                self.state[p].update(step=_C.zeros((), dtype=_C.float32), sum=_C.full_like(p, start))
