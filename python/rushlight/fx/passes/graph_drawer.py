"""A graph as a picture, through the package pydot."""

from __future__ import annotations

from typing import Any

from .._source import Details, _describe_value
from ..graph_module import GraphModule

__all__ = ["FxGraphDrawer"]

_COLOURS = {"placeholder": "aliceblue", "call_module": "lemonchiffon", "get_attr": "lightgrey", "output": "powderblue"}


class FxGraphDrawer:
    """Each node is a box with its name, its target and, where a pass has noted them, its dtype and shape."""

    def __init__(self, graph_module: GraphModule, name: str, ignore_getattr: bool = False) -> None:
        import pydot  # type: ignore[import-not-found, unused-ignore]

        self._dot = pydot.Dot(name, rankdir="TB")
        nodes = {node: None for node in graph_module.graph.nodes if not (ignore_getattr and node.op == "get_attr")}
        for node in nodes:
            is_module = node.op == "call_module"
            target = graph_module.get_submodule(node.target)._get_name() if is_module else node.target
            label = "\n".join(
                [node.name, node._pretty_print_target(target), _describe_value(node, Details()) or ""]
            ).strip()
            style = {"shape": "box", "style": "filled", "fillcolor": _COLOURS.get(node.op, "white")}
            self._dot.add_node(pydot.Node(f'"{node.name}"', label=label, **style))
            for read in filter(nodes.__contains__, node.all_input_nodes):
                self._dot.add_edge(pydot.Edge(f'"{read.name}"', f'"{node.name}"'))

    def get_dot_graph(self) -> Any:
        """A pydot.Dot, which has write_svg, create_png and the like."""
        return self._dot

    get_main_dot_graph = get_dot_graph
