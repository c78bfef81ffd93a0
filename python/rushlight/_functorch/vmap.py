"""vmap as three steps that a library can replace, so that it batches containers of its own.

`func.vmap` takes these steps only once one has been replaced. Otherwise its work is one call into C.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _C, _tree
from .._C import Tensor
from .._C._functorch import _add_batch_dim, _remove_batch_dim  # type: ignore[import-not-found]
from ..func import _vmap
from ..utils._pytree import TreeSpec, tree_flatten, tree_unflatten

vmap = _vmap.vmap
_Function = Callable[..., Any]


def _get_name(func: _Function) -> str:
    return getattr(func, "__name__", None) or repr(func)


def _broadcast_to_and_flatten(tree: Any, treespec: TreeSpec) -> list[Any] | None:
    flat: list[Any] = []
    return flat if _tree.spread(tree, treespec._structure, flat) else None


def _maybe_remove_batch_dim(name: str, batched_output: Any, vmap_level: int, batch_size: int, out_dim: Any) -> Any:
    is_tensor = isinstance(batched_output, Tensor)
    if out_dim is None and is_tensor and _C._look_inside(batched_output)[0] == vmap_level:
        raise ValueError(f"vmap: a result of {name} is batched, so its out_dim can't be None")
    if out_dim is not None and not is_tensor:
        raise ValueError(f"vmap: {name} returned a {type(batched_output).__name__}, so its out_dim must be None")
    return batched_output if out_dim is None else _remove_batch_dim(batched_output, vmap_level, batch_size, out_dim)


def _process_batched_inputs(in_dims: Any, args: tuple[Any, ...], func: _Function) -> tuple[Any, ...]:
    leaves, spec = tree_flatten(args)
    dims = _vmap._dims_for("in_dims", in_dims, spec._structure, leaves)
    sizes = {leaf.size(dim) for leaf, dim in zip(leaves, dims, strict=True) if dim is not None}
    if len(sizes) != 1:
        raise ValueError(f"vmap: the mapped dimensions must have one size, but have {sorted(sizes)}")
    return sizes.pop(), list(dims), leaves, spec


def _create_batched_inputs(flat_in_dims: list[Any], flat_args: list[Any], vmap_level: int, args_spec: TreeSpec) -> Any:
    pairs = zip(flat_args, flat_in_dims, strict=True)
    return tree_unflatten(
        [arg if dim is None else _add_batch_dim(arg, dim, vmap_level) for arg, dim in pairs], args_spec
    )


def _unwrap_batched(batched_outputs: Any, out_dims: Any, vmap_level: int, batch_size: int, func: _Function) -> Any:
    leaves, spec = tree_flatten(batched_outputs)
    pairs = zip(leaves, _vmap._out_dims_for(out_dims, spec._structure, leaves), strict=True)
    return tree_unflatten(
        [_maybe_remove_batch_dim(_get_name(func), t, vmap_level, batch_size, d) for t, d in pairs], spec
    )


def _steps() -> tuple[_Function, ...]:
    return _process_batched_inputs, _create_batched_inputs, _unwrap_batched


_OWN_STEPS = _steps()


def _run_by_steps(func: _Function, in_dims: Any, out_dims: Any, randomness: int, args: Any, kwargs: Any) -> Any:
    size, dims, leaves, spec = _process_batched_inputs(in_dims, args, func)
    results = []

    def call(unused: Any) -> tuple[list[Any], tuple[()]]:
        level: Any = _C._current_level()
        outputs = func(*_create_batched_inputs(dims, leaves, level, spec), **kwargs)
        results.append(_unwrap_batched(outputs, out_dims, level, size, func))
        return [], ()

    _C._vmap(call, [_C.empty(size, 0)], (0,), randomness, 0)  # this input only gives the level its size
    return results[0]


_vmap.find_replacement = lambda: None if _steps() == _OWN_STEPS else _run_by_steps
