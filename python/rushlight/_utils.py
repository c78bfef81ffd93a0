"""The functions that checkpoints call to make their tensors. PyTorch's format fixes their names and arguments.

Libraries look here for a few small helpers too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from . import _C, _values
from ._C import Tensor
from ._general import get_device_module
from ._storage import TypedStorage, UntypedStorage

_Ints = Sequence[int]


def _element_size(dtype: _values.dtype) -> int:
    return dtype.itemsize


def _flatten_dense_tensors(tensors: Sequence[Tensor]) -> Tensor:
    return _C.cat([t.reshape(-1) for t in tensors])


def _unflatten_dense_tensors(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    sizes = [t.numel() for t in tensors]
    return tuple(part.view(t.shape) for part, t in zip(flat[: sum(sizes)].split(sizes), tensors, strict=True))


def _take_tensors(tensors: Iterable[Tensor], size_limit: int) -> Iterator[list[Tensor]]:
    """Lists of one dtype, each of at most `size_limit` bytes or of one tensor."""
    filling: dict[_values.dtype, list[Tensor]] = {}
    for t in tensors:
        if t.dtype in filling and t.nbytes + sum(other.nbytes for other in filling[t.dtype]) > size_limit:
            yield filling.pop(t.dtype)
        filling.setdefault(t.dtype, []).append(t)
    yield from filling.values()


def _get_device_module(device_type: str) -> Any:
    return get_device_module(device_type)


def _rebuild_tensor_v3(
    storage: TypedStorage | UntypedStorage,
    storage_offset: int,
    size: _Ints,
    stride: _Ints,
    requires_grad: bool,
    backward_hooks: object,
    dtype: _values.dtype,
    metadata: dict[str, bool] | None = None,
) -> Tensor:
    """`backward_hooks` is always empty. `metadata` says whether it is a conjugated or negated view."""
    tensor = _with_signs(storage._tensor(dtype, storage_offset, size, stride), metadata or {})
    return tensor.requires_grad_(requires_grad)


def _signs_of(tensor: Tensor) -> dict[str, bool]:
    return {sign: True for sign, is_set in (("conj", tensor.is_conj()), ("neg", tensor.is_neg())) if is_set}


def _with_signs(tensor: Tensor, signs: dict[str, bool]) -> Tensor:
    if signs.get("conj"):
        tensor = tensor.conj().detach()
    return tensor._neg_view().detach() if signs.get("neg") else tensor


def _rebuild_tensor_v2(
    storage: TypedStorage,
    storage_offset: int,
    size: _Ints,
    stride: _Ints,
    requires_grad: bool,
    backward_hooks: object,
    metadata: dict[str, bool] | None = None,
) -> Tensor:
    return _rebuild_tensor_v3(
        storage, storage_offset, size, stride, requires_grad, backward_hooks, storage.dtype, metadata
    )


def _rebuild_tensor(storage: TypedStorage, storage_offset: int, size: _Ints, stride: _Ints) -> Tensor:
    return _rebuild_tensor_v2(storage, storage_offset, size, stride, False, None)


def _rebuild_sparse_tensor(layout: _values.layout, data: tuple[Any, ...]) -> Tensor:
    from . import _sparse

    return _sparse.rebuild(layout, data)


def _rebuild_meta_tensor_no_storage(dtype: _values.dtype, size: _Ints, stride: _Ints, requires_grad: bool) -> Tensor:
    span = 1 + sum((length - 1) * step for length, step in zip(size, stride, strict=True)) if all(size) else 0
    room = _C.empty(span, dtype=dtype, device="meta")
    return _C._tensor_over(room, dtype, 0, size, stride).requires_grad_(requires_grad)


def _rebuild_parameter(data: Tensor, requires_grad: bool, backward_hooks: object) -> Tensor:
    from .nn.parameter import Parameter

    return Parameter(data, requires_grad)


def _rebuild_parameter_with_state(data: Tensor, requires_grad: bool, backward_hooks: object, state: Any) -> Tensor:
    return _set_state(_rebuild_parameter(data, requires_grad, backward_hooks), state)


def _rebuild_from_type_v2(func: Callable[..., Tensor], new_type: type[Tensor], args: Any, state: Any) -> Tensor:
    plain = func(*args)
    if type(plain) is new_type:
        return _set_state(plain, state)
    return _set_state(Tensor._make_subclass(new_type, plain, plain.requires_grad), state)


def _rebuild_wrapper_subclass(
    cls: type[Tensor],
    dtype: Any,
    size: _Ints,
    stride: _Ints,
    offset: int,
    layout: Any,
    device: Any,
    requires_grad: bool,
) -> Tensor:
    options = {"dtype": dtype, "layout": layout, "device": device, "requires_grad": requires_grad}
    return Tensor._make_wrapper_subclass(cls, size, stride, offset, **options)  # type: ignore[attr-defined]


def _reduce_wrapper(t: Tensor) -> tuple[Any, ...]:
    fields = type(t), t.dtype, tuple(t.shape), t.stride(), t.storage_offset(), t.layout, t.device, t.requires_grad
    return _rebuild_from_type_v2, (_rebuild_wrapper_subclass, type(t), fields, _get_state(t))


def _get_state(tensor: Tensor) -> Any:
    """What pickle would store of any object: its attributes and, if it has any, its slots."""
    import copyreg

    own = getattr(type(tensor), "__getstate__", None)
    if own is not getattr(object, "__getstate__", None):
        return own(tensor)  # type: ignore[misc]
    names = copyreg._slotnames(type(tensor))  # type: ignore[attr-defined]
    slots = {name: getattr(tensor, name) for name in names if hasattr(tensor, name)}
    return (tensor.__dict__, slots) if slots else tensor.__dict__ or None


def _set_state(tensor: Tensor, state: Any) -> Tensor:
    if hasattr(type(tensor), "__setstate__"):
        type(tensor).__setstate__(tensor, state)  # type: ignore[attr-defined]
    elif state:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        tensor.__dict__.update(attributes or {})
        for name, value in slots.items():
            setattr(tensor, name, value)
    return tensor
