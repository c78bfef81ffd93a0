"""cond: a branch on a tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, _tree
from .._C import Tensor
from ._flat import tensors_in


def cond(pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Sequence[Any] = ()) -> Any:
    """`true_fn(*operands)` if `pred` holds, else `false_fn(*operands)`. Export records both."""
    if not isinstance(operands, (tuple, list)):
        raise RuntimeError(f"cond: the operands must be a tuple or a list, not {type(operands).__name__}")
    if type(pred) in (bool, int, float):
        return (true_fn if pred else false_fn)(*operands)
    leaves: list[Any] = []
    structure = _tree.flatten(tuple(operands), leaves)
    structures: list[Any] = []

    def branch(function: Callable[..., Any]) -> Any:
        def run(tensors: Any) -> Any:
            rest = iter(tensors)
            own = _tree.unflatten(structure, (next(rest) if isinstance(leaf, Tensor) else leaf for leaf in leaves))
            results, shape = tensors_in("cond: a branch's results", function(*own))
            structures.append(shape)
            return results, 0

        return run

    tensors = [getattr(pred, "_number", pred), *(leaf for leaf in leaves if isinstance(leaf, Tensor))]
    results = _C._control(False, branch(true_fn), branch(false_fn), tensors)
    if structures[0] != structures[-1]:
        raise RuntimeError("cond: the two branches must return the same containers")
    return _tree.unflatten(structures[0], results)
