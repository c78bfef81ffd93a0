"""make_fx's symbolic mode. Export follows the sizes through the function's Python, and runs that only once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _ops
from .._C import Tensor
from .._decomp import core_aten_decompositions
from .._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from ..fx import GraphModule
from ..fx.experimental._free_sizes import with_free_sizes
from ..fx.experimental.proxy_tensor import make_fx
from ..nn import Module
from ._trace import export
from .dynamic_shapes import Dim

_Table = Mapping[Any, Callable[..., Any]]
_CONTROL_FLOW = "cond", "while_loop", "scan", "map_impl", "associative_scan"


class _Function(Module):
    def __init__(self, function: Callable[..., Any], module: Module | None) -> None:
        super().__init__()
        self.module = module
        self.function = function

    def forward(self, inputs: list[Tensor]) -> Any:
        return self.function(*inputs)


def _has_rules_to_run(module: GraphModule) -> bool:
    """Whether it has a transform, a backward pass or a custom function, which a Program keeps as such."""
    targets: list[Any] = [node.target for node in module.graph.nodes]
    return any(getattr(t, "namespace", "") == "higher_order" and t.name() not in _CONTROL_FLOW for t in targets)


def _by_tracing(run: Callable[..., Any], inputs: Sequence[Tensor], table: _Table) -> GraphModule:
    def trace(change: dict[int, int]) -> GraphModule:
        stand_ins = []
        for t in inputs:
            order = sorted(range(t.dim()), key=t.stride, reverse=True)
            made = _ops.find_namespace("aten").empty_permuted([change.get(n, n) for n in t.shape], order, device="meta")
            stand_ins.append(FakeTensor(mode, made.to(t.dtype), t.device).requires_grad_(t.requires_grad))
        return make_fx(lambda *ts: run(list(ts)), table, "fake")(*stand_ins)

    def attempt(change: dict[int, int]) -> GraphModule | None:
        try:
            return trace(change)
        except (RuntimeError, ValueError, IndexError):
            return None

    mode = FakeTensorMode(allow_non_fake_inputs=True)
    return with_free_sizes(trace({}), {n for t in inputs for n in t.shape if n > 1}, attempt)


def trace_for_any_sizes(
    function: Callable[..., list[Any]], module: Module | None, inputs: Sequence[Tensor], table: _Table
) -> GraphModule:
    """A graph that takes the tensors and returns a list, as the function does. Sizes of 0 and 1 are fixed.

    It shares the module's parameters and buffers, and has copies of any other tensors that the function uses.
    """
    free = [{d: Dim.AUTO for d, n in enumerate(t.shape) if n > 1} for t in inputs]
    with unset_fake_temporarily():
        program = export(_Function(function, module), (list(inputs),), dynamic_shapes=(free,))
        if _has_rules_to_run(program.graph_module):
            return _by_tracing(program.module(), inputs, table)
        composites = {op: rule for op, rule in core_aten_decompositions().items() if op._is_composite}
        return program.run_decompositions(composites | dict(table)).module()
