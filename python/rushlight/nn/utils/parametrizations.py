"""Ready-made parametrizations."""

from __future__ import annotations

from typing import Any

from ... import _C
from ..._C import Tensor
from ..functional import normalize, pad
from ..modules.module import Module
from ._reparametrize import (
    as_matrix,
    iterate_power,
    largest_singular_value,
    output_dim,
    random_direction,
    scaled_direction,
)
from .parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return scaled_direction(weight_g, weight_v, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return _C.norm_except_dim(weight, 2, self.dim), weight


def weight_norm(module: Any, name: str = "weight", dim: int | None = 0) -> Any:
    """Learns a weight as a length and a direction."""

    def accept_the_hooks_keys(state: dict[str, Any], prefix: str, *unused: Any) -> None:
        for i, letter in enumerate("gv"):
            if f"{prefix}{name}_{letter}" in state:
                state[f"{prefix}parametrizations.{name}.original{i}"] = state.pop(f"{prefix}{name}_{letter}")

    module._register_load_state_dict_pre_hook(accept_the_hooks_keys)
    return register_parametrization(module, name, _WeightNorm(dim), unsafe=True)


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        super().__init__()
        if n_power_iterations <= 0:
            raise ValueError(f"spectral_norm: n_power_iterations must be positive, not {n_power_iterations}")
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        if weight.ndim > 1:
            matrix = as_matrix(weight.detach(), dim)
            self.register_buffer("_u", random_direction(matrix, 0, eps))
            self.register_buffer("_v", random_direction(matrix, 1, eps))
            iterate_power(matrix, self._u, self._v, 15, eps)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return normalize(weight, dim=0, eps=self.eps)
        matrix = as_matrix(weight, self.dim)
        iterate_power(matrix, self._u, self._v, self.n_power_iterations * self.training, self.eps)
        return weight / largest_singular_value(matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: Any, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Any:
    """Divides a weight by its largest singular value, which power iteration follows."""
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor):
        raise ValueError(f"spectral_norm: this {type(module).__name__} has no parameter or buffer {name!r}")
    return register_parametrization(
        module, name, _SpectralNorm(weight, n_power_iterations, output_dim(module, dim), eps)
    )


class _Orthogonal(Module):
    """The strictly lower triangle of a tall matrix, mapped onto orthonormal columns and then turned by `base`."""

    base: Tensor | None

    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        self.shape, self.orthogonal_map, self.use_trivialization = weight.shape, orthogonal_map, use_trivialization
        self.register_buffer("base", None)

    def _tall(self, t: Tensor) -> Tensor:
        return t.mT if self.shape[-2] < self.shape[-1] else t

    def forward(self, X: Tensor) -> Tensor:
        from ... import linalg

        x = self._tall(X)
        rows, columns = x.shape[-2:]
        if self.orthogonal_map == "householder":
            below = x.tril(-1)
            q = linalg.householder_product(below, 2 / (1 + below.square().sum(-2)))
            q = q * x.diagonal(0, -2, -1).int().unsqueeze(-2)  # the diagonal holds signs, which don't learn
        else:
            lower = pad(x.tril(), (0, rows - columns))
            skew, one = lower - lower.mH, _C.eye(rows, dtype=x.dtype)
            turn = (
                linalg.matrix_exp(skew)
                if self.orthogonal_map == "matrix_exp"
                else linalg.solve(one - skew / 2, one + skew / 2)
            )
            q = turn[..., :columns]
        return self._tall(q if self.base is None else self.base @ q)

    def right_inverse(self, Q: Tensor) -> Tensor:
        from ... import linalg

        if Q.shape != self.shape:
            raise ValueError(f"orthogonal: expected a matrix of shape {self.shape}, not {Q.shape}")
        q = self._tall(Q)
        rows, columns = q.shape[-2:]
        if not self.use_trivialization:
            if self.orthogonal_map != "householder":
                raise NotImplementedError(f"{self.orthogonal_map} can be assigned to only with use_trivialization=True")
            reflectors, scales = _C.geqrf(q)
            signs = reflectors.diagonal(0, -2, -1)
            signs.copy_(signs.sign() * _C.where(scales == 0, -1, 1))
            return self._tall(reflectors)
        square = _C.cat([q, _C.randn(*q.shape[:-1], rows - columns, dtype=q.dtype)], -1)
        basis, triangle = linalg.qr(square)
        self.base = basis * triangle.diagonal(0, -2, -1).sgn().unsqueeze(-2)
        return -_C.eye(*Q.shape[-2:], dtype=Q.dtype).expand_as(Q)


def orthogonal(
    module: Any, name: str = "weight", orthogonal_map: str | None = None, *, use_trivialization: bool = True
) -> Any:
    """Keeps a weight's rows or columns orthonormal, by a parametrization."""
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor) or weight.ndim < 2:
        raise ValueError(f"orthogonal: this {type(module).__name__} has no matrix {name!r}")
    kind = orthogonal_map or (
        "matrix_exp" if weight.shape[-2] == weight.shape[-1] or weight.is_complex() else "householder"
    )
    if kind not in ("matrix_exp", "cayley", "householder") or (kind == "householder" and weight.is_complex()):
        raise ValueError(f"orthogonal: the map must be 'matrix_exp', 'cayley' or, if real, 'householder', not {kind!r}")
    return register_parametrization(module, name, _Orthogonal(weight, kind, use_trivialization), unsafe=True)
