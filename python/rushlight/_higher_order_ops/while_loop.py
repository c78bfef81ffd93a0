"""while_loop: a loop that a tensor ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, _tree
from ._flat import tensors_in


def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]) -> Any:
    """Replaces the carried tensors by `body_fn(*carried)` for as long as `cond_fn(*carried)` holds."""
    if not isinstance(carried_inputs, (tuple, list)):
        raise RuntimeError(f"while_loop: carried_inputs must be a tuple or a list, not {type(carried_inputs).__name__}")
    carried = tuple(_C.as_tensor(item) if isinstance(item, int) else item for item in carried_inputs)
    leaves, structure = tensors_in("while_loop: carried_inputs", carried)

    def holds(tensors: Any) -> Any:
        truth = cond_fn(*_tree.unflatten(structure, tensors))
        return [truth if isinstance(truth, _C.Tensor) else _C.as_tensor(truth)], 0

    def step(tensors: Any) -> Any:
        return tensors_in("while_loop: the body's results", body_fn(*_tree.unflatten(structure, tensors)))[0], 0

    return _tree.unflatten(structure, _C._control(True, holds, step, leaves))
