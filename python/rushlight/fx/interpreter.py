"""Running a graph a node at a time: on values, to watch or change them, or on proxies, to make another graph."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

from ..nn.modules.module import Module
from ._names import fetch
from ._source import last_uses
from ._symbolic_trace import Tracer
from .graph import Graph
from .graph_module import GraphModule
from .node import Argument, Node, map_arg
from .proxy import Proxy

__all__ = ["Interpreter", "Transformer"]

_Args = tuple[Any, ...]
_Kwargs = dict[str, Any]


class Interpreter:
    """run() calls run_node() for each node, and that calls the method which is named for the node's kind."""

    def __init__(self, module: Module, garbage_collect_values: bool = True, graph: Graph | None = None) -> None:
        self.module, self.garbage_collect_values = module, garbage_collect_values
        self.submodules = dict(module.named_modules())
        self.graph: Graph = module.graph if graph is None else graph
        self.env: dict[Node, Any] = {}
        self.extra_traceback = True
        self.user_to_last_uses = last_uses(list(self.graph.nodes))

    def run(self, *args: Any, initial_env: dict[Node, Any] | None = None, enable_io_processing: bool = True) -> Any:
        """Nodes that initial_env has values for are not run."""
        self.env = {} if initial_env is None else initial_env
        self.args_iter: Iterator[Any] = iter(self.graph.process_inputs(*args) if enable_io_processing else args)
        for node in self.graph.nodes:
            if node not in self.env:
                try:
                    self.env[node] = self.run_node(node)
                except Exception as error:
                    if self.extra_traceback:
                        note = f"While executing {node.format_node()}\n{node.stack_trace or ''}".rstrip()
                        error.__notes__ = [*getattr(error, "__notes__", ()), note]
                    raise
            if self.garbage_collect_values:
                for finished in self.user_to_last_uses.get(node, ()):
                    self.env.pop(finished, None)
            if node.op == "output":
                return self.graph.process_outputs(self.env[node]) if enable_io_processing else self.env[node]
        return None

    def boxed_run(self, args_list: list[Any]) -> Any:
        """Empties the list, so that each argument is freed after its last use."""
        placeholders = self.graph.find_nodes(op="placeholder")
        if len(args_list) != len(placeholders):
            raise RuntimeError(f"boxed_run: the graph takes {len(placeholders)} arguments, not {len(args_list)}")
        env = dict(zip(placeholders, args_list, strict=True))
        args_list.clear()
        return self.run(initial_env=env, enable_io_processing=False)

    def run_node(self, n: Node) -> Any:
        """A node's value, from the method that is named for its kind."""
        return getattr(self, n.op)(n.target, *self.fetch_args_kwargs_from_env(n))

    def placeholder(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        """The next of run's arguments, or else the placeholder's default."""
        if target.startswith("*"):
            return {} if target.startswith("**") else tuple(self.args_iter)
        for value in self.args_iter:
            return value
        if not args:
            raise RuntimeError(f"the graph's argument {target} was not given")
        return args[0]

    def get_attr(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        """The value of a get_attr node."""
        return self.fetch_attr(target)

    def call_function(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        """The value of a call_function node, from its arguments' values."""
        return target(*args, **kwargs)

    def call_method(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        """The value of a call_method node, from its arguments' values."""
        return getattr(args[0], target)(*args[1:], **kwargs)

    def call_module(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        """The value of a call_module node, from its arguments' values."""
        return self.fetch_attr(target)(*args, **kwargs)

    def output(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        """The value that the graph returns."""
        return args[0]

    def fetch_attr(self, target: str) -> Any:
        """The module's attribute with this dotted name."""
        try:
            return fetch(self.module, target)
        except AttributeError as error:
            raise RuntimeError(f"a node refers to {target}, which the module does not have") from error

    def fetch_args_kwargs_from_env(self, n: Node) -> tuple[_Args, _Kwargs]:
        """A node's args and kwargs, with values in the place of nodes."""
        return self.map_nodes_to_values(n.args, n), self.map_nodes_to_values(n.kwargs, n)

    def map_nodes_to_values(self, args: Argument, n: Node) -> Any:
        """`args`, with values in the place of nodes. An error names `n` as their reader."""

        def value_of(read: Node) -> Any:
            if read not in self.env:
                raise RuntimeError(f"node {n} uses {read}, which has no value yet")
            return self.env[read]

        return map_arg(args, value_of)


class _KeepModules(Tracer):
    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        return True


class Transformer(Interpreter):
    """Its methods get proxies, and whatever they do with them goes into the graph of transform()'s result."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.new_graph = Graph()
        self.new_graph.set_codegen(copy.copy(module.graph._codegen))
        self.tracer = _KeepModules()
        self.tracer.graph, self.tracer.root = self.new_graph, module

    def run_node(self, n: Node) -> Any:
        result = super().run_node(n)
        if isinstance(result, Proxy) and (result.node.op, result.node.target) == (n.op, n.target):
            result.node.type = result.node.type or n.type
            if n.meta.get("is_wrapped"):
                result.node.meta["is_wrapped"] = True
        return result

    def placeholder(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        return self.tracer.create_proxy("placeholder", target, args, {})

    def get_attr(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        return self.tracer.create_proxy("get_attr", target, args, kwargs)

    def call_function(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        return self.tracer.create_proxy("call_function", target, args, kwargs)

    def call_module(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        module = self.fetch_attr(target)
        return self.tracer.call_module(module, module.forward, args, kwargs)

    def transform(self) -> GraphModule:
        """A GraphModule of the calls that this class's methods make for the old graph's nodes."""
        result = self.run(enable_io_processing=False)
        self.new_graph.output(self.tracer.create_arg(result), self.graph.output_node().type)
        return GraphModule(self.module, self.new_graph)
