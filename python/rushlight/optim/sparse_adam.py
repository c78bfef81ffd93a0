from __future__ import annotations

from .._C import Tensor
from .optimizer import ParamsT, _BuiltIn

__all__ = ["SparseAdam"]


class SparseAdam(_BuiltIn):
    """Adam for sparse gradients. Only the elements that a gradient has are moved, and only their averages decay."""

    _rule = "SparseAdam"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        if not (lr > 0 and eps > 0):
            raise ValueError(f"SparseAdam: the learning rate and eps must be positive, not {lr} and {eps}")
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, maximize=maximize))
        if any(p.is_sparse or p.is_complex() for group in self.param_groups for p in group["params"]):
            raise ValueError("SparseAdam: the parameters must be dense and real")
