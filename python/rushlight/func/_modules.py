"""Modules as functions of their parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .. import _C
from .._C import Tensor, _ModuleBase
from .._substitution import substituted

_Place = tuple[dict[str, Any], str]  # a module's registry, and a key in it


def _places(module: _ModuleBase, prefix: str, found: dict[str, _Place]) -> dict[str, _Place]:
    for registry in module._parameters, module._buffers:
        for name in registry:
            found[prefix + name] = registry, name
    for name, child in module._modules.items():
        if child is not None:
            _places(child, f"{prefix}{name}.", found)
    return found


def _merged(given: Any) -> dict[str, Tensor]:
    parts = [given] if isinstance(given, Mapping) else given
    if not isinstance(parts, (list, tuple)) or not all(isinstance(part, Mapping) for part in parts):
        raise ValueError(
            f"functional_call: expected a dict of tensors, or a sequence of them, not {type(given).__name__}"
        )
    merged = {name: value for part in parts for name, value in part.items()}
    if len(merged) < sum(map(len, parts)):
        raise ValueError("functional_call: some names appear in more than one of the dicts")
    return merged


def _tie(values: dict[str, Tensor], places: dict[str, _Place]) -> None:
    """Gives each name of a shared tensor the value that one of its names was given."""
    owners = {name: id(registry[key]) for name, (registry, key) in places.items() if registry[key] is not None}
    chosen: dict[int, Tensor] = {}
    for name in values.keys() & owners.keys():
        if chosen.setdefault(owners[name], values[name]) is not values[name]:
            raise ValueError(f"functional_call: got multiple values for {name!r} and the names tied to it")
    values.update((name, chosen[owner]) for name, owner in owners.items() if owner in chosen)


def functional_call(
    module: _ModuleBase,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls the module with these tensors in place of its own, which are then put back."""
    with _reparametrize_module(module, _merged(parameter_and_buffer_dicts), tie_weights, strict):
        return module(*(args if isinstance(args, tuple) else () if args is None else (args,)), **(kwargs or {}))


def _reparametrize_module(
    module: _ModuleBase, parameters_and_buffers: Mapping[str, Tensor], tie_weights: bool = False, strict: bool = False
) -> substituted:
    """A block within which the module has these tensors."""
    values, places = dict(parameters_and_buffers), _places(module, "", {})
    if tie_weights:
        _tie(values, places)
    if strict:
        missing = [name for name, (registry, key) in places.items() if registry[key] is not None and name not in values]
        if missing or values.keys() - places.keys():
            raise RuntimeError(
                f"functional_call: missing key(s) {missing}, unexpected key(s) {sorted(values.keys() - places.keys())}"
            )
    for name in values.keys() - places.keys():  # a plain attribute
        path, _, key = name.rpartition(".")
        places[name] = vars(module.get_submodule(path)), key
    return substituted([(*places[name], value) for name, value in values.items()])


def stack_module_state(models: Sequence[_ModuleBase]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The models' parameters and buffers, each stacked along a new first dimension, for vmap."""
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError("stack_module_state: it needs at least one model, all of one class and in one mode")

    def stacked(members: list[dict[str, Any]]) -> dict[str, Tensor]:
        for name in members[0]:
            if len({own[name].requires_grad for own in members}) > 1:
                raise RuntimeError(f"stack_module_state: {name} requires grad in some of the models only")
        with _C.no_grad():
            return {
                name: _C.stack([own[name] for own in members]).requires_grad_(first.requires_grad)
                for name, first in members[0].items()
            }

    return stacked([dict(m.named_parameters()) for m in models]), stacked([dict(m.named_buffers()) for m in models])


def replace_all_batch_norm_modules_(root: Any) -> Any:
    """Makes every batch norm in a model forget its running statistics, which vmap can't update. Returns the model."""
    for module in root.modules():
        is_batch_norm = any(kind.__name__ == "_BatchNorm" for kind in type(module).__mro__)  # nn lies above func
        if is_batch_norm and module.track_running_stats:
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
