"""Pruning: NAME becomes NAME_orig times the buffer NAME_mask, made before each call. Masks accumulate."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ... import _C
from ..._C import Tensor
from ._reparametrize import as_matrix, find_hook


@dataclass
class _Masking:
    name: str

    def __call__(self, module: Any, inputs: Any) -> None:
        original = getattr(module, f"{self.name}_orig")
        setattr(module, self.name, getattr(module, f"{self.name}_mask").to(original.dtype) * original)


def _mask_of(module: Any, name: str) -> Tensor:
    return getattr(module, f"{name}_mask", _C.ones_like(getattr(module, name)))


def _lowest(scores: Tensor, alive: Tensor, amount: float) -> Tensor:
    """False for the `amount`, a count or a share, of those alive that score least."""
    candidates = alive.flatten().nonzero().flatten()
    count = amount if isinstance(amount, int) else round(amount * len(candidates))
    if not 0 <= amount <= (len(candidates) if isinstance(amount, int) else 1):
        raise ValueError(f"the amount must be a share from 0 to 1, or a count up to {len(candidates)}, not {amount}")
    losers = candidates[scores.detach().flatten()[candidates].topk(count, largest=False).indices]
    return _C.ones(scores.numel(), dtype=_C.bool).index_fill(0, losers, False).view(scores.shape)


def custom_from_mask(module: Any, name: str, mask: Tensor) -> Any:
    old = _mask_of(module, name)
    if find_hook(module, _Masking, name) is None:
        original = module.get_parameter(name)
        delattr(module, name)
        module.register_parameter(f"{name}_orig", original)
        module.register_forward_pre_hook(_Masking(name))
    module.register_buffer(f"{name}_mask", old * mask.to(old.dtype))
    _Masking(name)(module, None)
    return module


def identity(module: Any, name: str) -> Any:
    return custom_from_mask(module, name, _C.ones(()))


class L1Unstructured:
    """As global_unstructured's method: the smallest magnitudes go."""

    score = staticmethod(_C.abs)


class RandomUnstructured:
    """As global_unstructured's method: any may go."""

    score = staticmethod(lambda t: -_C.rand_like(t))


def global_unstructured(
    parameters: Iterable[tuple[Any, str]], pruning_method: Any, importance_scores: Any = None, *, amount: float
) -> None:
    pairs = [(module, name) for module, name in parameters]
    values = [(importance_scores or {}).get(pair, getattr(*pair)) for pair in pairs]
    alive = _C.cat([_mask_of(*pair).flatten() for pair in pairs])
    kept = _lowest(pruning_method.score(_C.cat([value.flatten() for value in values])), alive, amount)
    for pair, value, mask in zip(pairs, values, kept.split([value.numel() for value in values]), strict=True):
        custom_from_mask(*pair, mask.view(value.shape))


def l1_unstructured(module: Any, name: str, amount: float, importance_scores: Tensor | None = None) -> Any:
    scores = None if importance_scores is None else {(module, name): importance_scores}
    global_unstructured([(module, name)], L1Unstructured, scores, amount=amount)
    return module


def random_unstructured(module: Any, name: str, amount: float) -> Any:
    global_unstructured([(module, name)], RandomUnstructured, amount=amount)
    return module


def _drop_slices(module: Any, name: str, scores: Tensor, amount: float, dim: int) -> Any:
    mask = _mask_of(module, name)
    kept = _lowest(scores, as_matrix(mask, dim).any(1), amount)
    return custom_from_mask(module, name, kept.view(-1, *[1] * (mask.ndim - 1)).movedim(0, dim))


def ln_structured(
    module: Any, name: str, amount: float, n: Any, dim: int, importance_scores: Tensor | None = None
) -> Any:
    values = getattr(module, name) if importance_scores is None else importance_scores
    return _drop_slices(module, name, as_matrix(values, dim).norm(n, 1), amount, dim)


def random_structured(module: Any, name: str, amount: float, dim: int) -> Any:
    return _drop_slices(module, name, _C.rand(getattr(module, name).shape[dim]), amount, dim)


def is_pruned(module: Any) -> bool:
    return any(isinstance(hook, _Masking) for part in module.modules() for hook in part._forward_pre_hooks.values())


def remove(module: Any, name: str) -> Any:
    """Makes the pruning permanent."""
    key = find_hook(module, _Masking, name)
    if key is None:
        raise ValueError(f"{name!r} of this {type(module).__name__} is not pruned")
    module._forward_pre_hooks.pop(key)(module, None)
    parameter = getattr(module, f"{name}_orig")
    parameter.data = getattr(module, name).detach()
    for suffix in "", "_orig", "_mask":
        delattr(module, name + suffix)
    module.register_parameter(name, parameter)
    return module
