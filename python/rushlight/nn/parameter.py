from __future__ import annotations

from typing import Any

from .. import _C
from .._C import Tensor

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


class _ParameterMeta(_C._TensorMeta):
    def __instancecheck__(cls, instance: object) -> bool:
        if type.__instancecheck__(cls, instance):
            return True
        return cls is Parameter and isinstance(instance, Tensor) and getattr(instance, "_is_param", False)


class Parameter(Tensor, metaclass=_ParameterMeta):
    """A tensor that a Module registers when it is assigned as an attribute. It shares `data`'s memory.

    If `data` is of another subclass of Tensor, so is the result, which still counts as an instance of Parameter.
    """

    __torch_function__ = _C._disabled_torch_function_impl  # so ops on a parameter give plain tensors

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Parameter:
        if type(data) in (Tensor, Parameter) or not isinstance(data, Tensor):
            return Tensor._make_subclass(cls, _C.empty(0) if data is None else data, requires_grad)
        made: Any = data.detach().requires_grad_(requires_grad)
        if type(made) is Tensor and isinstance(data, Parameter):  # of a class derived from this one
            return Tensor._make_subclass(cls, made, requires_grad)
        if type(made) is not type(data):
            raise RuntimeError(
                f"Parameter: detach() of a {type(data).__name__} must give the same class, not {type(made).__name__}"
            )
        vars(made)["_is_param"] = True
        return made  # type: ignore[return-value]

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


class UninitializedTensorMixin(Tensor):
    """A member of a lazy module. It can be converted, but not used, until it is given a shape."""

    cls_to_become: type[Tensor]
    _HARMLESS = frozenset(
        """__deepcopy__ __get__ __set__ bfloat16 cpu data_ptr detach double float half is_complex is_floating_point
        requires_grad_ share_memory_ size to""".split()
    )

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ not in cls._HARMLESS:
            raise ValueError(f"{func.__name__}: an {cls.__name__} has no shape yet; call its module on an input first")
        return _C._disabled_torch_function_impl(func, types, args, kwargs)

    def materialize(self, shape: Any, device: Any = None, dtype: Any = None) -> None:
        """The object stays the same, so an optimizer that holds it goes on working."""
        self.data = _C.empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A lazy module's parameter, before it has a shape."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> UninitializedParameter:
        return Tensor._make_subclass(cls, _C.empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(UninitializedTensorMixin):
    """A lazy module's buffer, before it has a shape."""

    cls_to_become = Tensor

    def __new__(cls, requires_grad: bool = False, device: Any = None, dtype: Any = None) -> UninitializedBuffer:
        return Tensor._make_subclass(cls, _C.empty(0, device=device, dtype=dtype), requires_grad)


def is_lazy(param: object) -> bool:
    """Whether this is a parameter or a buffer that has no shape yet."""
    return isinstance(param, UninitializedTensorMixin)
