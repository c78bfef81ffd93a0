"""Variable, from the time when a tensor had to be wrapped in one to have a gradient."""

from collections.abc import Callable
from typing import Any

from .._C import Tensor, _after_backward

__all__ = ["Variable"]


class _VariableType(type):
    def __call__(cls, data: Tensor, requires_grad: bool = False) -> Any:
        return data.detach().requires_grad_(requires_grad)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class _Engine:
    def queue_callback(self, callback: Callable[[], object]) -> None:
        """From within a backward pass, asks for a call when the pass has finished."""
        _after_backward(callback)


class Variable(metaclass=_VariableType):
    """The old spelling of data.detach().requires_grad_(requires_grad)."""

    _execution_engine = _Engine()
