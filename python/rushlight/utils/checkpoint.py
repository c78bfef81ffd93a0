"""Trading time for memory: a checkpointed function keeps its inputs only, and runs again during backward."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _C
from .._C import Tensor, default_generator
from ..amp.autocast_mode import _as_it_is_now, autocast
from ..autograd import Function
from ..autograd.graph import saved_tensors_hooks

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential"]


_Setting = tuple[Tensor | None, autocast]  # of the first run: the random state, if that is kept, and the precision


class CheckpointError(RuntimeError):
    pass


@contextlib.contextmanager
def _replaying(setting: _Setting) -> Iterator[None]:
    (random_state, precision), now = setting, default_generator.get_state()
    try:
        if random_state is not None:
            default_generator.set_state(random_state)
        with _C.enable_grad(), precision:
            yield
    finally:
        if random_state is not None:
            default_generator.set_state(now)


class _Recomputation:
    """The graph is the ordinary one, but each tensor that it would save is only a number until it is needed."""

    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], setting: _Setting, compare: bool, debug: bool
    ) -> None:
        self.function, self.args, self.setting, self.compare, self.debug = function, args, setting, compare, debug
        self.versions = self._versions()
        self.layouts: list[tuple[Any, ...]] = []  # of what the first run saved
        self.finished = False  # until then, a derivative taken inside the function may ask for an early tensor
        self.values: dict[int, Tensor] = {}

    def _versions(self) -> list[int]:
        return [t._version for t in self.args if isinstance(t, Tensor) and not t.is_inference()]

    def pack(self, tensor: Tensor) -> int:
        self.layouts.append((tensor.shape, tensor.dtype))
        return len(self.layouts) - 1

    def _check_rerun(self) -> None:
        first, again = self.layouts, [(t.shape, t.dtype) for t in self.values.values()]
        problem = None
        if len(again) < len(first) or (self.finished and len(again) > len(first)):
            problem = f"the function saved {len(first)} tensors, and {len(again)} when run again"
        elif self.compare and again[: len(first)] != first:
            before, after = next(pair for pair in zip(first, again, strict=False) if pair[0] != pair[1])
            problem = f"a saved tensor was {before}, and {after} when the function ran again"
        if problem:
            raise CheckpointError(f"checkpoint: {problem}" + f"\nfirst run: {first}\nsecond run: {again}" * self.debug)

    def unpack(self, number: int) -> Tensor:
        if number not in self.values:
            if self._versions() != self.versions:
                raise RuntimeError("checkpoint: an input has been modified by an inplace operation since the call")
            numbers, self.values = itertools.count(), {}
            keep = saved_tensors_hooks(lambda t: self.values.setdefault(next(numbers), t), lambda t: t)
            with _replaying(self.setting), keep:
                self.function(*self.args)
            self._check_rerun()
        return self.values.pop(number)


class _Reentrant(Function):
    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], setting: _Setting, *args: Any) -> Any:
        ctx.function, ctx.setting = function, setting
        ctx.others = [None if isinstance(arg, Tensor) else arg for arg in args]
        ctx.save_for_backward(*(arg if isinstance(arg, Tensor) else None for arg in args))
        return function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
        args = [other if t is None else t.detach().requires_grad_(t.requires_grad) for t, other in pairs]
        with _replaying(ctx.setting):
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
    determinism_check: str = "default",
    debug: bool = False,
    **kwargs: Any,
) -> Any:
    """function(*args, **kwargs). With use_reentrant=True, the older way, autograd.grad can't be used."""
    setting = default_generator.get_state() if preserve_rng_state else None, _as_it_is_now()
    if determinism_check not in ("default", "none"):
        raise ValueError(f"checkpoint: determinism_check must be 'default' or 'none', not {determinism_check!r}")
    if use_reentrant and (kwargs or context_fn or debug):
        raise ValueError(
            "checkpoint: use_reentrant=True takes no context_fn or debug, and no keywords for the function"
        )
    if _C._is_exporting():  # it only trades time for memory, and a Program has no Python to run again
        return function(*args, **kwargs)
    if use_reentrant:
        return _Reentrant.apply(function, setting, *args)
    first, later = context_fn() if context_fn else (contextlib.nullcontext(), contextlib.nullcontext())

    def again(*args: Any) -> None:
        with later:
            function(*args, **kwargs)

    frame = _Recomputation(again, args, setting, determinism_check == "default", bool(debug))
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
