"""Copying a state dict into a tree of modules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from ..._C import Tensor, no_grad
from ..parameter import Parameter

if TYPE_CHECKING:
    from .module import Module


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def _misfit(key: str, own: Tensor, given: object) -> str | None:
    if not isinstance(given, Tensor):
        return f'"{key}" must be a Tensor, not {type(given).__name__}.'
    if given.shape != own.shape and (own.ndim, given.shape) != (0, (1,)):
        return f"size mismatch for {key}: the checkpoint has shape {given.shape}, and the model {own.shape}."
    return None


def load(root: Module, state: Mapping[str, Tensor], strict: bool, assign: bool) -> _IncompatibleKeys:
    """Everything is checked before anything is copied, so a refused state dict leaves the model as it was."""
    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict: expected a dict, not {type(state).__name__}")
    own = root.state_dict(keep_vars=True)
    keys = _IncompatibleKeys([key for key in own if key not in state], [key for key in state if key not in own])
    problems = [
        f"{kind} key(s) in state_dict: " + ", ".join(f'"{key}"' for key in found) + "."
        for kind, found in zip(("Missing", "Unexpected"), keys, strict=True)
        if strict and found
    ]
    problems += filter(None, (_misfit(key, tensor, state[key]) for key, tensor in own.items() if key in state))
    if problems:
        raise RuntimeError("\n\t".join([f"Error(s) in loading state_dict for {type(root).__name__}:", *problems]))

    with no_grad():
        for key, tensor in own.items():
            if key in state and not assign:
                tensor.copy_(state[key].reshape_as(tensor))
            elif key in state:
                path, _, name = key.rpartition(".")
                value = Parameter(state[key], tensor.requires_grad) if isinstance(tensor, Parameter) else state[key]
                setattr(root.get_submodule(path), name, value)
    return keys
