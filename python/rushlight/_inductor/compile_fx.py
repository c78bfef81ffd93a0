"""The built-in compiler as a back end for FX graphs, with the passes that `config` names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._functorch.aot_autograd import aot_module_simplified
from ..compiler._backends import inductor
from . import config

__all__ = ["compile_fx"]


def _run_passes(gm: Any, *passes: Callable[[Any], Any] | None) -> None:
    for run in filter(None, passes):
        run(gm.graph)
    gm.graph.lint()
    gm.recompile()


def compile_fx(model_: Any, example_inputs_: list[Any], *, decompositions: Any = None) -> Callable[..., Any]:
    """A function that runs the GraphModule, fused."""
    late_passes = config.post_grad_custom_pre_pass, config.post_grad_custom_post_pass

    def compile_aten(gm: Any, example_inputs: list[Any]) -> Callable[..., Any]:
        _run_passes(gm, *late_passes)
        return inductor(gm, example_inputs)

    _run_passes(model_, config.pre_grad_custom_pass)
    if not (any(late_passes) or decompositions):
        return inductor(model_, example_inputs_)
    return aot_module_simplified(model_, example_inputs_, compile_aten, decompositions=decompositions)
