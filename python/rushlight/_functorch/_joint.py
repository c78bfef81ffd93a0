"""A function's forward and backward passes as one graph of ATen calls, which writes nothing and returns no aliases.

A first run on fake tensors finds which inputs the function writes, and which results share memory. The graph returns
the new values of those inputs, and one tensor for each piece of memory. Its caller does the writes and makes the views.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .. import _C, _values
from .._aten.overloads import aten
from .._C import Tensor
from .._subclasses.fake_tensor import FakeTensorMode
from ..autograd.graph import saved_tensors_hooks
from ..func import functionalize
from ..fx import GraphModule
from ..fx.experimental.proxy_tensor import make_fx
from . import config

FlatFunction = Callable[[Sequence[Tensor]], list[Tensor]]


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, t: Tensor) -> Layout:
        return cls(tuple(t.shape), t.stride())


class Source(NamedTuple):
    """Where one of the function's results comes from."""

    is_input: bool
    position: int  # among the inputs, or the graph's results
    window: tuple[Layout, int] | None  # with its offset from there; None for the tensor itself
    is_detached: bool


class Joint(NamedTuple):
    module: GraphModule
    inputs: tuple[list[Tensor], list[Tensor]]  # fake primals and tangents
    n_results: int  # which are the roots of the function's results, and then the new values of the written inputs
    written: list[int]
    tangents: dict[int, Layout]  # by result
    root_layouts: dict[int, Layout]  # of the results that views are made from
    sources: list[Source]


class CannotTrace(Exception):
    """The function changes an input's layout, which no graph of values can say."""


@contextlib.contextmanager
def autocast_off() -> Iterator[None]:
    """A graph has its casts in it."""
    before = _C._get_autocast()
    _C._set_autocast(None)
    try:
        yield
    finally:
        _C._set_autocast(before)


def storage_of(t: Tensor) -> int:
    return _C._describe_layout(t)[0]


def _base_of(t: Tensor) -> Tensor:
    return t if t._base is None else t._base


def _fake(t: Tensor, *, is_leaf: bool) -> Tensor:
    """Under a FakeTensorMode: a tensor with t's layout at the start of its memory."""
    if is_leaf or not t.requires_grad:
        return _C.empty_strided(t.shape, t.stride(), dtype=t.dtype, requires_grad=t.requires_grad)
    span = 1 + sum((size - 1) * step for size, step in zip(t.shape, t.stride(), strict=True) if size)
    with _C.enable_grad():
        return _C.empty(span, dtype=t.dtype, requires_grad=True).clone().as_strided(t.shape, t.stride())


def _find_sources(inputs: Sequence[Tensor], results: list[Tensor]) -> tuple[list[Tensor], list[Source]]:
    """The tensors that a graph must return, and how to get each result from those or from the inputs."""
    roots: list[Tensor] = []
    sources = []
    for result in results:
        kin = [t for t in (*inputs, *results) if storage_of(t) == storage_of(result) and t.dtype is result.dtype]
        root = result
        if len(kin) > 1 and not (result.is_conj() or result.is_neg()):
            is_of_input = any(kin[0] is t for t in inputs)
            root = kin[0] if is_of_input else max(map(_base_of, kin), key=lambda t: t.requires_grad)
            if root.dtype is not result.dtype or result.requires_grad > root.requires_grad:
                root = result
        is_input = any(root is t for t in inputs)
        if not is_input and all(root is not t for t in roots):
            roots.append(root)
        position = next(i for i, t in enumerate(inputs if is_input else roots) if t is root)
        window = None if root is result else (Layout.of(result), result.storage_offset() - root.storage_offset())
        sources.append(Source(is_input, position, window, result.requires_grad < root.requires_grad))
    return roots, sources


def _tangent_for(result: Tensor) -> Tensor:
    like = _values.preserve_format if config.guess_tangent_strides_as_outputs else _values.contiguous_format
    return _C.empty_like(result, memory_format=like)


def _return_writes(module: GraphModule, place: int) -> list[int]:
    """Turns each write to an input into a result, from that place on. Returns the inputs' positions."""
    graph = module.graph
    inputs, output = graph.find_nodes(op="placeholder"), graph.output_node()
    writes = [n for n in graph.find_nodes(op="call_function", target=aten.copy_.default) if n.args[0] in inputs]
    if any(user is not output for write in writes for user in write.users):
        return []
    positions, values = [inputs.index(write.args[0]) for write in writes], [write.args[1] for write in writes]
    for write in writes:
        write.replace_all_uses_with(write.args[1])
        graph.erase_node(write)
    output.args = ([*output.args[0][:place], *values, *output.args[0][place:]],)
    return positions


def trace_joint(function: FlatFunction, inputs: Sequence[Tensor], decompositions: Any) -> Joint:
    hooks = saved_tensors_hooks(lambda t: t, lambda t: t) if _C._saved_hooks() else contextlib.nullcontext()
    with hooks, FakeTensorMode(allow_non_fake_inputs=True):  # the user's hooks are for real tensors
        fakes = [_fake(t, is_leaf=t.is_leaf) for t in inputs]
        histories = [_base_of(t).grad_fn for t in fakes]
        roots, sources = _find_sources(fakes, function(fakes))
        if any(Layout.of(fake) != Layout.of(t) for fake, t in zip(fakes, inputs, strict=True)):
            raise CannotTrace
        # A write that autograd records is made on a copy, so that the new value has a gradient of its own.
        recorded = [i for i, t in enumerate(fakes) if _base_of(t).grad_fn is not histories[i]]
        results = [*roots, *(fakes[i] for i in recorded)]
        tangents = {i: _tangent_for(t) for i, t in enumerate(results) if t.requires_grad}
        primals = [_fake(t, is_leaf=True) for t in inputs]

        def joint(*tensors: Tensor) -> list[Tensor | None]:
            given = tensors[: len(inputs)]
            own = [t.clone() if i in recorded else t for i, t in enumerate(given)]
            made = [*_find_sources(own, function(own))[0], *(own[i] for i in recorded)]
            wanted = [t for t in given if t.requires_grad]
            if not tangents or not wanted:
                return [*made, *[None] * len(given) * bool(tangents)]
            with autocast_off():
                found = iter(_C._grad([made[i] for i in tangents], wanted, tensors[len(inputs) :], allow_unused=True))
            return [*made, *(next(found) if t.requires_grad else None for t in given)]

        module = make_fx(functionalize(joint), decompositions)(*primals, *tangents.values())
    for i, node in enumerate(module.graph.find_nodes(op="placeholder")):
        node._rename(f"primals_{i + 1}" if i < len(inputs) else f"tangents_{i + 1 - len(inputs)}")
        node.target = node.name
    unrecorded = _return_writes(module, len(results))
    module.graph.eliminate_dead_code()
    module.recompile()
    if tangents and any(t.requires_grad for t in (*module.parameters(), *module.buffers())):
        raise RuntimeError("aot_function: a tensor that requires grad must be an argument, to get its gradient")
    return Joint(
        module=module,
        inputs=(primals, list(tangents.values())),
        n_results=len(results) + len(unrecorded),
        written=recorded + unrecorded,
        tangents={i: Layout.of(t) for i, t in tangents.items()},
        root_layouts={s.position: Layout.of(roots[s.position]) for s in sources if s.window and not s.is_input},
        sources=sources,
    )
