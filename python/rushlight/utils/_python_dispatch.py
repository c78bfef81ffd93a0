"""Dispatch modes, and help for the tensor subclasses that have a __torch_dispatch__."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from .. import _C
from .._aten import dispatch
from .._C import Tensor

_Mode = TypeVar("_Mode", bound="TorchDispatchMode")


class TorchDispatchMode:
    """Within its `with` block, every ATen call of this thread goes to `__torch_dispatch__`, in backward passes too.

    It runs beneath autograd and the transforms. The calls that it makes are seen by the modes outside it.
    """

    supports_higher_order_operators = False

    def __init__(self, _dispatch_key: Any = None) -> None:
        if _dispatch_key is not None:
            raise NotImplementedError("TorchDispatchMode: a mode can't be given a dispatch key")

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Returns the results of `func(*args, **kwargs)`. `types` has the arguments' classes that could answer too."""
        raise NotImplementedError(f"{type(self).__name__} must define __torch_dispatch__")

    def __enter__(self: _Mode) -> _Mode:
        _push_mode(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _remove_mode(self)

    @classmethod
    def is_infra_mode(cls) -> bool:
        """Whether it is one of the library's own, such as FakeTensorMode."""
        return False


class BaseTorchDispatchMode(TorchDispatchMode):
    """Passes each call on."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **kwargs or {})


def _get_current_dispatch_mode_stack() -> list[TorchDispatchMode]:
    """The innermost is last."""
    return dispatch.modes()


def _get_current_dispatch_mode() -> TorchDispatchMode | None:
    return next(reversed(dispatch.modes()), None)


def is_in_torch_dispatch_mode(include_infra_modes: bool = True) -> bool:
    """Whether this thread has a dispatch mode."""
    return any(include_infra_modes or not mode.is_infra_mode() for mode in dispatch.modes())


def _push_mode(mode: TorchDispatchMode) -> None:
    dispatch.set_modes([*dispatch.modes(), mode])


def _pop_mode() -> TorchDispatchMode:
    stack = dispatch.modes()
    if not stack:
        raise RuntimeError("there is no dispatch mode to pop")
    dispatch.set_modes(stack[:-1])
    return stack[-1]


def _remove_mode(mode: TorchDispatchMode) -> None:
    stack = dispatch.modes()
    places = [i for i, other in enumerate(stack) if other is mode]
    if not places:
        raise RuntimeError(f"this {type(mode).__name__} is not in force")
    del stack[places[-1]]
    dispatch.set_modes(stack)


@contextlib.contextmanager
def _pop_mode_temporarily() -> Iterator[TorchDispatchMode]:
    mode = _pop_mode()
    try:
        yield mode
    finally:
        _push_mode(mode)


def _disable_current_modes() -> contextlib.AbstractContextManager[list[TorchDispatchMode]]:
    """Within the block no mode is in force, though subclasses still answer."""
    return dispatch.only_modes([])


# ---- Wrapper subclasses


def is_traceable_wrapper_subclass_type(t: type) -> bool:
    """Whether it is a subclass of Tensor that can be taken apart into its tensors, and made again from them."""
    return issubclass(t, Tensor) and hasattr(t, "__tensor_flatten__") and hasattr(t, "__tensor_unflatten__")


def is_traceable_wrapper_subclass(t: object) -> bool:
    """Whether it is a tensor of such a class."""
    return is_traceable_wrapper_subclass_type(type(t))


def transform_subclass(
    t: Any, callback: Callable[[str, Any], Any], outer_size: Any = None, outer_stride: Any = None
) -> Any:
    """Another wrapper like `t`, which holds `callback(name, tensor)` for each of the tensors in it."""
    names, context = t.__tensor_flatten__()
    inner = {name: callback(name, getattr(t, name)) for name in names}
    size = t.shape if outer_size is None else outer_size
    return type(t).__tensor_unflatten__(inner, context, size, t.stride() if outer_stride is None else outer_stride)


def return_and_correct_aliasing(func: Any, args: Any, kwargs: Any, out: Any) -> Any:
    """What a wrapper's __torch_dispatch__ should return for `out`: the arguments themselves, if `func` writes them.

    A view gets the storage of the wrapper that it views in any case, as it is returned.
    """
    schema = func._schema
    values = schema.place(args, kwargs or {})
    written = [
        (next(iter(argument.alias_info.before_set)), value)
        for argument, value in zip(schema.arguments, values, strict=True)
        if argument.is_write
    ]
    if not written or not schema.returns:
        return out
    outs = list(out) if len(schema.returns) > 1 else [out]
    for i, result in enumerate(schema.returns):
        if result.is_write:
            value = dict(written)[next(iter(result.alias_info.before_set))]
            if isinstance(outs[i], Tensor) and outs[i].shape != value.shape:  # an out= that has been resized
                _C._copy_layout(value, outs[i])
            outs[i] = value
    return tuple(outs) if len(outs) > 1 else outs[0]
