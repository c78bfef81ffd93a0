"""The containers around a Program's inputs and outputs, as JSON.

A tensor is {"tensor": position}. Any other leaf is a fixed value, and a container is {"kind", "keys", "items"}.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, _tree, _values
from .._C import Tensor

_PLAIN = {"tuple": tuple, "list": list, "dict": dict, "OrderedDict": collections.OrderedDict, "Size": _values.Size}
_classes: dict[str, type] = {}  # that this process has exported; a file from elsewhere imports nothing


def _name_of(kind: type) -> str:
    return (kind in _tree.NODES and _tree.NODES[kind].name) or f"{kind.__module__}.{kind.__qualname__}"


def _parts(tree: Any) -> tuple[Any, list[Any]] | None:
    """A container's keys or context, and its items."""
    if type(tree) is _values.Size:
        return None, list(tree)
    items: list[Any] = []
    structure = _tree.flatten(tree, items, lambda item: item is not tree)
    return structure and (structure[1], items)


def _encode(value: Any, path: str) -> Any:
    if isinstance(value, (_values.dtype, _values.memory_format, _values.layout)):
        return {"name": value._name}
    if isinstance(value, (tuple, list)):
        return {type(value).__name__: [_encode(item, path) for item in value]}
    if isinstance(value, (complex, _values.device)):
        return {type(value).__name__: str(value)}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    raise RuntimeError(f"export: {path} is a {type(value).__name__}, which is no tensor, container or plain value")


def _decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("tuple", "list"):
        return _PLAIN[kind](map(_decode, content))
    if kind == "name":
        return {c._name: c for c in (*vars(_C).values(), *vars(_values).values()) if isinstance(c, _values._Constant)}[
            content
        ]
    return {"complex": complex, "device": _values.device}[kind](content)


def describe(tree: Any, path: str, found: Callable[[str, Any, Any], int], spec: Any = None) -> Any:
    """`found` gets each tensor's or symbol's path, itself, and its part of `spec`; and returns its position."""
    if isinstance(tree, Tensor) or hasattr(tree, "_number"):
        return {"tensor": found(path, tree, spec)}
    parts = _parts(tree)
    if parts is None:
        return {"value": _encode(tree, path)}
    kind, (keys, items) = type(tree), parts
    fields = (
        getattr(kind, "_fields", None) or getattr(kind, "__match_args__", None) if isinstance(tree, tuple) else None
    )
    labels = fields or (keys if isinstance(keys, (tuple, list)) and len(keys) == len(items) else range(len(items)))
    specs = [spec.get(label) for label in labels] if isinstance(spec, dict) else spec or [None] * len(items)
    if len(specs) != len(items) or (isinstance(spec, dict) and set(spec) - set(labels)):
        raise RuntimeError(f"export: dynamic_shapes does not match the containers of {path or 'the arguments'}")
    name = kind.__name__ if kind in _PLAIN.values() else "dict" if kind is collections.defaultdict else _name_of(kind)
    _classes[name] = dict if kind is collections.defaultdict else kind
    paths = [f"{path}.{label}" if path else str(label) for label in labels]
    return {
        "kind": name,
        "keys": _encode(keys if kind in _tree.NODES else fields or keys, path),
        "items": [describe(*triple[:2], found, triple[2]) for triple in zip(items, paths, specs, strict=True)],
    }


@functools.cache
def _record(name: str, fields: tuple[str, ...]) -> type:
    return collections.namedtuple(name.rpartition(".")[2], fields)


def build(description: Any, tensors: Sequence[Any]) -> Any:
    if "kind" not in description:
        return tensors[description["tensor"]] if "tensor" in description else _decode(description["value"])
    name, keys = description["kind"], _decode(description["keys"])
    items = [build(item, tensors) for item in description["items"]]
    kind = _PLAIN.get(name) or _classes.get(name) or next((k for k in _tree.NODES if _name_of(k) == name), None)
    if kind is None and not isinstance(keys, tuple):
        raise RuntimeError(f"this Program returns a {name}; import the module that registers that class")
    kind = kind or _record(name, keys)
    is_record = kind not in _tree.NODES and issubclass(kind, tuple)
    return _tree.unflatten((kind, None if is_record else keys, [None] * len(items)), items)


def gather(description: Any, tree: Any, path: str, tensors: list[Any]) -> None:
    """Puts the tree's tensors at their positions, and checks that the rest is what was exported."""
    if "tensor" in description:
        if not isinstance(tree, Tensor):
            raise RuntimeError(f"input '{path}' must be a tensor, not {type(tree).__name__}")
        tensors[description["tensor"]] = tree
    elif "value" in description:
        if isinstance(tree, Tensor) or repr(_encode(tree, path)) != repr(description["value"]):
            raise RuntimeError(f"input '{path}' must be {_decode(description['value'])!r}, as it was for the export")
    else:
        keys, (own_keys, items) = _decode(description["keys"]), _parts(tree) or (None, None)
        if isinstance(tree, dict) and isinstance(keys, tuple) and set(tree) == set(keys):
            own_keys, items = keys, [tree[key] for key in keys]
        if (
            items is None
            or len(items) != len(description["items"])
            or (own_keys != keys and not isinstance(tree, tuple))
        ):
            raise RuntimeError(f"input '{path}' must be a {description['kind']} like the one that was exported")
        labels = keys if isinstance(keys, tuple) and len(keys) == len(items) else range(len(items))
        for part, item, label in zip(description["items"], items, labels, strict=True):
            gather(part, item, f"{path}.{label}" if path else str(label), tensors)
