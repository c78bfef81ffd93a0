"""A stretch as a GraphModule. It takes the input tensors and then the open numbers, and returns a tuple."""

from __future__ import annotations

import linecache
import operator
from collections.abc import Iterable
from typing import Any

from .. import _C, fx
from .._C import Tensor
from ._stretch import CONSTANT, SLOT, VALUE, Code, Site, Step, Stretch, Switches, describe_site

_AS_OPERATORS: dict[str, Any] = {"__getitem__": operator.getitem, "__setitem__": operator.setitem}


@fx.has_side_effect
def _saved_tensors_hooks_disable(message: str) -> None:
    _C._disable_saved_hooks(message)


@fx.has_side_effect
def _saved_tensors_hooks_enable() -> None:
    _C._disable_saved_hooks(None)


fx.has_side_effect(_C._set_grad_enabled)
fx.has_side_effect(_C._set_autocast)


class _Writer:
    def __init__(self, stretch: Stretch, switches: Switches) -> None:
        self.stretch, self.switches, self.graph = stretch, switches, fx.Graph()
        self.nodes: dict[int, fx.Node] = {}  # by value
        self.numbers: dict[int, Any] = dict(enumerate(stretch.slots))  # or their placeholders, by slot

    def define(self, code: Code, node: fx.Node) -> Any:
        """Returns the example of the node's value."""
        example: Any = None
        if isinstance(code, int):
            self.nodes[code], example = node, self.stretch.twins[code]
        elif code is not None:
            example = tuple(
                None if part is None else self.define(part, self.graph.call_function(operator.getitem, (node, i)))
                for i, part in enumerate(code)
            )
        node.meta["example_value"] = example
        return example

    def decode(self, code: Code) -> Any:
        kind, content = code[:2]
        if kind in (VALUE, SLOT, CONSTANT):
            return self.nodes[content] if kind == VALUE else self.numbers[content] if kind == SLOT else content
        parts = [self.decode(part) for part in content]
        return slice(*parts) if kind is slice else kind(parts)

    def switch_to(self, switches: Switches) -> None:
        grad, autocast, refusal = switches
        if grad != self.switches[0]:
            self.graph.call_function(_C._set_grad_enabled, (grad,))
        if autocast != self.switches[1]:
            self.graph.call_function(_C._set_autocast, (autocast,))
        if refusal != self.switches[2] and refusal is None:
            self.graph.call_function(_saved_tensors_hooks_enable)
        elif refusal != self.switches[2]:
            self.graph.call_function(_saved_tensors_hooks_disable, (refusal,))
        self.switches = switches

    def call(self, step: Step, site: Site) -> None:
        self.switch_to(step.switches)
        function: Any = step.function
        name = function.__name__
        args, kwargs = self.decode(step.args), {keyword: self.decode(code) for keyword, code in step.kwargs}
        if name == "__get__":
            node = self.graph.call_function(getattr, (args[0], function.__self__.__name__))
        elif name not in _AS_OPERATORS and function.__qualname__ == f"Tensor.{name}":
            node = self.graph.call_method(name, args, kwargs)
        else:
            node = self.graph.call_function(_AS_OPERATORS.get(name, function), args, kwargs)
        if site:
            text = linecache.getline(site[0].co_filename, site[1]).strip()
            node.stack_trace = f"  {describe_site(site)}, in {site[0].co_name}\n    {text}\n"
        self.define(step.result, node)


def to_graph_module(
    stretch: Stretch, switches: Switches, open_slots: list[int], outputs: Iterable[int], names: dict[Tensor, str]
) -> fx.GraphModule:
    """The graph is to be called under `switches`. It changes them as the program did, and then changes them back."""
    writer = _Writer(stretch, switches)
    graph = writer.graph

    def placeholder(name: str, kind: type) -> fx.Node:
        node = graph.placeholder(name, kind)
        node.target = node.name
        return node

    for tensor, value, _ in stretch.inputs:
        writer.define(value, placeholder(names.get(tensor, "tensor_0"), Tensor))
    for slot in open_slots:
        writer.numbers[slot] = node = placeholder("s0", type(stretch.slots[slot]))
        node.meta["example_value"] = stretch.slots[slot]
    for step, site in zip(stretch.steps, stretch.sites, strict=True):
        writer.call(step, site)
    writer.switch_to(switches)
    graph.output(tuple(writer.nodes[value] for value in outputs))
    return fx.GraphModule({}, graph)
