"""scan: a loop with a carry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import _tree
from ._flat import arranged_like, from_loop_order, loop_dim, run_loop, tensors_in, to_loop_order


def scan_op(
    combine_fn: Callable[..., Any], init: Sequence[Any], xs: Sequence[Any], additional_inputs: Sequence[Any] = ()
) -> list[Any]:
    """The flat form: combine_fn(*carry, *elements, *additional_inputs) returns the carry and then the outputs."""
    return run_loop("scan", lambda *own: combine_fn(*own, *additional_inputs), [*init, *xs], len(init))


def scan(
    combine_fn: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any, *, dim: int = 0, reverse: bool = False
) -> tuple[Any, Any]:
    """Runs `carry, y = combine_fn(carry, x)` for each x along `dim` of `xs`. Returns the last carry and the stacked ys.

    Each of these may be a tensor or nested containers of tensors. The carry keeps its shapes and dtypes.
    """
    carry, carry_structure = tensors_in("scan: init", init)
    inputs, input_structure = tensors_in("scan: xs", xs)
    if not inputs:
        return init, []
    count, dim = len(carry), loop_dim("scan", inputs, dim)
    output_structures: list[Any] = []

    def turn(*tensors: Any) -> list[Any]:
        result = combine_fn(
            _tree.unflatten(carry_structure, tensors[:count]), _tree.unflatten(input_structure, tensors[count:])
        )
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise RuntimeError("scan: combine_fn must return a pair, of the next carry and an output")
        outputs, structure = tensors_in("scan: the outputs", result[1])
        if not output_structures:
            output_structures.append(structure)
        elif structure != output_structures[0]:
            raise RuntimeError("scan: the outputs must have the same containers on every turn")
        return arranged_like("scan: the carry", result[0], carry_structure, count) + outputs

    results = scan_op(turn, carry, [to_loop_order(x, dim, reverse) for x in inputs])
    stacks = [from_loop_order(y, dim, reverse) for y in results[count:]]
    return _tree.unflatten(carry_structure, results[:count]), _tree.unflatten(output_structures[0], stacks)
