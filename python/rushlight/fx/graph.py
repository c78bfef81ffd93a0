"""Graph: nodes in the order in which they run, in a ring of links around a root that is not one of them."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from ..nn.modules.module import Module
from ._codegen import (
    CodeGen as CodeGen,
    PythonCode as PythonCode,
    TransformCodeFunc,
    _BoxedCodeGen as _BoxedCodeGen,
    _PyTreeCodeGen as _PyTreeCodeGen,
    _PyTreeInfo as _PyTreeInfo,
)
from ._names import Namespace, fetch, name_for
from ._source import Details
from .node import _KINDS, Argument, Node as Node, Target, map_aggregate, map_arg as map_arg

__all__ = ["CodeGen", "Graph", "PythonCode"]

_Args = tuple[Argument, ...] | None
_Kwargs = dict[str, Argument] | None


class _NodeList:
    """A live view: a loop over it may add and erase nodes."""

    def __init__(self, graph: Graph, link: str = "_next") -> None:
        self._graph, self._link = graph, link

    def __len__(self) -> int:
        return self._graph._len

    def __iter__(self) -> Iterator[Node]:
        node = root = self._graph._root
        while (node := getattr(node, self._link)) is not root:
            if not node._erased:
                yield node

    def __reversed__(self) -> _NodeList:
        return _NodeList(self._graph, "_prev" if self._link == "_next" else "_next")


class _Setting:
    """Changes an attribute at once and, if it is used in a `with`, changes it back at the end."""

    def __init__(self, owner: object, name: str, value: Any) -> None:
        self._before = owner, name, getattr(owner, name)
        setattr(owner, name, value)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        setattr(*self._before)


class _Position(int):
    """Stands for a node in a pickle, where a chain of real ones would be too deep to recurse over."""


class Graph:
    """A function as a list of nodes, each after those that it reads. A GraphModule runs one."""

    def __init__(
        self, owning_module: Any = None, tracer_cls: type | None = None, tracer_extras: dict[str, Any] | None = None
    ) -> None:
        self.owning_module, self._tracer_cls, self._tracer_extras = owning_module, tracer_cls, tracer_extras
        self._root = Node(self, "", "root", "", (), {})
        self._insert: Callable[[Node], None] = self._root.prepend
        self._len = 0
        self._positions: dict[Node, int] = {}  # filled on demand, and emptied by any change of order
        self._graph_namespace = Namespace()
        self._codegen = CodeGen()

    # ---- Reading

    @property
    def nodes(self) -> _NodeList:
        """The nodes in order. The graph may be edited during a loop over them."""
        return _NodeList(self)

    def _position(self, node: Node) -> int:
        if not self._positions:
            self._positions.update((each, position) for position, each in enumerate(self.nodes))
        if node not in self._positions:
            raise RuntimeError(f"node {node} is not in this graph")
        return self._positions[node]

    def find_nodes(self, *, op: str, target: Target | None = None, sort: bool = True) -> list[Node]:
        """They come in the graph's order, whatever `sort` is."""
        return [node for node in self.nodes if node.op == op and (target is None or node.target == target)]

    def output_node(self) -> Node:
        """The node that returns the result."""
        for node in reversed(self.nodes):
            if node.op == "output":
                return node
        raise AssertionError("the graph has no output node")

    # ---- Adding nodes

    def inserting_before(self, n: Node | None = None) -> _Setting:
        """Where new nodes go from now on, or within a `with` block. None means at the start."""
        return self.inserting_after(self._root) if n is None else _Setting(self, "_insert", self._own(n).prepend)

    def inserting_after(self, n: Node | None = None) -> _Setting:
        """Each new node goes directly after n, and so before those that came earlier. None means at the end."""
        return self.inserting_before(self._root) if n is None else _Setting(self, "_insert", self._own(n).append)

    def _own(self, node: Node) -> Node:
        if node.graph is not self:
            raise AssertionError(f"node {node} belongs to another graph")
        return node

    def create_node(
        self,
        op: str,
        target: Target,
        args: _Args = None,
        kwargs: _Kwargs = None,
        name: str | None = None,
        type_expr: Any = None,
    ) -> Node:
        """Adds a node of any kind at the insertion point."""
        if not isinstance(args or (), tuple) or not isinstance(kwargs or {}, dict):
            raise AssertionError("create_node: args must be a tuple, and kwargs a dict")
        name = self._graph_namespace.create_name(name or name_for(target))
        node = Node(self, name, op, target, args or (), kwargs or {}, type_expr)
        self._insert(node)
        self._len += 1
        return node

    def placeholder(self, name: str, type_expr: Any = None, default_value: Any = inspect.Signature.empty) -> Node:
        """Adds an input of the function."""
        default = () if default_value is inspect.Signature.empty else (default_value,)
        return self.create_node("placeholder", name, default, type_expr=type_expr)

    def get_attr(self, qualified_name: str, type_expr: Any = None) -> Node:
        """Adds a node that reads an attribute of the owning module, by its dotted name."""
        return self.create_node("get_attr", qualified_name, type_expr=type_expr)

    def call_module(self, module_name: str, args: _Args = None, kwargs: _Kwargs = None, type_expr: Any = None) -> Node:
        """Adds a call of a submodule, by its dotted name."""
        return self.create_node("call_module", module_name, args, kwargs, type_expr=type_expr)

    def call_method(self, method_name: str, args: _Args = None, kwargs: _Kwargs = None, type_expr: Any = None) -> Node:
        """Adds a call of a method of args[0]."""
        return self.create_node("call_method", method_name, args, kwargs, type_expr=type_expr)

    def call_function(
        self,
        the_function: Callable[..., Any],
        args: _Args = None,
        kwargs: _Kwargs = None,
        type_expr: Any = None,
        name: str | None = None,
    ) -> Node:
        """Adds a call of a function or an operator."""
        return self.create_node("call_function", the_function, args, kwargs, name, type_expr)

    def output(self, result: Argument, type_expr: Any = None) -> Node:
        """Adds the node that returns `result`, which may be a nest of nodes."""
        return self.create_node("output", "output", (result,), type_expr=type_expr)

    def node_copy(self, node: Node, arg_transform: Callable[[Node], Argument] = lambda x: x) -> Node:
        """A copy here of a node of any graph. arg_transform says what stands for each of its inputs."""
        args, kwargs = map_arg((node.args, node.kwargs), arg_transform)
        new = self.create_node(node.op, node.target, args, kwargs, node.name, node.type)
        new.meta = copy.copy(node.meta)
        return new

    def graph_copy(self, g: Graph, val_map: dict[Node, Any], return_output_node: bool = False) -> Any:
        """Copies the nodes of g that are not yet in val_map, and adds them to it. Returns what g's output is here."""
        for node in g.nodes:
            if node.op == "output":
                result = map_arg(node.args[0], val_map.__getitem__)
                return (result, node) if return_output_node else result
            if node not in val_map:
                val_map[node] = self.node_copy(node, val_map.__getitem__)
        return None

    # ---- Removing nodes, and checking what is left

    def erase_node(self, to_erase: Node) -> None:
        """Removes a node that nothing reads."""
        if to_erase.users:
            raise RuntimeError(f"erase_node: {to_erase} is still used by {list(to_erase.users)}")
        if to_erase.graph is not self:
            raise RuntimeError(f"erase_node: {to_erase} belongs to another graph")
        if not to_erase._erased:
            to_erase._unlink()
            to_erase._erased = True
            to_erase._set_arguments(*map_arg((to_erase.args, to_erase.kwargs), lambda _: None))
            self._len -= 1

    def eliminate_dead_code(self, is_impure_node: Callable[[Node], bool] | None = None) -> bool:
        """Erases the pure nodes whose values nothing reads. Returns whether there were any."""
        self.lint()
        count = self._len
        for node in reversed(self.nodes):
            if not node.users and not (is_impure_node or Node.is_impure)(node):
                self.erase_node(node)
        return self._len != count

    def lint(self) -> None:
        """Raises unless names are unique, values are defined before they are used, and members exist."""
        defined: set[Node] = set()
        names: set[str] = set()
        for node in self.nodes:
            if node.op not in _KINDS:
                raise RuntimeError(f"node {node} is of the unknown kind {node.op!r}")
            for read in node._input_nodes:
                if read not in defined:
                    problem = "is not yet defined" if read.graph is self else "belongs to another graph"
                    raise RuntimeError(f"node {node} uses {read}, which {problem}")
            if node.name in names:
                raise RuntimeError(f"two nodes are named {node.name}")
            if not (callable(node.target) if node.op == "call_function" else isinstance(node.target, str)):
                raise ValueError(f"node {node} has a {type(node.target).__name__} as the target of {node.op}")
            if node.op in ("get_attr", "call_module") and self.owning_module is not None:
                self._check_member(node)
            defined.add(node)
            names.add(node.name)

    def _check_member(self, node: Node) -> None:
        try:
            member = fetch(self.owning_module, node.target)
        except AttributeError:
            raise RuntimeError(f"node {node} refers to {node.target}, which the module does not have") from None
        if node.op == "call_module" and not isinstance(member, Module):
            raise RuntimeError(f"node {node} calls {node.target}, which is not a Module")

    # ---- Code and text

    def set_codegen(self, codegen: CodeGen) -> None:
        """Chooses how the function's parameters and result are written in its source."""
        self._codegen = codegen

    def process_inputs(self, *args: Any) -> Any:
        """The placeholders' values, from the arguments that a caller would pass."""
        return self._codegen.process_inputs(*args)

    def process_outputs(self, out: Any) -> Any:
        """What a caller would get, from the output node's value."""
        return self._codegen.process_outputs(out)

    def on_generate_code(self, make_transformer: Callable[[TransformCodeFunc | None], TransformCodeFunc]) -> _Setting:
        """make_transformer gets the function that now edits the lines of the body, or None, and returns another."""
        return _Setting(self._codegen, "_body_transformer", make_transformer(self._codegen._body_transformer))

    def python_code(
        self, root_module: str, *, verbose: bool = False, include_stride: bool = False, include_device: bool = False
    ) -> PythonCode:
        """The graph as source, with its globals. `root_module` is the source's name for the owning module."""
        return self._codegen._gen_python_code(
            list(self.nodes), root_module, Details(include_stride, include_device) if verbose else None
        )

    def __str__(self) -> str:
        return "\n    ".join(["graph():", *(node.format_node() for node in self.nodes)])

    def print_tabular(self) -> None:
        """Prints a row for each node."""
        rows = [("opcode", "name", "target", "args", "kwargs")]
        rows += [(n.op, n.name, n._pretty_print_target(n.target), str(n.args), str(n.kwargs)) for n in self.nodes]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows[0], ["-" * width for width in widths], *rows[1:]:
            print("  ".join(map(str.ljust, row, widths)).rstrip())

    # ---- Copies. The objects that nodes refer to are shared, and a pickle leaves out what passes wrote in `meta`.

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Graph:
        memo = {} if memo is None else memo
        twin = memo[id(self)] = Graph(memo.get(id(self.owning_module)), self._tracer_cls, self._tracer_extras)
        twin._codegen = copy.copy(self._codegen)
        for node in self.nodes:
            memo[id(node)] = twin.node_copy(node, lambda read: memo[id(read)])
        return twin

    def __getstate__(self) -> dict[str, Any]:
        def row(n: Node) -> tuple[Any, ...]:
            args, kwargs = map_arg((n.args, n.kwargs), lambda read: _Position(self._position(read)))
            return n.op, n.target, args, kwargs, n.name, n.type, bool(n.meta.get("is_wrapped"))

        return {"version": 1, "nodes": [row(node) for node in self.nodes], "codegen": self._codegen}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("version") != 1:
            raise RuntimeError("this pickle of a Graph was written by PyTorch, or by a newer Rushlight")
        Graph.__init__(self)
        self._codegen = state["codegen"]
        made: list[Node] = []
        for op, target, args, kwargs, name, kind, is_wrapped in state["nodes"]:
            args, kwargs = map_aggregate((args, kwargs), lambda a: made[a] if isinstance(a, _Position) else a)
            made.append(self.create_node(op, target, args, kwargs, name, kind))
            if is_wrapped:
                made[-1].meta["is_wrapped"] = True
