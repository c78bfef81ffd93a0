"""Nested containers as leaves and a structure. A class registered here is a container for func and export too."""

from __future__ import annotations

import dataclasses
import json
from collections import OrderedDict, deque, namedtuple
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import Any, NamedTuple

from .. import _C, _tree

PyTree = Any
Context = Any
KeyPath = tuple[Any, ...]
_IsLeaf = Callable[[Any], bool] | None


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    idx: int

    def __str__(self) -> str:
        return f"[{self.idx!r}]"

    def get(self, sequence: Any) -> Any:
        return sequence[self.idx]


@dataclasses.dataclass(frozen=True)
class MappingKey:
    key: Any

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Any) -> Any:
        return mapping[self.key]


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: Any) -> Any:
        return getattr(obj, self.name)


def _count(structure: _tree.Structure) -> int:
    return 1 if structure is None else sum(map(_count, structure[2]))


def _parts(tree: Any, structure: _tree.Structure, found: list[Any]) -> None:
    """What the tree has in the place of each of the structure's leaves."""
    if structure is None:
        found.append(tree)
        return
    children: list[Any] = []
    top = iter([False])
    own = _tree.flatten(tree, children, lambda _: next(top, True))
    if own and own[0] in _tree._MAPPINGS and structure[0] in _tree._MAPPINGS and set(own[1]) == set(structure[1]):
        children = [tree[key] for key in structure[1]]
    elif not own or own[:2] != structure[:2] or len(children) != len(structure[2]):
        raise ValueError(f"the trees differ: expected {TreeSpec(structure)}, but got a {type(tree).__name__}")
    for child, part in zip(children, structure[2], strict=True):
        _parts(child, part, found)


class TreeSpec:
    def __init__(self, structure: Any = None, context: Context = None, children: Iterable[TreeSpec] = ()) -> None:
        """From a structure, or from a node's type, context and children."""
        if structure is namedtuple:
            structure, context = context, None
        if isinstance(structure, type):
            keys = tuple(context) if structure in _tree._MAPPINGS else context
            structure = structure, keys, [child._structure for child in children]
        self._structure: _tree.Structure = structure
        fields: Any = structure or (None, None, ())
        self.type, self.context, parts = fields
        if self.type in _tree._MAPPINGS:
            self.context = list(self.context)
        self.num_children, self.num_leaves = len(parts), _count(structure)

    def is_leaf(self) -> bool:
        return self._structure is None

    def children(self) -> list[TreeSpec]:
        return [TreeSpec(part) for part in self._structure[2]] if self._structure else []

    children_specs = property(children)

    def child(self, index: int) -> TreeSpec:
        return TreeSpec(self._structure[2][index])

    def flatten_up_to(self, tree: PyTree) -> list[Any]:
        found: list[Any] = []
        _parts(tree, self._structure, found)
        return found

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        if len(leaves := list(leaves)) != self.num_leaves:
            raise ValueError(f"unflatten: got {len(leaves)} leaves for a structure that holds {self.num_leaves}")
        return _tree.unflatten(self._structure, leaves)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeSpec) and self._structure == other._structure

    def __hash__(self) -> int:
        return hash((self.type, self.num_leaves))

    def __repr__(self) -> str:
        return f"TreeSpec({self.type.__name__}, {self.context}, {self.children()})" if self._structure else "*"


PyTreeSpec = TreeSpec


class _IsLeafSpec(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, TreeSpec) and instance.is_leaf()


class LeafSpec(TreeSpec, metaclass=_IsLeafSpec):
    """Any TreeSpec of one leaf counts as an instance."""


def treespec_leaf() -> TreeSpec:
    return TreeSpec()


def register_pytree_node(
    cls: type,
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Any]],
    unflatten_fn: Callable[[list[Any], Any], Any],
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Callable[[Any], Any] | None = None,
    from_dumpable_context: Callable[[Any], Any] | None = None,
    flatten_with_keys_fn: Callable[[Any], Any] | None = None,
) -> None:
    """flatten_fn(value) gives (children, context), and unflatten_fn(children, context) the value again."""
    if cls in _tree.NODES or cls in (tuple, list, *_tree._MAPPINGS):
        raise ValueError(f"{cls} is already registered as pytree node")
    if (to_dumpable_context is None) != (from_dumpable_context is None):
        raise ValueError(f"{cls} needs both to_dumpable_context and from_dumpable_context, or neither")
    _tree.NODES[cls] = _tree.Node(
        flatten_fn, unflatten_fn, serialized_type_name, flatten_with_keys_fn, to_dumpable_context, from_dumpable_context
    )


def _deregister_pytree_node(cls: type) -> None:
    del _tree.NODES[cls]


_register_pytree_node = register_pytree_node


def register_dataclass(
    cls: type,
    *,
    field_names: list[str] | None = None,
    drop_field_names: list[str] | None = None,
    serialized_type_name: str | None = None,
) -> None:
    """A field that is None is no child. With `field_names`, any class will do that takes those as keywords."""
    if field_names is None and not dataclasses.is_dataclass(cls):
        raise ValueError(f"register_dataclass: {cls} is no dataclass, so it needs field_names")
    every = [field.name for field in dataclasses.fields(cls) if field.init] if field_names is None else field_names
    names = [name for name in every if name not in (drop_field_names or ())]

    def flatten(value: Any) -> tuple[list[Any], Context]:
        present = [name for name in names if getattr(value, name) is not None]
        return [getattr(value, name) for name in present], present

    def flatten_with_keys(value: Any) -> tuple[list[Any], Context]:
        children, present = flatten(value)
        return list(zip(map(GetAttrKey, present), children, strict=True)), present

    register_pytree_node(
        cls,
        flatten,
        lambda children, present: cls(**dict.fromkeys(names) | dict(zip(present, children, strict=True))),
        serialized_type_name=serialized_type_name,
        flatten_with_keys_fn=flatten_with_keys,
    )


@dataclasses.dataclass(frozen=True)
class ConstantNode:
    value: Any


def register_constant(cls: type) -> None:
    """An instance has no leaves: it is part of the structure, and is compared with ==."""
    if getattr(cls, "__eq__") is object.__eq__:  # noqa: B009
        raise TypeError(f"register_constant: {cls} needs an __eq__ of its own")

    def flatten(value: Any) -> tuple[list[Any], Context]:
        return [], ConstantNode(value)

    register_pytree_node(cls, flatten, lambda _, context: context.value, flatten_with_keys_fn=flatten)


def _dict_flatten(d: dict[Any, Any]) -> tuple[list[Any], Context]:
    return list(d.values()), list(d)


def _dict_unflatten(values: Iterable[Any], context: Context) -> dict[Any, Any]:
    return dict(zip(context, values, strict=True))


def _dict_flatten_with_keys(d: dict[Any, Any]) -> tuple[list[tuple[MappingKey, Any]], Context]:
    return [(MappingKey(key), value) for key, value in d.items()], list(d.keys())


def _list_flatten(items: Iterable[Any]) -> tuple[list[Any], Context]:
    return list(items), None


def _list_unflatten(values: Iterable[Any], context: Context) -> list[Any]:
    return list(values)


def _list_flatten_with_keys(items: Iterable[Any]) -> tuple[list[tuple[SequenceKey, Any]], Context]:
    return [(SequenceKey(index), item) for index, item in enumerate(items)], None


def is_namedtuple_instance(obj: object) -> bool:
    return isinstance(obj, tuple) and hasattr(obj, "_fields")


def is_structseq_instance(obj: object) -> bool:
    return isinstance(obj, tuple) and hasattr(obj, "n_fields")


def _get_node_type(tree: Any) -> Any:
    return namedtuple if is_namedtuple_instance(tree) and type(tree) not in _tree.NODES else type(tree)


class NodeDef(NamedTuple):
    type: Any
    flatten_fn: Callable[[Any], Any]
    unflatten_fn: Callable[[Any, Context], Any]
    flatten_with_keys_fn: Callable[[Any], Any] | None
    node: _tree.Node | None = None  # all that was registered


class _Nodes(MutableMapping[Any, NodeDef]):
    """The registered classes, and the containers that need no registering, for code that walks trees itself."""

    built_in: dict[Any, tuple[Any, Any, Any]] = {
        list: (_list_flatten, _list_unflatten, _list_flatten_with_keys),
        tuple: (_list_flatten, lambda values, _: tuple(values), _list_flatten_with_keys),
        namedtuple: (lambda record: (list(record), type(record)), lambda values, kind: kind(*values), None),
        **dict.fromkeys(_tree._MAPPINGS, (_dict_flatten, _dict_unflatten, _dict_flatten_with_keys)),
        OrderedDict: (_dict_flatten, lambda *parts: OrderedDict(_dict_unflatten(*parts)), _dict_flatten_with_keys),
    }

    def __getitem__(self, kind: Any) -> NodeDef:
        if node := _tree.NODES.get(kind):
            return NodeDef(kind, node.flatten, node.unflatten, node.flatten_with_keys, node)
        return NodeDef(kind, *self.built_in[kind])

    def __setitem__(self, kind: Any, given: NodeDef) -> None:
        fresh = _tree.Node(given.flatten_fn, given.unflatten_fn, flatten_with_keys=given.flatten_with_keys_fn)
        _tree.NODES[kind] = given.node or fresh

    def __delitem__(self, kind: Any) -> None:
        del _tree.NODES[kind]

    def __iter__(self) -> Iterator[Any]:
        return iter({**self.built_in, **_tree.NODES})

    def __len__(self) -> int:
        return len(self.built_in.keys() | _tree.NODES.keys())


SUPPORTED_NODES = _Nodes()


for _kind, _name in (_C.Size, "torch.Size"), (deque, "collections.deque"):
    register_pytree_node(
        _kind,
        lambda items: (list(items), getattr(items, "maxlen", None)),
        (lambda items, longest: deque(items, longest)) if _kind is deque else lambda items, _: _C.Size(items),
        serialized_type_name=_name,
        flatten_with_keys_fn=_list_flatten_with_keys,
    )


def tree_flatten(tree: PyTree, is_leaf: _IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    leaves: list[Any] = []
    return leaves, TreeSpec(_tree.flatten(tree, leaves, is_leaf))


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    return treespec.unflatten(leaves)


def tree_leaves(tree: PyTree, is_leaf: _IsLeaf = None) -> list[Any]:
    return tree_flatten(tree, is_leaf)[0]


def tree_iter(tree: PyTree, is_leaf: _IsLeaf = None) -> Iterator[Any]:
    return iter(tree_leaves(tree, is_leaf))


def arg_tree_leaves(*args: PyTree, **kwargs: PyTree) -> list[Any]:
    return tree_leaves((args, kwargs))


def tree_is_leaf(tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    return tree_structure(tree, lambda item: item is not tree or bool(is_leaf and is_leaf(item))).is_leaf()


def tree_structure(tree: PyTree, is_leaf: _IsLeaf = None) -> TreeSpec:
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    tree_map(func, tree, *rests, is_leaf=is_leaf)
    return tree


def tree_map_only(kind: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """`kind` is what isinstance takes, or a predicate."""
    is_predicate = callable(kind) and not isinstance(kind, type)

    def apply(leaf: Any) -> Any:
        return func(leaf) if (kind(leaf) if is_predicate else isinstance(leaf, kind)) else leaf

    return tree_map(apply, tree, is_leaf=is_leaf)


def tree_map_only_(kind: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    tree_map_only(kind, func, tree, is_leaf)
    return tree


def tree_all_only(kind: Any, /, pred: Callable[[Any], bool], tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    return tree_all(lambda leaf: not isinstance(leaf, kind) or pred(leaf), tree, is_leaf)


def tree_any_only(kind: Any, /, pred: Callable[[Any], bool], tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    return tree_any(lambda leaf: isinstance(leaf, kind) and pred(leaf), tree, is_leaf)


def tree_all(pred: Callable[[Any], bool], tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    return any(map(pred, tree_leaves(tree, is_leaf)))


def _keyed_leaves(tree: Any, structure: _tree.Structure, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if structure is None:
        yield path, tree
        return
    kind, _, parts = structure
    entries: Any
    if kind in _tree.NODES:
        if not (with_keys := _tree.NODES[kind].flatten_with_keys):
            raise ValueError(f"{kind} was registered without a flatten_with_keys_fn")
        entries = with_keys(tree)[0]
    elif isinstance(tree, dict):
        entries = _dict_flatten_with_keys(tree)[0]
    else:
        keys = map(GetAttrKey, kind._fields) if hasattr(kind, "_fields") else map(SequenceKey, range(len(tree)))
        entries = zip(keys, tree, strict=True)
    for (key, child), part in zip(entries, parts, strict=True):
        yield from _keyed_leaves(child, part, (*path, key))


def tree_flatten_with_path(tree: PyTree, is_leaf: _IsLeaf = None) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    spec = tree_structure(tree, is_leaf)
    return list(_keyed_leaves(tree, spec._structure, ())), spec


def tree_leaves_with_path(tree: PyTree, is_leaf: _IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    return tree_flatten_with_path(tree, is_leaf)[0]


def tree_map_with_path(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    entries, spec = tree_flatten_with_path(tree, is_leaf)
    others = map(spec.flatten_up_to, rests)
    return spec.unflatten(func(*entry, *more) for entry, *more in zip(entries, *others, strict=True))


def _serialized_name(kind: type) -> str:
    return (kind in _tree.NODES and _tree.NODES[kind].name) or f"{kind.__module__}.{kind.__qualname__}"


def treespec_dumps(treespec: TreeSpec) -> str:
    """As JSON, in a format of Rushlight's own. A named tuple must have been registered."""

    def dump(structure: _tree.Structure) -> Any:
        if structure is None:
            return None
        kind, context, parts = structure
        if kind not in SUPPORTED_NODES:
            raise NotImplementedError(f"treespec_dumps: {kind} is not a registered class")
        convert = kind in _tree.NODES and _tree.NODES[kind].dump_context
        return [_serialized_name(kind), convert(context) if convert else context, list(map(dump, parts))]

    return json.dumps([1, dump(treespec._structure)])


def treespec_loads(serialized: str) -> TreeSpec:
    """The inverse of treespec_dumps. It imports nothing."""
    kinds = {_serialized_name(kind): kind for kind in SUPPORTED_NODES}

    def load(node: Any) -> TreeSpec:
        if node is None:
            return TreeSpec()
        name, context, parts = node
        if name not in kinds:
            raise ValueError(f"treespec_loads: {name} is no registered class")
        convert = kinds[name] in _tree.NODES and _tree.NODES[kinds[name]].load_context
        return TreeSpec(kinds[name], convert(context) if convert else context, map(load, parts))

    version, root = json.loads(serialized)
    if version != 1 or isinstance(root, dict):
        raise ValueError("treespec_loads: the text is PyTorch's, or from a newer Rushlight")
    return load(root)


def key_get(obj: Any, kp: KeyPath) -> Any:
    for key in kp:
        obj = key.get(obj)
    return obj


def keystr(kp: KeyPath) -> str:
    return "".join(map(str, kp))
