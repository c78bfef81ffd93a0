"""Node: one step of a graph. It knows the nodes that it reads, those that read it, and its neighbours in the order."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _general
from ._names import qualified_name
from .immutable_collections import immutable_dict, immutable_list
from .operator_schemas import ArgsKwargsPair, normalize_function, normalize_module

if TYPE_CHECKING:
    from .graph import Graph

__all__ = ["Node", "has_side_effect", "map_aggregate", "map_arg"]

Target = Callable[..., Any] | str
Argument = Any  # a Node, a constant, or a tuple, list, dict or slice of arguments
_F = TypeVar("_F", bound=Callable[..., Any])

_KINDS = ("placeholder", "get_attr", "call_function", "call_method", "call_module", "output")
_get_qualified_name = qualified_name
_side_effectful_functions: set[Callable[..., Any]] = {operator.setitem, setattr, _general._assert, _general._check}


def has_side_effect(fn: _F) -> _F:
    """Keeps calls of a function from being removed as dead code."""
    _side_effectful_functions.add(fn)
    return fn


def map_aggregate(a: Argument, fn: Callable[[Any], Any]) -> Argument:
    """The same tuples, lists, dicts and slices, with fn applied to everything else."""
    if isinstance(a, tuple):
        items = [map_aggregate(item, fn) for item in a]
        return type(a)(*items) if hasattr(a, "_fields") else tuple(items)
    if isinstance(a, list):
        return immutable_list([map_aggregate(item, fn) for item in a])
    if isinstance(a, dict):
        return immutable_dict({key: map_aggregate(item, fn) for key, item in a.items()})
    if isinstance(a, slice):
        return slice(*map_aggregate((a.start, a.stop, a.step), fn))
    return fn(a)


def map_arg(a: Argument, fn: Callable[[Node], Any]) -> Argument:
    """The same argument, with fn applied to each Node in it."""
    return map_aggregate(a, lambda leaf: fn(leaf) if isinstance(leaf, Node) else leaf)


def _format_arg(a: Argument) -> str:
    if isinstance(a, dict):
        return "{" + ", ".join(f"{key}: {_format_arg(item)}" for key, item in a.items()) + "}"
    if isinstance(a, (list, tuple)):
        items = ", ".join(map(_format_arg, a))
        return f"[{items}]" if isinstance(a, list) else f"({items}{',' * (len(a) == 1)})"
    return f"%{a}" if isinstance(a, Node) else str(a)


def _type_repr(kind: Any) -> str:
    return qualified_name(kind).removeprefix("builtins.") if isinstance(kind, type) else str(kind)


class Node:
    """`op` is the kind of step, and says what `target` is:

    placeholder    the name of an argument of the graph; args[0], if there is one, is its default
    get_attr       the path of a member of the module
    call_function  a callable
    call_method    the name of a method of args[0]
    call_module    the path of a submodule
    output         "output"; args[0] is what the graph returns
    """

    def __init__(
        self,
        graph: Graph,
        name: str,
        op: str,
        target: Any,
        args: tuple[Argument, ...],
        kwargs: dict[str, Argument],
        return_type: Any = None,
    ) -> None:
        if op not in (*_KINDS, "root"):
            raise ValueError(f"node {name}: {op!r} is not one of {', '.join(_KINDS)}")
        if not (callable(target) if op == "call_function" else isinstance(target, str)):
            wanted = "callable" if op == "call_function" else "a string"
            raise ValueError(f"node {name}: the target of {op} must be {wanted}, not {type(target).__name__}")
        self.graph, self.name, self.op, self.target, self.type = graph, name, op, target, return_type
        self.meta: dict[str, Any] = {}
        self.users: dict[Node, None] = {}  # these two are ordered sets
        self._input_nodes: dict[Node, None] = {}
        self._prev = self._next = self
        self._erased = False
        self._set_arguments(args, kwargs)

    # ---- Order

    @property
    def next(self) -> Node:
        """The node after this one."""
        return self._next

    @property
    def prev(self) -> Node:
        """The node before this one."""
        return self._prev

    def _unlink(self) -> None:
        """Its own links stay, so that a loop over the graph can go on from here."""
        self._prev._next, self._next._prev = self._next, self._prev
        self.graph._positions.clear()

    def prepend(self, x: Node) -> None:
        """Moves x to just before this node."""
        if x.graph is not self.graph:
            raise AssertionError(f"node {x} belongs to another graph than {self}")
        if x._erased or self._erased:
            raise RuntimeError(f"node {x if x._erased else self} has been erased, and has no place in the graph")
        if x is not self:
            x._unlink()
            x._prev, x._next = self._prev, self
            self._prev._next = x
            self._prev = x

    def append(self, x: Node) -> None:
        """Moves x to just after this node."""
        self._next.prepend(x)

    def __lt__(self, other: Node) -> bool:
        return self.graph._position(self) < self.graph._position(other)

    def __le__(self, other: Node) -> bool:
        return self.graph._position(self) <= self.graph._position(other)

    # ---- Arguments

    def _set_arguments(self, args: Any, kwargs: Any) -> None:
        inputs: dict[Node, None] = {}

        def note(node: Node) -> Node:
            inputs[node] = None
            return node

        self._args, self._kwargs = map_arg(tuple(args), note), map_arg(dict(kwargs), note)
        for node in self._input_nodes.keys() - inputs.keys():
            node.users.pop(self, None)
        for node in inputs:
            node.users[self] = None
        self._input_nodes = inputs

    @property
    def args(self) -> tuple[Argument, ...]:
        """The positional arguments. Assigning them keeps every node's `users` right."""
        return self._args

    @args.setter
    def args(self, args: tuple[Argument, ...]) -> None:
        self._set_arguments(args, self._kwargs)

    @property
    def kwargs(self) -> dict[str, Argument]:
        """The keyword arguments. Assigning them keeps every node's `users` right."""
        return self._kwargs

    @kwargs.setter
    def kwargs(self, kwargs: dict[str, Argument]) -> None:
        self._set_arguments(self._args, kwargs)

    @property
    def all_input_nodes(self) -> list[Node]:
        """The nodes among the arguments, each once."""
        return list(self._input_nodes)

    def update_arg(self, idx: int, arg: Argument) -> None:
        """Replaces one positional argument."""
        args = list(self.args)
        args[idx] = arg
        self.args = tuple(args)

    def insert_arg(self, idx: int, arg: Argument) -> None:
        """Adds a positional argument before the one at `idx`."""
        if not 0 <= idx <= len(self.args):
            raise AssertionError(f"insert_arg: node {self} has {len(self.args)} arguments, so no place {idx}")
        self.args = (*self.args[:idx], arg, *self.args[idx:])

    def update_kwarg(self, key: str, arg: Argument) -> None:
        """Sets one keyword argument."""
        self.kwargs = {**self.kwargs, key: arg}

    def replace_input_with(self, old_input: Node, new_input: Argument) -> None:
        """Makes this node read `new_input` wherever it read `old_input`."""
        self._set_arguments(*map_arg((self.args, self.kwargs), lambda node: new_input if node is old_input else node))

    def replace_all_uses_with(
        self, replace_with: Node, delete_user_cb: Callable[[Node], bool] | None = None, *, propagate_meta: bool = False
    ) -> list[Node]:
        """Changes the users for which delete_user_cb is true, or all of them, and returns those."""
        if propagate_meta:
            if replace_with.meta:
                raise AssertionError(
                    f"replace_all_uses_with: propagate_meta would overwrite the meta of {replace_with}"
                )
            replace_with.meta.update(self.meta)
        users = [user for user in self.users if delete_user_cb is None or delete_user_cb(user)]
        for user in users:
            user.replace_input_with(self, replace_with)
        return users

    # ---- The rest

    @property
    def stack_trace(self) -> str | None:
        """Where the traced code made this call, if the tracer recorded that."""
        return self.meta.get("stack_trace")

    @stack_trace.setter
    def stack_trace(self, trace: str | None) -> None:
        self.meta["stack_trace"] = trace

    def normalized_arguments(
        self, root: Any, arg_types: Any = None, kwarg_types: Any = None, normalize_to_only_use_kwargs: bool = False
    ) -> ArgsKwargsPair | None:
        """Its arguments with their defaults filled in by keyword; None unless it calls a function or a module."""
        if self.op == "call_module":
            return normalize_module(root, self.target, self.args, self.kwargs, normalize_to_only_use_kwargs)
        if self.op != "call_function":
            return None
        return normalize_function(
            self.target, self.args, self.kwargs, arg_types, kwarg_types, normalize_to_only_use_kwargs
        )

    def _rename(self, candidate: str) -> None:
        self.name = self.graph._graph_namespace.create_name(candidate)

    def is_impure(self, impure_random: bool = True) -> bool:
        """Whether it must stay though nothing reads it. Only an op with a schema is known to write its arguments."""
        if self.op == "call_module":
            module = self.graph.owning_module
            return module is not None and getattr(module.get_submodule(self.target), "_is_impure", False)
        if self.op != "call_function":
            return self.op in ("placeholder", "output")
        if schema := getattr(self.target, "_schema", None):
            is_random = any(str(tag).endswith("nondeterministic_seeded") for tag in getattr(self.target, "tags", ()))
            if schema.is_mutable or not schema.returns or (impure_random and is_random):
                return True
        return self.target in _side_effectful_functions

    @staticmethod
    def _pretty_print_target(target: Any) -> str:
        return target if isinstance(target, str) else qualified_name(target)

    def format_node(self) -> str:
        """The node as one line of text."""
        if self.op == "output":
            return f"return {self.args[0]}"
        kind = "" if self.type is None else f"{_type_repr(self.type)} "
        head = f"%{self.name} : {kind}[num_users={len(self.users)}] = "
        head += f"{self.op}[target={self._pretty_print_target(self.target)}]"
        if self.op == "placeholder":
            return f"{head}(default={self.args[0]})" if self.args else head
        if self.op == "get_attr":
            return head
        return f"{head}(args = {_format_arg(self.args)}, kwargs = {_format_arg(self.kwargs)})"

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a node is the node at the same place in the copy of its graph."""
        return _node_at, (self.graph, self.graph._position(self))


def _node_at(graph: Graph, position: int) -> Node:
    return list(graph.nodes)[position]
