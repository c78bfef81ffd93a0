"""Taking a call's arguments apart in the way that they were taken apart when the graph was made."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..utils._pytree import TreeSpec

_FlattenSpec = Callable[[Any, TreeSpec], list[Any]]
SUPPORTED_NODES: dict[type, _FlattenSpec] = {}


def register_pytree_flatten_spec(cls: type, flatten_fn_spec: _FlattenSpec) -> None:
    """flatten_fn_spec(value, spec) gives the value's children in the order that the spec has them."""
    SUPPORTED_NODES[cls] = flatten_fn_spec


def tree_flatten_spec(pytree: Any, spec: TreeSpec) -> list[Any]:
    """A list may stand for a tuple, or a tuple for a list."""
    if spec.is_leaf():
        return [pytree]
    if spec.type in SUPPORTED_NODES:
        pytree = SUPPORTED_NODES[spec.type](pytree, spec)
    elif spec.type not in (list, tuple) or not isinstance(pytree, (list, tuple)):
        return spec.flatten_up_to(pytree)
    if len(pytree) != spec.num_children:
        raise ValueError(f"the graph takes {spec.num_children} items here, and was given {len(pytree)}")
    return [leaf for item, part in zip(pytree, spec.children(), strict=True) for leaf in tree_flatten_spec(item, part)]
