"""Writes a graph's nodes as Python statements.

Text from a user enters the source only as a checked identifier, a string's repr, or one line of a comment. A value that
has no literal is bound to a global, so the code computes with the very objects that the graph holds.
"""

from __future__ import annotations

import builtins
import math
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .. import _C, _values
from ._names import Namespace, is_identifier, path_in_torch, qualified_name, torch
from .node import Node, _type_repr

# Among the globals, the names of those that must stay single nodes if the code is traced again.
WRAPPED_NAMES = "__wrapped_names__"

INFIX = {
    operator.add: "+", operator.sub: "-", operator.mul: "*", operator.truediv: "/", operator.floordiv: "//",
    operator.mod: "%", operator.pow: "**", operator.matmul: "@", operator.lshift: "<<", operator.rshift: ">>",
    operator.and_: "&", operator.or_: "|", operator.xor: "^",
}  # fmt: skip
COMPARISONS = {
    operator.eq: "==", operator.ne: "!=", operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">=",
}  # fmt: skip
PREFIX = {operator.neg: "-", operator.pos: "+", operator.invert: "~"}
_SYMBOLS = {id(function): symbol for function, symbol in (INFIX | COMPARISONS | PREFIX).items()}  # not all targets hash

_SHORT_DTYPES = {"bfloat": "bf", "float": "f", "complex": "c", "uint": "u", "int": "i", "bool": "b8"}


class Text(str):
    """Source that prints as itself inside a container."""

    __repr__ = str.__str__


def last_uses(nodes: Sequence[Node]) -> dict[Node, list[Node]]:
    """For each node, the values that nothing after it reads."""
    last_reader = {read: node for node in nodes for read in node._input_nodes}
    return {node: [read for read in node._input_nodes if last_reader[read] is node] for node in nodes}


class Details(NamedTuple):
    """What readable code shows of a value, beside its dtype and shape."""

    stride: bool = False
    device: bool = False


def _describe_value(node: Node, details: Details) -> str | None:
    """Such as f32[4, 3], from what a tracer or shape propagation left on the node."""
    value: Any = next((node.meta[key] for key in ("val", "tensor_meta", "example_value") if key in node.meta), None)
    if not (hasattr(value, "shape") and hasattr(value, "dtype")):
        return None
    dtype = re.sub("[a-z]+", lambda word: _SHORT_DTYPES.get(word[0], word[0]), str(value.dtype).removeprefix("torch."))
    text = f"{dtype}[{', '.join(map(str, value.shape))}]"
    if details.stride:
        text += str(list(value.stride() if callable(value.stride) else value.stride))
    return text + "cpu" * details.device


class Writer:
    def __init__(self, nodes: Sequence[Node], root: str, verbose: Details | None, given: dict[str, Any]) -> None:
        self.nodes, self.root, self.verbose = nodes, root, verbose
        self.globals: dict[str, Any] = {"torch": torch, **given, WRAPPED_NAMES: []}
        self.parameters: dict[Node, str] = {}
        taken = {"self", *given}
        for node in nodes:
            name = node.target.lstrip("*") if node.op == "placeholder" else ""
            if is_identifier(name) and name not in taken:
                self.parameters[node] = name
                taken.add(name)
        self.namespace = Namespace(taken)
        self.variables = {
            node: node.name if self.parameters.get(node) == node.name else self.namespace.create_name(node.name)
            for node in nodes
        }
        self._shadowed = set(self.parameters.values())
        self._bound: dict[int, str] = {}

    # ---- Expressions

    def bind(self, name: str, value: Any) -> str:
        """The name of a global that holds the value."""
        if id(value) not in self._bound:
            is_usual = name in ("torch", "device", "inf", "nan") or getattr(builtins, name, None) is value
            if not is_usual or name in self._shadowed or self.globals.get(name, value) is not value:
                name = self.namespace.create_name(name)
            self.globals[name] = value
            self._bound[id(value)] = name
        return self._bound[id(value)]

    def reference(self, value: Any) -> str:
        if path := path_in_torch(value):
            return f"{self.bind('torch', torch)}.{path}"
        return self.bind(qualified_name(value).removeprefix("builtins.").lstrip("_"), value)

    def literal(self, value: Any) -> Any:
        """Containers stay containers, so that a CodeGen can take an output apart. Its repr is the source."""
        if isinstance(value, tuple) and not hasattr(value, "_fields"):
            return tuple(map(self.literal, value))
        if isinstance(value, list):
            return list(map(self.literal, value))
        if isinstance(value, dict):
            return {self.literal(key): self.literal(item) for key, item in value.items()}
        return Text(self._leaf(value))

    def _leaf(self, value: Any) -> str:
        kind = type(value)
        if isinstance(value, Node):
            if value not in self.variables:
                raise RuntimeError(f"node {value} is used, but is not in the graph")
            return self.variables[value]
        if value is None or kind in (bool, int, str, bytes) or (kind is float and math.isfinite(value)):
            return repr(value)
        if value is Ellipsis:
            return self.bind("Ellipsis", value)
        if kind is float:
            return self.bind("nan", math.nan) if math.isnan(value) else "-" * (value < 0) + self.bind("inf", math.inf)
        if kind is slice:
            return f"{self.bind('slice', slice)}({self.arguments((value.start, value.stop, value.step), {})})"
        if isinstance(value, tuple):
            return f"{self.reference(kind)}({self.arguments(value, {})})"
        if kind is _values.device:
            return self.bind("device", kind) + repr(value).removeprefix("device")
        if kind in (_values.dtype, _values.layout, _values.memory_format) and hasattr(torch, value._name):
            return f"{self.bind('torch', torch)}.{value._name}"
        return self.reference(value) if callable(value) else self.bind(kind.__name__.lower(), value)

    def operand(self, value: Any) -> str:
        text = repr(self.literal(value))
        return f"({text})" if text.startswith("-") else text

    def arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        named = (
            f"{key} = {self.literal(value)!r}" if is_identifier(key) else f"**{self.literal({key: value})}"
            for key, value in kwargs.items()
        )
        return ", ".join([*(repr(self.literal(value)) for value in args), *named])

    def member(self, owner: str, *names: str) -> str:
        for name in names:
            if is_identifier(name) and is_identifier(owner.partition(".")[0].partition("(")[0]):
                owner = f"{owner}.{name}"
            else:
                owner = f"{self.bind('getattr', getattr)}({owner}, {self.literal(name)})"
        return owner

    def _call_function(self, node: Node) -> str:
        target, args = node.target, node.args
        symbol = _SYMBOLS.get(id(target))
        if symbol and len(args) == (1 if target in PREFIX else 2) and not node.kwargs:
            operands = [self.operand(value) for value in args]
            return f" {symbol} ".join(operands) if len(args) == 2 else symbol + operands[0]
        if target is operator.getitem and len(args) == 2:
            return f"{self.operand(args[0])}[{self.literal(args[1])!r}]"
        if target is getattr and len(args) == 2 and isinstance(args[1], str):
            return self.member(self.operand(args[0]), args[1])
        function = self.reference(target)
        if node.meta.get("is_wrapped"):
            self.globals[WRAPPED_NAMES].append(function)
        return f"{function}({self.arguments(args, node.kwargs)})"

    def expression(self, node: Node) -> str:
        if node.op == "call_function":
            return self._call_function(node)
        if node.op == "call_method":
            return (
                f"{self.member(self.operand(node.args[0]), node.target)}({self.arguments(node.args[1:], node.kwargs)})"
            )
        if node.op not in ("get_attr", "call_module"):
            raise RuntimeError(f"node {node} is of the unknown kind {node.op!r}")
        member = self.member(self.root, *node.target.split(".") if node.target else ())
        return member if node.op == "get_attr" else f"{member}({self.arguments(node.args, node.kwargs)})"

    def annotation(self, kind: Any) -> str:
        if kind is _C.Tensor or kind in (bool, int, float, str):
            return self.reference(kind)
        return repr(_type_repr(kind))

    def _labelled(self, name: str, node: Node) -> str:
        if self.verbose and (value := _describe_value(node, self.verbose)):
            return f'{name}: "{value}"'
        return name if node.type is None or node.op != "placeholder" else f"{name} : {self.annotation(node.type)}"

    # ---- The function

    def signature(self) -> list[str]:
        parts, needs_default, by_keyword = [], False, False
        for node in (node for node in self.nodes if node.op == "placeholder"):
            stars = "**" if node.target.startswith("**") else "*" if node.target.startswith("*") else ""
            if needs_default and not (node.args or stars or by_keyword):
                parts.append("*")
                by_keyword = True
            part = self._labelled(stars + self.parameters.get(node, self.variables[node]), node)
            parts.append(f"{part} = {self.literal(node.args[0])!r}" if node.args else part)
            needs_default, by_keyword = needs_default or bool(node.args), by_keyword or bool(stars)
        return parts

    def statements(self) -> Iterator[str]:
        """All but the return. Each drops the values that it was the last to read, so that their memory is reused."""
        finished, origin = last_uses(self.nodes), None
        for node in self.nodes:
            variable = self.variables[node]
            if node.op == "placeholder":
                if self.parameters.get(node, variable) != variable:
                    yield f"{variable} = {self.parameters[node]}"
            elif node.op != "output":
                if self.verbose and node.stack_trace and node.stack_trace != origin:
                    origin = node.stack_trace
                    yield "# " + " ".join(" ".join(origin.strip().splitlines()[-2:]).split())
                line = f"{self._labelled(variable, node)} = {self.expression(node)}"
                dead = [self.variables[value] for value in finished[node] + ([] if node.users else [node])]
                yield f"{line};  {' = '.join(dead)} = None" if dead else line
