"""A Program's statements as nodes that make the very same calls, and its blocks as submodules."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from .. import _ops
from .._capture import named, symbols
from .._higher_order_ops import operators
from .._library import arguments
from .._library.operators import defined_operator
from ..fx import Graph, GraphModule, Node
from ..fx.node import has_side_effect
from . import _calls, _origins, _spelling

aten: Any = _ops.find_namespace("aten")

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in "add sub mul truediv floordiv mod pow eq ne lt le gt ge".split()},
    "min": symbols.sym_min,
    "max": symbols.sym_max,
}
_UNARY_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "neg": operator.neg,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "float": symbols.sym_float,
}


class Statement(NamedTuple):
    """As src/python/statements.c describes it. Wherever a value may stand, it is a tuple of its number."""

    name: str
    is_op: bool
    arguments: list[Any]  # of an op, one for each parameter
    options: list[Any]
    text: str | None
    dest: int  # or -1
    resizes_dest: bool
    results: range
    blocks: list[Any]
    origin: str | None
    location: str | None


class Block(NamedTuple):
    parameters: range
    statements: list[Any]
    results: list[Any]
    options: list[Any]
    text: str | None


class _Closure:
    """The values from around them that one statement's blocks use. Each block takes all of them."""

    def __init__(self, outer: Scope, values: Iterable[int] = ()) -> None:
        self.outer = outer
        self.values = dict.fromkeys(values)

    def nodes(self) -> list[Any]:
        return [self.outer.node_of(value) for value in self.values]


class Scope:
    """A graph under construction, and the node of each value in it. A node that may never be needed is a function."""

    def __init__(self, classes: dict[str, str], closure: _Closure | None = None, taken: Iterable[str] = ()) -> None:
        self.classes, self.closure = classes, closure
        self.graph = Graph()
        self.nodes: dict[int, Any] = {}
        self.taken_in: dict[int, Node] = {}
        self.members: dict[str, Scope] = {}
        self.taken = set(taken)
        self.outputs: list[Any] = []
        self.meta: dict[str, Any] = {}  # of the statement at hand
        self.mutations: list[tuple[int, Any]] | None = None  # if the graph returns new values and does not write them

    # ---- Values

    def _take_in(self, value: int) -> Node:
        assert self.closure is not None
        self.closure.values.setdefault(value)
        self.taken_in[value] = self.placeholder("closure")
        return self.taken_in[value]

    def placeholder(self, name: str) -> Node:
        node = self.graph.placeholder(name)
        node.target = node.name
        return node

    def node_of(self, value: int) -> Any:
        if value not in self.nodes:
            self.nodes[value] = self._take_in(value)
        elif callable(self.nodes[value]):
            self.nodes[value] = self.nodes[value]()
        return self.nodes[value]

    def resolve(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return list(map(self.resolve, argument))
        return self.node_of(argument[0]) if isinstance(argument, tuple) else argument

    def call(self, target: Any, /, *args: Any, **kwargs: Any) -> Node:
        node = self.graph.call_function(target, args, kwargs, name=_spelling.name_of(target))
        node.meta.update(self.meta)
        return node

    def define(self, values: Iterable[int], node: Node, is_sequence: bool) -> None:
        for i, value in enumerate(values):
            self.nodes[value] = self.call(operator.getitem, node, i) if is_sequence else node

    # ---- Blocks

    def open(self, block: Block, closure: _Closure) -> Scope:
        inner = Scope(self.classes, closure)
        for i, value in enumerate(block.parameters):
            inner.nodes[value] = inner.placeholder(f"arg{i}")
        inner.add(block.statements)
        inner.outputs = inner.resolve(block.results)
        return inner

    def refer_to(self, inner: Scope, stem: str) -> Node:
        """A node for the submodule that the scope will become."""
        name = next(name for i in range(len(self.taken) + 1) if (name := f"{stem}_{i}") not in self.taken)
        self.taken.add(name)
        self.members[name] = inner
        node = self.graph.get_attr(name)
        node.meta.update(self.meta)
        return node

    def finish(self) -> GraphModule:
        """Only now is it known what the graph takes in, and what a region must return."""
        if self.closure:
            own = [node for node in self.graph.find_nodes(op="placeholder") if node not in self.taken_in.values()]
            for value, outer in zip(list(self.closure.values), self.closure.nodes(), strict=True):
                own.append(self.taken_in.get(value) or self._take_in(value))
                own[-1]._rename(getattr(outer, "name", "number"))
                own[-1].target = own[-1].name
            for node in reversed(own):
                next(iter(self.graph.nodes)).prepend(node)
        self.graph.output(tuple(self.outputs))
        for node in reversed(self.graph.find_nodes(op="call_function", target=operator.getitem)):
            if not node.users and isinstance(node.args[1], int):
                self.graph.erase_node(node)
        return GraphModule({name: inner.finish() for name, inner in self.members.items()}, self.graph)

    # ---- Statements

    def add(self, statements: list[Any]) -> None:
        for i, statement in enumerate(map(Statement._make, statements)):
            self.meta = {"nn_module_stack": _origins.module_stack(statement.origin, self.classes)}
            if statement.location:
                self.meta["stack_trace"] = statement.location
            blocks = list(map(Block._make, statement.blocks))
            if "::" in statement.name:
                self._add_custom_op(statement, map(Statement._make, itertools.islice(statements, i + 1, None)))
            elif statement.is_op:
                self._add_op(statement)
            elif statement.name == "named":
                self._add_named(statement, *blocks)
            elif statement.name.startswith("wrap_with_"):
                self._add_region(statement, *blocks)
            elif statement.name == "custom_function":
                self._add_custom_function(statement, *blocks)
            elif blocks:
                self._add_control(statement, blocks)
            else:
                self._add_construct(statement)

    def _add_op(self, s: Statement) -> None:
        values = self.resolve(s.arguments)
        op = _spelling.Op(s.name, is_in_place=s.dest >= 0 and not s.resizes_dest and s.arguments[0] == (s.dest,))
        has_out = s.dest >= 0 and not op.is_in_place
        node = self.call(op, *values, **({"out": self.node_of(s.dest)} if has_out else {}))
        self.define([*s.results, s.dest] if s.dest >= 0 else s.results, node, op.returns_sequence)

    def _add_custom_op(self, s: Statement, later: Iterable[Statement]) -> None:
        custom = defined_operator(s.name)
        inputs, lengths, text = self.resolve(s.arguments)
        overload, args, kwargs = custom.spell((inputs, lengths or (), text))

        def define(result: Any, node: Node) -> None:
            if isinstance(result, int):
                self.nodes[result] = node
            for i, part in enumerate(result) if isinstance(result, tuple | list) else ():
                define(part, self.call(operator.getitem, node, i))

        # With several lists among its results, it first gives their lengths, which the statements after it pin.
        count = arguments.count_lengths(custom.results)
        pins = (each.arguments for each in later if each.name == "sym_op" and each.text == "eq")
        for value in s.results[:count]:
            self.nodes[value] = next(length for pinned, length in pins if pinned == (value,))
        items = [*(self.nodes[value] for value in s.results[:count]), *s.results[count:]]
        define(custom.unflatten_results(items), self.call(overload, *args, **kwargs))

    def _add_named(self, s: Statement, block: Block) -> None:
        is_mark = s.text in (named.INITIAL_VALUE, named.WRITE_BACK)
        if s.text is None or (is_mark and self.mutations is None):
            self.add(block.statements)
        elif s.text == named.INITIAL_VALUE:
            self.nodes[block.results[0][0]] = self.resolve(s.arguments[0])
        elif self.mutations is not None and is_mark:
            target, value = s.arguments
            self.mutations.append((target[0], self.resolve(value)))
        else:
            target, args, kwargs = _calls.call_in(s.text, self.resolve(s.arguments))
            node = self.call(target, *args, **kwargs)
            returns: Any = target._schema.returns if hasattr(target, "_schema") else ()
            is_sequence = len(returns) != 1 or returns[0].type.kind() == "ListType"
            for i, result in enumerate(block.results):
                if isinstance(result, tuple):
                    self.nodes[result[0]] = self.call(operator.getitem, node, i) if is_sequence else node

    def _add_region(self, s: Statement, block: Block) -> None:
        """Its values outlast it, so it returns each that something later turns out to use."""
        closure, meta = _Closure(self), self.meta
        inner = self.open(block, closure)
        target = has_side_effect(operators.for_construct(s.name))
        last = region = self.call(target, bool(s.options[0]), self.refer_to(inner, "submod"), *closure.nodes())
        closure.outer = self._as_of_now(closure)

        def result_for(value: int) -> Callable[[], Node]:
            def take() -> Node:
                nonlocal last
                inner.outputs.append(inner.node_of(value))
                with self.graph.inserting_after(last):
                    last = self.graph.call_function(operator.getitem, (region, len(inner.outputs) - 1))
                last.meta.update(meta)
                return last

            return take

        self.nodes.update({value: result_for(value) for value in inner.nodes.keys() - inner.taken_in.keys()})

    def _as_of_now(self, closure: _Closure) -> Scope:
        """A later write gives a value another node, which is nothing to these blocks."""
        frozen = Scope(self.classes)
        frozen.nodes = dict(zip(closure.values, closure.nodes(), strict=True))
        return frozen

    def _add_control(self, s: Statement, blocks: list[Block]) -> None:
        closure = _Closure(self)
        stems = {"cond": ("true_graph", "false_graph"), "while_loop": ("cond_graph", "body_graph")}
        inner = [self.open(block, closure) for block in blocks]
        inputs, outer = self.resolve(s.arguments), closure.nodes()
        bodies = list(map(self.refer_to, inner, stems.get(s.name, ("body_graph",))))
        closure.outer = self._as_of_now(closure)
        target = has_side_effect(operators.for_construct("map_impl" if s.name == "map" else s.name))
        if s.name == "cond":
            node = self.call(target, inputs[0], *bodies, (*inputs[1:], *outer))
        elif s.name == "scan":
            node = self.call(target, *bodies, inputs[: s.options[0]], inputs[s.options[0] :], outer)
        elif s.name in ("while_loop", "map", "associative_scan"):
            node = self.call(target, *bodies, inputs, outer)
        else:
            node = self.call(target, inputs, s.options, *bodies, blocks[0].options or [0], outer)
        self.define(s.results, node, True)

    def _add_custom_function(self, s: Statement, forward: Block, *rules: Block) -> None:
        closure = _Closure(self)
        inner = self.open(forward, closure)
        # The rules take the kept values in the order in which forward returns them, each once.
        lengths, start = list(forward.options), sum(forward.options[:-1])
        kept = list(dict.fromkeys(result[0] for result in forward.results[start:]))
        inner.outputs[start:], lengths[-1] = list(map(inner.node_of, kept)), len(kept)
        inputs, outer = self.resolve(s.arguments), closure.nodes()
        bodies: list[Any] = [self.refer_to(inner, "forward_graph")]
        for rule, stem in zip(rules, ("backward_graph", "jvp_graph"), strict=True):
            bodies.append(rule.text or self.refer_to(self.open(rule, _Closure(inner, kept)), stem))
        closure.outer = self._as_of_now(closure)
        node = self.call(
            has_side_effect(operators.custom_function), s.text or "Custom", *bodies, lengths, inputs, outer
        )
        self.define(s.results, node, True)

    def _add_construct(self, s: Statement) -> None:
        inputs, options = self.resolve(s.arguments), self.resolve(s.options)
        results: Sequence[int] = s.results
        if s.name == "sym_size":
            node = self.call(aten.sym_size.int if options else aten.sym_numel.default, *inputs, *options)
        elif s.name == "sym_item":
            node = self.call(aten.item.default, *inputs)
        elif s.name == "sym_op" and s.text in _UNARY_ARITHMETIC:
            node = self.call(_UNARY_ARITHMETIC[s.text], inputs[0])
        elif s.name == "sym_op":
            node = self.call(_ARITHMETIC[s.text or ""], *inputs)
        elif s.name == "guard":
            node = self.call(aten._assert_scalar.default, inputs[0], s.text or "")
        elif s.name == "getitem":
            node = self.call(operator.getitem, inputs[0], _spelling.key_of(options, inputs[1:]))
        elif s.name == "setitem":
            node = self.call(operator.setitem, inputs[0], _spelling.key_of(options, inputs[2:]), inputs[1])
        elif s.name == "note":
            node = self.call(has_side_effect(operators.note), inputs, s.text)
        elif s.name == "detach_in_place":
            node, results = self.call(aten.detach_.default, *inputs), s.arguments[0]
        else:
            node = self.call(has_side_effect(operators.for_construct(s.name)), inputs, options)
            self.define(results, node, True)
            return
        self.define(results, node, False)
