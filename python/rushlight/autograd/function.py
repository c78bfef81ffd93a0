"""Custom functions. C sees only their tensors; this module puts the other arguments and results back among them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import _C, _tree
from .._C import Tensor
from ..func._vmap import RANDOMNESS
from ._generated_vmap import batched_methods

__all__ = ["Function", "FunctionCtx", "InplaceFunction", "once_differentiable"]

_Values = tuple[Any, ...]


def _tensor_flags(values: _Values) -> tuple[bool, ...]:
    return tuple([isinstance(value, Tensor) for value in values])


def _pick(values: Sequence[Any], flags: tuple[bool, ...]) -> list[Any]:
    if all(flags) and len(values) == len(flags):
        return list(values)
    return [value for value, flag in zip(values, flags, strict=True) if flag]


def _fill(flags: tuple[bool, ...], tensors: Sequence[Any], others: Sequence[Any]) -> _Values:
    if all(flags) and len(tensors) == len(flags):
        return tuple(tensors)
    remaining = iter(tensors)
    return tuple([next(remaining) if flag else other for flag, other in zip(flags, others, strict=True)])


class FunctionCtx:
    """What forward, or setup_context, leaves for backward and jvp. Any attribute may be set on it."""

    needs_input_grad: tuple[bool, ...] = ()
    _function: type[Function]
    _input_flags: tuple[bool, ...]
    _output_flags: tuple[bool, ...]
    _nested: int  # how many more tensors the inputs hold in containers
    _to_save: _Values = ()
    _to_save_for_forward: _Values = ()
    _dirty: _Values = ()
    _non_differentiable: _Values = ()
    _materialize = True
    _saved: _Values | None = None

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for backward's `saved_tensors`. A later write to one is then detected."""
        for i, tensor in enumerate(tensors):
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(f"save_for_backward can only save Tensors, but argument {i} is {type(tensor).__name__}")
        self._to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for jvp's `saved_tensors`."""
        self._to_save_for_forward = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declares the inputs that forward changed in place. It must also return them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declares the outputs that have no gradient, such as indices."""
        self._non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether backward gets zeros, which is the default, or None for an output that has no gradient."""
        self._materialize = value

    @property
    def saved_tensors(self) -> _Values:
        """What save_for_backward kept, or within jvp what save_for_forward did."""
        if self._saved is None:
            raise RuntimeError("saved_tensors can be read only in backward or jvp")
        return self._saved

    def _take_marks(self) -> list[_Values]:
        """The node keeps these from here on. On the ctx, an output would keep its own graph alive."""
        take = self.__dict__.pop
        return [
            take("_to_save", ()),
            take("_to_save_for_forward", ()),
            take("_dirty", ()),
            take("_non_differentiable", ()),
        ]

    def _run(
        self,
        rule: Callable[..., Any],
        saved: _Values,
        values: _Values,
        given: tuple[bool, ...],
        wanted: tuple[bool, ...],
    ) -> list[Any]:
        before, self._saved = self._saved, saved
        try:
            results = rule(self, *_fill(given, values, [None] * len(given)))
        finally:
            self._saved = before
        results = _tree.as_tuple(results)
        if all(wanted) and len(results) == len(wanted):
            return list(results)
        name = f"{self._function.__name__}.{rule.__name__}"
        if len(results) < len(wanted) or any(extra is not None for extra in results[len(wanted) :]):
            raise RuntimeError(f"{name} returned an incorrect number of gradients: {len(results)}, not {len(wanted)}")
        if any(result is not None and not flag for result, flag in zip(results, wanted, strict=False)):
            raise RuntimeError(f"{name} returned a gradient for a value that is not a Tensor; it must be None")
        return _pick(results[: len(wanted)], wanted)

    def _backward(self, saved: _Values, grads: _Values) -> list[Any]:
        function = self._function
        rule = function.vjp if function.backward is Function.backward else function.backward
        return self._run(rule, saved, grads, self._output_flags, self._input_flags) + [None] * self._nested

    def _jvp(self, saved: _Values, tangents: _Values) -> list[Any]:
        return self._run(self._function.jvp, saved, tangents, self._input_flags, self._output_flags)


class _VmapInfo(NamedTuple):
    batch_size: int
    randomness: str


class _Call:
    """One call of apply. Its methods are the callbacks of src/python/autograd/custom.c."""

    result: Any  # as forward, or the vmap rule, returned it

    def __init__(self, function: type[Function], args: _Values) -> None:
        self.function, self.args, self.flags = function, args, _tensor_flags(args)
        self.ctx: FunctionCtx | None = None
        self.tensors = _pick(args, self.flags)
        self.count = len(self.tensors)
        # A transform must also unwrap the tensors inside containers. They come last, and get no derivative.
        self.containers: dict[int, tuple[_tree.Structure, list[Any]]] = {}
        for position, arg in enumerate(args) if _C._in_transform() else ():
            leaves: list[Any] = []
            structure = None if self.flags[position] else _tree.flatten(arg, leaves)
            if structure and any(flags := _tensor_flags(tuple(leaves))):
                self.containers[position] = structure, leaves
                self.tensors += _pick(leaves, flags)

    def arranged(self, values: Sequence[Any], keeps_others: bool = True) -> _Values:
        """The arguments with these in place of their tensors, and the rest as it is, or as None."""
        args = _fill(self.flags, values, self.args if keeps_others else [None] * len(self.args))
        if not self.containers:
            return args
        rest, filled = iter(values[self.count :]), list(args)
        for position, (structure, leaves) in self.containers.items():
            items = [next(rest) if isinstance(x, Tensor) else x if keeps_others else None for x in leaves]
            filled[position] = _tree.unflatten(structure, items)
        return tuple(filled)

    def new_ctx(self, needs_grad: _Values) -> FunctionCtx:
        ctx = FunctionCtx()
        ctx._function, ctx._input_flags = self.function, self.flags
        ctx._nested = len(self.tensors) - self.count
        ctx.needs_input_grad = _fill(self.flags, needs_grad, [False] * len(self.flags))
        return ctx

    def keep(self, result: Any) -> list[Any]:
        self.result = result
        if isinstance(result, Tensor):
            return [result]
        return [value for value in _tree.as_tuple(result) if isinstance(value, Tensor)]

    def result_with(self, tensors: Sequence[Any]) -> Any:
        if isinstance(self.result, Tensor):
            return tensors[0]
        values = _tree.as_tuple(self.result)
        values = _fill(_tensor_flags(values), tensors, values)
        return values if isinstance(self.result, tuple) else values[0]

    def forward(self, tensors: _Values, needs_grad: _Values) -> list[Any]:
        args = self.arranged(tensors)
        if self.function.setup_context is not Function.setup_context:
            return self.keep(self.function.forward(*args))
        self.ctx = self.new_ctx(needs_grad)
        return self.keep(self.function.forward(self.ctx, *args))

    def setup(self, tensors: _Values, outputs: _Values, needs_grad: _Values) -> _Values:
        ctx = self.ctx or self.new_ctx(needs_grad)
        if not self.ctx:
            self.function.setup_context(ctx, self.arranged(tensors), self.result_with(outputs))
        ctx._output_flags = _tensor_flags(_tree.as_tuple(self.result))
        return ctx, *ctx._take_marks(), ctx._materialize, self.function.__name__

    def vmap(self, tensors: _Values, batched: _Values, size: int, randomness: int) -> list[Any]:
        args, info = self.arranged(tensors), _VmapInfo(size, RANDOMNESS[randomness])
        in_dims = self.arranged([0 if flag else None for flag in batched], keeps_others=False)
        if self.function.generate_vmap_rule:
            methods = batched_methods(self.function, info.randomness, in_dims, size)
            on_batches: Any = type(self.function.__name__, (methods, Function), {})
            return self.keep(on_batches.apply(*args))
        result, out_dims = self.function.vmap(info, in_dims, *args)
        flags = _tensor_flags(_tree.as_tuple(result))
        dims = _pick(out_dims if isinstance(out_dims, tuple) else [out_dims] * len(flags), flags)
        return [
            t.expand(size, *t.shape) if dim is None else t.movedim(dim, 0)
            for t, dim in zip(self.keep(result), dims, strict=True)
        ]


def _missing(kind: type[Exception], message: str, doc: str | None = None) -> Any:
    def rule(*args: Any, **kwargs: Any) -> Any:
        raise kind(message)

    rule.__doc__ = doc
    return staticmethod(rule)


class Function(FunctionCtx):
    """Derive from it with static methods forward and backward, and optionally setup_context, jvp and vmap."""

    generate_vmap_rule = False

    forward = _missing(
        NotImplementedError,
        "a Function must implement forward",
        "forward(ctx, *args) computes the outputs. With a setup_context it takes no ctx.",
    )
    setup_context = _missing(
        NotImplementedError,
        "this Function has no setup_context",
        "setup_context(ctx, inputs, output) saves what the other rules need. The transforms require it.",
    )
    backward = vjp = _missing(
        NotImplementedError,
        "a Function must implement backward to be differentiated",
        "backward(ctx, *grads) takes a gradient for each output, and gives one or None for each argument.",
    )
    jvp = _missing(
        NotImplementedError,
        "a Function must implement jvp to be used with forward mode",
        "jvp(ctx, *tangents) takes a tangent for each argument, and gives one for each output.",
    )
    vmap = _missing(
        RuntimeError,
        "a Function needs a vmap staticmethod, or generate_vmap_rule = True, to be vmapped",
        "vmap(info, in_dims, *args) gives the outputs for a whole batch, and their batch dimensions.",
    )

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Calls forward, and records the call so that autograd and the transforms use this class's rules."""
        if cls.setup_context is not Function.setup_context:
            if kwargs or getattr(cls.forward, "__defaults__", None):
                import inspect

                bound = inspect.signature(cls.forward).bind(*args, **kwargs)
                bound.apply_defaults()
                args, kwargs = bound.args, bound.kwargs
        elif _C._in_transform():
            raise RuntimeError(f"{cls.__name__} must have a setup_context staticmethod to be used inside a transform")
        if kwargs:
            raise TypeError(f"{cls.__name__}.apply() takes no keyword arguments, but got {list(kwargs)}")
        call = _Call(cls, args)
        return call.result_with(_C._apply(call, call.tensors))


BackwardCFunction = _ContextMethodMixin = FunctionCtx  # the ctx's other names, which annotations use


class InplaceFunction(Function):
    """An old base class. It adds nothing that `apply` uses."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace


class _Refuse(Function):
    """Passes its first `count` tensors on, and raises if a gradient comes back through them."""

    forward = staticmethod(lambda count, *tensors: tensors[:count])
    setup_context = staticmethod(lambda ctx, inputs, output: None)
    backward = _missing(RuntimeError, "trying to differentiate twice a function that is marked @once_differentiable")


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """For a backward that is not made of differentiable ops: differentiating its result raises."""

    @functools.wraps(fn)
    def backward(ctx: FunctionCtx, *grads: Any) -> Any:
        with _C.no_grad():
            results = _tree.as_tuple(fn(ctx, *grads))
        sources = [g for g in grads if isinstance(g, Tensor) and g.requires_grad]
        if not (sources and _C.is_grad_enabled()):
            return results
        flags = _tensor_flags(results)
        return _fill(flags, _Refuse.apply(sum(flags), *_pick(results, flags), *sources), results)

    return backward
