"""Trading time for memory: a checkpointed function keeps its inputs only, and runs again during backward."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _C
from .._C import Tensor, default_generator
from ..autograd import Function
from ..autograd.graph import saved_tensors_hooks

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential"]


class CheckpointError(RuntimeError):
    pass


@contextlib.contextmanager
def _replaying(random_state: Tensor | None) -> Iterator[None]:
    now = default_generator.get_state()
    try:
        if random_state is not None:
            default_generator.set_state(random_state)
        with _C.enable_grad():
            yield
    finally:
        if random_state is not None:
            default_generator.set_state(now)


class _Recomputation:
    """The graph is the ordinary one, but each tensor that it would save is only a number until it is needed."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], random_state: Tensor | None) -> None:
        self.function, self.args, self.random_state = function, args, random_state
        self.versions = self._versions()
        self.count = 0
        self.finished = False  # until then, a derivative taken inside the function may ask for an early tensor
        self.values: dict[int, Tensor] = {}

    def _versions(self) -> list[int]:
        return [t._version for t in self.args if isinstance(t, Tensor) and not t.is_inference()]

    def pack(self, tensor: Tensor) -> int:
        self.count += 1
        return self.count - 1

    def unpack(self, number: int) -> Tensor:
        if number not in self.values:
            if self._versions() != self.versions:
                raise RuntimeError("checkpoint: an input has been modified by an inplace operation since the call")
            numbers, self.values = itertools.count(), {}
            keep = saved_tensors_hooks(lambda t: self.values.setdefault(next(numbers), t), lambda t: t)
            with _replaying(self.random_state), keep:
                self.function(*self.args)
            if len(self.values) < self.count or (self.finished and len(self.values) > self.count):
                raise CheckpointError(
                    f"checkpoint: the function saved {self.count} tensors, and {len(self.values)} when run again"
                )
        return self.values.pop(number)


class _Reentrant(Function):
    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], random_state: Any, *args: Any) -> Any:
        ctx.function, ctx.random_state = function, random_state[0]
        ctx.others = [None if isinstance(arg, Tensor) else arg for arg in args]
        ctx.save_for_backward(*(arg if isinstance(arg, Tensor) else None for arg in args))
        return function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
        args = [other if t is None else t.detach().requires_grad_(t.requires_grad) for t, other in pairs]
        with _replaying(ctx.random_state):
            result = ctx.function(*args)
        outputs = result if isinstance(result, tuple) else (result,)
        live = [(t, g) for t, g in zip(outputs, grads, strict=True) if isinstance(t, Tensor) and t.requires_grad]
        _C._backward([t for t, _ in live], [g for _, g in live])
        return None, None, *(arg.grad if isinstance(arg, Tensor) else None for arg in args)


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], tuple[Any, Any]] | None = None,
    **kwargs: Any,
) -> Any:
    """function(*args, **kwargs). With use_reentrant=True, the older way, autograd.grad can't be used."""
    random_state = default_generator.get_state() if preserve_rng_state else None
    if use_reentrant and (kwargs or context_fn):
        raise ValueError("checkpoint: use_reentrant=True takes no context_fn, and no keywords for the function")
    if use_reentrant:
        return _Reentrant.apply(function, [random_state], *args)
    first, later = context_fn() if context_fn else (contextlib.nullcontext(), contextlib.nullcontext())

    def again(*args: Any) -> None:
        with later:
            function(*args, **kwargs)

    frame = _Recomputation(again, args, random_state)
    with saved_tensors_hooks(frame.pack, frame.unpack), first:
        result = function(*args, **kwargs)
    frame.finished = True
    return result


def checkpoint_sequential(
    functions: Sequence[Any],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
) -> Any:
    """Runs the functions in turn, with a checkpoint around each segment but the last."""
    steps = list(functions)
    size = len(steps) // segments

    def run(start: int, end: int, value: Any) -> Any:
        for step in steps[start:end]:
            value = step(value)
        return value

    for k in range(segments - 1):
        input = checkpoint(
            run, k * size, (k + 1) * size, input, use_reentrant=use_reentrant, preserve_rng_state=preserve_rng_state
        )
    return run((segments - 1) * size, len(steps), input)
