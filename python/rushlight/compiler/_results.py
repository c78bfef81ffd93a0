"""A call's result, as the new tensors that a replay makes and what it puts them back into."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from .. import _C, _tree
from .._C import Size, Tensor
from .._values import dtype
from ._arguments import hides_state
from ._lines import is_ours
from ._reach import SCALARS, Obstacle, Reach, is_native

HAS_A_GRAPH = "it returns a tensor that requires grad, and can still be differentiated"

_VALUES = SCALARS | {Size, _C.device, dtype}


class _Place(int):
    """Among a result's leaves, the position of a new tensor."""


class _Passed(int):
    """Likewise, the position of a container among the arguments."""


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


def _is_only_attributes(kind: type) -> bool:
    """Whether an instance is no more than its `__dict__`, as a dataclass's is.

    One of ours may not be new, though no guard has it: C holds some, such as a tensor's `layout`.
    """
    return (
        not is_ours(kind.__module__)
        and {object, SimpleNamespace}.issuperset(filter(is_native, kind.__mro__))
        and not any(vars(base).get("__slots__") or "__del__" in vars(base) for base in kind.__mro__)
        and kind.__dictoffset__ != 0
    )


class Recipe:
    """How to make a result again, from a replay's new tensors and the containers among its arguments."""

    def __init__(self, structure: Any, leaves: list[Any], kind: type | None = None) -> None:
        self.structure, self.leaves = structure, leaves
        self.kind = kind  # of the object whose attributes these are, if any
        self.is_one_tensor = structure is None and type(leaves[0]) is _Place
        self.needs_containers: bool = any(
            type(leaf) is _Passed or (type(leaf) is Recipe and leaf.needs_containers) for leaf in leaves
        )

    def make(self, tensors: Sequence[Tensor], containers: Sequence[Any]) -> Any:
        leaves = self.leaves.copy()
        for i, leaf in enumerate(leaves):
            if type(leaf) is _Place:
                leaves[i] = tensors[leaf]
            elif type(leaf) is _Passed:
                leaves[i] = containers[leaf]
            elif type(leaf) is Recipe:
                leaves[i] = leaf.make(tensors, containers)
        made = _tree.unflatten(self.structure, leaves) if self.structure else leaves[0]
        if self.kind is None:
            return made
        native: Any = SimpleNamespace if issubclass(self.kind, SimpleNamespace) else object
        instance = native.__new__(self.kind)
        object.__getattribute__(instance, "__dict__").update(made)
        return instance


class _Splitter:
    def __init__(self, reach: Reach, arguments: tuple[Tensor, ...], containers: Sequence[Any]) -> None:
        self.tensors: list[Tensor] = []
        self._reach, self._arguments = reach, arguments
        self._containers = list(map(id, containers))
        self._places: dict[int, int] = {}
        self._objects: set[int] = set()

    def split(self, result: Any, kind: type | None = None) -> Recipe:
        leaves: list[Any] = []
        structure = _tree.flatten(result, leaves, self._is_leaf)
        for container, keys in branches(structure):
            if keys and container not in _tree.NODES and not all(map(self._is_constant, keys)):
                raise Obstacle("it returns a dict with a new object as a key")
        return Recipe(structure, [self._stand_in(leaf) for leaf in leaves], kind)

    def _is_constant(self, key: Any) -> bool:
        return _is_plain(key) or id(key) in self._reach.guarded

    def _is_leaf(self, part: Any) -> bool:
        is_from_outside = id(part) in self._reach.guarded or id(part) in self._containers
        if is_from_outside or hides_state(part):
            return is_from_outside or not _is_rebuilt_whole(part)
        return isinstance(part, (tuple, OrderedDict)) and bool(getattr(part, "__dict__", None))  # as a state dict has

    def _stand_in(self, leaf: Any) -> Any:
        if id(leaf) in self._containers:
            if self._containers.count(id(leaf)) > 1 or id(leaf) in self._reach.guarded:
                raise Obstacle(f"it returns a {type(leaf).__name__} among its arguments that it can reach in two ways")
            return _Passed(self._containers.index(id(leaf)))
        if type(leaf) in _VALUES or id(leaf) in self._reach.guarded:
            return leaf
        return self._place_of(leaf) if type(leaf) is Tensor and not vars(leaf) else self._split_object(leaf)

    def _place_of(self, t: Tensor) -> _Place:
        if needs_its_graph(t):
            raise Obstacle(HAS_A_GRAPH)
        base = t._base
        if base is not None and (id(base) in self._reach.guarded or any(base is each for each in self._arguments)):
            raise Obstacle("it returns a view of a tensor from outside")
        if self._places.setdefault(id(t), len(self.tensors)) == len(self.tensors):
            self.tensors.append(t)
        return _Place(self._places[id(t)])

    def _split_object(self, value: Any) -> Recipe:
        kind = type(value)
        # A copy of a batch has attributes that no key has. A class that is not guarded was made in the call.
        is_known = not self._reach.reading.copies and id(kind) in self._reach.guarded
        if not is_known or not _is_only_attributes(kind) or id(value) in self._objects:
            raise Obstacle(f"it returns a new {kind.__name__}")
        self._objects.add(id(value))
        return self.split(dict(object.__getattribute__(value, "__dict__")), kind)


def split_result(
    result: Any, reach: Reach, arguments: tuple[Tensor, ...], containers: Sequence[Any]
) -> tuple[list[Tensor], Recipe]:
    """Its new tensors, and how to make it from those. What is guarded stays itself."""
    splitter = _Splitter(reach, arguments, containers)
    try:
        return splitter.tensors, splitter.split(result)
    except RecursionError:
        raise Obstacle("it returns containers that are nested too deeply") from None
