"""Weight normalisation (Salimans and Kingma, 2016) by a hook, which makes the weight before each call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ... import _C
from ..._C import Tensor
from ..parameter import Parameter
from ._reparametrize import find_hook, remove_hook, scaled_direction

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]


@dataclass
class WeightNorm:
    """The hook that weight_norm gives a module."""

    name: str
    dim: int

    def compute_weight(self, module: Any) -> Tensor:
        """The weight, from its magnitude and its direction."""
        return scaled_direction(getattr(module, f"{self.name}_g"), getattr(module, f"{self.name}_v"), self.dim)

    def __call__(self, module: Any, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))


def weight_norm(module: Any, name: str = "weight", dim: int | None = 0) -> Any:
    """Learns a weight as a length and a direction."""
    if find_hook(module, WeightNorm, name) is not None:
        raise RuntimeError(f"weight_norm: {name!r} is normalised already")
    hook, weight = WeightNorm(name, -1 if dim is None else dim), getattr(module, name).detach()
    delattr(module, name)
    module.register_parameter(f"{name}_g", Parameter(_C.norm_except_dim(weight, 2, hook.dim)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    hook(module, None)
    module.register_forward_pre_hook(hook)
    return module


def remove_weight_norm(module: Any, name: str = "weight") -> Any:
    """Joins the length and the direction into an ordinary parameter."""
    remove_hook(module, WeightNorm, name, ("_g", "_v"))
    return module
