"""What the rules share.

A rule gets a value for each of its operator's arguments, in order. It must hold for every size: it may look at ranks
and dtypes, and compute with sizes, but never branch on one. It may use operators that have rules of their own, and
returns NotImplemented for a call that it can't express.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .. import _C, _ops
from .._C import Tensor
from .._capture.symbols import sym_max

aten: Any = _ops.find_namespace("aten")

_F = TypeVar("_F", bound=Callable[..., Any])

CORE: dict[Any, Callable[..., Any]] = {}


def _overloads(name: str) -> list[_ops.OpOverload]:
    """`name.overload`, in ATen unless `namespace::` comes first; or those of `name`
    that are not core, write nothing and have no rule yet."""
    namespace, _, name = name.rpartition("::")
    operator, _, overload = name.partition(".")
    packet = getattr(_ops.find_namespace(namespace or "aten"), operator)
    if overload:
        return [getattr(packet, overload)]
    ops = packet.op_overloads()
    return [op for op in ops if not (_ops.Tag.core in op.tags or op._schema.is_mutable or op in CORE)]


def rule(names: str) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        def for_overload(op: _ops.OpOverload) -> Callable[..., Any]:
            return functools.wraps(function)(lambda *args, **kwargs: function(*op._schema.bind(args, kwargs)))

        for name in names.split():
            CORE.update({op: for_overload(op) for op in _overloads(name)})
        return function

    return register


def rules(**functions: Callable[..., Any]) -> None:
    """For those that fit on a line. In a keyword, two underscores stand for the dot before an overload."""
    for name, function in functions.items():
        rule(name.replace("__", "."))(function)


def as_written(names: str) -> None:
    """For operators that are defined by other calls anyway: aliases, copies of views, and some backward ones."""
    for name in names.split():
        CORE.update({op: op._implementation for op in _overloads(name)})


def example(size: Any) -> Any:
    """A size's value in the example. A rule may choose by it only where a wrong choice would make a run fail."""
    return getattr(size, "_value", size)


def cast(x: Tensor, dtype: Any) -> Tensor:
    return x if dtype in (None, x.dtype) else aten._to_copy.default(x, dtype=dtype)


def scalar(value: Any, like: Tensor) -> Tensor:
    """A number, or a tensor with no dimensions, in the other tensor's dtype."""
    if isinstance(value, Tensor):
        return cast(value, like.dtype)
    return aten.scalar_tensor.default(value, dtype=like.dtype)


def where(condition: Tensor, a: Any, b: Any) -> Tensor:
    """One of `a` and `b` may be a number."""
    return aten.where.self(
        condition, a if isinstance(a, Tensor) else scalar(a, b), b if isinstance(b, Tensor) else scalar(b, a)
    )


def widened(x: Tensor) -> Tensor:
    """In the dtype that kernels compute in."""
    return cast(x, _C.float32) if x.dtype in (_C.float16, _C.bfloat16) else x


def in_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    """A rule of several steps rounds once, as its kernel does. Integers become the default float."""

    def run(*values: Any) -> Any:
        tensors = [value for value in values if isinstance(value, Tensor)]
        if any(t.is_complex() for t in tensors):
            return NotImplemented
        dtype = functools.reduce(_C.promote_types, (t.dtype for t in [t for t in tensors if t.ndim] or tensors))
        if not dtype.is_floating_point:
            dtype = next((t.dtype for t in tensors if t.is_floating_point()), _C.get_default_dtype())
        wide = _C.promote_types(dtype, _C.float32)
        result = function(*(cast(value, wide) if isinstance(value, Tensor) else value for value in values))
        return result if result is NotImplemented else cast(result, dtype)

    return run


def dims_of(x: Tensor, dims: int | Sequence[int] | None) -> list[int]:
    """Those that a reduction is over. None, or an empty list, means all."""
    listed = [dims] if isinstance(dims, int) else dims
    return [d % x.ndim for d in listed or range(x.ndim)] if x.ndim else []


def along(values: Tensor, dim: int, rank: int) -> Tensor:
    """A vector, as a tensor of that rank which varies only along `dim`."""
    return values if dim % rank == rank - 1 else aten.reshape.default(values, [-1] + [1] * (rank - 1 - dim % rank))


def positions(x: Tensor, dim: int) -> Tensor:
    """Each element's index along a dimension, in a shape that broadcasts to x."""
    return along(aten.arange.start_step(0, x.shape[dim]), dim, x.ndim)


def broadcast_shape(*shapes: Sequence[Any]) -> list[Any]:
    def common(sizes: list[Any]) -> Any:
        sizes = [size for size in sizes if type(size) is not int or size != 1]
        sizes.sort(key=lambda size: type(size) is not int)
        decisive = [size for size in sizes if example(size) != 1]
        return decisive[0] if decisive else functools.reduce(sym_max, sizes or [1])

    rank = max(map(len, shapes))
    return [common([shape[d] for shape in shapes if len(shape) >= -d]) for d in range(-rank, 0)]
