"""custom_op: an operator from a function with type annotations."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .. import _ops, _values
from . import registering
from .infer_schema import infer_schema
from .operators import Function, operator_named

device_types_t = str | Sequence[str] | None


class EffectType(enum.Enum):
    """What an operator does besides giving results."""

    ORDERED = "Ordered"


class CustomOpDef:
    """What `custom_op` returns. Calling it calls the operator, and its methods register the operator's rules."""

    def __init__(
        self, namespace: str, name: str, schema: str, fn: Function, tags: _ops.Tag | Iterable[_ops.Tag] | None = None
    ) -> None:
        self._namespace = namespace
        self._name = self.__name__ = name
        self._qualname = f"{namespace}::{name}"
        self._schema = schema
        self._init_fn = fn
        self._operator = operator_named(self._qualname)
        if hasattr(self._operator, "overload"):  # as when a notebook's cell runs again
            self._operator.forget_rules()
        self._operator.is_strict = True
        given = [tags] if isinstance(tags, _ops.Tag) else tags or ()
        self._operator.define(schema, [_ops.Tag["pt2_compliant_tag"], *given])
        self._opoverload = self._operator.overload

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._qualname})>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._opoverload(*args, **kwargs)

    def register_kernel(self, device_types: device_types_t, fn: Function | None = None, /) -> Any:
        """See `torch.library.register_kernel`."""
        return registering.register_kernel(self, device_types, fn)

    def register_fake(self, fn: Function, /) -> Function:
        """See `torch.library.register_fake`."""
        return registering.register_fake(self, fn)

    def register_autograd(self, backward: Function, /, *, setup_context: Function | None = None) -> None:
        """See `torch.library.register_autograd`."""
        registering.register_autograd(self, backward, setup_context=setup_context)

    def register_vmap(self, func: Function | None = None) -> Any:
        """See `torch.library.register_vmap`."""
        return registering.register_vmap(self, func)

    def register_autocast(self, device_type: str, cast_inputs: _values.dtype) -> None:
        """See `torch.library.register_autocast`."""
        registering.register_autocast(self, device_type, cast_inputs)

    def register_torch_dispatch(self, torch_dispatch_class: type, fn: Function | None = None, /) -> Any:
        """See `torch.library.register_torch_dispatch`."""
        return registering.register_torch_dispatch(self, torch_dispatch_class, fn)

    def register_effect(self, effect: EffectType | None) -> None:
        """Every custom op keeps its place among the others, and none is dropped, so this holds already."""

    @contextlib.contextmanager
    def set_kernel_enabled(self, device_type: str, enabled: bool = True) -> Iterator[None]:
        """Inside it, a device's own kernel is used, or else gives way to the default one."""
        keys, before = set(registering.keys_for(device_type)), self._operator.disabled_keys
        self._operator.disabled_keys = before - keys if enabled else before | keys
        self._operator.publish()
        try:
            yield
        finally:
            self._operator.disabled_keys = before
            self._operator.publish()


def custom_op(
    name: str,
    fn: Function | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: device_types_t = None,
    schema: str | None = None,
    tags: _ops.Tag | Iterable[_ops.Tag] | None = None,
) -> Any:
    """Makes a function the kernel of a new operator, `namespace::name`, which compile and export keep as one call.

    `mutates_args` names the tensors that it writes to, or is "unknown" for all. The schema comes from the function's
    annotations unless it is given. A result may not be an input, or a view of one.
    """
    if fn is None:
        options: Any = {"mutates_args": mutates_args, "device_types": device_types, "schema": schema, "tags": tags}
        return functools.partial(custom_op, name, **options)
    namespace, _, short_name = operator_named(name).name.partition("::")
    text = infer_schema(fn, mutates_args=mutates_args) if schema is None else schema
    if schema is not None and mutates_args != "unknown":
        written = {argument.name for argument in _ops.parse_schema(name + schema).arguments if argument.is_write}
        if written != set(mutates_args):
            raise ValueError(f"custom_op: the schema writes to {sorted(written)}, but mutates_args is {mutates_args}")
    op = CustomOpDef(namespace, short_name, text, fn, tags)
    op.register_kernel(device_types, fn)
    return op


def triton_op(
    name: str, fn: Function | None = None, /, *, mutates_args: str | Iterable[str], schema: str | None = None
) -> Any:
    """A custom op whose function launches Triton kernels, which need a device of their own."""
    return custom_op(name, fn, mutates_args=mutates_args, schema=schema)


def wrap_triton(triton_kernel: Any, /) -> Any:
    """The kernel itself: nothing traces into a custom op."""
    return triton_kernel
