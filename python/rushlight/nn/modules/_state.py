"""Copying a state dict into a tree of modules."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._C import Tensor, no_grad
from ..parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from .module import Module

_EXTRA_STATE_KEY_SUFFIX = "_extra_state"
_Write = tuple["Module", str, Tensor, Tensor]  # a module, its member's name, the member, and what is loaded into it


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def _misfit(key: str, own: Tensor, given: object, assign: bool) -> str | None:
    if not isinstance(given, Tensor):
        return f'"{key}" must be a Tensor, not {type(given).__name__}.'
    if given.shape != own.shape and (own.ndim, given.shape) != (0, (1,)):
        return f"size mismatch for {key}: the checkpoint has shape {given.shape}, and the model {own.shape}."
    if given.is_meta and not (own.is_meta or assign):
        return f'"{key}" is a meta tensor, which has no data to copy.'
    return None


def _take(module: Module, name: str, own: Tensor, given: Tensor, assign: bool) -> None:
    if assign and isinstance(own, Parameter):
        wanted = own.requires_grad
        setattr(
            module, name, given.requires_grad_(wanted) if isinstance(given, Parameter) else Parameter(given, wanted)
        )
    elif assign:
        setattr(module, name, given)
    elif own.is_meta and not given.is_meta:
        warnings.warn(f"loading into the meta tensor {name!r} keeps no values; pass assign=True", stacklevel=2)
    elif not is_lazy(own):
        with no_grad():
            own.copy_(given if given.shape == own.shape else given.reshape_as(own))


def load_members(
    module: Module,
    state: dict[str, Any],
    prefix: str,
    metadata: dict[str, Any],
    strict: bool,
    missing: list[str],
    unexpected: list[str],
    errors: list[str],
    writes: list[_Write] | None = None,
) -> None:
    """Given `writes`, it adds to that list and changes no member."""
    own, assign = module._persistent_tensors(), metadata.get("assign_to_params_buffers", False)
    for name, tensor in own.items():
        if (key := prefix + name) not in state:
            continue
        if problem := _misfit(key, tensor, state[key], assign):
            errors.append(problem)
        elif writes is None:
            _take(module, name, tensor, state[key], assign)
        else:
            writes.append((module, name, tensor, state[key]))
    names = list(own)
    if module._overrides("set_extra_state"):
        names.append(_EXTRA_STATE_KEY_SUFFIX)
        if prefix + _EXTRA_STATE_KEY_SUFFIX in state:
            module.set_extra_state(state[prefix + _EXTRA_STATE_KEY_SUFFIX])
    if strict:
        missing += [prefix + name for name in names if prefix + name not in state]
        for key in state:
            first, dot, _ = key[len(prefix) :].partition(".")
            if first not in (module._modules if dot else names) and key.startswith(prefix):
                unexpected.append(key)


def _load_tree(
    root: Module, state: Mapping[str, Any], strict: bool, assign: bool, writes: list[_Write] | None = None
) -> _IncompatibleKeys:
    keys, versions = _IncompatibleKeys([], []), getattr(state, "_metadata", None) or {}
    errors: list[str] = []

    def visit(module: Module, part: dict[str, Any], prefix: str) -> None:
        metadata = {**versions.get(prefix[:-1], {}), "assign_to_params_buffers": assign}
        if writes is None:
            module._load_from_state_dict(part, prefix, metadata, True, keys[0], keys[1], errors)
        else:
            load_members(module, part, prefix, metadata, True, keys[0], keys[1], errors, writes)
        for name, child in module._modules.items():
            if child is not None:
                path = f"{prefix}{name}."
                visit(child, {key: value for key, value in part.items() if key.startswith(path)}, path)
        for hook in module._load_state_dict_post_hooks.values():
            hook(module, keys)

    visit(root, OrderedDict(state), "")
    problems = [
        f"{kind} key(s) in state_dict: " + ", ".join(f'"{key}"' for key in found) + "."
        for kind, found in zip(("Missing", "Unexpected"), keys, strict=True)
        if strict and found
    ]
    if problems or errors:
        heading = f"Error(s) in loading state_dict for {type(root).__name__}:"
        raise RuntimeError("\n\t".join([heading, *problems, *errors]))
    return keys


def _tree_of(root: Module) -> list[Module]:
    """As root.modules(), which a class may have given another meaning."""
    return [root, *(module for child in root._modules.values() if child is not None for module in _tree_of(child))]


def _loads_its_own_way(module: Module, plain_loader: object) -> bool:
    hooked = module._load_state_dict_pre_hooks or module._load_state_dict_post_hooks
    is_replaced = getattr(module._load_from_state_dict, "__func__", None) is not plain_loader
    return bool(hooked) or is_replaced or module._overrides("set_extra_state")


def load(root: Module, state: Mapping[str, Any], strict: bool, assign: bool, plain_loader: object) -> _IncompatibleKeys:
    """A refused state dict leaves the tensors as they were: it is checked first if it can be, and undone if not."""
    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict: expected a dict, not {type(state).__name__}")
    modules = _tree_of(root)
    if not any(_loads_its_own_way(module, plain_loader) for module in modules):
        writes: list[_Write] = []
        keys = _load_tree(root, state, strict, assign, writes)
        for write in writes:
            _take(*write, assign)
        return keys

    registries: list[Any] = [registry for m in modules for registry in (m._parameters, m._buffers)]
    members = [(registry, name, t) for registry in registries for name, t in registry.items() if t is not None]
    values = [None if assign else t.detach().clone() for _, _, t in members]
    try:
        return _load_tree(root, state, strict, assign)
    except BaseException:
        for (registry, name, tensor), value in zip(members, values, strict=True):
            registry[name] = tensor
            if value is not None and value.shape == tensor.shape:
                tensor.data.copy_(value)
        raise
