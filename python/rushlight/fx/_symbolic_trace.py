"""Tracer: makes a graph by running a module or a function on proxies.

Libraries that override Tracer.trace put theirs together from this module's private names, so those are kept.
"""

from __future__ import annotations

import functools as functools
import inspect
import itertools
import math
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable
from types import FunctionType as FunctionType, ModuleType
from typing import Any

from .._C import Tensor
from ..nn.modules.container import Sequential
from ..nn.modules.module import Module
from ..nn.parameter import Parameter
from ..utils import _pytree
from ._compatibility import compatibility as compatibility
from ._names import torch
from ._patching import (
    _autowrap_check as _autowrap_check,
    _create_wrapped_func as _create_wrapped_func,
    _patch_wrapped_functions as _patch_wrapped_functions,
    _Patcher as _Patcher,
    _wrapped_fns_to_patch as _wrapped_fns_to_patch,
    wrap as wrap,
)
from .graph import Graph
from .graph_module import GraphModule
from .node import Argument, has_side_effect
from .proxy import ParameterProxy, Proxy as Proxy, TraceError, TracerBase

__all__ = ["PH", "PHBase", "Tracer", "is_fx_tracing", "symbolic_trace", "wrap"]

_orig_module_call: Callable[..., Any] = Module.__call__
_orig_module_getattr: Callable[..., Any] = Module.__getattr__


class _Thread(threading.local):
    tracer: Tracer | None = None


_thread = _Thread()
_patch_lock = threading.RLock()  # the patches are global, and must be undone in the order opposite to their making


def is_fx_tracing() -> bool:
    return _thread.tracer is not None


is_fx_symbolic_tracing = is_fx_tracing


class PHBase:
    """Inside a value of concrete_args, marks a part that stays an input."""

    def __repr__(self) -> str:
        return "PH"


PH = PHBase()


@has_side_effect
def _assert_is_none(value: Any, message: str) -> None:
    if value is not None:
        raise AssertionError(message)


def _call_while_tracing(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    if (tracer := _thread.tracer) is None:  # on another thread
        return _orig_module_call(module, *args, **kwargs)
    _autowrap_check(tracer._patcher, getattr(module.forward, "__globals__", {}), tracer._autowrap_function_ids)
    return tracer.call_module(module, functools.partial(_orig_module_call, module), args, kwargs)


def _getattr_while_tracing(module: Module, name: str) -> Any:
    value, tracer = _orig_module_getattr(module, name), _thread.tracer
    return value if tracer is None else tracer.getattr(name, value, tracer._member_proxies)


class Tracer(TracerBase):
    """Runs a module or function on proxies, and records a Graph. Override is_leaf_module to choose what stays whole."""

    root: Module

    def __init__(
        self,
        autowrap_modules: tuple[ModuleType, ...] = (math,),
        autowrap_functions: tuple[Callable[..., Any], ...] = (),
        param_shapes_constant: bool = False,
    ) -> None:
        """The functions, and the public ones of the modules, become single nodes, as if they were given to wrap."""
        public = (value for module in autowrap_modules for name, value in vars(module).items() if name[0] != "_")
        self._autowrap_function_ids = {id(value) for value in (*public, *autowrap_functions) if callable(value)}
        self._autowrap_search = list(autowrap_modules)
        self.param_shapes_constant = param_shapes_constant
        self.submodule_paths: dict[Module, str] | None = None
        self.tensor_attrs: dict[Tensor, str] = {}
        self.num_calls: Counter[str] = Counter()

    # ---- What a subclass may decide

    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        """Whether a call of m is one node. Those of torch.nn are, but for Sequential."""
        return type(m).__module__.startswith(("rushlight.nn", "rushlight.ao")) and not isinstance(m, Sequential)

    def path_of_module(self, mod: Module) -> str:
        """The dotted name of a submodule of the root."""
        paths = self.submodule_paths or {module: path for path, module in self.root.named_modules()}
        if mod not in paths:
            raise NameError(f"this {type(mod).__name__} is not installed as a submodule of the one that is traced")
        return paths[mod]

    def call_module(self, m: Module, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Records the call of a leaf module as one node, and traces into any other."""
        path, outer = self.path_of_module(m), self.module_stack
        key = f"{path}@{self.num_calls[path]}" if self.num_calls[path] else path
        self.num_calls[path] += 1
        self.module_stack = OrderedDict({**outer, key: (path, type(m))})
        try:
            if self.is_leaf_module(m, path):
                return self.create_proxy("call_module", path, args, kwargs)
            return forward(*args, **kwargs)
        finally:
            self.module_stack = outer

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: dict[str, Proxy]) -> Any:
        """What the traced code gets for a module's member: a proxy for a parameter, and anything else as it is."""
        is_parameter = isinstance(attr_val, Parameter)
        if not (is_parameter or (self.proxy_buffer_attributes and isinstance(attr_val, Tensor))):
            return attr_val
        if (path := self._path_of_tensor(attr_val)) is None:
            return attr_val
        if path not in parameter_proxy_cache:
            proxy = self.create_proxy("get_attr", path, (), {})
            is_fixed = is_parameter and self.param_shapes_constant
            parameter_proxy_cache[path] = ParameterProxy(self, proxy.node, path, attr_val) if is_fixed else proxy
        return parameter_proxy_cache[path]

    def _path_of_tensor(self, tensor: Tensor) -> str | None:
        members = self.root.named_parameters() if isinstance(tensor, Parameter) else self.root.named_buffers()
        return next((path for path, member in members if member is tensor), None)

    def get_fresh_qualname(self, prefix: str) -> str:
        """`prefix` and a number, which together name no attribute of the root."""
        return next(name for i in itertools.count() if not hasattr(self.root, name := f"{prefix}{i}"))

    def create_arg(self, a: Any) -> Argument:
        """A tensor that is no member of the root is put on it, as a constant."""
        if isinstance(a, Module):
            return self.create_node("get_attr", self.path_of_module(a), (), {})
        if isinstance(a, Tensor):
            path = self._path_of_tensor(a) or self.tensor_attrs.get(a)
            if path is None:
                if isinstance(a, Parameter):
                    raise NameError("the traced code uses a Parameter that is not a member of the module")
                path = self.tensor_attrs[a] = self.get_fresh_qualname("_tensor_constant")
                setattr(self.root, path, a)
            return self.create_node("get_attr", path, (), {})
        if isinstance(a, tuple) and hasattr(a, "_fields"):
            return self.create_node("call_function", type(a), tuple(map(self.create_arg, a)), {})
        return super().create_arg(a)

    # ---- Tracing

    def _specialize(self, name: str, proxy: Proxy, example: Any) -> Any:
        """The value that the traced code gets for a concrete argument. The graph checks that its own is the same."""
        leaves, spec = _pytree.tree_flatten_with_path(example)
        values = []
        for path, leaf in leaves:
            if isinstance(leaf, (PHBase, bool, int, float, str, type(None))):
                part = functools.reduce(lambda whole, key: key.get(whole), path, proxy)
                message = f"{name} was {leaf!r} when the graph was traced, and can't be anything else"
                if isinstance(leaf, PHBase):
                    leaf = part
                elif leaf is None:
                    self.create_proxy("call_function", _assert_is_none, (part, message), {}).node.meta["is_wrapped"] = (
                        True
                    )
                else:
                    self.create_proxy("call_function", torch._assert, (part == leaf, message), {})
            values.append(leaf)
        return spec.unflatten(values)

    def create_args_for_root(
        self, root_fn: Callable[..., Any], is_module: bool, concrete_args: Any = None
    ) -> tuple[Callable[..., Any], list[Any]]:
        """Makes the placeholders. Returns a function that takes everything by position, and its arguments."""
        parameters = list(inspect.signature(root_fn).parameters.values())
        if is_module and parameters[0].kind != inspect.Parameter.VAR_POSITIONAL:
            del parameters[0]
        names = [_STARS.get(parameter.kind, "") + parameter.name for parameter in parameters]
        if isinstance(concrete_args, tuple):
            concrete_args = dict(zip(names, concrete_args, strict=True))
        concrete_args = concrete_args or {}
        values = []
        for name, parameter in zip(names, parameters, strict=True):
            default = () if parameter.default is parameter.empty else (parameter.default,)
            kind = None if parameter.annotation is parameter.empty else parameter.annotation
            values.append(self.create_proxy("placeholder", name, default, {}, type_expr=kind))
        for i, name in enumerate(names):
            if name in concrete_args:
                values[i] = self._specialize(name, values[i], concrete_args[name])
        return _by_position(root_fn), [self.root] * is_module + values

    def trace(self, root: Module | Callable[..., Any], concrete_args: Any = None) -> Graph:
        """`concrete_args` gives some arguments fixed values, on which the traced code may then branch."""
        self.root = root if isinstance(root, Module) else Module()
        function = getattr(type(root), self.traced_func_name) if isinstance(root, Module) else root
        self.graph = Graph(tracer_cls=type(self))
        self.submodule_paths = {module: path for path, module in self.root.named_modules()}
        self.tensor_attrs = {
            value: f"{path}.{name}".lstrip(".")
            for module, path in self.submodule_paths.items()
            for name, value in vars(module).items()
            if isinstance(value, Tensor)
        }
        self._member_proxies: dict[str, Proxy] = {}
        scopes = [getattr(inspect.unwrap(function), "__globals__", {}), *map(vars, self._autowrap_search)]
        returns = getattr(function, "__annotations__", {}).get("return")
        function, args = self.create_args_for_root(function, isinstance(root, Module), concrete_args)
        with _patch_lock, _Patcher() as self._patcher:
            self._patcher.callback(setattr, _thread, "tracer", _thread.tracer)
            _thread.tracer = self
            self._patcher.patch_method(Module, "__getattr__", _getattr_while_tracing)
            self._patcher.patch_method(Module, "__call__", _call_while_tracing)
            _patch_wrapped_functions(self._patcher)
            for scope in scopes:
                _autowrap_check(self._patcher, scope, self._autowrap_function_ids)
            self.create_node("output", "output", (self.create_arg(function(*args)),), {}, type_expr=returns)
        self.submodule_paths = None
        return self.graph


_STARS: dict[Any, str] = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


def _by_position(function: Callable[..., Any]) -> Callable[..., Any]:
    """A twin that takes a value for each parameter in turn. Its *args is then one proxy, and so is its **kwargs."""
    parameters = list(inspect.signature(function).parameters.values())
    if all(parameter.kind < inspect.Parameter.VAR_POSITIONAL for parameter in parameters):
        return function
    inner: Any = getattr(function, "__func__", function)
    is_plain = isinstance(inner, FunctionType) and not hasattr(inner, "__wrapped__")
    if is_plain:
        code, bound = inner.__code__, [] if inner is function else [function.__self__]  # type: ignore[attr-defined]
        count = len(bound) + len(parameters)
        flags = code.co_flags & ~(inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        code = code.replace(co_argcount=count, co_posonlyargcount=0, co_kwonlyargcount=0, co_flags=flags)
        inner = functools.partial(
            FunctionType(code, inner.__globals__, inner.__name__, None, inner.__closure__), *bound
        )

    def twin(*values: Any) -> Any:
        extra = len(values) - len(parameters)  # the module, if the function takes it in its *args
        given = dict(zip(parameters, values[extra:], strict=True))
        positional = [value for parameter, value in given.items() if parameter.kind < parameter.VAR_POSITIONAL]
        named = {
            parameter.name: value for parameter, value in given.items() if parameter.kind == parameter.KEYWORD_ONLY
        }
        if is_plain and not extra:
            return inner(*positional, **named, **{p.name: value for p, value in given.items() if p.kind in _STARS})
        if any(parameter.kind in _STARS for parameter in parameters):
            raise TraceError(f"can't trace {function!r}, since the number of its arguments is not known")
        return function(*positional, **named)

    twin.__annotations__ = getattr(function, "__annotations__", {})
    return twin


def symbolic_trace(root: Module | Callable[..., Any], concrete_args: Any = None) -> GraphModule:
    """A GraphModule that makes the calls of a module or function. `concrete_args` fixes some arguments by name, so that
    the code may branch on them."""
    tracer = Tracer()
    graph = tracer.trace(root, concrete_args)
    return GraphModule(tracer.root, graph, getattr(root, "__name__", type(root).__name__))
