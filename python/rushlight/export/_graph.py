"""A Program's statements, to read: nodes in the manner of torch.fx."""

from __future__ import annotations

from typing import Any

from .. import _C


class Node:
    """`op` is "placeholder", "call_function" or "output". A region's or a transform's `graphs` are its bodies."""

    def __init__(self, op: str, name: str, target: str, args: tuple[Any, ...] = ()) -> None:
        self.op, self.name, self.target, self.args = op, name, target, args
        self.graphs: list[list[Node]] = []

    def __repr__(self) -> str:
        return self.name


class Graph:
    """Printing it gives the Program's text, which has every argument."""

    def __init__(self, program: object) -> None:
        self._program = program
        self._makers: dict[int, Node] = {}
        slots = _C._program_facts(program)[0]
        for _, name, value, _ in slots:
            self._makers[value] = Node("placeholder", name, name)
        statements, results = _C._program_statements(program)
        self.nodes = [*self._makers.values(), *self._nodes(statements, results)]

    def _arguments(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(a[0] if isinstance(a, tuple) else self._makers[a] for a in arguments)

    def _nodes(self, statements: list[Any], results: tuple[Any, ...]) -> list[Node]:
        nodes = []
        for target, first, count, arguments, options, dest, blocks in statements:
            is_region = target.startswith("wrap_with_")
            args = (bool(options[0]),) if is_region else self._arguments(arguments)
            node = Node("call_function", f"{target}_{first}" if count else target, target + "_" * (dest >= 0), args)
            for start, parameters, *body in blocks:
                own = {v: Node("placeholder", f"arg_{v}", f"arg_{v}") for v in range(start, start + parameters)}
                self._makers.update(own)
                node.graphs.append([*own.values(), *self._nodes(*body)])
            self._makers.update(dict.fromkeys(range(first, first + count), node))
            nodes.append(node)
        return [*nodes, Node("output", "output", "output", (self._arguments(results),))]

    def find_nodes(self, *, op: str, target: str | None = None) -> list[Node]:
        return [node for node in self.nodes if node.op == op and target in (None, node.target)]

    def __str__(self) -> str:
        return _C._program_text(self._program)
