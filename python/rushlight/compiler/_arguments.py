"""A call's key: all about its arguments that a replay depends on."""

from __future__ import annotations

import sys
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import _C, _tree
from .._C import Size

if TYPE_CHECKING:
    from ._batches import Batches

MOST_LEAVES = 4096
TOO_MANY_LEAVES = f"its arguments have more than {MOST_LEAVES:,} parts"

_ONLY_TEXT = frozenset({str})


def hides_state(part: Any) -> bool:
    """A container that has more to it than its items."""
    return type(part) in _tree.NODES or type(part) is defaultdict


def _frozen(structure: Any, leaves: list[Any]) -> Any:
    kind, keys, children = structure
    if keys and not _ONLY_TEXT.issuperset(map(type, keys)):  # 1 equals True, and an object has a state
        keys = keys, _frozen(_tree.flatten(keys, leaves, hides_state), leaves)
    return kind, keys, tuple([child and _frozen(child, leaves) for child in children])


def flatten(
    arguments: tuple[Any, ...],
    batches: Batches,
    opened: list[Any] | None = None,
    is_leaf: Callable[[Any], bool] = hides_state,
) -> tuple[Any, tuple[Any, ...]]:
    """A structure that can be hashed, and the leaves. `opened` gets each batch, with its chosen attributes."""
    leaves: list[Any] = []
    structure = _frozen(_tree.flatten(arguments, leaves, is_leaf), leaves)
    if not batches.fields:
        return structure, tuple(leaves)
    branches = [structure]
    firsts: dict[int, int] = {}
    for i, leaf in enumerate(leaves):  # which grow meanwhile
        if type(leaf) not in batches.fields or len(leaves) > MOST_LEAVES:
            continue
        leaves[i] = None
        if firsts.setdefault(id(leaf), i) != i:
            branches.append((type(leaf), (i, firsts[id(leaf)]), ()))
            continue
        names, parts = batches.take_apart(leaf)
        branches.append((type(leaf), (i, names), (_frozen(_tree.flatten(parts, leaves, is_leaf), leaves),)))
        if opened is not None:
            opened.append((leaf, names[1]))
    return (tuple, None, tuple(branches)), tuple(leaves)


def containers_in(arguments: tuple[Any, ...], batches: Batches) -> list[Any]:
    """The lists, dicts and batches, which a key has only as their parts. Calls with one key have them in one order."""
    found = []

    def note(part: Any) -> bool:
        if type(part) in (list, dict, OrderedDict) or type(part) in batches.fields:
            found.append(part)
        return hides_state(part)

    flatten(arguments, batches, is_leaf=note)
    return found


def _spelled(leaf: Any) -> Any:
    """Text for a plain value that C would know only by its address, and that a program makes anew for each call."""
    if type(leaf) in (Size, _C.device, complex, range):
        return repr(leaf)
    numpy = sys.modules.get("numpy")
    if numpy and type(leaf).__module__ == "numpy" and isinstance(leaf, numpy.number):
        return f"{leaf.dtype} {leaf.tobytes().hex()}"
    return leaf


def weak_references(leaves: tuple[Any, ...]) -> list[weakref.ref[Any]]:
    """To the objects whose addresses are in the key, as far as their classes allow."""
    objects = map(_spelled, leaves)
    return [weakref.ref(leaf) for leaf in objects if type(leaf).__weakrefoffset__ and not isinstance(leaf, _C.Tensor)]


def describe(args: tuple[Any, ...], kwargs: dict[str, Any], batches: Batches) -> Any:
    """The key and the tensors, or a text that says why no replay could stand for the call."""
    try:
        structure, leaves = flatten((args, kwargs), batches)
        hash(structure)
    except (TypeError, RecursionError):
        return "its arguments can't be told from others"
    if len(leaves) > MOST_LEAVES:
        return TOO_MANY_LEAVES
    described = _C._describe_call(leaves, False)
    if described is None:
        structure = structure, *map(type, leaves)
        described = _C._describe_call(tuple(map(_spelled, leaves)), True)
    return ((structure, described[0]), described[1]) if isinstance(described, tuple) else described
