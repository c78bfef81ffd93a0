"""map: a loop whose turns are independent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import _tree
from ._flat import run_loop, tensors_in


def map_impl(f: Callable[..., Any], xs: Sequence[Any], pos_args: Sequence[Any] = ()) -> list[Any]:
    """The flat form: f(*elements, *pos_args) returns a sequence of tensors."""
    return run_loop("map", lambda *own: f(*own, *pos_args), xs)


def map(f: Callable[..., Any], xs: Any, *args: Any) -> Any:
    """Stacks `f(x, *args)` for each x along the first dimension of `xs`, a tensor or nested containers of tensors."""
    inputs, input_structure = tensors_in("map: xs", xs)
    output_structures: list[Any] = []

    def turn(*elements: Any) -> list[Any]:
        outputs, structure = tensors_in("map: the results", f(_tree.unflatten(input_structure, elements), *args))
        if not output_structures:
            output_structures.append(structure)
        elif structure != output_structures[0]:
            raise RuntimeError("map: the results must have the same containers on every turn")
        return outputs

    stacks = map_impl(turn, inputs)
    return _tree.unflatten(output_structures[0], stacks)
