"""Proxy: stands for a value while a function is traced. Whatever is done to it becomes a node."""

from __future__ import annotations

import dataclasses
import dis
import enum
import numbers
import operator
import os
import sys
import traceback
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

from .. import _C, _values
from ._names import path_in_torch, torch
from ._source import COMPARISONS, INFIX, PREFIX
from .graph import Graph
from .node import Argument, Node, Target, map_aggregate

__all__ = ["Attribute", "GraphAppendingTracer", "ParameterProxy", "Proxy", "TraceError", "TracerBase"]

_CONSTANTS = (
    *(str, bytes, numbers.Number, enum.Enum, range, type, type(None), type(Ellipsis), _C.Tensor, _C.Generator),
    *(_values.dtype, _values.device, _values.layout, _values.memory_format),
)
_PACKAGE = os.path.dirname(torch.__file__) + os.sep


class TraceError(ValueError):
    """The traced code needs a value that a proxy doesn't have, as to branch or to loop."""


def user_frames() -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_stack() if not frame.filename.startswith(_PACKAGE)]


def _refusal(problem: str) -> TraceError:
    where = "".join(traceback.format_list(user_frames()[-1:]))
    return TraceError(f"{problem}\n{where}".rstrip())


def proxies_in(value: Any) -> list[Proxy]:
    found: list[Proxy] = []
    map_aggregate(value, lambda leaf: found.append(leaf) if isinstance(leaf, Proxy) else None)
    return found


class TracerBase:
    """Turns calls on proxies into nodes of `graph`. Each method is there to be overridden."""

    graph: Graph
    record_stack_traces = False
    proxy_buffer_attributes = False
    traced_func_name = "forward"
    module_stack: OrderedDict[str, tuple[str, type]] = OrderedDict()  # replaced, never changed

    def create_node(
        self,
        kind: str,
        target: Target,
        args: tuple[Argument, ...],
        kwargs: dict[str, Argument],
        name: str | None = None,
        type_expr: Any = None,
    ) -> Node:
        """Adds a node, and notes which modules are being called. Override it to check or to label nodes."""
        node = self.graph.create_node(kind, target, args, kwargs, name, type_expr)
        if self.module_stack:
            node.meta["nn_module_stack"] = self.module_stack.copy()
        if self.record_stack_traces:
            node.stack_trace = "".join(traceback.format_list(user_frames()))
        return node

    def proxy(self, node: Node) -> Proxy:
        """The Proxy that stands for a node."""
        return Proxy(node, self)

    def create_proxy(
        self,
        kind: str,
        target: Target,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        name: str | None = None,
        type_expr: Any = None,
        proxy_factory_fn: Callable[[Node], Proxy] | None = None,
    ) -> Proxy:
        """Records a call whose arguments may hold proxies, and gives a proxy for its result."""
        node = self.create_node(kind, target, self.create_arg(args), self.create_arg(kwargs), name, type_expr)
        return (proxy_factory_fn or self.proxy)(node)

    def create_arg(self, a: Any) -> Argument:
        """What a node holds in place of a value that the traced code used."""
        if isinstance(a, Proxy):
            return a.node
        if hasattr(type(a), "__fx_create_arg__"):
            return a.__fx_create_arg__(self)
        if isinstance(a, (tuple, list)):
            items = [self.create_arg(item) for item in a]
            return items if isinstance(a, list) else type(a)(*items) if hasattr(a, "_fields") else tuple(items)
        if isinstance(a, dict):
            if proxies_in(list(a)):
                raise RuntimeError("a traced value can't be the key of a dict")
            return {key: self.create_arg(item) for key, item in a.items()}
        if isinstance(a, slice):
            return slice(*self.create_arg((a.start, a.stop, a.step)))
        if isinstance(a, (Node, *_CONSTANTS)) or path_in_torch(a) or path_in_torch(type(a)) in _SYMBOLS:
            return a
        if dataclasses.is_dataclass(a):
            fields = {field.name: getattr(a, field.name) for field in dataclasses.fields(a) if field.init}
            return self.create_node("call_function", type(a), (), self.create_arg(fields))
        raise NotImplementedError(f"a graph can't hold an argument of type {type(a).__name__}")

    def to_bool(self, obj: Proxy) -> bool:
        """Answers bool(proxy). It raises, unless a subclass knows the answer."""
        raise _refusal(
            f"symbolically traced variables cannot be used as inputs to control flow, and {obj.node} is one: "
            "give its input in concrete_args, or keep the branch out of the trace with torch.fx.wrap"
        )

    def iter(self, obj: Proxy) -> Iterator[Any]:
        """Answers iter(proxy). It raises, unless a subclass knows the length."""
        raise _refusal(f"Proxy object cannot be iterated: the length of {obj.node} is not known while tracing")

    def keys(self, obj: Proxy) -> Any:
        """Answers proxy.keys(), by recording the call."""
        return Attribute(obj, "keys")()


_SYMBOLS = ("SymInt", "SymFloat", "SymBool")


class GraphAppendingTracer(TracerBase):
    """Lets proxies add to a graph that is being built by hand."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph


def _targets_being_unpacked(frame: Any) -> int | None:
    """The 2 of `a, b = proxy`, which only the running instruction tells."""
    current = [step for step in dis.get_instructions(frame.f_code) if step.offset <= frame.f_lasti][-1]
    return current.argval if current.opname == "UNPACK_SEQUENCE" else None


class Proxy:
    """Stands for a value during a trace. Each operator, method or torch function used on it adds a node."""

    __array_ufunc__ = None  # so that a NumPy number leaves `number * proxy` to the proxy

    def __init__(self, node: Node, tracer: TracerBase | None = None) -> None:
        self.tracer = GraphAppendingTracer(node.graph) if tracer is None else tracer
        self.node = node
        self._notice = _C._expect_overrides()  # so that `tensor[proxy]` comes here, for as long as there is a proxy

    def __repr__(self) -> str:
        return f"Proxy({self.node.name})"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__") and not hasattr(_C.Tensor, name):
            raise AttributeError(name)  # a probe for some protocol
        return Attribute(self, name)

    def __deepcopy__(self, memo: dict[int, Any]) -> Proxy:
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.tracer.create_proxy("call_method", "__call__", (self, *args), kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self.tracer.create_proxy("call_function", operator.getitem, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        self.tracer.create_proxy("call_function", operator.setitem, (self, key, value), {})

    def __iter__(self) -> Iterator[Any]:
        count = _targets_being_unpacked(sys._getframe(1))
        return self.tracer.iter(self) if count is None else (self[i] for i in range(count))

    def __bool__(self) -> bool:
        return self.tracer.to_bool(self)

    def __len__(self) -> int:
        raise RuntimeError("len() of a traced value is not known: call torch.fx.wrap('len') at the top of the module")

    def keys(self) -> Any:
        """What the tracer's `keys` answers. Python calls this for `**proxy`."""
        return self.tracer.keys(self)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = None, kwargs: Any = None) -> Any:
        args, kwargs = tuple(args or ()), kwargs or {}
        tracer, *others = (proxy.tracer for proxy in proxies_in((args, kwargs)))
        if any(other.graph is not tracer.graph for other in others):
            raise RuntimeError(f"{func.__name__}: its arguments are proxies of different graphs")
        name = getattr(func, "__name__", "")
        if func is _C.Tensor.__getitem__:
            return tracer.create_proxy("call_function", operator.getitem, args, kwargs)
        if getattr(_C.Tensor, name, None) is func and vars(torch).get(name) is not func:
            return tracer.create_proxy("call_method", name, args, kwargs)
        return tracer.create_proxy("call_function", func, args, kwargs)


def _add_operator(function: Any, is_reflected: bool = False) -> None:
    def method(self: Proxy, *others: Any) -> Proxy:
        return self.tracer.create_proxy(
            "call_function", function, (*others, self) if is_reflected else (self, *others), {}
        )

    method.__name__ = f"__{'r' * is_reflected}{function.__name__.rstrip('_')}__"
    setattr(Proxy, method.__name__, method)  # after the class is made, so that __eq__ leaves it hashable


for _function in *INFIX, *COMPARISONS, *PREFIX, operator.abs:
    _add_operator(_function)
for _function in INFIX:
    _add_operator(_function, is_reflected=True)


class Attribute(Proxy):
    """`proxy.name`. If it is called that makes a call_method node, and any other use makes a getattr."""

    def __init__(self, root: Proxy, attr: str) -> None:
        self.root, self.attr, self.tracer = root, attr, root.tracer
        self._node: Node | None = None

    @property
    def node(self) -> Node:  # type: ignore[override]
        """The getattr node, which is made only when the attribute is used as a value."""
        if self._node is None:
            self._node = self.tracer.create_proxy("call_function", getattr, (self.root, self.attr), {}).node
        return self._node

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.tracer.create_proxy("call_method", self.attr, (self.root, *args), kwargs)


class ParameterProxy(Proxy):
    """A parameter whose shape is taken as constant, so that the traced code may branch on it."""

    def __init__(self, tracer: TracerBase, node: Node, name: str, param: _C.Tensor) -> None:
        super().__init__(node, tracer)
        self.name, self.param = name, param

    def __getattr__(self, name: str) -> Any:
        is_about_shape = name in ("shape", "size", "dim", "ndim", "numel", "nelement")
        return getattr(self.param, name) if is_about_shape else super().__getattr__(name)
