"""Ahead-of-time autograd for users' compilers: one gets the forward graph, and another the backward graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import _C
from .._C import Tensor
from ..autograd.function import Function
from ..func import functional_call
from ..nn import Module
from ..utils import _pytree
from . import config
from ._joint import CannotTrace, FlatFunction, Layout, autocast_off, storage_of, trace_joint
from .partitioners import default_partition, without_tangents

__all__ = ["aot_function", "aot_module", "aot_module_simplified", "make_boxed_compiler", "make_boxed_func"]

Compiler = Callable[[Any, list[Any]], Callable[..., Any]]

_MOST_SIGNATURES = 64  # of one function


def make_boxed_func(f: Callable[..., Any]) -> Callable[[list[Any]], Any]:
    """The same function, with its arguments in one list."""

    def boxed(args: list[Any]) -> Any:
        return f(*args)

    boxed._boxed_call = True  # type: ignore[attr-defined]
    return boxed


def make_boxed_compiler(compiler: Compiler) -> Compiler:
    """A compiler whose functions take their arguments in one list."""
    return functools.wraps(compiler)(lambda graph, inputs: make_boxed_func(compiler(graph, inputs)))


class _Settings(NamedTuple):
    forward: Compiler
    backward: Compiler
    inference: Compiler
    partition: Callable[..., Any]
    decompositions: Any


def _compile(compiler: Compiler, graph: Any, inputs: Sequence[Tensor]) -> Callable[[list[Any]], list[Any]]:
    """The compiler may try the graph out, so its draws are taken back."""
    stream = _C.default_generator.get_state()
    with _C.no_grad(), autocast_off():
        function = compiler(graph, [t.detach() for t in inputs])
    _C.default_generator.set_state(stream)
    boxed = function if getattr(function, "_boxed_call", False) else make_boxed_func(function)

    def run(args: list[Any]) -> list[Any]:
        with _C.no_grad(), autocast_off():
            results = boxed(args)
        return [results] if isinstance(results, Tensor) else list(results)

    return run


def _laid_out(t: Tensor, layout: Layout) -> Tensor:
    return t if t.stride() == layout.strides else _copy_as(t, layout)


def _copy_as(t: Tensor, layout: Layout) -> Tensor:
    """Along a dimension of stride 0, one element is copied."""
    repeats = tuple(slice(1 if step == 0 else None) for step in layout.strides)
    return _C.empty_strided(t[repeats].shape, layout.strides, dtype=t.dtype).copy_(t[repeats]).expand(layout.shape)


class _Refusal(Function):
    """Its results are its inputs after the first, and can't be differentiated."""

    @staticmethod
    def forward(ctx: Any, anchor: Tensor, *grads: Any) -> Any:
        return tuple(grad if grad is None else grad.detach() for grad in grads)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError("aot_autograd does not support double backward; compile's built-in back end does")


class CompiledFunction(Function):
    """Its last result is an anchor, by which a second derivative finds its way here and is refused."""

    @staticmethod
    def forward(ctx: Any, compiled: _Compiled, *inputs: Tensor) -> Any:
        joint, values = compiled.joint, compiled.forward(list(inputs))
        results, anchor = [t.detach() for t in values[: joint.n_results]], _C.empty(0)
        ctx.compiled = compiled
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(anchor, *values[joint.n_results :])
        ctx.mark_non_differentiable(*(t for i, t in enumerate(results) if i not in joint.tangents))
        return *results, anchor

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        anchor, *saved = ctx.saved_tensors
        found = ctx.compiled.backward(saved, grads)
        if _C.is_grad_enabled():
            found = _Refusal.apply(anchor + sum(grad.sum().real for grad in grads if grad is not None), *found)
        return None, *found


class _Compiled:
    """A function's graphs for inputs of one signature. The backward one is compiled when it is first needed."""

    def __init__(self, function: FlatFunction, inputs: Sequence[Tensor], settings: _Settings) -> None:
        self.joint = joint = trace_joint(function, inputs, settings.decompositions)
        self.counts_offsets = any("as_strided" in str(node.target) for node in joint.module.graph.nodes)
        self._settings = settings
        self._backwards: dict[tuple[bool, ...], Callable[[list[Any]], list[Any]]] = {}  # by the absent tangents
        graph = joint.module
        if joint.tangents:
            graph, self._backward_graph = settings.partition(graph, joint.inputs, num_fwd_outputs=joint.n_results)
        self.forward = _compile(settings.forward if joint.tangents else settings.inference, graph, inputs)

    def backward(self, saved: list[Tensor], grads: Sequence[Tensor | None]) -> list[Any]:
        inputs, absent = saved, tuple(grads[i] is None for i in self.joint.tangents)
        with _C.no_grad():
            for (i, layout), like in zip(self.joint.tangents.items(), self.joint.inputs[1], strict=True):
                grad = grads[i]
                inputs.append(_laid_out(_C.zeros(layout.shape, dtype=like.dtype) if grad is None else grad, layout))
        if absent not in self._backwards:
            graph = without_tangents(self._backward_graph, absent)
            self._backwards[absent] = _compile(self._settings.backward, graph, inputs)
        return self._backwards[absent](inputs)

    def can_take(self, inputs: Sequence[Tensor]) -> bool:
        """The graph would not see a write to one input in another."""
        storages = [storage_of(t) for t in inputs] if self.joint.written else []
        return all(storages.count(storages[i]) == 1 for i in self.joint.written)

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        joint = self.joint
        with _C.set_grad_enabled(bool(joint.tangents) or _C.is_grad_enabled()):
            # What the graph saves must outlast the writes, and its raw offsets count from the start of the memory.
            given = [
                _copy_as(t, Layout.of(t))
                if (joint.tangents and i in joint.written) or (self.counts_offsets and t.storage_offset())
                else t
                for i, t in enumerate(inputs)
            ]
            results = list(CompiledFunction.apply(self, *given)[:-1]) if joint.tangents else self.forward(given)
            for i, value in zip(joint.written, results[len(results) - len(joint.written) :], strict=True):
                with _C.set_grad_enabled(value.requires_grad):
                    inputs[i].copy_(value)
            for i, layout in joint.root_layouts.items():
                results[i] = _laid_out(results[i], layout)
            outputs = []
            for source in joint.sources:
                t = (inputs if source.is_input else results)[source.position]
                t = t.detach() if source.is_detached else t
                if source.window:
                    t = t.as_strided(*source.window[0], t.storage_offset() + source.window[1])
                outputs.append(t)
            return outputs


def _signature_of(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return leaf.shape, leaf.stride(), leaf.dtype, leaf.requires_grad
    if type(leaf).__hash__ is None:
        raise TypeError(f"aot_function: an argument must be a tensor or hashable, not {type(leaf).__name__}")
    return type(leaf), repr(leaf) if isinstance(leaf, (float, complex)) else leaf


def _with_tensors(leaves: list[Any], tensors: Sequence[Tensor]) -> list[Any]:
    rest = iter(tensors)
    return [next(rest) if isinstance(leaf, Tensor) or leaf is Tensor else leaf for leaf in leaves]


class _AheadOfTime:
    """Traces the function again for each new signature. A call that no graph can do runs the function itself."""

    def __init__(self, function: Callable[..., Any], settings: _Settings) -> None:
        self._function, self._settings = function, settings
        self._known: dict[Any, tuple[_Compiled | None, list[Any]]] = {}  # with the result's other leaves and structure

    def prepare(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[_Compiled | None, list[Any], list[Tensor]]:
        leaves, structure = _pytree.tree_flatten((tuple(args), kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        modes = _C.is_grad_enabled(), _C._get_autocast(), config.guess_tangent_strides_as_outputs
        key = repr(structure), *modes, *map(_signature_of, leaves)
        if key not in self._known:
            form: list[Any] = []

            def flat(inputs: Sequence[Tensor]) -> list[Tensor]:
                own_args, own_kwargs = structure.unflatten(_with_tensors(leaves, inputs))
                results, result_structure = _pytree.tree_flatten(self._function(*own_args, **own_kwargs))
                form[:] = [Tensor if isinstance(leaf, Tensor) else leaf for leaf in results], result_structure
                return [leaf for leaf in results if isinstance(leaf, Tensor)]

            if len(self._known) == _MOST_SIGNATURES:
                del self._known[next(iter(self._known))]
            try:
                self._known[key] = _Compiled(flat, tensors, self._settings), form
            except CannotTrace:
                self._known[key] = None, form
        return *self._known[key], tensors

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        compiled, (leaves, structure), tensors = self.prepare(args, kwargs)
        if compiled is None or not compiled.can_take(tensors):
            return self._function(*args, **kwargs)
        return structure.unflatten(_with_tensors(leaves, compiled(tensors)))


def aot_function(
    fn: Callable[..., Any],
    fw_compiler: Compiler,
    bw_compiler: Compiler | None = None,
    partition_fn: Callable[..., Any] = default_partition,
    decompositions: Any = None,
    *,
    inference_compiler: Compiler | None = None,
    keep_inference_input_mutations: bool = False,
    dynamic: bool = False,
) -> Any:
    """`fn`, run by what the compilers make of its graphs of ATen calls. Each gets a GraphModule and example inputs.

    The other compilers default to `fw_compiler`. A graph is for one set of sizes, and never writes its inputs, so
    `dynamic` and `keep_inference_input_mutations`, which permit otherwise, change nothing.
    """
    table = decompositions() if callable(decompositions) else decompositions
    backward, inference = (fw_compiler if given is None else given for given in (bw_compiler, inference_compiler))
    settings = _Settings(fw_compiler, backward, inference, partition_fn, table)
    return functools.update_wrapper(_AheadOfTime(fn, settings), fn, updated=())


class _AheadOfTimeModule(Module):
    def __init__(self, mod: Module, *args: Any, **kwargs: Any) -> None:
        def call(state: dict[str, Tensor], modes: tuple[bool, ...], /, *inputs: Any, **named: Any) -> Any:
            return functional_call(mod, state, inputs, named)

        super().__init__()
        self.orig_module = mod
        self._compiled = aot_function(call, *args, **kwargs)

    def _leading_arguments(self) -> tuple[Any, ...]:
        """The module's tensors, and its flags, which only choose among graphs."""
        mod = self.orig_module
        return dict((*mod.named_parameters(), *mod.named_buffers())), tuple(each.training for each in mod.modules())

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*self._leading_arguments(), *args, **kwargs)


def aot_module(mod: Module, *args: Any, **kwargs: Any) -> Any:
    """aot_function for a module, whose parameters and buffers become the first inputs of the graphs."""
    return _AheadOfTimeModule(mod, *args, **kwargs)


def aot_module_simplified(mod: Module, args: Sequence[Any], *compilers: Any, **kwargs: Any) -> Callable[..., Any]:
    """For a back end: aot_module as a function, whose forward graph is compiled now, for `args`."""
    module = _AheadOfTimeModule(mod, *compilers, **kwargs)
    module._compiled.prepare((*module._leading_arguments(), *args), {})
    return module.forward
