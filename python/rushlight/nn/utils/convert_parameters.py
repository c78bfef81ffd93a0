"""A model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from ... import _C
from ..._C import Tensor


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters, flattened and joined."""
    return _C.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Afterwards the parameters share the vector's memory."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vector_to_parameters: expected a Tensor, not {type(vec).__name__}")
    start = 0
    for parameter in parameters:
        parameter.data = vec.detach().narrow(0, start, parameter.numel()).view_as(parameter)
        start += parameter.numel()
