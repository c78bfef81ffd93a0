"""A call's result, as the new tensors that a replay makes and what it puts them back into."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .. import _C, _tree
from .._C import Size, Tensor
from .._values import dtype
from ._arguments import hides_state
from ._reach import SCALARS, Obstacle, Reach

HAS_A_GRAPH = "it returns a tensor that requires grad, and can still be differentiated"

_VALUES = SCALARS | {Size, _C.device, dtype}


class Place(int):
    """Among a result's leaves, the position of a new tensor."""


def branches(structure: Any) -> Iterator[tuple[type, Any]]:
    """The class and the keys of each container."""
    if structure:
        yield structure[:2]
        for child in structure[2]:
            yield from branches(child)


def needs_its_graph(result: Tensor) -> bool:
    return result.requires_grad and not _C._has_spent_history(result)


def _is_plain(value: Any) -> bool:
    return (
        all(map(_is_plain, value))
        if type(value) in (tuple, list)
        else type(value) in _VALUES or isinstance(value, type)
    )


def _is_rebuilt_whole(part: Any) -> bool:
    """Whether a registered class's own functions put back all that they take apart."""
    node = _tree.NODES.get(type(part))
    if node is None:
        return False
    children, context = node.flatten(part)
    twin = node.unflatten(list(children), context)
    ours, theirs = getattr(part, "__dict__", {}), getattr(twin, "__dict__", {})
    is_same = (
        type(twin) is type(part) and ours.keys() == theirs.keys() and all(ours[name] is theirs[name] for name in ours)
    )
    return is_same and _is_plain(context)


def split_result(result: Any, reach: Reach, arguments: tuple[Tensor, ...] = ()) -> tuple[list[Tensor], Any, list[Any]]:
    """Its new tensors, its structure, and its leaves with a place for each of those. What is guarded stays itself."""
    leaves: list[Any] = []
    structure = _tree.flatten(
        result, leaves, lambda part: id(part) in reach.guarded or (hides_state(part) and not _is_rebuilt_whole(part))
    )
    for kind, keys in branches(structure):
        if keys and kind not in _tree.NODES and not all(_is_plain(key) or id(key) in reach.guarded for key in keys):
            raise Obstacle("it returns a dict with a new object as a key")
    tensors: list[Tensor] = []
    places: dict[int, int] = {}
    for i, leaf in enumerate(leaves):
        if type(leaf) in _VALUES or id(leaf) in reach.guarded:
            continue
        if type(leaf) is not Tensor or vars(leaf):
            raise Obstacle(f"it returns a new {type(leaf).__name__}")
        if needs_its_graph(leaf):
            raise Obstacle(HAS_A_GRAPH)
        if leaf._base is not None and (id(leaf._base) in reach.guarded or any(leaf._base is t for t in arguments)):
            raise Obstacle("it returns a view of a tensor from outside")
        if places.setdefault(id(leaf), len(tensors)) == len(tensors):
            tensors.append(leaf)
        leaves[i] = Place(places[id(leaf)])
    return tensors, structure, leaves
