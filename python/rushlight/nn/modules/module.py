"""Module: a tree of parameters, buffers and other modules. Attribute lookup and calls take a fast path in C."""

from __future__ import annotations

import builtins
import sys
import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from ... import _C, _values
from ..._C import Tensor
from ...utils.hooks import RemovableHandle
from ..parameter import Parameter, is_lazy
from . import _state
from ._state import _EXTRA_STATE_KEY_SUFFIX as _EXTRA_STATE_KEY_SUFFIX, _IncompatibleKeys as _IncompatibleKeys

__all__ = ["Module"]

_M = TypeVar("_M", bound="Module")
_Hook = Callable[..., Any]
_Hooks = OrderedDict[int, Any]
_REGISTRIES = ("_parameters", "_buffers", "_modules")
# Pickles carry these names between the libraries, and other libraries look into the tables.
_HOOK_TABLES = (
    *("_backward_pre_hooks", "_backward_hooks", "_forward_pre_hooks", "_forward_pre_hooks_with_kwargs"),
    *("_forward_hooks", "_forward_hooks_with_kwargs", "_forward_hooks_always_called"),
    *("_state_dict_hooks", "_state_dict_pre_hooks", "_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
)

# Hooks on every module. The last two tables say which of the forward hooks have that option.
_global_backward_pre_hooks: _Hooks = OrderedDict()
_global_backward_hooks: _Hooks = OrderedDict()
_global_forward_pre_hooks: _Hooks = OrderedDict()
_global_forward_hooks: _Hooks = OrderedDict()
_global_forward_hooks_with_kwargs: _Hooks = OrderedDict()
_global_forward_hooks_always_called: _Hooks = OrderedDict()
# Hooks on every new member. Each may return another in its place.
_global_parameter_registration_hooks: _Hooks = OrderedDict()
_global_buffer_registration_hooks: _Hooks = OrderedDict()
_global_module_registration_hooks: _Hooks = OrderedDict()
_NO_HOOKS: tuple[_Hooks, _Hooks] = OrderedDict(), OrderedDict()


def _add_hook(hooks: _Hooks, hook: Any, prepend: bool = False, *options: tuple[_Hooks, bool]) -> RemovableHandle:
    handle = RemovableHandle(hooks, extra_dict=[table for table, _ in options])
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    for table, chosen in options:
        if chosen:
            table[handle.id] = True
    return handle


def register_module_forward_pre_hook(hook: _Hook) -> RemovableHandle:
    """As Module.register_forward_pre_hook, for every module."""
    return _add_hook(_global_forward_pre_hooks, hook)


def register_module_forward_hook(
    hook: _Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """As Module.register_forward_hook, for every module."""
    options = (_global_forward_hooks_with_kwargs, with_kwargs), (_global_forward_hooks_always_called, always_call)
    return _add_hook(_global_forward_hooks, hook, False, *options)


def register_module_full_backward_pre_hook(hook: _Hook) -> RemovableHandle:
    """As Module.register_full_backward_pre_hook, for every module."""
    return _add_hook(_global_backward_pre_hooks, hook)


def register_module_full_backward_hook(hook: _Hook) -> RemovableHandle:
    """As Module.register_full_backward_hook, for every module."""
    return _add_hook(_global_backward_hooks, hook)


def register_module_parameter_registration_hook(hook: _Hook) -> RemovableHandle:
    """Calls hook(module, name, parameter) when any module gains one. It may return another."""
    return _add_hook(_global_parameter_registration_hooks, hook)


def register_module_buffer_registration_hook(hook: _Hook) -> RemovableHandle:
    """Calls hook(module, name, buffer) when any module gains one. It may return another."""
    return _add_hook(_global_buffer_registration_hooks, hook)


def register_module_module_registration_hook(hook: _Hook) -> RemovableHandle:
    """Calls hook(module, name, child) when any module gains one. It may return another."""
    return _add_hook(_global_module_registration_hooks, hook)


class _CallSignature:
    """What inspect.signature() gives for a module whose __call__ is the one in C."""

    def __get__(self, module: Module | None, kind: Any) -> Any:
        if module is None or kind.__call__ is not _C._ModuleBase.__call__:
            return None
        import inspect

        return inspect.signature(lambda *args, **kwargs: None)


class _WrappedHook:
    """A hook before loading, which may or may not take the module first. PyTorch's pickles name this class."""

    def __init__(self, hook: _Hook, module: Module | None = None) -> None:
        self.hook, self.with_module = hook, module is not None
        self._owner = None if module is None else weakref.ref(module)  # PyTorch wants it in the pickle

    def __getstate__(self) -> dict[str, Any]:
        owner = {"module": self._owner()} if self._owner else {}
        return {"hook": self.hook, "with_module": self.with_module, **owner}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.hook, self.with_module = state["hook"], state["with_module"]
        self._owner = None if state.get("module") is None else weakref.ref(state["module"])

    def call(self, module: Module, *arguments: Any) -> None:
        self.hook(*(module,) * self.with_module, *arguments)


class Module(_C._ModuleBase):
    """The base of layers and models. A subclass defines `forward`, and is called like a function.

    Parameters, buffers and modules that are assigned as attributes are registered, so that they are trained, converted
    and saved with it.
    """

    training: bool
    if TYPE_CHECKING:  # libraries evaluate the annotations of a module among names of their own
        _parameters: dict[str, Parameter | None]
        _buffers: dict[str, Tensor | None]
        _modules: dict[str, Module | None]
        _non_persistent_buffers_set: set[str]
        _is_full_backward_hook: bool | None
        _compiled_call_impl: Callable[..., Any] | None
    _compiled_call_impl = None
    _has_global_hooks = True
    _version = 1  # of what the class puts in a state dict
    call_super_init = False
    __signature__ = _CallSignature()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"Module.__init__() takes no arguments, but {type(self).__name__} passed it some")
        own = self.__dict__
        own.update(training=True, _parameters={}, _buffers={}, _modules={}, _non_persistent_buffers_set=set())
        own["_is_full_backward_hook"] = None
        for table in _HOOK_TABLES:
            own[table] = OrderedDict()
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_compiled_call_impl"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = self.__dict__
        own.update(state)
        own.setdefault("_is_full_backward_hook", None)
        own.setdefault("_non_persistent_buffers_set", set())
        for table in _HOOK_TABLES:
            own.setdefault(table, OrderedDict())
        # Older pickles paired each hook with a flag.
        for table in "_forward_pre_hooks", "_forward_hooks", "_backward_hooks":
            for key, (hook, flag) in [item for item in own[table].items() if isinstance(item[1], tuple)]:
                own[table][key] = hook
                if flag and table == "_backward_hooks":
                    own["_backward_pre_hooks"][key] = own[table].pop(key)
                elif flag:
                    own[f"{table}_with_kwargs"][key] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._use_fast_lookup()

    # ---- Calling

    def _no_forward(self, *args: Any, **kwargs: Any) -> Any:
        """Computes the module's output, as its class describes. Each subclass defines it. Call the module itself rather
        than this method, so that hooks run."""
        raise NotImplementedError(f'Module [{type(self).__name__}] has no "forward" function')

    forward: Callable[..., Any] = _no_forward

    def _call_impl(self, *args: Any, **kwargs: Any) -> Any:
        """A call when there are hooks, or when this method is overridden."""
        first, last = (_global_forward_pre_hooks, _global_forward_hooks) if self._has_global_hooks else _NO_HOOKS
        result, watch, after = None, None, [*last.items(), *self._forward_hooks.items()]

        def run_next_hook() -> Any:
            key, hook = after.pop(0)
            with_kwargs = key in self._forward_hooks_with_kwargs or key in _global_forward_hooks_with_kwargs
            changed = hook(self, args, kwargs, result) if with_kwargs else hook(self, args, result)
            return result if changed is None else changed

        try:
            for key, hook in (*first.items(), *self._forward_pre_hooks.items()):
                if key in self._forward_pre_hooks_with_kwargs:
                    args, kwargs = hook(self, args, kwargs) or (args, kwargs)
                elif (changed := hook(self, args)) is not None:
                    args = changed if isinstance(changed, tuple) else (changed,)
            is_watched = self._has_global_hooks and (_global_backward_hooks or _global_backward_pre_hooks)
            if is_watched or self._backward_hooks or self._backward_pre_hooks:
                watch = self._watch_backward()
                args = watch.inputs(args)
            result = self.forward(*args, **kwargs)
            after = [*last.items(), *self._forward_hooks.items()]
            while after:
                result = run_next_hook()
        except Exception:
            always = {*self._forward_hooks_always_called, *_global_forward_hooks_always_called}
            after = [(key, hook) for key, hook in after if key in always]
            while after:
                try:
                    result = run_next_hook()
                except Exception as error:
                    warnings.warn(f"a forward hook with always_call=True raised as well: {error}", stacklevel=2)
            raise
        return watch.outputs(result) if watch else result

    def _watch_backward(self) -> Any:
        from ._backward_hooks import Watch

        own, is_old = list(self._backward_hooks.values()), self._is_full_backward_hook is False
        first, last = (_global_backward_pre_hooks, _global_backward_hooks) if self._has_global_hooks else _NO_HOOKS
        before = [*first.values(), *self._backward_pre_hooks.values()]
        return Watch(self, before, [*last.values(), *([] if is_old else own)], own if is_old else [])

    def _add_backward_hook(self, hook: _Hook, is_full: bool, prepend: bool) -> RemovableHandle:
        if self._is_full_backward_hook is (not is_full):
            raise RuntimeError("a module can have full backward hooks or the older kind, but not both")
        self._is_full_backward_hook = is_full
        return _add_hook(self._backward_hooks, hook, prepend)

    def register_backward_hook(self, hook: _Hook) -> RemovableHandle:
        """The older kind, which sees the gradients of the module's last op only."""
        return self._add_backward_hook(hook, False, False)

    def register_full_backward_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """hook(module, grad_input, grad_output) may return another grad_input."""
        return self._add_backward_hook(hook, True, prepend)

    def register_full_backward_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """hook(module, grad_output) may return another grad_output."""
        return _add_hook(self._backward_pre_hooks, hook, prepend)

    def register_forward_pre_hook(
        self, hook: _Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls hook(module, args) before forward. It may return other arguments. With `with_kwargs` it takes and
        returns the keywords too. The result's remove() takes the hook off."""
        return _add_hook(self._forward_pre_hooks, hook, prepend, (self._forward_pre_hooks_with_kwargs, with_kwargs))

    def register_forward_hook(
        self, hook: _Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Calls hook(module, args, output) after forward. It may return another output. With `with_kwargs` it takes the
        keywords before the output, and with `always_call` it runs even if forward raises."""
        options = (self._forward_hooks_with_kwargs, with_kwargs), (self._forward_hooks_always_called, always_call)
        return _add_hook(self._forward_hooks, hook, prepend, *options)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """From here on, calls of this very module are compiled, with torch.compile's arguments."""
        package: Any = sys.modules["rushlight"]
        self._compiled_call_impl = package.compile(self._call_impl, *args, **kwargs)

    # ---- Members

    def _check_member(self, registry: str, name: str, value: Any, kind: builtins.type) -> None:
        if registry not in self.__dict__:
            raise AttributeError(f"cannot assign '{name}' before Module.__init__() has been called")
        if not isinstance(name, str) or not (value is None or isinstance(value, kind)):
            raise TypeError(f"cannot assign {type(value).__name__} to {name!r}: expected a {kind.__name__} or None")

    def _check_name(self, registry: str, name: str) -> None:
        if not name or "." in name:
            raise KeyError(f"a member's name can't be empty or contain a dot: {name!r}")
        if name not in self.__dict__[registry] and hasattr(self, name):
            raise KeyError(f"attribute '{name}' already exists")

    def _store(self, registry: str, name: str, value: Any, hooks: _Hooks) -> None:
        for hook in hooks.values():
            changed = hook(self, name, value)
            value = value if changed is None else changed
        self.__dict__[registry][name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter, as assigning one does. None keeps the name for a parameter that is absent."""
        self._check_member("_parameters", name, param, Parameter)
        self._check_name("_parameters", name)
        if param is None:
            self._parameters[name] = None
        else:
            self._store("_parameters", name, param, _global_parameter_registration_hooks)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds a tensor that is converted with the module but not trained. If `persistent`, state_dict has it."""
        self._check_member("_buffers", name, tensor, Tensor)
        self._check_name("_buffers", name)
        self._store("_buffers", name, tensor, _global_buffer_registration_hooks)
        transient = self._non_persistent_buffers_set
        (transient.discard if persistent else transient.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a child, as assigning one does."""
        self._check_member("_modules", name, module, Module)
        self._check_name("_modules", name)
        self._store("_modules", name, module, _global_module_registration_hooks)

    def register_module(self, name: str, module: Module | None) -> None:
        """The same as add_module."""
        self.add_module(name, module)

    def _registry_of(self, name: str) -> str | None:
        own = self.__dict__
        for registry in _REGISTRIES:
            if registry in own and name in own[registry]:
                return registry
        return None

    def _vacate(self, name: str, registry: str | None) -> None:
        self.__dict__.pop(name, None)
        if registry:
            del self.__dict__[registry][name]
            self._non_persistent_buffers_set.discard(name)

    def __setattr__(self, name: str, value: Any) -> None:
        before = self._registry_of(name)
        is_tensor = isinstance(value, Tensor)
        is_buffer = is_tensor and hasattr(value, "_is_buffer")
        if (is_tensor and isinstance(value, Parameter)) or before == "_parameters":  # only those or None replace one
            self._check_member("_parameters", name, value, Parameter)
            self._vacate(name, None if before == "_parameters" else before)
            self.register_parameter(name, value)
        elif isinstance(value, Module) or (before == "_modules" and not is_buffer):
            self._check_member("_modules", name, value, Module)
            self._vacate(name, None if before == "_modules" else before)
            self._store("_modules", name, value, _global_module_registration_hooks)
        elif is_buffer or before:
            self._check_member("_buffers", name, value, Tensor)
            self._vacate(name, None if before == "_buffers" else before)
            if value.__dict__["persistent"] if is_buffer else name not in self._non_persistent_buffers_set:
                self.register_buffer(name, value)  # an override may have no third argument
            else:
                self.register_buffer(name, value, False)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if registry := self._registry_of(name):
            self._vacate(name, registry)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        members = (name for registry in _REGISTRIES for name in self.__dict__[registry] if not name[0].isdigit())
        return sorted({*object.__dir__(self), *members})

    def _get_member(self, target: str, kind: builtins.type) -> Any:
        path, _, name = target.rpartition(".")
        found = getattr(self.get_submodule(path), name)
        if not isinstance(found, kind):
            raise AttributeError(f"`{target}` is not a {kind.__name__}")
        return found

    def get_submodule(self, target: str) -> Module:
        """The descendant with this dotted name. The empty name is the module itself."""
        found = self
        for name in target.split(".") if target else ():
            found = getattr(found, name)
            if not isinstance(found, Module):
                raise AttributeError(f"`{name}` in `{target}` is not a Module")
        return found

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """With `strict`, it only replaces one that is there."""
        if not target or not isinstance(module, Module):
            raise ValueError(f"set_submodule: expected a name and a Module, not {target!r} and {type(module).__name__}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path) if path else self
        if (strict or hasattr(parent, name)) and not isinstance(getattr(parent, name), Module):
            raise AttributeError(f"`{target}` is not a Module")
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with this dotted name."""
        return self._get_member(target, Parameter)

    def get_buffer(self, target: str) -> Tensor:
        """The buffer with this dotted name."""
        return self._get_member(target, Tensor)

    # ---- Walking the tree

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Yields the name and the module of each direct child, once."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        """Yields each direct child, once."""
        for _, child in self.named_children():
            yield child

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """Yields the dotted name and the module for this one and each descendant, parents first."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, f"{prefix}.{name}" if prefix else name, remove_duplicate)

    def modules(self) -> Iterator[Module]:
        """Yields this module and each descendant, once."""
        return (module for _, module in self.named_modules())

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen = {}  # it keeps them alive, so that no id is reused
        for path, module in (
            self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate) if recurse else [(prefix, self)]
        ):
            for name, member in get_members_fn(module):
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen[id(member)] = member
                    yield f"{path}.{name}" if path else name, member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yields each parameter with its dotted name. A shared one comes once, if `remove_duplicate`."""
        return self._named_members(lambda module: module._parameters.items(), prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yields each buffer with its dotted name. A shared one comes once, if `remove_duplicate`."""
        return self._named_members(lambda module: module._buffers.items(), prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yields each parameter once, with those of descendants if `recurse`."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yields each buffer once, with those of descendants if `recurse`."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self: _M, fn: Callable[[Module], object]) -> _M:
        """Calls fn on each descendant and then on this module, which it returns."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # ---- Training

    def train(self: _M, mode: bool = True) -> _M:
        """Sets `training` here and in each descendant. Dropout and batch norm depend on it."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: the mode must be a bool, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self: _M) -> _M:
        """The same as train(False). It does not stop autograd from recording."""
        return self.train(False)

    def requires_grad_(self: _M, requires_grad: bool = True) -> _M:
        """Unfreezes or freezes every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops each parameter's gradient, or without `set_to_none` fills it with zeros."""
        _C._zero_grad(list(self.parameters()), set_to_none)

    # ---- State

    def get_extra_state(self) -> Any:
        """A class that overrides this and set_extra_state gets one more entry in its state dict."""
        raise RuntimeError(f"{type(self).__name__} has no extra state")

    def set_extra_state(self, state: Any) -> None:
        """Override it to restore what get_extra_state gave."""
        raise RuntimeError(f"{type(self).__name__} has no extra state")

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Module, method)

    def _persistent_tensors(self) -> dict[str, Tensor]:
        members = (*self._parameters.items(), *self._buffers.items())
        return {name: t for name, t in members if t is not None and name not in self._non_persistent_buffers_set}

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._persistent_tensors().items():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if self._overrides("get_extra_state"):
            destination[prefix + _EXTRA_STATE_KEY_SUFFIX] = self.get_extra_state()

    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
        """The parameters and persistent buffers by dotted name. They are not copies, and are detached unless
        `keep_vars`."""
        state = destination
        if state is None:
            state = OrderedDict()
            vars(state)["_metadata"] = OrderedDict()
        metadata = {"version": self._version}
        if hasattr(state, "_metadata"):
            state._metadata[prefix[:-1]] = metadata
        for hook in self._state_dict_pre_hooks.values():
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in self._state_dict_hooks.values():
            if (changed := hook(self, state, prefix, metadata)) is not None:
                state = changed
        return state

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Loads this module's own members, and adds to the three lists. A class overrides it to read older layouts."""
        problems = missing_keys, unexpected_keys, error_msgs
        for hook in self._load_state_dict_pre_hooks.values():
            hook.call(self, state_dict, prefix, local_metadata, strict, *problems)
        _state.load_members(self, state_dict, prefix, local_metadata, strict, *problems)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copies values into the parameters and buffers, or with `assign` takes the tensors themselves. It returns the
        missing and the unexpected keys, and if `strict` there must be none."""
        return _state.load(self, state_dict, strict, assign, _PLAIN_LOADER)

    def register_state_dict_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """hook(module, prefix, keep_vars)"""
        return _add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: _Hook) -> RemovableHandle:
        """hook(module, state_dict, prefix, local_metadata)"""
        return _add_hook(self._state_dict_hooks, hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def _register_load_state_dict_pre_hook(self, hook: _Hook, with_module: bool = False) -> RemovableHandle:
        return _add_hook(self._load_state_dict_pre_hooks, _WrappedHook(hook, self if with_module else None))

    def register_load_state_dict_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """The hook gets the module, then the arguments of _load_from_state_dict."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def register_load_state_dict_post_hook(self, hook: _Hook) -> RemovableHandle:
        """hook(module, incompatible_keys) may change the two lists."""
        return _add_hook(self._load_state_dict_post_hooks, hook)

    # ---- Conversions. On its device a parameter keeps its identity, so an optimizer that holds it goes on working.

    def _apply(self: _M, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> _M:
        for child in self.children() if recurse else ():
            child._apply(fn)
        with _C.no_grad():
            for name, parameter in self._parameters.items():
                if parameter is None:
                    continue
                data, grad = fn(parameter), None if parameter.grad is None else fn(parameter.grad)
                if data.device != parameter.device and not is_lazy(parameter):
                    parameter = self._parameters[name] = Parameter(data, parameter.requires_grad)
                elif data is not parameter:
                    parameter.data = data
                parameter.grad = grad
        for name, buffer in self._buffers.items():
            if buffer is not None and is_lazy(buffer):
                buffer.data = fn(buffer)
            elif buffer is not None:
                self._buffers[name] = fn(buffer)
        return self

    def to(self: _M, *args: Any, memory_format: _values.memory_format | None = None, **kwargs: Any) -> _M:
        """The dtype applies to members that are not integers, and the format to those of 4 or 5 dimensions."""
        probe = _C.empty(0, dtype=_C.float32, device="cpu").to(*args, **kwargs)
        if not (probe.is_floating_point() or probe.is_complex()):
            raise TypeError("Module.to: the dtype must be floating point or complex")

        named = [
            value
            for value in (*args[:1], kwargs.get("device"))
            if not isinstance(value, (_values.dtype, builtins.type))
        ]
        device = probe.device if any(value is not None for value in named) else None

        def convert(t: Tensor) -> Tensor:
            t = t.to(*args, **kwargs) if t.is_floating_point() or t.is_complex() else t.to(device)
            return t.to(memory_format=memory_format) if t.ndim in (4, 5) else t

        return self._apply(convert)

    def to_empty(self: _M, *, device: _values.device | str | None, recurse: bool = True) -> _M:
        """Gives each member uninitialised memory on the device. This is how a module leaves `meta`."""
        return self._apply(lambda t: _C.empty_like(t, device=device), recurse=recurse)

    def type(self: _M, dst_type: Any) -> _M:
        """Converts every parameter and buffer in place, integers included."""
        return self._apply(lambda t: t.type(dst_type))

    def _to_real(self: _M, dtype: _values.dtype) -> _M:
        return self._apply(lambda t: t.to(dtype) if t.is_floating_point() else t)

    def float(self: _M) -> _M:
        """Converts the floating-point parameters and buffers to float32, in place."""
        return self._to_real(_C.float32)

    def double(self: _M) -> _M:
        """Converts the floating-point parameters and buffers to float64, in place."""
        return self._to_real(_C.float64)

    def half(self: _M) -> _M:
        """Converts the floating-point parameters and buffers to float16, in place."""
        return self._to_real(_C.float16)

    def bfloat16(self: _M) -> _M:
        """Converts the floating-point parameters and buffers to bfloat16, in place."""
        return self._to_real(_C.bfloat16)

    def cpu(self: _M) -> _M:
        """Returns the module, whose tensors must be on the CPU already."""
        return self._apply(Tensor.cpu)

    def share_memory(self: _M) -> _M:
        """Moves the parameters and buffers to memory that other processes can map."""
        return self._apply(Tensor.share_memory_)

    def cuda(self: _M, device: Any = None) -> _M:
        """Raises, since Rushlight has no GPU back end."""
        return self.to("cuda")

    # ---- Printing

    def _get_name(self) -> str:
        return self.__class__.__name__

    def extra_repr(self) -> str:
        """The settings that repr() shows in the parentheses."""
        return ""

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        extra, children = self.extra_repr(), self._child_lines()
        body = "\n".join([extra, *children] if extra else children)
        if children or "\n" in extra:
            body = "\n  " + body.replace("\n", "\n  ") + "\n"
        return f"{self._get_name()}({body})"


Module._use_fast_lookup()
_PLAIN_LOADER = Module._load_from_state_dict  # a library may replace it
GLOBAL_CALL_HOOKS = _global_backward_pre_hooks, _global_backward_hooks, _global_forward_pre_hooks, _global_forward_hooks
Module._skip_when_unhooked(Module._call_impl, GLOBAL_CALL_HOOKS)
