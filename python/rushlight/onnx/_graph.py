"""Translating the nodes of an FX graph, each by its rule."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
from collections.abc import Sequence
from typing import Any

from .. import _C, _ops
from .._C import Tensor
from .._capture.symbols import Symbol
from ..fx import GraphModule, Node
from ..fx.node import map_arg
from ._builder import Builder, Inexpressible, Value
from ._rules import RULES
from .errors import UnsupportedOperatorError


def dtype_of(example: Any) -> Any:
    """Of a tensor, or of the tensor that stands for a number."""
    if isinstance(example, Tensor):
        return example.dtype
    return {bool: _C.bool, int: _C.int64, float: _C.float64}[type(getattr(example, "_value", example))]


def labelled(g: Builder, result: Any, example: Any, inputs_are_fixed: bool) -> Any:
    """A rule's result in its node's dtype, and with its shape."""
    if isinstance(result, tuple | list):
        return [labelled(g, *pair, inputs_are_fixed) for pair in zip(result, example, strict=False)]
    if not isinstance(result, Value) or example is None:
        return result
    is_tensor = isinstance(example, Tensor)
    shape = tuple(example.shape) if is_tensor else ()
    is_fixed = inputs_are_fixed and is_tensor and not any(isinstance(size, Symbol) for size in shape)
    return dataclasses.replace(
        g.cast(result, dtype_of(example)), shape=shape, is_number=not is_tensor, is_fixed=is_fixed
    )


def _is_fixed(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_fixed, value))
    return value.is_fixed if isinstance(value, Value) else not isinstance(value, Body)


def _call(g: Builder, node: Node, args: Any, kwargs: Any) -> Any:
    target, example = node.target, node.meta.get("val")
    if target is operator.getitem and isinstance(args[0], list):
        if args[1] >= len(args[0]):
            raise Inexpressible(f"ONNX does not give result {args[1]} of {node.all_input_nodes[0].target}")
        return args[0][args[1]]
    rule = RULES.get(target)
    if rule is None or g.opset < rule.since:
        raise Inexpressible
    if "val" not in node.meta:
        raise Inexpressible("its result's shape could not be found")
    first = example[0] if isinstance(example, tuple) and example else example
    g.dtype = None if first is None or isinstance(first, tuple) else dtype_of(first)
    values = target._schema.place(args, kwargs) if isinstance(target, _ops.OpOverload) else args
    return labelled(g, rule.translate(g, *values), example, _is_fixed(values))


def _refusal(node: Node, reason: Inexpressible) -> UnsupportedOperatorError:
    is_wrapper = getattr(node.target, "__name__", "") == "auto_functionalized"
    op = node.args[0] if is_wrapper else node.target
    name = op if isinstance(op, _ops.OpOverload) else getattr(op, "__name__", op)
    because = f": {reason}" if reason.args else ""
    where = f"\n{node.stack_trace}" if node.stack_trace else ""
    return UnsupportedOperatorError(f"onnx.export: {name} has no ONNX form{because}{where}")


def _constant(node: Node, values: dict[Node, Any]) -> Any:
    """What a node gives if no input and no random number reaches it. Otherwise this raises Inexpressible."""
    pending = [node]
    known: dict[Node, Any] = {}
    while pending:
        last = pending.pop()
        if last in known:
            continue
        is_pure = isinstance(last.target, _ops.OpOverload) and _ops.Tag.nondeterministic_seeded not in last.target.tags
        if getattr(values.get(last), "data", None) is not None and not values[last].is_number:
            known[last] = values[last].data
        elif not (is_pure and last.target.namespace in ("aten", "rushlight")) and last.target is not operator.getitem:
            raise Inexpressible
        elif unknown := [source for source in last.all_input_nodes if source not in known]:
            pending += [last, *unknown]
        else:
            args, kwargs = map_arg((last.args, last.kwargs), known.__getitem__)
            known[last] = last.target(*args, **kwargs)
    return known[node]


def _stored(g: Builder, result: Any, stem: str) -> Any:
    if isinstance(result, tuple | list):
        return [_stored(g, part, stem) for part in result]
    return g.stored(result, stem) if isinstance(result, Tensor) else result


def _translated(g: Builder, node: Node, values: dict[Node, Any]) -> Any:
    """A call that has no ONNX form is made now, if it always gives the same, as a window function does."""
    try:
        return _call(g, node, *map_arg((node.args, node.kwargs), values.__getitem__))
    except Inexpressible as reason:
        with contextlib.suppress(Inexpressible):
            return _stored(g, _constant(node, values), node.name)
        raise _refusal(node, reason) from None


class Body:
    """A graph. Calling it adds its nodes to a builder."""

    def __init__(self, module: GraphModule) -> None:
        self.module = module

    def __call__(self, g: Builder, *inputs: Any) -> Sequence[Any]:
        graph = self.module.graph
        values = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in graph.nodes:
            if node.op == "get_attr":
                values[node] = Body(getattr(self.module, node.target))
            elif node.op == "call_function":
                values[node] = _translated(g, node, values)
        return list(map_arg(graph.output_node().args[0], values.__getitem__))
