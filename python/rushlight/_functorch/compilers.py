"""Simple compilers for aot_function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _C
from ..nn import Module
from .aot_autograd import aot_function, aot_module, make_boxed_compiler
from .partitioners import min_cut_rematerialization_partition

__all__ = ["memory_efficient_fusion", "nop", "print_compile", "ts_compile"]


@make_boxed_compiler
def nop(fx_g: Any, example_inputs: Any) -> Any:
    """Runs the graph as it is."""
    return fx_g


@make_boxed_compiler
def print_compile(fx_g: Any, example_inputs: Any) -> Any:
    """Prints the graph's code, and runs it as it is."""
    print(fx_g.code)
    return fx_g


@make_boxed_compiler
def ts_compile(fx_g: Any, example_inputs: Any) -> Any:
    """Runs the graph with Rushlight's own compiler, where PyTorch uses TorchScript's."""
    return lambda *args: _C._call_compiled(fx_g.forward, args, {}, False)


def memory_efficient_fusion(fn: Callable[..., Any], **kwargs: Any) -> Any:
    """aot_function or aot_module, with both graphs fused, and with as little saved between them as can be."""
    settings = {"fw_compiler": ts_compile, "partition_fn": min_cut_rematerialization_partition, **kwargs}
    return aot_module(fn, **settings) if isinstance(fn, Module) else aot_function(fn, **settings)
