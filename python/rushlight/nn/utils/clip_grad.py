"""Clipping gradients in place. `foreach` chooses among PyTorch's implementations, and here there is one."""

from __future__ import annotations

from collections.abc import Iterable

from ... import _C
from ..._C import Tensor

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _listed(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [parameters] if isinstance(parameters, Tensor) else list(parameters)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most max_norm. Returns the norm that they had."""
    parameters = _listed(parameters)
    if error_if_nonfinite and not (norm := _C._clip_grad_norm(parameters, None, float(norm_type))).isfinite():
        raise RuntimeError(f"clip_grad_norm_: the total norm is {norm.item()}, which is non-finite")
    return _C._clip_grad_norm(parameters, float(max_norm), float(norm_type))


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    with _C.no_grad():
        for parameter in _listed(parameters):
            if parameter.grad is not None:
                parameter.grad.clamp_(-clip_value, clip_value)
