"""Operators defined in Python. Each is a custom function, called as torch.ops.NAMESPACE.NAME."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from . import _C, _tree
from ._C import Tensor
from ._ops import find_namespace
from .autograd import Function
from .autograd.graph import increment_version

__all__ = [
    "CustomOpDef",
    "Library",
    "custom_op",
    "define",
    "impl",
    "register_autograd",
    "register_fake",
    "register_kernel",
    "register_vmap",
]

_Function = Callable[..., Any]
_CPU_KEYS = ("", "default", "cpu", "CPU", "CompositeExplicitAutograd")
_ops: dict[str, CustomOpDef] = {}  # by "namespace::name"


def _flatten(values: Any) -> tuple[list[Any], _tree.Structure]:
    """Opens only the lists that hold tensors."""

    def is_leaf(value: Any) -> bool:
        is_list = isinstance(value, (tuple, list))
        return not (is_list and (value is values or any(isinstance(item, Tensor) for item in value)))

    leaves: list[Any] = []
    return leaves, _tree.flatten(values, leaves, is_leaf)


class _Call:
    def __init__(self, op: CustomOpDef, inputs: _tree.Structure, kwargs: dict[str, Any]) -> None:
        self.op, self.inputs, self.kwargs = op, inputs, kwargs
        self.outputs: _tree.Structure = None


class _Apply(Function):
    """Its arguments are a _Call and the leaves of the operator's."""

    @staticmethod
    def forward(call: _Call, *leaves: Any) -> Any:
        is_meta = any(isinstance(leaf, Tensor) and leaf.is_meta for leaf in leaves)
        kernel = call.op._rule("fake" if is_meta else "kernel")
        results, call.outputs = _flatten(kernel(*_tree.unflatten(call.inputs, leaves), **call.kwargs))
        return tuple(results)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        call = ctx._call = inputs[0]
        wanted, ctx.needs_input_grad = ctx.needs_input_grad, _tree.unflatten(call.inputs, ctx.needs_input_grad[1:])
        if any(wanted) and (setup := call.op._rules.get("setup_context")):
            extra = {"keyword_only_inputs": call.kwargs} if call.kwargs else {}
            args, result = _tree.unflatten(call.inputs, inputs[1:]), _tree.unflatten(call.outputs, output)
            setup(ctx=ctx, inputs=args, output=result, **extra)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        call = ctx._call
        shaped = _tree.unflatten(call.outputs, grads)
        given = call.op._rule("autograd")(ctx, *(shaped if isinstance(shaped, tuple) else (shaped,)))
        flat: list[Any] = [None]
        if not _tree.spread(given if isinstance(given, tuple) else (given,), call.inputs, flat):
            raise RuntimeError(f"{call.op._qualname}: its backward must give one gradient for each input")
        return tuple(flat)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], call: _Call, *leaves: Any) -> Any:
        if "vmap" in call.op._rules:
            dims, args = (_tree.unflatten(call.inputs, values) for values in (in_dims[1:], leaves))
            result, result_dims = call.op._rules["vmap"](info, dims, *args, **call.kwargs)
            results, call.outputs = _flatten(result)
            out_dims: list[Any] = []
            _tree.spread(result_dims, call.outputs, out_dims)
            return tuple(results), tuple(out_dims)
        pairs = list(zip(leaves, in_dims[1:], strict=True))
        samples = ([t if dim is None else t.select(dim, i) for t, dim in pairs] for i in range(info.batch_size))
        return tuple(map(_C.stack, zip(*(_Apply.apply(call, *sample) for sample in samples), strict=True))), 0


class CustomOpDef:
    def __init__(self, qualname: str) -> None:
        self._qualname, self.__name__ = qualname, qualname.partition("::")[2]
        self._rules: dict[str, _Function] = {}
        self._signature: inspect.Signature | None = None
        self._mutated: dict[int, str] = {}  # the positions and names of the arguments that it writes

    @property
    def default(self) -> CustomOpDef:
        return self

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._qualname})>"

    def _rule(self, kind: str) -> _Function:
        if kind not in self._rules:
            raise RuntimeError(f"{self._qualname}: nothing has been given to register_{kind}")
        return self._rules[kind]

    def _register(self, kind: str | None, function: _Function | None) -> Any:
        """Directly, or as a decorator. What is for another device has no kind, and is never needed."""
        if function is None:
            return functools.partial(self._register, kind)
        if kind:
            self._rules[kind] = function
        if kind in ("kernel", "composition"):
            setattr(find_namespace(self._qualname.partition("::")[0]), self.__name__, self)
        return function

    def register_kernel(self, device_types: str | Sequence[str] | None, fn: _Function | None = None, /) -> Any:
        keys = [device_types or ""] if device_types is None or isinstance(device_types, str) else device_types
        kinds = {**dict.fromkeys(_CPU_KEYS, "kernel"), "CompositeImplicitAutograd": "composition", "Meta": "fake"}
        if any(key in ("Autograd", "AutogradCPU") for key in keys):
            return self._register("composition", fn)
        return self._register(next((kinds[key] for key in keys if key in kinds), None), fn)

    def register_fake(self, fn: _Function, /) -> _Function:
        """It runs in the kernel's place on meta tensors."""
        return self._register("fake", fn)

    def register_autograd(self, backward: _Function, /, *, setup_context: _Function | None = None) -> None:
        self._rules["autograd"] = backward
        self._rules.update({"setup_context": setup_context} if setup_context else {})

    def register_vmap(self, func: _Function | None = None) -> Any:
        """Without one, vmap calls the operator on each sample."""
        return self._register("vmap", func)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if "composition" in self._rules:
            return self._rules["composition"](*args, **kwargs)
        if self._signature:
            bound = self._signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        leaves, structure = _flatten(args)
        call = _Call(self, structure, kwargs)
        for position, name in self._mutated.items():
            written = _flatten([args[position] if position < len(args) else kwargs.get(name)])[0]
            increment_version(t for t in written if isinstance(t, Tensor))
        results = _Apply.apply(call, *leaves)
        return _tree.unflatten(call.outputs, results)


def _find(op: str | CustomOpDef) -> CustomOpDef:
    """Rules may come before the operator's definition, which may be in a library that can't be loaded."""
    if isinstance(op, CustomOpDef):
        return op
    if op.count("::") != 1:
        raise ValueError(f"an operator's name must be 'namespace::name', not {op!r}")
    return _ops.setdefault(op, CustomOpDef(op))


def _mutated_in(schema: str) -> dict[int, str]:
    """A schema marks an argument that is written with an exclamation mark: `Tensor(a!) out`."""
    inside = schema.partition("(")[2].partition("->")[0].rpartition(")")[0]
    arguments = [part for part in re.sub(r"=\s*\[.*?\]", "", inside).split(",") if part.strip() != "*"]
    return {i: part.partition("=")[0].split()[-1] for i, part in enumerate(arguments) if "!" in part}


def custom_op(
    name: str,
    fn: _Function | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: str | Sequence[str] | None = None,
    schema: str | None = None,
) -> Any:
    """A call counts as a write to each argument that `mutates_args` names, or to all if that is "unknown"."""
    if fn is None:
        return functools.partial(custom_op, name, mutates_args=mutates_args, device_types=device_types, schema=schema)
    signature = inspect.signature(fn)
    mutated = set(signature.parameters if mutates_args == "unknown" else mutates_args)
    if unknown := sorted(mutated.difference(signature.parameters)):
        raise ValueError(f"custom_op: mutates_args names {unknown}, which {name} does not take")
    op = _ops[name] = CustomOpDef(_find(name)._qualname)
    op._signature = signature
    op._mutated = {i: argument for i, argument in enumerate(signature.parameters) if argument in mutated}
    op._mutated |= _mutated_in(schema or "")
    op.register_kernel(device_types, fn)
    return op


def define(qualname: str, schema: str, *, lib: Library | None = None) -> None:
    _find(qualname)._mutated = _mutated_in(schema)


def register_kernel(
    op: str | CustomOpDef, device_types: Any, func: _Function | None = None, /, *, lib: Any = None
) -> Any:
    return _find(op).register_kernel(device_types, func)


def impl(qualname: str | Library, types: Any, func: Any = None, *, lib: Library | None = None) -> Any:
    if isinstance(qualname, Library):  # the older form: impl(library, name, dispatch_key)
        return register_kernel(qualname._qualify(types), func)
    return register_kernel(qualname, types, func)


def register_fake(op: str | CustomOpDef, func: _Function | None = None, /, *, lib: Library | None = None) -> Any:
    return _find(op)._register("fake", func)


def register_autograd(
    op: str | CustomOpDef, backward: _Function, /, *, setup_context: _Function | None = None, lib: Library | None = None
) -> None:
    _find(op).register_autograd(backward, setup_context=setup_context)


def register_vmap(op: str | CustomOpDef, func: _Function | None = None, /, *, lib: Library | None = None) -> Any:
    return _find(op).register_vmap(func)


class Library:
    """The older way to define the operators of a namespace."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if ns == "aten":
            raise NotImplementedError("Library: Rushlight's own ops can't be replaced")
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key

    def _qualify(self, name: Any) -> Any:
        return f"{self.ns}::{name}" if isinstance(name, str) and "::" not in name else name

    def define(self, schema: str) -> str:
        name = self._qualify(schema.partition("(")[0].strip())
        define(name, schema)
        return _find(name).__name__

    def impl(self, op_name: str | CustomOpDef, fn: _Function, dispatch_key: str = "") -> None:
        register_kernel(self._qualify(op_name), dispatch_key or self.dispatch_key, fn)
