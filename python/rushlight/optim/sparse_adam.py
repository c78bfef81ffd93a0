from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _C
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
        if isinstance(lr, Tensor) and lr.numel() != 1:
            raise ValueError("SparseAdam: a Tensor lr must have one element")
        if not (lr > 0 and eps > 0):
            raise ValueError(f"SparseAdam: the learning rate and eps must be positive, not {lr} and {eps}")
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, maximize=maximize))
        if any(p.is_sparse or p.is_complex() for group in self.param_groups for p in group["params"]):
            raise ValueError("SparseAdam: the parameters must be dense and real")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """This optimizer's state has its step counts as plain integers, and the update takes tensors."""
        counted = [own for own in self.state.values() if isinstance(own.get("step"), int)]
        for own in counted:
            own["step"] = _C.tensor(own["step"], dtype=_C.float64)
        try:
            return super().step(closure)
        finally:
            for own in self.state.values():
                if "step" in own:
                    own["step"] = int(own["step"])
