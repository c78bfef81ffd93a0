"""What the two styles of weight and spectral normalisation share: by a hook, and by a parametrization."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ... import _C
from ..._C import Tensor
from ..functional import normalize
from ..parameter import Parameter

if TYPE_CHECKING:
    from ..modules.module import Module


def scaled_direction(g: Tensor, v: Tensor, dim: int) -> Tensor:
    return v * (g / _C.norm_except_dim(v, 2, dim))


def output_dim(module: Module, dim: int | None) -> int:
    return int(getattr(module, "transposed", False)) if dim is None else dim


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def random_direction(matrix: Tensor, side: int, eps: float) -> Tensor:
    return normalize(matrix.new_empty(matrix.shape[side]).normal_(), dim=0, eps=eps)


def iterate_power(matrix: Tensor, left: Tensor, right: Tensor, count: int, eps: float) -> None:
    """Moves both vectors, in place, towards the matrix's first singular vectors, starting from `right`."""
    with _C.no_grad():
        for _ in range(count):
            left.copy_(normalize(matrix @ right, dim=0, eps=eps))
            right.copy_(normalize(left @ matrix, dim=0, eps=eps))


def largest_singular_value(matrix: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Backward keeps copies, since another forward pass may move the vectors first."""
    return left.clone() @ (matrix @ right.clone())


def find_hook(module: Module, kind: type[Any], name: str) -> Any:
    hooks = module._forward_pre_hooks.items()
    return next((key for key, hook in hooks if isinstance(hook, kind) and hook.name == name), None)


def remove_hook(module: Module, kind: type[Any], name: str, suffixes: tuple[str, ...]) -> None:
    """Leaves the weight that the hook would make now as a plain parameter."""
    key = find_hook(module, kind, name)
    if key is None:
        raise ValueError(f"{name!r} of this {type(module).__name__} has no {kind.__name__}")
    weight = module._forward_pre_hooks.pop(key).compute_weight(module)
    for suffix in ("", *suffixes):
        delattr(module, name + suffix)
    module.register_parameter(name, Parameter(weight.detach()))
