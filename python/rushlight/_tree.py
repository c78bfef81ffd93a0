"""Nested containers, as a flat list of leaves and a structure to put leaves back into."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

Structure = Any  # None for a leaf; otherwise (type, keys or None, the children's structures)

_MAPPINGS = (dict, OrderedDict, defaultdict)


class Node(NamedTuple):
    """How to take apart a class that utils._pytree has registered. Its context stands in for the keys."""

    flatten: Callable[[Any], tuple[Iterable[Any], Any]]
    unflatten: Callable[[list[Any], Any], Any]
    name: str | None = None  # for files
    flatten_with_keys: Callable[[Any], Any] | None = None


NODES: dict[type, Node] = {}


def _is_record(kind: type) -> bool:
    return issubclass(kind, tuple) and (hasattr(kind, "_fields") or hasattr(kind, "n_fields"))


def flatten(tree: Any, leaves: list[Any], is_leaf: Callable[[Any], bool] | None = None) -> Structure:
    """Appends to `leaves`."""
    kind = type(tree)
    if is_leaf and is_leaf(tree):
        pass
    elif kind in NODES:
        children, context = NODES[kind].flatten(tree)
        return kind, context, [flatten(child, leaves, is_leaf) for child in children]
    elif kind in _MAPPINGS:
        return kind, tuple(tree), [flatten(child, leaves, is_leaf) for child in tree.values()]
    elif kind is tuple or kind is list or _is_record(kind):
        return kind, None, [flatten(child, leaves, is_leaf) for child in tree]
    leaves.append(tree)
    return None


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    children = [next(leaves) if part is None else _build(part, leaves) for part in parts]
    if kind in NODES:
        return NODES[kind].unflatten(children, keys)
    if keys is not None:
        return (OrderedDict if kind is OrderedDict else dict)(zip(keys, children, strict=True))
    return kind(*children) if hasattr(kind, "_fields") else kind(children)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def spread(prefix: Any, structure: Structure, result: list[Any], whole: bool = False) -> bool:
    """Appends an item for each leaf: that of `prefix` at the leaf or, unless `whole`, above it. False if it can't."""
    if type(prefix) in NODES:
        items, context = NODES[type(prefix)].flatten(prefix)
        if (
            structure is None
            or structure[:2] != (type(prefix), context)
            or len(items := list(items)) != len(structure[2])
        ):
            return False
        return all(spread(item, part, result, whole) for item, part in zip(items, structure[2], strict=True))
    if not isinstance(prefix, (tuple, list, dict)):
        if structure is None:
            result.append(prefix)
            return True
        return not whole and all(spread(prefix, part, result) for part in structure[2])
    if structure is None or structure[0] in NODES:
        return False
    if len(prefix) != len(structure[2]) or isinstance(prefix, dict) != (structure[1] is not None):
        return False
    if isinstance(prefix, dict):
        if set(prefix) != set(structure[1]):
            return False
        prefix = [prefix[key] for key in structure[1]]
    return all(spread(item, part, result, whole) for item, part in zip(prefix, structure[2], strict=True))
