"""Pruning: NAME becomes NAME_orig times the buffer NAME_mask, made before each call. Masks accumulate.

An `amount` is a count if it is an int, and otherwise a share, of what earlier pruning has left.
"""

from __future__ import annotations

import abc
import numbers
from collections.abc import Iterable, Iterator
from typing import Any

from ... import _C
from ..._C import Tensor
from ._reparametrize import as_matrix

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "PruningContainer",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]


def _hook_key(module: Any, name: str) -> Any:
    hooks = module._forward_pre_hooks.items()
    return next((key for key, hook in hooks if isinstance(hook, BasePruningMethod) and hook._tensor_name == name), None)


def _scores_for(t: Tensor, scores: Tensor | None) -> Tensor:
    if scores is not None and scores.shape != t.shape:
        raise AssertionError(f"importance_scores must have the shape {tuple(t.shape)}, not {tuple(scores.shape)}")
    return t if scores is None else scores


class BasePruningMethod(abc.ABC):
    """A way to choose a mask, and the hook that applies it.

    A subclass defines `compute_mask`, and a `PRUNING_TYPE` that says what it is shown of a tensor that has been pruned
    before: the "unstructured" elements that are left, the "structured" slices along its `dim`, or all, if "global".
    """

    PRUNING_TYPE: str
    _tensor_name: str

    def __call__(self, module: Any, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    @abc.abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with zeros also where the scores `t` call for them."""

    def apply_mask(self, module: Any) -> Tensor:
        """The pruned tensor."""
        original = getattr(module, f"{self._tensor_name}_orig")
        return getattr(module, f"{self._tensor_name}_mask").to(original.dtype) * original

    @classmethod
    def apply(cls, module: Any, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any) -> Any:
        """Prunes a parameter with `cls(*args, **kwargs)`, and returns its hook. After an error it is as it was."""
        method: Any = cls(*args, **kwargs)
        method._tensor_name = name
        t, key = getattr(module, name), _hook_key(module, name)
        if key is not None:
            earlier = module._forward_pre_hooks[key]
            method = PruningContainer(*(earlier if isinstance(earlier, PruningContainer) else [earlier]), method)
        before = _C.ones_like(t) if key is None else getattr(module, f"{name}_mask").detach().clone()
        mask = method.compute_mask(_scores_for(t, importance_scores), default_mask=before)
        if key is None:
            module.register_parameter(f"{name}_orig", t)
            del module._parameters[name]
            module.register_forward_pre_hook(method)
        else:
            module._forward_pre_hooks[key] = method
        module.register_buffer(f"{name}_mask", mask)
        method(module, None)
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """A pruned copy of a tensor."""
        before = _C.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores_for(t, importance_scores), default_mask=before)

    def remove(self, module: Any) -> None:
        """Makes the pruned tensor the parameter. The function `remove` also takes away the hook."""
        name, parameter = self._tensor_name, getattr(module, f"{self._tensor_name}_orig")
        parameter.data = self.apply_mask(module).detach()
        for suffix in "", "_orig", "_mask":
            delattr(module, name + suffix)
        module.register_parameter(name, parameter)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor, in order. Only the last has yet to compute its mask."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[Any, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Appends a method for the same tensor."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"expected a BasePruningMethod, not {type(method).__name__}")
        if vars(self).setdefault("_tensor_name", method._tensor_name) != method._tensor_name:
            raise ValueError(f"this container prunes {self._tensor_name!r}, and the method {method._tensor_name!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> Any:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        method, mask = self[-1], default_mask.to(t.dtype, copy=True)
        left: Any
        if method.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif method.PRUNING_TYPE == "structured":
            left = *[slice(None)] * (method.dim % t.ndim), as_matrix(mask, method.dim).any(1)
        elif method.PRUNING_TYPE == "global":
            left = ...
        else:
            raise ValueError(
                f"PRUNING_TYPE must be 'unstructured', 'structured' or 'global', not {method.PRUNING_TYPE!r}"
            )
        mask[left] = method.compute_mask(t[left], default_mask=mask[left]).to(mask.dtype)
        return mask


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class _Masking(Identity):
    """Stored pickles name this hook, which kept its tensor's name as `name`."""

    _tensor_name = property(lambda self: self.name)


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * self.mask.to(default_mask.dtype).expand_as(default_mask)


class _ByScore(BasePruningMethod):
    def __init__(self, amount: float) -> None:
        if not isinstance(amount, numbers.Real):
            raise TypeError(f"the amount must be an int or a float, not {type(amount).__name__}")
        if amount < 0 or (amount > 1 and not isinstance(amount, numbers.Integral)):
            raise ValueError(f"the amount must be a share from 0 to 1, or a count, not {amount}")
        self.amount: float = amount

    def _kept(self, scores: Tensor) -> Tensor:
        """False for the `amount` that score least."""
        size = scores.numel()
        count = int(self.amount) if isinstance(self.amount, numbers.Integral) else round(self.amount * size)
        if count > size:
            raise ValueError(f"the amount must be a share from 0 to 1, or a count up to {size}, not {self.amount}")
        losers = scores.detach().flatten().topk(count, largest=False).indices
        return _C.ones(size, dtype=_C.bool).index_fill(0, losers, False).view(scores.shape)


class L1Unstructured(_ByScore):
    """Prunes the elements of least magnitude."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * self._kept(t.abs())


class RandomUnstructured(_ByScore):
    """Prunes elements at random."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * self._kept(-_C.rand_like(t))


class _BySlice(_ByScore):
    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def _scores(self, slices: Tensor) -> Tensor:
        raise NotImplementedError

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if t.ndim < 2:
            raise ValueError(f"structured pruning needs a tensor of at least 2 dimensions, not {tuple(t.shape)}")
        kept = self._kept(self._scores(as_matrix(t, self.dim)))
        return default_mask * kept.view(-1, *[1] * (t.ndim - 1)).movedim(0, self.dim)


class RandomStructured(_BySlice):
    """Prunes slices along `dim` at random."""

    def _scores(self, slices: Tensor) -> Tensor:
        return _C.rand(len(slices))


class LnStructured(_BySlice):
    """Prunes the slices along `dim` that have the least `n`-norm."""

    def __init__(self, amount: float, n: Any, dim: int = -1) -> None:
        super().__init__(amount, dim)
        self.n = n

    def _scores(self, slices: Tensor) -> Tensor:
        return slices.norm(self.n, 1)


def identity(module: Any, name: str) -> Any:
    """Gives a parameter a mask of ones. Returns the module, as the other ways to prune do."""
    Identity.apply(module, name)
    return module


def custom_from_mask(module: Any, name: str, mask: Tensor) -> Any:
    """Prunes a parameter where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def l1_unstructured(module: Any, name: str, amount: float, importance_scores: Tensor | None = None) -> Any:
    """Prunes the elements of a parameter whose values, or scores, have the least magnitude."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_unstructured(module: Any, name: str, amount: float) -> Any:
    """Prunes elements of a parameter at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def ln_structured(
    module: Any, name: str, amount: float, n: Any, dim: int, importance_scores: Tensor | None = None
) -> Any:
    """Prunes the slices of a parameter along `dim` whose values, or scores, have the least `n`-norm."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def random_structured(module: Any, name: str, amount: float, dim: int) -> Any:
    """Prunes slices of a parameter along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Any, str]], pruning_method: Any, importance_scores: Any = None, **kwargs: Any
) -> None:
    """Prunes several (module, name) pairs as if they were one tensor, with `pruning_method(**kwargs)`."""
    pairs, method = [(module, name) for module, name in parameters], pruning_method(**kwargs)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured needs an unstructured method, and this one is {method.PRUNING_TYPE}")
    method._tensor_name = "all"
    scores = [_scores_for(getattr(*pair), (importance_scores or {}).get(pair)) for pair in pairs]
    before = [getattr(module, f"{name}_mask", _C.ones_like(getattr(module, name))) for module, name in pairs]
    joined = PruningContainer(method).compute_mask(*(_C.cat([t.flatten() for t in part]) for part in (scores, before)))
    for pair, t, mask in zip(pairs, scores, joined.split([t.numel() for t in scores]), strict=True):
        custom_from_mask(*pair, mask.view(t.shape))


def is_pruned(module: Any) -> bool:
    """Whether a parameter of the module, or of one inside it, has a mask."""
    hooks = (hook for part in module.modules() for hook in part._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)


def remove(module: Any, name: str) -> Any:
    """Makes the pruning of a parameter permanent."""
    key = _hook_key(module, name)
    if key is None:
        raise ValueError(f"{name!r} of this {type(module).__name__} is not pruned")
    module._forward_pre_hooks.pop(key).remove(module)
    return module
