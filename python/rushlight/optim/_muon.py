from __future__ import annotations

from typing import Any

from .._C import Tensor
from .optimizer import ParamsT, _BuiltIn

__all__ = ["Muon"]


class Muon(_BuiltIn):
    """For matrices only: momentum that `ns_steps` Newton-Schulz iterations make nearly orthogonal.

    `adjust_lr_fn` scales the rate by the shape. It is "original", or "match_rms_adamw" to suit rates tuned for AdamW.
    """

    _rule = "Muon"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        options = dict(lr=lr, weight_decay=weight_decay, momentum=momentum, nesterov=nesterov)
        iteration = dict(ns_coefficients=ns_coefficients, eps=eps, ns_steps=ns_steps, adjust_lr_fn=adjust_lr_fn)
        super().__init__(params, {**options, **iteration})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        if wrong := [tuple(p.shape) for p in param_group["params"] if p.ndim != 2]:
            self.param_groups.pop()
            raise ValueError(f"Muon takes only 2D parameters, not one of shape {wrong[0]}")


Muon.__module__ = "rushlight.optim"  # as PyTorch's pickles have it
