"""Runs a graph on fake tensors, and notes each node's value."""

from __future__ import annotations

from typing import Any

from ..._subclasses.fake_tensor import FakeTensorMode
from ..graph_module import GraphModule
from ..node import Node
from .shape_prop import ShapeProp

__all__ = ["FakeTensorProp"]


class FakeTensorProp(ShapeProp):
    """Sets meta["val"], as well as what ShapeProp does."""

    def __init__(self, module: GraphModule, mode: FakeTensorMode | None = None) -> None:
        super().__init__(module, mode or FakeTensorMode())

    def run_node(self, n: Node) -> Any:
        n.meta["val"] = value = super().run_node(n)
        return value
