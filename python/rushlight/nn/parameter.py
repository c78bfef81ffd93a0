from __future__ import annotations

from typing import Any

from .. import _C
from .._C import Tensor

__all__ = ["Buffer", "Parameter"]


class Parameter(Tensor):
    """A tensor that a Module registers when it is assigned as an attribute. It shares `data`'s memory."""

    __torch_function__ = _C._disabled_torch_function_impl  # so ops on a parameter give plain tensors

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Parameter:
        return Tensor._make_subclass(cls, _C.empty(0) if data is None else data, requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class _BufferType(type):
    def __call__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        buffer = _C.empty(0) if data is None else data.detach().requires_grad_(data.requires_grad)
        buffer.__dict__.update(persistent=persistent, _is_buffer=True)
        return buffer

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and hasattr(instance, "_is_buffer")


class Buffer(metaclass=_BufferType):
    """Marks a tensor so that a Module registers it as a buffer when it is assigned as an attribute."""
