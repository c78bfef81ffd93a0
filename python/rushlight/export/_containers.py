"""The containers around a Program's inputs and outputs, as JSON.

A value of the Program is {"tensor": position}, with "is_number" for a free integer. Any other leaf is {"value"}, and a
container is {"kind", "keys", "items"}.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _C, _tree, _values
from .._C import Tensor
from ..utils._pytree import _serialized_name as _name_of
from .dynamic_shapes import _is_free

_PLAIN = {"tuple": tuple, "list": list, "dict": dict, "OrderedDict": collections.OrderedDict, "Size": _C.Size}
_classes: dict[str, type] = {}  # that this process has exported; a file from elsewhere imports nothing
_objects: list[Any] = []  # the enums and contexts that JSON can't hold, so that only this process knows them


def _parts(tree: Any) -> tuple[Any, list[Any]] | None:
    """A container's keys, fields or context, and its items."""
    kind = type(tree)
    if kind is _C.Size:
        return None, list(tree)
    items: list[Any] = []
    structure = _tree.flatten(tree, items, lambda item: item is not tree)
    if kind in _tree.NODES:
        return (_tree.NODES[kind].dump_context or (lambda context: context))(structure[1]), items
    if structure:
        return getattr(kind, "_fields", None) or getattr(kind, "__match_args__", structure[1]), items
    if not dataclasses.is_dataclass(kind):
        return None
    fields = tuple(field.name for field in dataclasses.fields(kind) if field.init)
    return fields, [getattr(tree, name) for name in fields]


def _labels(tree: Any, keys: Any, count: int) -> Sequence[Any]:
    node = _tree.NODES.get(type(tree))
    if node and node.flatten_with_keys:
        return [next(iter(vars(key).values()), key) for key, _ in node.flatten_with_keys(tree)[0]]
    is_named = isinstance(keys, tuple | list) and len(keys) == count
    return keys if is_named and (not node or all(isinstance(key, str) for key in keys)) else range(count)


# ---- Fixed values


def _encode(value: Any, path: str, takes_any: bool = False) -> Any:
    if isinstance(value, (_values.dtype, _values.memory_format, _values.layout)):
        return {"name": value._name}
    if type(value) in (tuple, list, _C.Size):
        return {type(value).__name__: [_encode(item, path, takes_any) for item in value]}
    if type(value) is dict:
        return {"dict": [_encode(entry, path, takes_any) for entry in value.items()]}
    if isinstance(value, (complex, _values.device)):
        return {type(value).__name__: str(value)}
    if value is None or (isinstance(value, (bool, int, float, str)) and not isinstance(value, enum.Enum)):
        return value
    if not takes_any and not isinstance(value, enum.Enum):
        raise RuntimeError(
            f"export: {path} is a {type(value).__name__}, which is no tensor, container or plain value; "
            "see torch.utils._pytree.register_pytree_node"
        )
    known = (i for i, other in enumerate(_objects) if type(other) is type(value) and (other == value) is True)
    index = next(known, len(_objects))
    _objects[index : index + 1] = [value]
    return {"object": index}


def _decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in _PLAIN:
        return _PLAIN[kind](map(_decode, content))
    if kind == "name":
        return {c._name: c for c in (*vars(_C).values(), *vars(_values).values()) if isinstance(c, _values._Constant)}[
            content
        ]
    return _objects[content] if kind == "object" else {"complex": complex, "device": _values.device}[kind](content)


def unsavable(description: Any) -> Iterator[Any]:
    """The objects in it that no file can hold."""
    if isinstance(description, dict) and description.keys() == {"object"}:
        yield _decode(description)
    elif isinstance(description, dict | list):
        for part in description.values() if isinstance(description, dict) else description:
            yield from unsavable(part)


# ---- Containers


def _specs_of_items(spec: Any, labels: Sequence[Any], kind: type, path: str) -> Sequence[Any]:
    """A container's part of dynamic_shapes is one of its own class, a dict by label, or a sequence."""
    if spec is None or callable(spec):
        return [spec] * len(labels)
    if isinstance(spec, dict) and set(spec) <= set(labels):
        return [spec.get(label) for label in labels]
    if type(spec) is kind and dataclasses.is_dataclass(kind) and set(labels) <= set(dir(spec)):
        return [getattr(spec, label) for label in labels]
    parts = None if isinstance(spec, dict) else _parts(spec)
    if parts is None or len(parts[1]) != len(labels):
        raise RuntimeError(f"export: dynamic_shapes does not match the containers of {path or 'the arguments'}")
    return parts[1]


def describe(tree: Any, path: str, found: Callable[[str, Any, Any], int], spec: Any = None) -> Any:
    """`found` gets each value's path, itself, and its part of `spec`; and returns its position.

    A `spec` that is a function gives that part for a tensor.
    """
    parts = None if isinstance(tree, Tensor) else _parts(tree)
    if parts is None:
        spec = spec(tree) if callable(spec) else spec
        if isinstance(tree, Tensor) or hasattr(tree, "_number"):
            return {"tensor": found(path, tree, spec)} | ({"is_number": True} if isinstance(tree, int) else {})
        if type(tree) is int and _is_free(spec):
            return {"tensor": found(path, tree, spec), "is_number": True}
        if _is_free(spec):
            raise RuntimeError(f"export: {path} is a {type(tree).__name__}, but only an int can be free")
        return {"value": _encode(tree, path)}
    kind, (keys, items) = type(tree), parts
    labels = _labels(tree, keys, len(items))
    specs = _specs_of_items(spec, labels, kind, path)
    name = kind.__name__ if kind in _PLAIN.values() else "dict" if kind is collections.defaultdict else _name_of(kind)
    _classes[name] = dict if kind is collections.defaultdict else kind
    paths = [f"{path}.{label}" if path else str(label) for label in labels]
    return {
        "kind": name,
        "keys": _encode(keys, path, True),
        "items": [describe(*triple[:2], found, triple[2]) for triple in zip(items, paths, specs, strict=True)],
    }


def leaves(description: Any, path: str = "") -> Iterator[tuple[str, int | None, Any]]:
    """For each: a path, and either its position among the Program's values, or None and its fixed value."""
    if "kind" not in description:
        yield path, description.get("tensor"), _decode(description.get("value"))
        return
    for label, item in zip(_stored_labels(description), description["items"], strict=True):
        yield from leaves(item, f"{path}.{label}" if path else str(label))


def refilled(description: Any, items: Sequence[Any], values: list[Any]) -> Any:
    """The same containers around other leaves, or a tuple of them if they don't fit. Their values go to `values`."""

    def found(path: str, value: Any, spec: Any) -> int:
        values.append(value)
        return len(values) - 1

    def refill(part: Any, rest: Iterator[Any]) -> Any:
        if "kind" not in part:
            return describe(next(rest), "an output", found)
        return {**part, "items": [refill(item, rest) for item in part["items"]]}

    if len(items) != sum(1 for _ in leaves(description)):
        return describe(tuple(items), "output", found)
    return refill(description, iter(items))


def _stored_labels(description: Any) -> Sequence[Any]:
    keys, count = _decode(description["keys"]), len(description["items"])
    return keys if isinstance(keys, tuple) and len(keys) == count else range(count)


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
    if kind in _tree.NODES:
        node = _tree.NODES[kind]
        return node.unflatten(items, node.load_context(keys) if node.load_context else keys)
    if dataclasses.is_dataclass(kind):
        return kind(**dict(zip(keys, items, strict=True)))
    return _tree.unflatten((kind, None if issubclass(kind, tuple) else keys, [None] * len(items)), items)


def gather(description: Any, tree: Any, path: str, tensors: list[Any]) -> None:
    """Puts the tree's values at their positions, and checks that the rest is what was exported."""
    if "tensor" in description:
        kind, wanted = (int, "an int") if "is_number" in description else (Tensor, "a tensor")
        if not isinstance(tree, kind) or type(tree) is bool:
            raise RuntimeError(f"input '{path}' must be {wanted}, not {type(tree).__name__}")
        tensors[description["tensor"]] = tree
    elif "value" in description:
        tree = tree._pinned() if hasattr(tree, "_number") else tree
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


def gather_call(description: Any, args: Sequence[Any], kwargs: dict[str, Any], count: int) -> list[Any]:
    """The `count` values of a call. The description is that of a dict of its arguments by name."""
    expected = description["keys"]["tuple"]
    named = {**dict(zip(expected, args, strict=False)), **kwargs}
    if len(args) + len(kwargs) != len(expected) or set(named) != set(expected):
        raise TypeError(f"the Program takes ({', '.join(expected)}), not {len(args)} arguments and {sorted(kwargs)}")
    values: list[Any] = [None] * count
    for name, part in zip(expected, description["items"], strict=True):
        gather(part, named[name], name, values)
    return values
