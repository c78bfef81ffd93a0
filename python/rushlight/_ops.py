"""The objects under torch.ops. In `torch.ops.aten.add.Tensor`, `aten` is a namespace, `add` a packet of overloads,
and `Tensor` one overload, which has a schema."""

from __future__ import annotations

import enum
import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from . import _C
from ._loading import lacking
from ._schemas import FunctionSchema, parse_schema

Tag = enum.Enum(
    "Tag",
    """core cudagraph_unsafe data_dependent_output dynamic_output_shape flexible_layout generated inplace inplace_view
    maybe_aliasing_or_mutating needs_contiguous_strides needs_exact_strides needs_fixed_stride_order
    nondeterministic_bitwise nondeterministic_seeded out out_variant pointwise pt2_compliant_tag reduction view_copy""",
    module="rushlight._ops",
)
Tag.__doc__ = "A fact about an operator, for its `tags`."


class OperatorBase:
    """What can be the target of a node in a graph of operators."""

    __name__: str


class HigherOrderOperator(OperatorBase):
    """An operator that takes functions, such as torch.ops.higher_order.cond."""


class OpOverload(OperatorBase):
    """One operator with one schema. Its implementation gets the arguments as `FunctionSchema.spell` gives them."""

    def __init__(self, schema: FunctionSchema | str, implementation: Callable[..., Any], tags: Iterable[Tag] = ()):
        self._schema = parse_schema(schema) if isinstance(schema, str) else schema
        self._implementation = implementation
        self._dispatch_rule: Callable[[type], Any] = lambda kind: None  # see library.register_torch_dispatch
        self.tags = list(tags)
        self.namespace, _, self._opname = self._schema.name.rpartition("::")
        self._overloadname = self._schema.overload_name or "default"
        self.__name__ = f"{self._opname}.{self._overloadname}"
        self.__qualname__ = self._name = self.name()
        self.__module__ = f"torch._ops.{self.namespace}"
        aliases = [argument.alias_info for argument in self._schema.arguments if argument.alias_info]
        self.is_view = bool(aliases) and not self._schema.is_mutable

    @property
    def overloadpacket(self) -> OpOverloadPacket:
        """The operator's overloads together."""
        return find_namespace(self.namespace)._packet(self._opname)

    _overloadpacket = overloadpacket

    def name(self) -> str:
        """Such as `aten::add.Tensor`."""
        return f"{self._schema.name}.{self._schema.overload_name}".rstrip(".")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _C._is_overridden(*args, *kwargs.values()):
            return _C._handle_torch_function(self, (*args, *kwargs.values()), args, kwargs)
        return self._run(self._schema.bind(args, kwargs))

    def _run_call(self, values: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """For a call of its packet, which has checked the arguments and found these values."""
        return self._run(values)

    def _run(self, values: list[Any]) -> Any:
        """With a checked value for each argument. The calls that it makes are not for __torch_function__ to see."""
        args, kwargs = self._schema.spell(values)
        if _C._is_exporting():
            from ._capture.named import record

            return record(self, args, kwargs, self._run_unseen)
        return _C._disabled_torch_function_impl(self._implementation, (), args, kwargs)

    def _run_unseen(self, /, *args: Any, **kwargs: Any) -> Any:
        return _C._disabled_torch_function_impl(self._implementation, (), args, kwargs)

    def __repr__(self) -> str:
        return f"<OpOverload(op='{self.namespace}.{self._opname}', overload='{self._overloadname}')>"

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.overloadpacket, self._overloadname)


class OpOverloadPacket:
    """An operator's overloads, as its attributes. Calling it calls the first that the arguments fit."""

    def __init__(self, namespace: str, name: str) -> None:
        self._namespace = namespace
        self._overloads: dict[str, OpOverload] = {}
        self.__name__ = name
        self.__qualname__ = self._qualified_op_name = f"{namespace}::{name}"
        self.__module__ = f"torch._ops.{namespace}"

    def overloads(self) -> list[str]:
        """Their names."""
        return list(self._overloads)

    def op_overloads(self) -> list[OpOverload]:
        """The overloads themselves."""
        return list(self._overloads.values())

    def __iter__(self) -> Iterator[str]:
        return iter(self._overloads)

    def __getattr__(self, name: str) -> OpOverload:
        if name.startswith("__"):
            raise AttributeError(name)
        raise AttributeError(f"the operator {self} has no overload called {name!r}, only {self.overloads()}")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _C._is_overridden(*args, *kwargs.values()):
            return _C._handle_torch_function(self, (*args, *kwargs.values()), args, kwargs)
        overload, values = self._resolve(args, kwargs)
        return overload._run_call(values, args, kwargs)

    def _resolve(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[OpOverload, list[Any]]:
        reasons = []
        for overload in self._overloads.values():
            values = overload._schema.match(args, kwargs)
            if not isinstance(values, str):
                return overload, values
            reasons.append((overload._schema, values))
        lines = "".join(f"\n  {schema} {reason}" for schema, reason in reasons)
        raise RuntimeError(f"{self._qualified_op_name}() has no overload for these arguments:{lines}")

    def __repr__(self) -> str:
        return f"<OpOverloadPacket(op='{self}')>"

    def __str__(self) -> str:
        return f"{self._namespace}.{self.__name__}"

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (find_namespace(self._namespace), self.__name__)


# The modules whose import fills a namespace, or gives it a `_source`.
_BUILT_IN = {
    "aten": "rushlight._aten.overloads",
    "prim": "rushlight._aten.overloads",
    "rushlight": "rushlight._aten.overloads",
    "higher_order": "rushlight._higher_order_ops.operators",
    "torchvision": "rushlight._torchvision",
}


class _OpNamespace:
    """The operators of one library, as its attributes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.__name__ = f"torch.ops.{name}"
        self._packets: dict[str, OpOverloadPacket] = {}
        # For a namespace that is made as it is used: the names, and what registers the overloads of one.
        self._source: tuple[Iterable[str], Callable[[str], None]] = ((), lambda name: None)

    def _packet(self, name: str) -> OpOverloadPacket:
        return self._packets.get(name) or self._packets.setdefault(name, OpOverloadPacket(self.name, name))

    def _load(self) -> None:
        if self.name in _BUILT_IN:
            importlib.import_module(_BUILT_IN[self.name])

    def __getattr__(self, name: str) -> Any:
        self._load()
        if name not in vars(self) and name in self._source[0]:
            self._source[1](name)
        if name not in vars(self):
            raise lacking(f"{self.__name__}.{name}")
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        self._load()
        defined = (name for name, value in vars(self).items() if isinstance(value, (OpOverloadPacket, OperatorBase)))
        return iter(sorted({*self._source[0], *defined}))

    def __dir__(self) -> list[str]:
        return list(self)

    def __repr__(self) -> str:
        return f"<namespace '{self.__name__}'>"

    def __reduce__(self) -> tuple[Any, ...]:
        return find_namespace, (self.name,)


_namespaces: dict[str, _OpNamespace] = {}


def find_namespace(name: str) -> _OpNamespace:
    """torch.ops.NAME, which exists once it is asked for."""
    return _namespaces.get(name) or _namespaces.setdefault(name, _OpNamespace(name))


def register(overload: OpOverload) -> OpOverload:
    """Puts it under torch.ops, in the place of any other of its name."""
    packet = overload.overloadpacket
    packet._overloads[overload._overloadname] = overload
    setattr(packet, overload._overloadname, overload)
    setattr(find_namespace(overload.namespace), overload._opname, packet)
    return overload


def unregister(overload: OpOverload) -> None:
    """Takes it out again, unless another has replaced it."""
    packet = overload.overloadpacket
    if packet._overloads.get(overload._overloadname) is not overload:
        return
    del packet._overloads[overload._overloadname]
    delattr(packet, overload._overloadname)
    if not packet._overloads:
        delattr(find_namespace(overload.namespace), overload._opname)


def find(name: str) -> OpOverload | None:
    """The overload called `namespace::name` or `namespace::name.overload`."""
    namespace, _, rest = name.partition("::")
    operator, _, overload = rest.partition(".")
    packet = getattr(find_namespace(namespace), operator, None)
    return packet._overloads.get(overload or "default") if isinstance(packet, OpOverloadPacket) else None
