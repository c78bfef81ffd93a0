"""Taking a call's arguments apart in the way that they were taken apart when the graph was made."""

from __future__ import annotations

from typing import Any

from ..utils._pytree import TreeSpec


def tree_flatten_spec(pytree: Any, spec: TreeSpec) -> list[Any]:
    """A list may stand for a tuple, or a tuple for a list."""
    if spec.is_leaf():
        return [pytree]
    if spec.type not in (list, tuple) or not isinstance(pytree, (list, tuple)):
        return spec.flatten_up_to(pytree)
    if len(pytree) != spec.num_children:
        raise ValueError(f"the graph takes {spec.num_children} items here, and was given {len(pytree)}")
    return [leaf for item, part in zip(pytree, spec.children(), strict=True) for leaf in tree_flatten_spec(item, part)]
