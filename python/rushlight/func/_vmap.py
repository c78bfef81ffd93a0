from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import _C, _tree
from .._C import Tensor

RANDOMNESS = ("error", "same", "different")


def randomness_code(randomness: str) -> int:
    if randomness not in RANDOMNESS:
        raise RuntimeError(f"vmap: randomness must be one of {RANDOMNESS}, not {randomness!r}")
    return RANDOMNESS.index(randomness)


def chunk_code(chunk_size: int | None) -> int:
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"chunk_size must be None or greater than 0, not {chunk_size}")
    return chunk_size or 0


def _dims_for(name: str, dims: Any, structure: _tree.Structure, leaves: list[Any]) -> tuple[int | None, ...]:
    flat: list[Any] = []
    if not _tree.spread(dims, structure, flat):
        raise ValueError(f"vmap: {name}={dims!r} does not match the structure of the values")
    for dim, leaf in zip(flat, leaves, strict=True):
        if dim is not None and not (isinstance(dim, int) and isinstance(leaf, Tensor)):
            raise ValueError(
                f"vmap: {name} has {dim!r} for a {type(leaf).__name__}; it needs an int for a Tensor, or None"
            )
    return tuple(flat)


def _out_dims_for(dims: Any, structure: _tree.Structure, leaves: list[Any]) -> tuple[int | None, ...]:
    single = structure is None and isinstance(dims, tuple) and len(dims) == 1
    return _dims_for("out_dims", dims[0] if single else dims, structure, leaves)


find_replacement: Callable[[], Any] | None = None  # see _functorch/vmap.py


def _only_tensors(leaves: list[Any]) -> list[Tensor | None]:
    return [leaf if isinstance(leaf, Tensor) else None for leaf in leaves]


def _merged(tensors: tuple[Any, ...], leaves: list[Any]) -> list[Any]:
    return [leaf if tensor is None else tensor for tensor, leaf in zip(tensors, leaves, strict=True)]


def debug_unwrap(tensor: Tensor, *, recurse: bool = True) -> Tensor:
    """The tensor inside a transform's wrapper, or inside all of them, with any batch in front. It is for looking at."""
    inner = _C._look_inside(tensor)[2]
    return tensor if inner is None else debug_unwrap(inner) if recurse else inner


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """func, mapped over a dimension of its positional arguments."""
    options = randomness_code(randomness), chunk_code(chunk_size)

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        if find_replacement and not chunk_size and not _C._is_exporting() and (run := find_replacement()):
            return run(func, in_dims, out_dims, options[0], args, kwargs)
        leaves: list[Any] = []
        structure = _tree.flatten(args, leaves)
        returned: list[Any] = []
        shape = None

        def call(tensors: tuple[Any, ...]) -> tuple[list[Any], Any]:
            nonlocal shape
            result = func(*_tree.unflatten(structure, _merged(tensors, leaves)), **kwargs)
            returned.clear()
            shape = _tree.flatten(result, returned)
            return _only_tensors(returned), _out_dims_for(out_dims, shape, returned)

        results = _C._vmap(call, _only_tensors(leaves), _dims_for("in_dims", in_dims, structure, leaves), *options)
        return _tree.unflatten(shape, _merged(results, returned))

    return mapped
