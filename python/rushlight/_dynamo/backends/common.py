"""A back end from compilers of ATen graphs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._functorch.aot_autograd import aot_module_simplified


def aot_autograd(**kwargs: Any) -> Callable[..., Any]:
    """A back end that hands each graph's forward and backward passes to compilers. It takes aot_function's keywords."""

    def aot_autograd(gm: Any, example_inputs: list[Any]) -> Callable[..., Any]:
        return aot_module_simplified(gm, example_inputs, **kwargs)

    return aot_autograd
