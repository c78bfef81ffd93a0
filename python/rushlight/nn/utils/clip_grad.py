"""Clipping gradients in place. `foreach` chooses among PyTorch's implementations, and here there is one."""

from __future__ import annotations

from collections.abc import Iterable

from ... import _C
from ..._C import Tensor

__all__ = ["clip_grad_norm", "clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]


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
    """Clamps each gradient, in place, to at most `clip_value` in magnitude."""
    with _C.no_grad():
        for parameter in _listed(parameters):
            if parameter.grad is not None:
                parameter.grad.clamp_(-clip_value, clip_value)


def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of the tensors, as if they were one vector."""
    with _C.no_grad():
        norms = [tensor.norm(float(norm_type)) for tensor in _listed(tensors)]
        total = _C.stack(norms).norm(float(norm_type)) if norms else _C.tensor(0.0)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"get_total_norm: the total norm is {total.item()}, which is non-finite")
    return total


def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scales the gradients, in place, so that their known `total_norm` becomes at most `max_norm`."""
    with _C.no_grad():
        factor = (max_norm / (total_norm + 1e-6)).clamp(max=1.0)
        for parameter in _listed(parameters):
            if parameter.grad is not None:
                parameter.grad.mul_(factor)


clip_grad_norm = clip_grad_norm_  # its older name
