"""One step of an optimizer, on gradients and state that the caller keeps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _C
from .._C import Tensor

__all__ = ["adam", "adamw", "sgd"]

_IMPLEMENTATIONS = "foreach", "fused", "capturable", "has_sparse_grad", "has_complex"  # here there is only one


def _step(
    rule: str,
    params: Sequence[Tensor],
    grads: Sequence[Tensor],
    states: Sequence[dict[str, Any]],
    options: dict[str, Any],
    others: dict[str, Any],
) -> None:
    for name, value in others.items():
        if name not in (*_IMPLEMENTATIONS, "differentiable", "grad_scale", "found_inf"):
            raise TypeError(f"{rule.lower()}: unexpected argument {name!r}")
        if name not in _IMPLEMENTATIONS and value is not None and value is not False:
            raise NotImplementedError(f"{rule.lower()}: {name} is not supported; use the class {rule}")
    _C._check_optimizer_options(rule, options)
    aliases = [parameter.detach() for parameter in params]  # so that the parameters' own gradients stay as they are
    for alias, grad in zip(aliases, grads, strict=True):
        alias.grad = grad
    _C._optimizer_step(rule, [{**options, "params": aliases}], dict(zip(aliases, states, strict=True)), False)


def sgd(
    params: Sequence[Tensor],
    d_p_list: Sequence[Tensor],
    momentum_buffer_list: list[Tensor | None],
    *,
    weight_decay: float,
    momentum: float,
    lr: float | Tensor,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    **others: Any,
) -> None:
    """SGD's step, in place. With momentum, each None among the buffers is replaced by a new one."""
    states = [{"momentum_buffer": buffer} for buffer in (momentum_buffer_list if momentum else [None] * len(params))]
    options = dict(lr=lr, weight_decay=weight_decay, momentum=momentum, dampening=dampening, nesterov=nesterov)
    _step("SGD", params, d_p_list, states, {**options, "maximize": maximize}, others)
    if momentum:
        momentum_buffer_list[:] = [state["momentum_buffer"] for state in states]


def adam(
    params: Sequence[Tensor],
    grads: Sequence[Tensor],
    exp_avgs: Sequence[Tensor],
    exp_avg_sqs: Sequence[Tensor],
    max_exp_avg_sqs: Sequence[Tensor],
    state_steps: Sequence[Tensor],
    *,
    amsgrad: bool,
    beta1: float | Tensor,
    beta2: float | Tensor,
    lr: float | Tensor,
    weight_decay: float,
    eps: float,
    maximize: bool,
    decoupled_weight_decay: bool = False,
    **others: Any,
) -> None:
    """Adam's step, in place. It also updates the averages, and adds 1 to each count of steps."""
    peaks: Sequence[Tensor | None] = max_exp_avg_sqs if amsgrad else [None] * len(params)
    states = [
        {"exp_avg": mean, "exp_avg_sq": square, "max_exp_avg_sq": peak, "step": step}
        for mean, square, peak, step in zip(exp_avgs, exp_avg_sqs, peaks, state_steps, strict=True)
    ]
    options = dict(lr=lr, betas=(beta1, beta2), eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize)
    _step("Adam", params, grads, states, {**options, "decoupled_weight_decay": decoupled_weight_decay}, others)


def adamw(*arguments: Any, **options: Any) -> None:
    """`adam`, with the weight decay applied to the parameters instead of the gradients."""
    adam(*arguments, decoupled_weight_decay=True, **options)
