"""Spectral normalisation (Miyato and others, 2018) by a hook, which makes the weight before each call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..._C import Tensor
from ._reparametrize import (
    as_matrix,
    find_hook,
    iterate_power,
    largest_singular_value,
    output_dim,
    random_direction,
    remove_hook,
)

__all__ = ["SpectralNorm", "remove_spectral_norm", "spectral_norm"]

_SUFFIXES = ("_orig", "_u", "_v")


@dataclass
class SpectralNorm:
    """The hook that spectral_norm gives a module."""

    name: str = "weight"
    n_power_iterations: int = 1
    dim: int = 0
    eps: float = 1e-12

    def compute_weight(self, module: Any, do_power_iteration: bool = False) -> Tensor:
        """The weight over the estimate of its largest singular value, which is first refined if asked."""
        weight, u, v = (getattr(module, self.name + suffix) for suffix in _SUFFIXES)
        matrix = as_matrix(weight, self.dim)
        iterate_power(matrix.t(), v, u, self.n_power_iterations * do_power_iteration, self.eps)
        return weight / largest_singular_value(matrix, u, v)

    def __call__(self, module: Any, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))


def _note_versions(module: Any, state: Any, prefix: str, metadata: dict[str, Any]) -> None:
    """Without this, PyTorch would take the state for that of an old release."""
    for hook in module._forward_pre_hooks.values():
        if isinstance(hook, SpectralNorm):
            metadata.setdefault("spectral_norm", {})[f"{hook.name}.version"] = 1


@dataclass
class SpectralNormStateDictHook:
    fn: SpectralNorm

    __call__ = staticmethod(_note_versions)


@dataclass
class SpectralNormLoadStateDictPreHook:
    """Reads the states of PyTorch 0.4, which have the normalised weight in place of the right singular vector."""

    fn: SpectralNorm

    def __call__(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        key = prefix + self.fn.name
        if f"{key}_v" not in state and all(key + suffix in state for suffix in ("", "_orig", "_u")):
            weight, u = state[f"{key}_orig"].detach(), state[f"{key}_u"]
            matrix = as_matrix(weight, self.fn.dim)
            v = matrix.pinverse() @ u
            state[f"{key}_v"] = v * weight.norm() / state.pop(key).detach().norm() / (u @ matrix @ v)


def spectral_norm(
    module: Any, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Any:
    """Divides a weight by its largest singular value, which power iteration follows."""
    if n_power_iterations <= 0:
        raise ValueError(f"spectral_norm: n_power_iterations must be positive, not {n_power_iterations}")
    if find_hook(module, SpectralNorm, name) is not None:
        raise RuntimeError(f"spectral_norm: {name!r} is normalised already")
    hook, weight = SpectralNorm(name, n_power_iterations, output_dim(module, dim), eps), module.get_parameter(name)
    delattr(module, name)
    module.register_parameter(f"{name}_orig", weight)
    setattr(module, name, weight.data)
    for side, letter in enumerate("uv"):
        module.register_buffer(f"{name}_{letter}", random_direction(as_matrix(weight.data, hook.dim), side, eps))
    module.register_forward_pre_hook(hook)
    module.register_state_dict_post_hook(SpectralNormStateDictHook(hook))
    module._register_load_state_dict_pre_hook(SpectralNormLoadStateDictPreHook(hook))
    return module


def remove_spectral_norm(module: Any, name: str = "weight") -> Any:
    """Makes the normalized weight an ordinary parameter."""
    remove_hook(module, SpectralNorm, name, _SUFFIXES)
    for table in module._state_dict_hooks, module._load_state_dict_pre_hooks:
        for key, entry in list(table.items()):
            hook = getattr(entry, "hook", entry)
            if isinstance(hook, (SpectralNormStateDictHook, SpectralNormLoadStateDictPreHook)) and hook.fn.name == name:
                del table[key]
    return module
