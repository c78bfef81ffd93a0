"""Registering an operator's rules by dispatch key: Library, and the functions of torch.library that take an op."""

from __future__ import annotations

import contextlib
import functools
import re
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .. import _ops, _values
from .operators import DISPATCH_KEYS, Function, Operator, Rule, Undo, operator_named

# Keys that no call on the CPU has.
_OTHER_BACKENDS = "CUDA|HIP|XLA|MPS|IPU|XPU|HPU|VE|Lazy|MTIA|MAIA|PrivateUse[123]|Vulkan|Metal|FPGA"
_UNREACHED = re.compile(
    rf"(Autograd|Autocast|Quantized|Sparse|SparseCsr|NestedTensor)?({_OTHER_BACKENDS})"
    r"|Autocast|Autograd(Meta|Other|NestedTensor)|(Quantized|NestedTensor)(CPU|Meta)|MkldnnCPU"
    r"|CompositeImplicitAutogradNestedTensor"
)


def fallthrough_kernel() -> None:
    """Given as a kernel, it means that the key has none."""
    raise NotImplementedError("fallthrough_kernel is a marker, and is not to be called")


def key_name(key: Any) -> str:
    return key if isinstance(key, str) else key.name


def keys_for(device_types: str | Sequence[str] | None) -> list[str]:
    """Device types as dispatch keys, which may be among them."""
    if device_types is None or isinstance(device_types, str):
        device_types = [device_types or "default"]
    by_device = {name.lower(): name for name in ["CPU", "Meta", *_OTHER_BACKENDS.split("|")]}
    by_device |= {"default": "CompositeExplicitAutograd", "privateuseone": "PrivateUse1"}
    return [by_device.get(name, name) for name in device_types]


def name_of(op: Any) -> str:
    """Of a name, an overload, a packet with one overload, or what custom_op returns."""
    op = getattr(op, "_opoverload", op)
    if isinstance(op, _ops.OpOverloadPacket):
        if len(op.overloads()) != 1:
            raise RuntimeError(f"{op} has several overloads, so one must be named")
        op = op.op_overloads()[0]
    if not isinstance(op, (str, _ops.OpOverload)):
        raise ValueError(f"expected an operator or its name, not {type(op).__name__}")
    return op if isinstance(op, str) else op.name()


_definers: weakref.WeakValueDictionary[str, Library] = weakref.WeakValueDictionary()


class Library:
    """Defines the operators of a namespace, or gives them kernels.

    `kind` is "DEF" for a namespace's one library, "FRAGMENT" to add to any, or "IMPL" for kernels only.
    """

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "FRAGMENT", "IMPL"):
            raise ValueError(f"Library: the kind must be 'DEF', 'FRAGMENT' or 'IMPL', not {kind!r}")
        if kind == "DEF" and _definers.setdefault(ns, self) is not self:
            raise RuntimeError(f"Library: only one of kind 'DEF' can have the namespace {ns}; use 'FRAGMENT'")
        self.ns = ns
        self.kind = kind
        self.dispatch_key = dispatch_key
        self._undo: list[Undo] = []

    def __repr__(self) -> str:
        return f"Library(kind={self.kind}, ns={self.ns}, dispatch_key={self.dispatch_key})>"

    def _qualified(self, op: Any) -> str:
        name = name_of(op)
        return name if "::" in name else f"{self.ns}::{name}"

    def define(self, schema: str, alias_analysis: str = "", *, tags: _ops.Tag | Iterable[_ops.Tag] = ()) -> str:
        """Defines the operator of a schema such as `scale(Tensor x, float by) -> Tensor`, and returns its name."""
        if self.kind == "IMPL":
            raise RuntimeError("Library: one of kind 'IMPL' can't define an operator")
        if alias_analysis not in ("", "FROM_SCHEMA", "CONSERVATIVE"):
            raise RuntimeError(f"Library: {alias_analysis!r} is not a kind of alias analysis")
        name, parenthesis, rest = schema.partition("(")
        operator = operator_named(self._qualified(name.strip()))
        if operator.definer() is not None:
            raise RuntimeError(f"the operator {operator.name} is already defined; an overload needs a name of its own")
        if hasattr(operator, "overload"):  # by a library that is gone
            operator.forget_rules()
        operator.is_strict = False
        self._undo.append(operator.define(parenthesis + rest, [tags] if isinstance(tags, _ops.Tag) else tags))
        operator.definer = weakref.ref(self)
        return operator.overload._opname

    def impl(
        self,
        op_name: Any,
        fn: Function,
        dispatch_key: Any = "",
        *,
        with_keyset: bool = False,
        allow_override: bool = True,
    ) -> None:
        """Makes `fn` the operator's kernel for a dispatch key, such as "CPU" or "CompositeImplicitAutograd"."""
        key = key_name(dispatch_key or self.dispatch_key or "CompositeImplicitAutograd")
        rule = Rule(fn)
        if fn is fallthrough_kernel or _UNREACHED.fullmatch(key):
            return
        if key not in DISPATCH_KEYS:
            raise NotImplementedError(f"{key!r} is not a dispatch key that Rushlight has: {sorted(DISPATCH_KEYS)}")
        if with_keyset:
            raise NotImplementedError("Library.impl: there are no sets of dispatch keys to give a kernel")
        self._register(op_name, key, rule, allow_override)

    def fallback(self, fn: Function, dispatch_key: Any = "", *, with_keyset: bool = False) -> None:
        """A kernel for every operator, which only other devices' keys can have."""
        key = key_name(dispatch_key or self.dispatch_key)
        if fn is not fallthrough_kernel and not _UNREACHED.fullmatch(key):
            raise NotImplementedError(f"Library.fallback: use a TorchDispatchMode to take every call of {key!r}")

    def _register(self, op: Any, key: Any, rule: Any, allow_override: bool = True) -> None:
        operator = operator_named(self._qualified(op))
        if not allow_override and operator.find(key):
            raise RuntimeError(f"{operator.name} already has a rule for {key}")
        self._undo.append(operator.register(key, rule))

    def _register_fake(self, op_name: Any, fn: Function, _stacklevel: int = 1, *, allow_override: bool = True) -> None:
        self._register(op_name, "fake", Rule(fn), allow_override)

    def _destroy(self) -> None:
        """Takes back all that it has defined and registered."""
        while self._undo:
            self._undo.pop()()
        if _definers.get(self.ns) is self:
            del _definers[self.ns]


@contextlib.contextmanager
def _scoped_library(ns: str, kind: str, dispatch_key: str = "") -> Iterator[Library]:
    library = Library(ns, kind, dispatch_key)
    try:
        yield library
    finally:
        library._destroy()


@functools.cache
def _lasting_library(namespace: str) -> Library:
    return Library(namespace, "FRAGMENT")


def _library_for(op: Any, lib: Library | None) -> Library:
    name = name_of(op)
    if lib is None and name.count("::") != 1:
        raise ValueError(f"an operator's name must be 'namespace::name', not {name!r}")
    return lib or _lasting_library(name.partition("::")[0])


def _now_or_as_decorator(register: Function, function: Function | None) -> Any:
    def decorator(function: Function) -> Function:
        register(function)
        return function

    return decorator if function is None else decorator(function)


def define(qualname: str | Library, schema: str, *, lib: Library | None = None, tags: Any = ()) -> Any:
    """Defines `namespace::name` with a schema such as `(Tensor x) -> Tensor`.

    Given a Library and a whole schema, it returns a decorator for the operator's implementation.
    """
    if isinstance(qualname, Library):
        return _now_or_as_decorator(lambda fn: qualname.impl(qualname.define(schema, tags=tags), fn), None)
    if not schema.lstrip().startswith("("):
        raise ValueError(f"define: the schema must start at its arguments, as in '(Tensor x) -> Tensor': {schema!r}")
    _library_for(qualname, lib).define(qualname + schema.lstrip(), tags=tags)
    return None


def register_kernel(
    op: Any, device_types: str | Sequence[str] | None, func: Function | None = None, /, *, lib: Library | None = None
) -> Any:
    """Gives the operator a kernel for some device types, or for all with None. It can be a decorator."""

    def register(function: Function) -> None:
        for key in keys_for(device_types):
            _library_for(op, lib).impl(op, function, key)

    return _now_or_as_decorator(register, func)


def impl(qualname: Any, types: Any = "", func: Any = None, *, lib: Library | None = None, **older: str) -> Any:
    """Gives the operator a kernel for device types such as "cpu" and "default", or for a dispatch key.

    In its older form, `impl(library, name, dispatch_key)`, it is always a decorator.
    """
    if isinstance(qualname, Library):
        name, key = older.pop("name", types), older.pop("dispatch_key", func or "")
        found = _now_or_as_decorator(lambda fn: qualname.impl(name, fn, key), None)
    else:
        found = register_kernel(qualname, types, func, lib=lib)
    if older:
        raise TypeError(f"impl() got unexpected keyword arguments {list(older)}")
    return found


def register_fake(
    op: Any,
    func: Function | None = None,
    /,
    *,
    lib: Library | None = None,
    _stacklevel: int = 1,
    allow_override: bool = True,
) -> Any:
    """Gives the operator a function that finds its results' shapes and dtypes from meta tensors."""
    library = _library_for(op, lib)
    return _now_or_as_decorator(lambda fn: library._register_fake(op, fn, allow_override=allow_override), func)


def impl_abstract(qualname: Any, func: Function | None = None, *, lib: Library | None = None) -> Any:
    """The older name of `register_fake`."""
    return register_fake(qualname, func, lib=lib)


def _refuse_keyword_tensors(operator: Operator, rule: str) -> None:
    keywords = operator.parameters[operator.overload._schema.positional :] if hasattr(operator, "overload") else []
    if any(slot.type == "Tensor" for slot in keywords):
        raise NotImplementedError(f"{rule}: {operator.name} takes a tensor that is keyword-only")


def register_autograd(
    op: Any, backward: Function, /, *, setup_context: Function | None = None, lib: Library | None = None
) -> None:
    """Gives the operator a derivative.

    `setup_context(ctx, inputs, output)` runs after a call that is recorded, and also gets `keyword_only_inputs` if the
    operator has any. `backward(ctx, *grads)` returns a gradient, or None, for each of `inputs`.
    """
    library = _library_for(op, lib)
    _refuse_keyword_tensors(operator_named(library._qualified(op)), "register_autograd")
    library._register(op, "autograd", (Rule(backward).function, setup_context))


def register_vmap(op: Any, func: Function | None = None, /, *, lib: Library | None = None) -> Any:
    """Gives the operator a rule `func(info, in_dims, *args, **kwargs)` that returns its results and their batch
    dimensions. Without one, vmap calls the operator on each sample."""
    library = _library_for(op, lib)
    _refuse_keyword_tensors(operator_named(library._qualified(op)), "register_vmap")
    return _now_or_as_decorator(lambda fn: library._register(op, "vmap", Rule(fn, leading=2)), func)


def register_autocast(op: Any, device_type: str, cast_inputs: _values.dtype, /, *, lib: Library | None = None) -> None:
    """Under autocast the operator's floating-point tensors get this dtype, and its kernel runs without autocast."""
    if device_type not in ("cpu", "cuda"):
        raise ValueError(f"register_autocast: the device type must be 'cpu' or 'cuda', not {device_type!r}")
    if device_type == "cpu":
        _library_for(op, lib)._register(op, "autocast", cast_inputs)


def register_torch_dispatch(
    op: Any, torch_dispatch_class: type, func: Function | None = None, /, *, lib: Library | None = None
) -> Any:
    """Has `func(mode_or_class, op, types, args, kwargs)` take the operator in place of that class's
    `__torch_dispatch__`."""
    library = _library_for(op, lib)
    return _now_or_as_decorator(lambda fn: library._register(op, torch_dispatch_class, fn, allow_override=False), func)


class _Kernel:
    def __init__(self, operator: Operator, rule: Rule) -> None:
        self.op_handle = operator.overload
        self._operator = operator
        self._rule = rule

    def call_boxed(self, keyset: object, *args: Any, **kwargs: Any) -> Any:
        return self._operator.apply(self._rule, self.op_handle._schema.bind(args, kwargs))


def get_kernel(op: Any, dispatch_key: Any) -> _Kernel:
    """The custom op's present kernel for a key. Its `call_boxed(keyset, *args)` still works once it is replaced."""
    operator, key = operator_named(name_of(op)), key_name(dispatch_key)
    rule = operator.find(key, "CompositeExplicitAutograd", "CompositeImplicitAutograd")
    if rule is None or not hasattr(operator, "overload"):
        raise RuntimeError(f"{operator.name} has no kernel for {key}")
    return _Kernel(operator, rule)
