"""Nested tuples, lists and dicts, as a flat list of leaves and a structure to put leaves back into."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

Structure = Any  # None for a leaf; otherwise (type, keys or None, the children's structures)

_MAPPINGS = (dict, OrderedDict, defaultdict)


def _is_record(kind: type) -> bool:
    return issubclass(kind, tuple) and (hasattr(kind, "_fields") or hasattr(kind, "n_fields"))


def flatten(tree: Any, leaves: list[Any]) -> Structure:
    """Appends to `leaves`."""
    kind = type(tree)
    if kind in _MAPPINGS:
        return kind, tuple(tree), [flatten(child, leaves) for child in tree.values()]
    if kind is tuple or kind is list or _is_record(kind):
        return kind, None, [flatten(child, leaves) for child in tree]
    leaves.append(tree)
    return None


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    children = [next(leaves) if part is None else _build(part, leaves) for part in parts]
    if keys is not None:
        return (OrderedDict if kind is OrderedDict else dict)(zip(keys, children, strict=True))
    return kind(*children) if hasattr(kind, "_fields") else kind(children)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def spread(prefix: Any, structure: Structure, result: list[Any], whole: bool = False) -> bool:
    """Appends an item for each leaf: that of `prefix` at the leaf or, unless `whole`, above it. False if it can't."""
    if not isinstance(prefix, (tuple, list, dict)):
        if structure is None:
            result.append(prefix)
            return True
        return not whole and all(spread(prefix, part, result) for part in structure[2])
    if structure is None or len(prefix) != len(structure[2]) or isinstance(prefix, dict) != (structure[1] is not None):
        return False
    if isinstance(prefix, dict):
        if set(prefix) != set(structure[1]):
            return False
        prefix = [prefix[key] for key in structure[1]]
    return all(spread(item, part, result, whole) for item, part in zip(prefix, structure[2], strict=True))
