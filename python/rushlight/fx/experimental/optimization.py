"""Simplifying a model for inference."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ... import nn
from ...nn.utils.fusion import fuse_conv_bn_eval
from .._symbolic_trace import symbolic_trace
from ..graph_module import GraphModule
from ..node import Node

__all__ = ["fuse", "matches_module_pattern", "remove_dropout", "replace_node_module"]

_FOLDABLE = (
    (nn.Conv1d, nn.BatchNorm1d),
    (nn.Conv2d, nn.BatchNorm2d),
    (nn.Conv3d, nn.BatchNorm3d),
    (nn.Linear, nn.BatchNorm1d),
)


def matches_module_pattern(pattern: Iterable[type], node: Node, modules: dict[str, Any]) -> bool:
    """Whether the node's first argument, and then the node, are calls of modules of these two classes."""
    return bool(node.args) and all(
        isinstance(step, Node) and step.op == "call_module" and type(modules.get(step.target)) is kind
        for kind, step in zip(pattern, (node.args[0], node), strict=True)
    )


def replace_node_module(node: Node, modules: dict[str, Any], new_module: nn.Module) -> None:
    """Swaps the module that a node calls, in its parent and in `modules`, which is by dotted name."""
    path, _, name = node.target.rpartition(".")
    modules[node.target] = new_module
    setattr(modules[path], name, new_module)


def _bypass(node: Node) -> None:
    node.replace_all_uses_with((*node.args, *node.kwargs.values())[0])
    node.graph.erase_node(node)


def fuse(model: nn.Module, inplace: bool = False, no_trace: bool = False) -> GraphModule:
    """Folds each batch norm into the convolution or linear layer before it, if nothing else uses that layer."""
    model = model if inplace else copy.deepcopy(model)
    traced = model if no_trace and isinstance(model, GraphModule) else symbolic_trace(model)
    modules, graph = dict(traced.named_modules()), copy.deepcopy(traced.graph)
    calls = Counter(node.target for node in graph.find_nodes(op="call_module"))
    for node in graph.nodes:
        if any(matches_module_pattern(pair, node, modules) for pair in _FOLDABLE):
            layer, norm = node.args[0], modules[node.target]
            if len(layer.users) == calls[layer.target] == 1 and norm.track_running_stats:
                replace_node_module(layer, modules, fuse_conv_bn_eval(modules[layer.target], norm))
                _bypass(node)
    return GraphModule(traced, graph)


def remove_dropout(model: nn.Module) -> GraphModule:
    """The model, traced, without its calls of nn.Dropout."""
    traced = symbolic_trace(model)
    for node in traced.graph.find_nodes(op="call_module"):
        if isinstance(traced.get_submodule(node.target), nn.Dropout):
            _bypass(node)
    return GraphModule(traced, traced.graph)
