"""make_fx: runs a function once, and records the ATen calls that reach the bottom as a graph.

It sits beneath autograd and the transforms, so the graph holds what they do: backward passes, and batched calls.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ... import _C, random
from ..._aten import dispatch
from ..._aten.overloads import aten
from ..._C import Size, Tensor
from ..._ops import Tag
from ..._subclasses.fake_tensor import FakeTensor, FakeTensorMode, maybe_get_fake_mode
from ...nn import Module, Parameter
from ...utils import _pytree as pytree
from ...utils._mode_utils import no_dispatch
from ...utils._python_dispatch import TorchDispatchMode
from .._codegen import _PyTreeCodeGen, _PyTreeInfo
from ..graph import Graph
from ..graph_module import GraphModule
from ..node import Node
from ..passes.shape_prop import _extract_tensor_metadata

__all__ = ["ProxyTorchDispatchMode", "disable_proxy_modes_tracing", "get_proxy_mode", "make_fx"]


@dataclass
class _Storage:
    """The nodes for the tensors on one storage. Autograd makes aliases unseen, and those are known by their layout."""

    kept: list[Tensor]  # so that neither the storage's address nor a tensor's id is used again
    by_id: dict[tuple[int, Any], Node] = field(default_factory=dict)
    by_layout: dict[Any, Node] = field(default_factory=dict)
    is_constant: bool = False  # it is from outside the function
    varies: bool = True  # its values may differ when the graph is run
    stand_in: Callable[[Tensor], Tensor | None] | None = None  # see _redirect


def _describe_draw(func: Any, args: Any, kwargs: Any) -> Any:
    """A checkpoint rewinds the generator to draw its dropout again. A graph can't, so it must reuse the first draw.

    Gives None for any call but a draw from the default generator that depends on no tensor's values.
    """
    if Tag.nondeterministic_seeded not in func.tags or func.namespace != "aten" or kwargs.get("generator"):
        return None
    if func._schema.is_mutable or not (func is aten.bernoulli.p or func._opname.startswith("rand")):
        return None
    with no_dispatch():
        state = _C._to_bytes(_C.default_generator.get_state())
    return state, repr((func, dispatch.map_tensors(lambda t: (t.shape, t.stride(), t.dtype), (args, kwargs))))


def _advance_if_fake(drawn: Tensor) -> None:
    """So that the generator's state tells two draws apart."""
    if isinstance(drawn, FakeTensor) or drawn.is_meta:
        with no_dispatch():
            _C.rand((), device="cpu")


class ProxyTorchDispatchMode(TorchDispatchMode):
    """Adds a node to `graph` for each call. `root` gets the tensors that are neither inputs nor results."""

    _hides_values = True

    def __init__(self, decompositions: Mapping[Any, Callable[..., Any]], fake_mode: FakeTensorMode, strict: bool):
        self.graph = Graph()
        self.root = Module()
        self.decomposition_table = decompositions
        self._fake_mode = fake_mode
        self._refuses_reads = strict
        self._storages: dict[int, _Storage] = {}
        self._draws: dict[tuple[bytes, str], Node] = {}  # by the generator's state before each, and the call

    @classmethod
    def is_infra_mode(cls) -> bool:
        return True

    # ---- Tensors and their nodes

    def _storage_of(self, t: Tensor) -> _Storage:
        key = _C._describe_layout(t)[0]
        return self._storages.get(key) or self._storages.setdefault(key, _Storage([_C._unseen_alias(t)]))

    def _example(self, t: Tensor) -> Tensor:
        """A fake tensor with the layout that `t` has now."""
        if isinstance(t, FakeTensor):
            return _C._unseen_alias(t)
        storage = self._storage_of(t)
        owner = next((n.meta["val"] for n in storage.by_layout.values()), None)
        return FakeTensor(self._fake_mode, t, t.device, _owner=owner)

    def _track(self, value: Any, node: Node, varies: bool = True, is_write: bool = False) -> None:
        node.meta["val"] = dispatch.map_tensors(self._example, value)
        if isinstance(value, (tuple, list)):
            for i, item in enumerate(value):
                if item is not None:
                    self._track(item, self.graph.call_function(operator.getitem, (node, i)), varies, is_write)
        elif isinstance(value, Tensor):
            node.meta["tensor_meta"] = _extract_tensor_metadata(value)
            storage, layout = self._storage_of(value), _C._describe_layout(value)[1]
            storage.varies = varies or (storage.varies and bool(storage.by_layout))
            storage.kept.append(value)
            storage.by_id[id(value), layout] = node
            if is_write or layout not in storage.by_layout:
                storage.by_layout[layout] = node

    def _redirect(self, storage: int, stand_in: Callable[[Tensor], Tensor | None], is_written: bool) -> None:
        """For functionalize: the storage has been viewed or written unseen, and other tensors stand for its own."""
        if known := self._storages.get(storage):
            known.stand_in = stand_in
            if is_written:
                known.by_id.clear()
                known.by_layout.clear()

    def _node_of(self, t: Tensor) -> Node:
        storage, layout = self._storage_of(t), _C._describe_layout(t)[1]
        if node := storage.by_id.get((id(t), layout)) or storage.by_layout.get(layout):
            return node
        if storage.stand_in:
            with self:
                other = _C._beneath_autograd(functools.partial(storage.stand_in, t))
            if other is not None:
                return self._node_of(other)
        alike = [n for n in storage.by_layout.values() if n.meta["val"].dtype is t.dtype]
        if alike and not storage.is_constant:
            window = alike[0], list(t.shape), list(t.stride()), t.storage_offset()
            node = self.graph.call_function(aten.as_strided.default, window)
        elif storage.stand_in or (storage.by_layout and not storage.is_constant):
            raise RuntimeError(f"make_fx: a tensor of shape {list(t.shape)} was made from another's memory, by no op")
        else:
            storage.is_constant = True
            node = self._constant(t)
        self._track(t, node)
        return node

    def _constant(self, t: Tensor) -> Node:
        is_parameter = isinstance(t, Parameter)
        members = self.root._parameters if is_parameter else self.root._buffers
        name = f"_{'param' if is_parameter else 'tensor'}_constant{len(members)}"
        members[name] = t  # type: ignore[assignment]
        return self.graph.get_attr(name)

    def _copy_of_draw(self, draw: Node) -> Node:
        """It is taken at once, since the program may go on to write to what was drawn."""
        with self.graph.inserting_after(draw):
            return self.graph.call_function(aten.clone.default, (draw,))

    # ---- Calls

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if rule := self.decomposition_table.get(func):
            with self:
                result = rule(*args, **kwargs)
            if result is not NotImplemented:
                return result
        tensors = list(dispatch.tensors_in((*args, *kwargs.values())))
        if func is aten.lift_fresh.default:  # each run gets a copy, which it may write
            func = aten.lift_fresh_copy.default
            self._node_of(args[0])
            self._storage_of(args[0]).varies = False
        known = [self._storages.get(_C._describe_layout(t)[0]) for t in tensors]
        if Tag.data_dependent_output in func.tags:
            if self._refuses_reads and any(s and s.varies and not s.is_constant for s in known):
                raise RuntimeError(
                    f"make_fx: {func} reads the value of a traced tensor, which the graph could not follow; use "
                    "torch.where in the place of a branch, or else torch.export with torch.cond"
                )
            return func(*args, **kwargs)
        varies = Tag.nondeterministic_seeded in func.tags or any(s is None or s.varies for s in known)
        node_args, node_kwargs = dispatch.map_tensors(self._node_of, (args, kwargs))
        draw = _describe_draw(func, args, kwargs)
        result = func(*args, **kwargs)
        if draw in self._draws:
            node = self._copy_of_draw(self._draws[draw])
        else:
            node = self.graph.create_node("call_function", func, node_args, node_kwargs, func.overloadpacket.__name__)
        if draw:
            self._draws.setdefault(draw, node)
            _advance_if_fake(result)
        self._track(result, node, varies, is_write=func._schema.is_mutable)
        if varies and func._schema.is_mutable:
            for t in tensors:
                self._storage_of(t).varies = True
        return result


def get_proxy_mode() -> ProxyTorchDispatchMode | None:
    """The mode of the make_fx that is running, if any."""
    return next((mode for mode in reversed(dispatch.modes()) if isinstance(mode, ProxyTorchDispatchMode)), None)


def disable_proxy_modes_tracing() -> contextlib.AbstractContextManager[Any]:
    """Within the block, make_fx records nothing."""
    return dispatch.only_modes([mode for mode in dispatch.modes() if not isinstance(mode, ProxyTorchDispatchMode)])


def _argument_names(f: Callable[..., Any], count: int) -> list[str]:
    code = getattr(inspect.unwrap(f), "__code__", None)
    if code and code.co_argcount == count and "self" not in code.co_varnames[:count]:
        return list(code.co_varnames[:count])
    return [f"arg{i}" for i in range(count)]


def _told_apart(leaves: list[Any]) -> list[Any]:
    """An input that shows just what an earlier one shows is copied, so that the graph has a use for both."""
    seen = set()
    inputs = []
    for leaf in leaves:
        if isinstance(leaf, Tensor) and _C._describe_layout(leaf) in seen:
            leaf = leaf.detach().clone().requires_grad_(leaf.requires_grad)
        if isinstance(leaf, Tensor):
            seen.add(_C._describe_layout(leaf))
        inputs.append(leaf)
    return inputs


class _Signature:
    """The containers around a function's arguments, and how a graph of their leaves is called as the function is."""

    def __init__(self, f: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.f = f
        self.names = _argument_names(f, len(args))
        self.owners = [name for name, arg in zip(self.names, args, strict=True) for _ in pytree.tree_leaves(arg)]
        self.leaves, self.in_spec = pytree.tree_flatten(args)

    def call(self, leaves: list[Any]) -> list[Any]:
        result = self.f(*pytree.tree_unflatten(leaves, self.in_spec))
        result = pytree.tree_map_only(Size, tuple, result)  # whose sizes may be symbols
        results, self.out_spec = pytree.tree_flatten(result)
        self.is_plain = _is_plain(result) and all(child.is_leaf() for child in self.in_spec.children())
        return results

    def placeholders(self, graph: Graph) -> list[Node]:
        return [graph.placeholder(f"{name}_{self.owners[: i + 1].count(name)}") for i, name in enumerate(self.owners)]

    def finish(self, root: Module, graph: Graph, results: Sequence[Any]) -> GraphModule:
        if self.is_plain:
            graph.output(pytree.tree_unflatten(results, self.out_spec))
        else:
            graph.set_codegen(_PyTreeCodeGen(_PyTreeInfo(self.names, self.in_spec, self.out_spec)))
            graph.output(list(results))
        return GraphModule(root, graph, getattr(self.f, "__name__", type(self.f).__name__))


def _trace(signature: _Signature, leaves: list[Any], mode: ProxyTorchDispatchMode) -> GraphModule:
    leaves = _told_apart(leaves)
    for leaf, node in zip(leaves, signature.placeholders(mode.graph), strict=True):
        if isinstance(leaf, Tensor):
            mode._track(leaf, node)
    with mode:
        results = signature.call(leaves)
    return signature.finish(mode.root, mode.graph, [mode._node_of(t) if isinstance(t, Tensor) else t for t in results])


def _trace_for_any_sizes(signature: _Signature, decompositions: Mapping[Any, Callable[..., Any]]) -> GraphModule:
    places = [i for i, leaf in enumerate(signature.leaves) if isinstance(leaf, Tensor)]

    def of_tensors(*tensors: Tensor) -> list[Any]:
        given = dict(zip(places, tensors, strict=True))
        return signature.call([given.get(i, leaf) for i, leaf in enumerate(signature.leaves)])

    by_export = importlib.import_module("rushlight.export._any_sizes")  # which is built on this package
    module = signature.f if isinstance(signature.f, Module) else None
    flat = by_export.trace_for_any_sizes(of_tensors, module, [signature.leaves[i] for i in places], decompositions)
    graph = Graph()
    placeholders = signature.placeholders(graph)
    inputs = dict(zip(flat.graph.find_nodes(op="placeholder"), (placeholders[i] for i in places), strict=True))
    for old, new in inputs.items():
        new.meta = dict(old.meta)
    return signature.finish(flat, graph, graph.graph_copy(flat.graph, inputs))


def _is_plain(value: Any) -> bool:
    """Whether generated code can spell its containers."""
    if type(value) in (tuple, list, dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return pytree.tree_structure(value).is_leaf()


def make_fx(
    f: Callable[..., Any],
    decomposition_table: Mapping[Any, Callable[..., Any]] | None = None,
    tracing_mode: str = "real",
    _allow_non_fake_inputs: bool = False,
    *,
    _error_on_data_dependent_ops: bool = True,
) -> Callable[..., GraphModule]:
    """A function that takes example arguments for `f`, and returns a GraphModule of the ATen calls that `f` makes.

    With `tracing_mode="real"` it runs on the examples, and with "fake" on fakes of them; the graph is for their sizes.
    With "symbolic" it is for any sizes. An overload in `decomposition_table` is replaced by the calls of its function.
    """
    if tracing_mode not in ("real", "fake", "symbolic"):
        raise ValueError(f"make_fx: tracing_mode must be 'real', 'fake' or 'symbolic', not {tracing_mode!r}")

    def trace(*args: Any) -> GraphModule:
        signature = _Signature(f, args)
        if tracing_mode == "symbolic":
            return _trace_for_any_sizes(signature, decomposition_table or {})
        modes = [*map(maybe_get_fake_mode, signature.leaves), *dispatch.modes()]
        fake_mode = next((mode for mode in modes if isinstance(mode, FakeTensorMode)), None)
        fake_mode = fake_mode or FakeTensorMode(allow_non_fake_inputs=_allow_non_fake_inputs)
        mode = ProxyTorchDispatchMode(decomposition_table or {}, fake_mode, _error_on_data_dependent_ops)
        if tracing_mode == "real":
            # Fake draws advance the generator only to be told apart.
            with random.fork_rng(enabled=any(isinstance(leaf, FakeTensor) for leaf in signature.leaves)):
                return _trace(signature, signature.leaves, mode)
        with random.fork_rng(), fake_mode:
            return _trace(signature, dispatch.map_tensors(fake_mode.from_tensor, signature.leaves), mode)

    return trace
