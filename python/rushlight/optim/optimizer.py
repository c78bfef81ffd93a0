"""The base class: groups of parameters with their options, and each parameter's state."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from .. import _C
from .._C import Tensor
from ..utils import _foreach_utils
from ..utils.hooks import RemovableHandle

__all__ = ["Optimizer", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook"]

ParamsT: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
StateDict: TypeAlias = dict[str, Any]
_Hook: TypeAlias = Callable[..., Any]
_Hooks: TypeAlias = dict[int, _Hook]

required: Any = object()  # as a default, it makes each group give the option itself
_before_any_step: _Hooks = {}
_after_any_step: _Hooks = {}


def _add_hook(hooks: _Hooks, hook: _Hook, prepend: bool = False) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    later = {key: hooks.pop(key) for key in list(hooks)} if prepend else {}
    hooks.update({handle.id: hook, **later})
    return handle


def register_optimizer_step_pre_hook(hook: _Hook) -> RemovableHandle:
    """Calls hook(optimizer, args, kwargs) before any optimizer's step. It may return new (args, kwargs)."""
    return _add_hook(_before_any_step, hook)


def register_optimizer_step_post_hook(hook: _Hook) -> RemovableHandle:
    """Calls hook(optimizer, args, kwargs) after any optimizer's step."""
    return _add_hook(_after_any_step, hook)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    """A step method, made to run the optimizer's step hooks around it."""

    @functools.wraps(step)
    def hooked(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        self._opt_called = True
        if not (self._hooks or _before_any_step or _after_any_step) or self._stepping:
            return step(self, *args, **kwargs)
        args = (self, *args)
        for hook in [*_before_any_step.values(), *self._hooks_for("step_pre")]:
            if (changed := hook(self, args, kwargs)) is not None:
                if not isinstance(changed, tuple) or len(changed) != 2:
                    raise RuntimeError(f"a step pre-hook must return None or (args, kwargs), not {changed!r}")
                args, kwargs = changed
        self._stepping = True  # so that super().step() does not run them again
        try:
            result = step(*args, **kwargs)
        finally:
            self._stepping = False
        for hook in [*self._hooks_for("step_post"), *_after_any_step.values()]:
            hook(self, args, kwargs)
        return result

    return hooked


def _get_value(x: Any) -> Any:
    return x.item() if isinstance(x, Tensor) else x


def _use_grad_for_differentiable(step: Callable[..., Any]) -> Callable[..., Any]:
    """For other libraries' optimizers: a step is recorded only if the option "differentiable" is set."""

    @functools.wraps(step)
    def in_grad_mode(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        with _C.set_grad_enabled(bool(self.defaults["differentiable"])):
            return step(self, *args, **kwargs)

    return in_grad_mode


def _restored(value: Any, parameter: Tensor, key: Any = None) -> Any:
    """A copy of saved state, in its parameter's dtype. A step count keeps its own."""
    if isinstance(value, Tensor):
        follows = key != "step" and parameter.is_floating_point()
        return value.detach().to(parameter.dtype if follows else value.dtype, copy=True)
    if isinstance(value, dict):
        return {name: _restored(item, parameter, name) for name, item in value.items()}
    return copy.deepcopy(value)


class Optimizer:
    """The base of optimizers, which holds `param_groups`, and `state` by parameter. A subclass defines `step`."""

    # These have defaults because wrappers of other optimizers often skip __init__.
    _hooks: dict[str, _Hooks] | None = None
    _stepping = _opt_called = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "step" in vars(cls):
            cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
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
        """Adds a dict of "params" and of the options in which they differ from the defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, not {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("an optimizer's parameters need an order, which a set does not keep")
        parameters = [given] if isinstance(given, Tensor) else list(given)
        named = {isinstance(p, tuple) for p in parameters}
        if len(named) > 1 or (named and self.param_groups and named != {"param_names" in self.param_groups[0]}):
            if "param_names" not in param_group:
                raise ValueError("an optimizer's parameters must all have names, or none")
        if named == {True}:
            param_group["param_names"], parameters = map(list, zip(*parameters, strict=True))
        for p in parameters:
            if not isinstance(p, Tensor):
                raise TypeError(f"an optimizer can only optimize Tensors, not {type(p).__name__}")
            if not (p.is_leaf or p.retains_grad or self.defaults.get("differentiable")):
                raise ValueError("can't optimize a non-leaf Tensor")
        if {id(p) for group in self.param_groups for p in group["params"]} & set(map(id, parameters)):
            raise ValueError("some parameters appear in more than one parameter group")
        if len(set(map(id, parameters))) < len(parameters):
            warnings.warn("a parameter group with duplicate parameters updates them twice in each step", stacklevel=3)
        param_group["params"] = parameters
        for name, default in self.defaults.items():
            if param_group.setdefault(name, default) is required:
                raise ValueError(f"a parameter group must give a value for {name}")
        self.param_groups.append(param_group)

    _group_tensors_by_device_and_dtype = staticmethod(_foreach_utils._group_tensors_by_device_and_dtype)
    profile_hook_step = staticmethod(_with_hooks)

    def _patch_step_function(self) -> None:
        """Other libraries' optimizers call this when they skip __init__. A subclass's step has its hooks already."""

    def _cuda_graph_capture_health_check(self) -> None:
        """Other libraries' steps call this. With no GPU there is nothing to check."""

    _accelerator_graph_capture_health_check = _cuda_graph_capture_health_check

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops each parameter's gradient, or without `set_to_none` fills it with zeros."""
        for group in self.param_groups:
            _C._zero_grad(group["params"], set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters from their gradients. `closure` computes those, and its loss is returned."""
        raise NotImplementedError(f"{type(self).__name__} has no step()")

    # ---- Saving

    def state_dict(self) -> StateDict:
        """Parameters appear as their positions, counted through all the groups."""
        for hook in self._hooks_for("state_dict_pre"):
            hook(self)
        parameters = [p for group in self.param_groups for p in group["params"]]
        position = {id(p): i for i, p in enumerate(parameters)}
        state_dict = {
            "state": {position.get(id(p), p): state for p, state in self.state.items()},
            "param_groups": [
                {**group, "params": [position[id(p)] for p in group["params"]]} for group in self.param_groups
            ],
        }
        return self._through_hooks("state_dict_post", state_dict)

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Resumes from what state_dict() gave. Parameters are matched by their order."""
        state_dict = self._through_hooks("load_state_dict_pre", dict(state_dict))
        saved = copy.deepcopy(state_dict["param_groups"])
        sizes = [[len(group["params"]) for group in groups] for groups in (saved, self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ValueError(f"the state dict has parameter groups of sizes {sizes[0]}, but the optimizer {sizes[1]}")
        pairs = list(zip(saved, self.param_groups, strict=True))
        at = {i: p for new, old in pairs for i, p in zip(new["params"], old["params"], strict=True)}
        state = {
            at.get(i, i): _restored(value, at[i]) if i in at else value for i, value in state_dict["state"].items()
        }
        groups = [{**old, **new, "params": old["params"]} for new, old in pairs]
        self.__setstate__({"state": defaultdict(dict, state), "param_groups": groups})
        for hook in self._hooks_for("load_state_dict_post"):
            hook(self)

    def __getstate__(self) -> dict[str, Any]:
        return {"defaults": self.defaults, "state": self.state, "param_groups": self.param_groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    # ---- Hooks

    def _hooks_for(self, event: str) -> list[_Hook]:
        return list(self._hooks.get(event, {}).values()) if self._hooks else []

    def _through_hooks(self, event: str, state_dict: StateDict) -> StateDict:
        for hook in self._hooks_for(event):
            changed = hook(self, state_dict)
            state_dict = state_dict if changed is None else changed
        return state_dict

    def _register(self, event: str, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        self._hooks = self._hooks or {}
        return _add_hook(self._hooks.setdefault(event, {}), hook, prepend)

    def register_step_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls hook(optimizer, args, kwargs) before each step. It may return other (args, kwargs)."""
        return self._register("step_pre", hook)

    def register_step_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls hook(optimizer, args, kwargs) after each step."""
        return self._register("step_post", hook)

    def register_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls hook(optimizer) at the start of state_dict."""
        return self._register("state_dict_pre", hook, prepend)

    def register_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls hook(optimizer, state_dict) at the end of state_dict. It may return another dict."""
        return self._register("state_dict_post", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls hook(optimizer, state_dict) before loading. It may return another dict."""
        return self._register("load_state_dict_pre", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls hook(optimizer) after loading."""
        return self._register("load_state_dict_post", hook, prepend)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for i, group in enumerate(self.param_groups):
            lines += [""] * bool(i) + [f"Parameter Group {i}"]
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


class _BuiltIn(Optimizer):
    """`foreach`, `fused` and `capturable` choose among PyTorch's implementations. Here there is only one."""

    _rule: str

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(defaults["lr"], Tensor) and defaults["lr"].numel() != 1:
            raise ValueError(f"{type(self).__name__}: a Tensor lr must have one element")
        _C._check_optimizer_options(self._rule, defaults)
        super().__init__(params, defaults)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for own in self.state.values():  # older releases of PyTorch saved plain numbers
            for key in ("step", "mu_product"):
                if isinstance(own.get(key), int | float):
                    own[key] = _C.tensor(own[key], dtype=_C.float32)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with _C.enable_grad():
                loss = closure()
        _C._optimizer_step(self._rule, self.param_groups, self.state, bool(self.defaults.get("differentiable")))
        return loss
