"""Nested containers, as a flat list of leaves and a structure to put leaves back into."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from . import _C

Structure = Any  # None for a leaf; otherwise (type, keys or None, the children's structures)

_MAPPINGS = (dict, OrderedDict, defaultdict)


class Node(NamedTuple):
    """How to take apart a class that utils._pytree has registered. Its context stands in for the keys."""

    flatten: Callable[[Any], tuple[Iterable[Any], Any]]
    unflatten: Callable[[list[Any], Any], Any]
    name: str | None = None  # for files
    flatten_with_keys: Callable[[Any], Any] | None = None
    dump_context: Callable[[Any], Any] | None = None  # as plain values, for files
    load_context: Callable[[Any], Any] | None = None


NODES: dict[type, Node] = _C._tree_nodes

# (tree, leaves, is_leaf=None): appends to `leaves`, and returns the structure.
flatten = _C._flatten_tree
# (structure, leaves): takes as many leaves as it needs.
unflatten = _C._unflatten_tree
# (prefix, structure, result, whole=False): appends an item for each leaf, which is that of `prefix` at the leaf or,
# unless `whole`, above it. False if it can't.
spread = _C._spread_tree


def as_tuple(result: Any) -> tuple[Any, ...]:
    """The results of a function that returns either one or a tuple of them."""
    return result if isinstance(result, tuple) else (result,)
