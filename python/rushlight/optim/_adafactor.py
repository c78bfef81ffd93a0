from __future__ import annotations

from .._C import Tensor
from .optimizer import ParamsT, _BuiltIn

__all__ = ["Adafactor"]


class Adafactor(_BuiltIn):
    """Divides the gradient by its root mean square, which for a matrix it keeps only by row and by column.

    A step is at most `lr` times the parameter's own size, or times `eps[1]`. `d` clips it. `eps[0]` guards the
    division, and None stands for the dtype's.
    """

    _rule = "Adafactor"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        options = dict(lr=lr, beta2_decay=beta2_decay, eps=eps, d=d, weight_decay=weight_decay)
        super().__init__(params, dict(options, foreach=foreach, maximize=maximize))


Adafactor.__module__ = "rushlight.optim"  # as PyTorch's pickles have it
