"""Module: a tree of parameters, buffers and other modules. Attribute lookup and calls take a fast path in C."""

from __future__ import annotations

import builtins
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from ... import _C, _values
from ..._C import Tensor
from ...utils.hooks import RemovableHandle
from ..parameter import Parameter
from . import _state

__all__ = ["Module"]

_M = TypeVar("_M", bound="Module")
_REGISTRIES = ("_parameters", "_buffers", "_modules")


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _add_hook(hooks: OrderedDict[int, Any], entry: Any, prepend: bool) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = entry
    hooks.move_to_end(handle.id, last=not prepend)
    return handle


class Module(_C._ModuleBase):
    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _non_persistent_buffers_set: set[str]
    _forward_pre_hooks: OrderedDict[int, tuple[Callable[..., Any], bool]]  # each with its with_kwargs
    _forward_hooks: OrderedDict[int, tuple[Callable[..., Any], bool]]

    def __init__(self) -> None:
        self.__dict__.update(
            training=True,
            _parameters={},
            _buffers={},
            _modules={},
            _non_persistent_buffers_set=set(),
            _forward_pre_hooks=OrderedDict(),
            _forward_hooks=OrderedDict(),
        )

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._use_fast_lookup()

    # ---- Calling

    def _no_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f'Module [{type(self).__name__}] has no "forward" function')

    forward: Callable[..., Any] = _no_forward

    def _call_impl(self, *args: Any, **kwargs: Any) -> Any:
        """A call when there are hooks."""
        for hook, with_kwargs in tuple(self._forward_pre_hooks.values()):
            changed = hook(self, args, kwargs) if with_kwargs else hook(self, args)
            if changed is not None:
                args, kwargs = (
                    changed if with_kwargs else (changed if isinstance(changed, tuple) else (changed,), kwargs)
                )
        watch = None
        if self.__dict__.get("_backward_hooks"):
            from ._backward_hooks import Watch

            watch = Watch(self, list(self._backward_hooks.values()))
            args = watch.inputs(args)
        result = self.forward(*args, **kwargs)
        for hook, with_kwargs in tuple(self._forward_hooks.values()):
            changed = hook(self, args, kwargs, result) if with_kwargs else hook(self, args, result)
            result = result if changed is None else changed
        return watch.outputs(result) if watch else result

    def _add_backward_hook(self, hook: Callable[..., Any], before: bool, prepend: bool) -> RemovableHandle:
        return _add_hook(self.__dict__.setdefault("_backward_hooks", OrderedDict()), (hook, before), prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """hook(module, grad_input, grad_output) may return another grad_input."""
        return self._add_backward_hook(hook, False, prepend)

    def register_full_backward_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """hook(module, grad_output) may return another grad_output."""
        return self._add_backward_hook(hook, True, prepend)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        return _add_hook(self._forward_pre_hooks, (hook, with_kwargs), prepend)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        return _add_hook(self._forward_hooks, (hook, with_kwargs), prepend)

    # ---- Members

    def _register(self, registry: str, name: str, value: Any, kind: builtins.type) -> None:
        if registry not in self.__dict__:
            raise AttributeError(f"cannot assign '{name}' before Module.__init__() has been called")
        if not isinstance(name, str) or not (value is None or isinstance(value, kind)):
            raise TypeError(f"cannot assign {type(value).__name__} to {name!r}: expected a {kind.__name__} or None")
        if not name or "." in name:
            raise KeyError(f"a member's name can't be empty or contain a dot: {name!r}")
        if name not in self.__dict__[registry] and hasattr(self, name):
            raise KeyError(f"attribute '{name}' already exists")
        self.__dict__[registry][name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        self._register("_buffers", name, tensor, Tensor)
        transient = self._non_persistent_buffers_set
        (transient.discard if persistent else transient.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        self._register("_modules", name, module, Module)

    register_module = add_module

    def _registry_of(self, name: str) -> str | None:
        for registry in _REGISTRIES:
            if name in self.__dict__.get(registry, ()):
                return registry
        return None

    def __setattr__(self, name: str, value: Any) -> None:
        before = self._registry_of(name)
        registry = (
            "_parameters" if isinstance(value, Parameter) else "_modules" if isinstance(value, Module) else before
        )
        if before == "_parameters":
            registry = before  # a parameter can be replaced only by another
        if registry is None:
            object.__setattr__(self, name, value)
            return
        if registry != before and (before or name in self.__dict__):
            delattr(self, name)
        if registry == "_modules" and registry in self.__dict__ and isinstance(value, Module):
            self._modules[name] = value
        else:
            self._register(registry, name, value, {"_parameters": Parameter, "_buffers": Tensor}.get(registry, Module))

    def __delattr__(self, name: str) -> None:
        if registry := self._registry_of(name):
            del self.__dict__[registry][name]
            self._non_persistent_buffers_set.discard(name)
        else:
            object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        members = (name for registry in _REGISTRIES for name in self.__dict__[registry] if not name[0].isdigit())
        return sorted({*object.__dir__(self), *members})

    def _get_member(self, target: str, kind: builtins.type) -> Any:
        found: Any = self
        for name in target.split(".") if target else ():
            found = getattr(found, name)
        if not isinstance(found, kind):
            raise AttributeError(f"`{target}` is not a {kind.__name__}")
        return found

    def get_submodule(self, target: str) -> Module:
        return self._get_member(target, Module)

    def get_parameter(self, target: str) -> Parameter:
        return self._get_member(target, Parameter)

    def get_buffer(self, target: str) -> Tensor:
        return self._get_member(target, Tensor)

    # ---- Walking the tree

    def named_children(self) -> Iterator[tuple[str, Module]]:
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def _named_tensors(
        self, registry: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]:
            for name, tensor in module.__dict__[registry].items():
                if tensor is not None and id(tensor) not in seen:
                    if remove_duplicate:
                        seen.add(id(tensor))
                    yield _join(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self: _M, fn: Callable[[Module], object]) -> _M:
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # ---- Training

    def train(self: _M, mode: bool = True) -> _M:
        if not isinstance(mode, bool):
            raise ValueError(f"train: the mode must be a bool, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self: _M) -> _M:
        return self.train(False)

    def requires_grad_(self: _M, requires_grad: bool = True) -> _M:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        _C._zero_grad(list(self.parameters()), set_to_none)

    # ---- State

    def state_dict(
        self, *, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        state = OrderedDict() if destination is None else destination
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            if tensor is not None and name not in self._non_persistent_buffers_set:
                state[prefix + name] = tensor if keep_vars else tensor.detach()
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _state._IncompatibleKeys:
        return _state.load(self, state_dict, strict, assign)

    # ---- Conversions. A parameter keeps its identity, so an optimizer that holds it goes on working.

    def _apply(self: _M, fn: Callable[[Tensor], Tensor]) -> _M:
        for child in self.children():
            child._apply(fn)
        with _C.no_grad():
            for parameter in self.parameters(recurse=False):
                parameter.data = fn(parameter)
                if parameter.grad is not None:
                    parameter.grad = fn(parameter.grad)
        for name, buffer in self._buffers.items():
            self._buffers[name] = None if buffer is None else fn(buffer)
        return self

    def to(self: _M, *args: Any, memory_format: _values.memory_format | None = None, **kwargs: Any) -> _M:
        """Converts the floating point members. The format applies to those of 4 or 5 dimensions."""
        if not _C.empty(0).to(*args, **kwargs).is_floating_point():
            raise TypeError("Module.to: the dtype must be floating point")

        def convert(t: Tensor) -> Tensor:
            t = t.to(*args, **kwargs) if t.is_floating_point() else t
            return t.to(memory_format=memory_format) if t.ndim in (4, 5) else t

        return self._apply(convert)

    def type(self: _M, dst_type: Any) -> _M:
        return self._apply(lambda t: t.type(dst_type))

    def float(self: _M) -> _M:
        return self.to(_C.float32)

    def double(self: _M) -> _M:
        return self.to(_C.float64)

    def half(self: _M) -> _M:
        return self.to(_C.float16)

    def bfloat16(self: _M) -> _M:
        return self.to(_C.bfloat16)

    def cpu(self: _M) -> _M:
        return self

    def cuda(self: _M, device: Any = None) -> _M:
        return self.to("cuda")

    # ---- Printing

    def extra_repr(self) -> str:
        return ""

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        extra, children = self.extra_repr(), self._child_lines()
        body = "\n".join([extra, *children] if extra else children)
        if children or "\n" in extra:
            body = "\n  " + body.replace("\n", "\n  ") + "\n"
        return f"{self.__class__.__name__}({body})"
