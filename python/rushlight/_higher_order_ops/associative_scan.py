"""associative_scan: every prefix of a sequence, combined in logarithmically many steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import _tree
from ._flat import arranged_like, from_loop_order, loop_dim, run_loop, tensors_in, to_loop_order


def associative_scan_op(
    combine_fn: Callable[..., Any], xs: Sequence[Any], additional_inputs: Sequence[Any] = ()
) -> list[Any]:
    """The flat form: combine_fn(*earlier, *later, *additional_inputs) returns a sequence of tensors."""
    return run_loop("associative_scan", lambda *own: combine_fn(*own, *additional_inputs), xs)


def associative_scan(
    combine_fn: Callable[[Any, Any], Any], xs: Any, dim: int, reverse: bool = False, combine_mode: str = "pointwise"
) -> Any:
    """Element i of the result combines elements 0 to i along `dim` of `xs`, a tensor or nested containers of tensors.

    `combine_fn(earlier, later)` must be associative. In either `combine_mode` it is given single elements, under vmap.
    """
    if combine_mode not in ("pointwise", "generic"):
        raise ValueError(f"associative_scan: combine_mode must be 'pointwise' or 'generic', not {combine_mode!r}")
    inputs, structure = tensors_in("associative_scan: xs", xs)
    if not inputs:
        raise ValueError("associative_scan: xs has no tensor")
    count, dim = len(inputs), loop_dim("associative_scan", inputs, dim)

    def combine(*pair: Any) -> list[Any]:
        result = combine_fn(_tree.unflatten(structure, pair[:count]), _tree.unflatten(structure, pair[count:]))
        return arranged_like("associative_scan: the elements", result, structure, count)

    results = associative_scan_op(combine, [to_loop_order(x, dim, reverse) for x in inputs])
    return _tree.unflatten(structure, [from_loop_order(y, dim, reverse) for y in results])
