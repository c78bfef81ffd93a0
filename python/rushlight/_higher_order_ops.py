"""Control flow that export can record: cond and while_loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import _C, _tree
from ._C import Tensor


def _tensors_in(name: str, tree: Any) -> tuple[list[Any], Any]:
    leaves: list[Any] = []
    structure = _tree.flatten(tree, leaves)
    for leaf in leaves:
        if leaf is not None and not isinstance(leaf, Tensor):
            raise RuntimeError(f"{name} must be tensors, not {type(leaf).__name__}")
    return leaves, structure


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
            results, shape = _tensors_in("cond: a branch's results", function(*own))
            structures.append(shape)
            return results, 0

        return run

    tensors = [getattr(pred, "_number", pred), *(leaf for leaf in leaves if isinstance(leaf, Tensor))]
    results = _C._control(False, branch(true_fn), branch(false_fn), tensors)
    if structures[0] != structures[-1]:
        raise RuntimeError("cond: the two branches must return the same containers")
    return _tree.unflatten(structures[0], results)


def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]) -> Any:
    """Replaces the carried tensors by `body_fn(*carried)` for as long as `cond_fn(*carried)` holds."""
    if not isinstance(carried_inputs, (tuple, list)):
        raise RuntimeError(f"while_loop: carried_inputs must be a tuple or a list, not {type(carried_inputs).__name__}")
    carried = tuple(_C.as_tensor(item) if isinstance(item, int) else item for item in carried_inputs)
    leaves, structure = _tensors_in("while_loop: carried_inputs", carried)

    def holds(tensors: Any) -> Any:
        return [_C.as_tensor(cond_fn(*_tree.unflatten(structure, tensors)))], 0

    def step(tensors: Any) -> Any:
        return _tensors_in("while_loop: the body's results", body_fn(*_tree.unflatten(structure, tensors)))[0], 0

    return _tree.unflatten(structure, _C._control(True, holds, step, leaves))
