"""The base class: groups of parameters with their options, and each parameter's state."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from .. import _C
from .._C import Tensor

__all__ = ["Optimizer"]

_Parameters = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]


def _restored(value: Any, parameter: Tensor, key: Any = None) -> Any:
    """A copy of saved state, in its parameter's dtype. A step count keeps its own."""
    if isinstance(value, Tensor):
        follows = key != "step" and parameter.is_floating_point()
        return value.detach().to(parameter.dtype if follows else value.dtype, copy=True)
    if isinstance(value, dict):
        return {name: _restored(item, parameter, name) for name, item in value.items()}
    return copy.deepcopy(value)


class Optimizer:
    def __init__(self, params: _Parameters, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer's params must be an iterable of Tensors or dicts, not one Tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("the optimizer got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, not {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("an optimizer's parameters need an order, which a set does not keep")
        parameters = [given] if isinstance(given, Tensor) else list(given)
        if parameters and isinstance(parameters[0], tuple):
            param_group["param_names"], parameters = map(list, zip(*parameters, strict=True))
        for p in parameters:
            if not isinstance(p, Tensor):
                raise TypeError(f"an optimizer can only optimize Tensors, not {type(p).__name__}")
            if not (p.is_leaf or p.retains_grad):
                raise ValueError("can't optimize a non-leaf Tensor")
        if {id(p) for group in self.param_groups for p in group["params"]} & set(map(id, parameters)):
            raise ValueError("some parameters appear in more than one parameter group")
        param_group["params"] = parameters
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            _C._zero_grad(group["params"], set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no step()")

    def state_dict(self) -> dict[str, Any]:
        """Parameters appear as their positions, counted through all the groups."""
        parameters = [p for group in self.param_groups for p in group["params"]]
        position = {id(p): i for i, p in enumerate(parameters)}
        return {
            "state": {position.get(id(p), p): state for p, state in self.state.items()},
            "param_groups": [
                {**group, "params": [position[id(p)] for p in group["params"]]} for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        saved = copy.deepcopy(state_dict["param_groups"])
        sizes = [[len(group["params"]) for group in groups] for groups in (saved, self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ValueError(f"the state dict has parameter groups of sizes {sizes[0]}, but the optimizer {sizes[1]}")
        pairs = list(zip(saved, self.param_groups, strict=True))
        at = {i: p for new, old in pairs for i, p in zip(new["params"], old["params"], strict=True)}
        state = {
            at.get(i, i): _restored(value, at[i]) if i in at else value for i, value in state_dict["state"].items()
        }
        self.state = defaultdict(dict, state)
        self.param_groups = [{**old, **new, "params": old["params"]} for new, old in pairs]

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for i, group in enumerate(self.param_groups):
            lines += [""] * bool(i) + [f"Parameter Group {i}"]
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


class _BuiltIn(Optimizer):
    """`foreach`, `fused` and `capturable` choose among PyTorch's implementations. Here there is only one."""

    _rule: str

    def __init__(self, params: _Parameters, defaults: dict[str, Any]) -> None:
        if defaults["differentiable"]:
            raise NotImplementedError(f"{type(self).__name__}: differentiable=True is not supported")
        _C._check_optimizer_options(self._rule, defaults)
        super().__init__(params, defaults)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with _C.enable_grad():
                loss = closure()
        _C._optimizer_step(self._rule, self.param_groups, self.state)
        return loss
