"""torch._C._functorch: the wrappers that transforms put around tensors. An inner level has a greater number."""

from __future__ import annotations

from .. import _C
from .._C import Tensor

maybe_current_level = _C._current_level


class _Kind(str):
    @property
    def name(self) -> str:
        return str(self)


class TransformType:
    """What CInterpreter.key gives. This module loads with the first submodule, so it does without `enum`."""

    Grad, Jvp, Vmap = map(_Kind, ["Grad", "Jvp", "Vmap"])


class CInterpreter:
    """One transform that is running."""

    def __init__(self, level: int, batches: bool, is_forward: bool) -> None:
        self._level = level
        self._kind = TransformType.Vmap if batches else TransformType.Jvp if is_forward else TransformType.Grad

    def key(self) -> _Kind:
        return self._kind

    def level(self) -> int:
        return self._level


def get_interpreter_stack() -> list[CInterpreter] | None:
    """The outermost comes first. None if there is no transform."""
    return [CInterpreter(*level) for level in _C._open_levels()] or None


def maybe_get_level(tensor: Tensor) -> int:
    return _C._look_inside(tensor)[0] or -1


def is_functorch_wrapped_tensor(tensor: Tensor) -> bool:
    return _C._look_inside(tensor)[0] > 0


def is_batchedtensor(tensor: Tensor) -> bool:
    return _C._look_inside(tensor)[1]


def is_gradtrackingtensor(tensor: Tensor) -> bool:
    return is_functorch_wrapped_tensor(tensor) and not is_batchedtensor(tensor)


def maybe_get_bdim(tensor: Tensor) -> int:
    return 0 if is_batchedtensor(tensor) else -1


def get_unwrapped(tensor: Tensor) -> Tensor:
    if (inner := _C._look_inside(tensor)[2]) is None:
        raise RuntimeError("get_unwrapped: no transform has wrapped this tensor")
    return inner


def _add_batch_dim(tensor: Tensor, batch_dim: int, level: int) -> Tensor:
    return _C._wrap_batch(tensor.movedim(batch_dim, 0), level)


def _remove_batch_dim(tensor: Tensor, level: int, batch_size: int, out_dim: int) -> Tensor:
    tensor = _C._at_this_level(tensor)
    batch = get_unwrapped(tensor) if maybe_get_level(tensor) == level else tensor.expand(batch_size, *tensor.shape)
    return batch.movedim(0, out_dim)
