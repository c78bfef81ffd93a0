"""unflatten: an exported graph as a tree of modules again, in the shape of the model that made it."""

from __future__ import annotations

import itertools
import json
import operator
from collections.abc import Sequence
from typing import Any

from .._higher_order_ops.operators import note
from ..fx import Graph, GraphModule, Node
from ..fx.node import map_arg
from ..nn import Module
from . import _containers, _origins
from ._module import Convention, ModelConvention, install_state, owner_of, refuse_mode
from ._program import ExportedProgram

__all__ = ["InterpreterModule", "UnflattenedModule", "unflatten"]


class InterpreterModule(GraphModule):
    """What one call of a submodule did. It takes the values that it reads from outside, in the order of their first
    use, and returns those that are used after it."""

    def __init__(self, primary: Module | None = None) -> None:
        """A call that differs from the first gets a module of its own, whose members are those of the `primary`."""
        Module.__init__(self)
        self.meta = {}
        vars(self)["_primary"] = primary

    def __getattr__(self, name: str) -> Any:
        primary = vars(self).get("_primary")
        return super().__getattr__(name) if primary is None or name.startswith("__") else getattr(primary, name)


class UnflattenedModule(GraphModule):
    """Called as the exported model was. Its submodules can be called, edited and replaced."""

    def __init__(self, export_module: ExportedProgram) -> None:
        from ._graph import unlift

        Module.__init__(self)
        self.meta = {}
        recorded = export_module._recorded
        self._argument_names = recorded.argument_names
        flat, members = unlift(recorded, export_module._examples)
        for path in sorted({path for node in flat.nodes for path, _ in _calls_of(node)}):
            owner, key = owner_of(self, path)
            owner._modules[key] = InterpreterModule()
        install_state(self, recorded)
        aliases: dict[str, list[str]] = {name: [name] for name in recorded.state}
        for name, owner in recorded.notes["tied"].items():
            aliases[owner].append(name)
        frame = _Frame(self, "", members, aliases)
        for node in flat.find_nodes(op="placeholder"):
            frame.copies[node] = frame.graph.node_copy(node)
        frame.add(flat.find_nodes(op="call_function"), 0)
        frame.graph.node_copy(flat.output_node(), frame.copy_of)
        frame.graph.set_codegen(ModelConvention(recorded))
        self.graph = frame.graph

    def train(self, mode: bool = True) -> Any:
        refuse_mode()


def _calls_of(node: Node) -> list[_origins.Call]:
    return _origins.calls_in(_origins.origin_of(node.meta.get("nn_module_stack", {})))


class _Frame:
    """The graph of one call, under construction. `prefix` is its module's path and a dot."""

    def __init__(self, module: Module, prefix: str, members: dict[str, Any], aliases: dict[str, list[str]]) -> None:
        self.module, self.prefix, self.members, self.aliases = module, prefix, members, aliases
        self.graph = Graph()
        self.copies: dict[Node, Node] = {}
        self.inputs: list[Any] = []
        self.last_placeholder = self.graph._root

    def _member_for(self, target: str) -> str | None:
        """Its name in this module. A body or a constant moves to the module that uses it; state is where it was."""
        if target in self.members:
            setattr(self.module, target, self.members[target])
            return target
        return next((n.removeprefix(self.prefix) for n in self.aliases[target] if n.startswith(self.prefix)), None)

    def copy_of(self, node: Node) -> Node:
        if node in self.copies:
            return self.copies[node]
        if node.op == "get_attr" and (name := self._member_for(node.target)):
            copy = self.graph.get_attr(name)
            copy.meta = dict(node.meta)
            self.copies[node] = copy
        else:
            self._take(node)
        return self.copies[node]

    def add(self, nodes: Sequence[Node], depth: int) -> None:
        for call, group in itertools.groupby(nodes, lambda node: _calls_of(node)[depth : depth + 1]):
            if call:
                self._add_call(call[0][0], list(group), depth + 1)
                continue
            for node in group:
                arguments = {read: self.copy_of(read) for read in node.all_input_nodes}
                self.copies[node] = self.graph.node_copy(node, arguments.__getitem__)

    def _take(self, node: Any) -> None:
        """Makes the next placeholder."""
        with self.graph.inserting_after(self.last_placeholder):
            self.last_placeholder = self.graph.placeholder(f"arg{len(self.inputs)}")
        self.inputs.append(node)
        if isinstance(node, Node) and node not in self.copies:
            self.copies[node] = self.last_placeholder
            self.last_placeholder.meta = dict(node.meta)

    def _add_call(self, path: str, nodes: list[Node], depth: int) -> None:
        name, inside = path.removeprefix(self.prefix), set(nodes)
        inner = _Frame(self.module.get_submodule(name), f"{path}.", self.members, self.aliases)
        results = [node for node in nodes if not inside.issuperset(node.users)]
        if all(node.target is note and len(_calls_of(node)) == depth for node in (nodes[0], nodes[-1])):
            self._add_preserved_call(name, inner, nodes, results, depth)
            return
        inner.add(nodes, depth)
        outputs = tuple(inner.copies[node] for node in results)
        inner.graph.output(outputs[0] if len(outputs) == 1 else outputs)
        call = self.graph.call_module(self._install(name, inner.graph), tuple(map(self.copy_of, inner.inputs)))
        self._define(results, call, len(results) == 1)

    def _define(self, results: Sequence[Any], source: Node, is_single: bool) -> None:
        for i, node in enumerate(results):
            if isinstance(node, Node):
                self.copies[node] = source if is_single else self.graph.call_function(operator.getitem, (source, i))
                self.copies[node].meta.update({"val": node.meta["val"]} if "val" in node.meta else {})

    def _add_preserved_call(self, name: str, inner: _Frame, nodes: list[Node], results: list[Node], depth: int) -> None:
        """Its first and last nodes are notes of the containers that it takes and returns."""
        (arguments, takes), (returned, returns) = nodes[0].args, nodes[-1].args
        convention = Convention(json.loads(takes)[_origins.TAKES], json.loads(returns)[_origins.RETURNS])
        for argument in arguments:
            inner._take(argument)
        inner.add(nodes[1:-1], depth)
        inner.graph.output(map_arg(tuple(returned), inner.copy_of))
        if len(inner.inputs) > len(arguments):
            raise RuntimeError(
                f"unflatten: {inner.prefix[:-1]} reads {inner.inputs[-1]}, which is not an argument of it"
            )
        # After a write in place, the caller goes on with the tensor that it passed.
        for node in set(results) - set(returned):
            first = node
            while first not in arguments and getattr(first.target, "_schema", None) and first.target._schema.is_mutable:
                first = first.args[0]
            if first not in arguments:
                raise RuntimeError(f"unflatten: {inner.prefix[:-1]} makes {node} for its caller, but doesn't return it")
            self.copies[node] = self.copy_of(first)
        inner.graph.set_codegen(convention)

        values = map_arg(arguments, self.copy_of)
        named = {
            key: values[part["tensor"]]
            if "tensor" in part
            else self.graph.call_function(_packed, (json.dumps(part), values))
            for key, part in zip(convention.inputs["keys"]["tuple"], convention.inputs["items"], strict=True)
        }
        count = json.loads(takes)["positional"]
        call = self.graph.call_module(
            self._install(name, inner.graph), tuple(named.values())[:count], dict(list(named.items())[count:])
        )
        is_single = "tensor" in convention.outputs
        flat = call if is_single else self.graph.call_function(_unpacked, (returns, call, len(returned)))
        self._define(returned, flat, is_single)

    def _install(self, name: str, graph: Graph) -> str:
        """The name of the module that runs the graph: `name`, unless another call has made that do something else."""
        owner, key = owner_of(self.module, name)
        for number in itertools.count():
            suffix = f"@{number}" if number else ""
            module = owner._modules.get(key + suffix)
            if module is None:
                module = owner._modules[key + suffix] = InterpreterModule(owner._modules[key])
            if "_graph" not in vars(module):
                module.graph = graph
            if _steps(module.graph) == _steps(graph):
                return name + suffix
        raise AssertionError


def _packed(description: str, values: Sequence[Any]) -> Any:
    return _containers.build(json.loads(description), values)


def _unpacked(text: str, result: Any, count: int) -> list[Any]:
    values: list[Any] = [None] * count
    _containers.gather(json.loads(text)[_origins.RETURNS], result, "the result", values)
    return values


def _steps(graph: Graph) -> list[Any]:
    """What a graph does, whatever its nodes are called."""
    positions = {node: f"%{i}" for i, node in enumerate(graph.nodes)}
    steps = [(n.op, n.target, repr(map_arg((n.args, n.kwargs), positions.__getitem__))) for n in graph.nodes]
    return [vars(graph._codegen), *steps]


def unflatten(module: ExportedProgram) -> UnflattenedModule:
    """A module with the submodules of the one that was exported, each a graph. It shares the Program's state."""
    return UnflattenedModule(module)
