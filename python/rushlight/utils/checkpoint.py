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
from ..autograd.graph import Node, saved_tensors_hooks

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


class _Enough(Exception):
    """Ends a second run once it has saved all that the first did."""


class _Inputs:
    """A checkpoint's arguments, with the tensors among them as the caller's saved-tensor hooks would have them."""

    def __init__(self, args: tuple[Any, ...]) -> None:
        self.flags = [isinstance(arg, Tensor) and not arg.is_inference() for arg in args]
        self.others = [None if flag else arg for flag, arg in zip(self.flags, args, strict=True)]
        tensors = list(itertools.compress(args, self.flags))
        self.hooks = _C._saved_hooks()
        self.wanted = [t.requires_grad for t in tensors]
        if self.hooks:
            with _C.no_grad():
                self.packed = [self.hooks[0](t) for t in tensors]
        else:
            self.packed = [(t, t._version) for t in tensors]

    def _unpacked(self, packed: Any, requires_grad: bool) -> Tensor:
        if self.hooks:
            t: Tensor = self.hooks[1](packed)
            return t if t.requires_grad == requires_grad else t.detach().requires_grad_(requires_grad)
        if packed[0]._version != packed[1]:
            raise RuntimeError("checkpoint: an input has been modified by an inplace operation since the call")
        return packed[0]

    def get(self) -> list[Any]:
        tensors = map(self._unpacked, self.packed, self.wanted)
        return [next(tensors) if flag else other for flag, other in zip(self.flags, self.others, strict=True)]


class _Recomputation:
    """The graph is the ordinary one, but each tensor that it would save is only a number until it is needed."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        setting: _Setting,
        compare: bool,
        debug: bool,
        early_stop: bool,
    ) -> None:
        self.function, self.inputs, self.setting = function, _Inputs(args), setting
        self.compare, self.debug, self.early_stop = compare, debug, early_stop
        self.layouts: list[tuple[Any, ...]] = []  # of what the first run saved
        self.finished = False  # until then, a derivative taken inside the function may ask for an early tensor
        self.values: dict[int, tuple[Tensor, int]] = {}

    def pack(self, tensor: Tensor) -> int:
        self.layouts.append((tensor.shape, tensor.dtype))
        return len(self.layouts) - 1

    def _keep(self, tensor: Tensor) -> Tensor:
        detached = tensor.detach()
        self.values[len(self.values)] = detached, detached._version
        if self.early_stop and len(self.values) == len(self.layouts):
            raise _Enough
        return detached

    def _check_rerun(self) -> None:
        first, again = self.layouts, [(t.shape, t.dtype) for t, _ in self.values.values()]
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
            args, self.values = self.inputs.get(), {}
            with _replaying(self.setting), saved_tensors_hooks(self._keep, lambda t: t), contextlib.suppress(_Enough):
                self.function(*args)
            self._check_rerun()
        tensor, version = self.values.pop(number)
        if tensor._version != version:
            raise RuntimeError("checkpoint: a tensor that the function saves is then modified by an inplace operation")
        return tensor


class _Reentrant(Function):
    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], setting: _Setting, *args: Any) -> Any:
        ctx.function, ctx.setting = function, setting
        ctx.others = [None if isinstance(arg, Tensor) else arg for arg in args]
        ctx.save_for_backward(*(arg if isinstance(arg, Tensor) else None for arg in args))
        return function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        if not Node._pass_fills_every_leaf():
            raise RuntimeError(
                "checkpoint: use_reentrant=True works only under a plain backward(), not under autograd.grad or with "
                "inputs=; pass use_reentrant=False"
            )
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
    early_stop: bool = True,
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
    if not _C.is_grad_enabled():
        return function(*args, **kwargs)
    first, later = context_fn() if context_fn else (contextlib.nullcontext(), contextlib.nullcontext())

    def again(*args: Any) -> None:
        with later:
            function(*args, **kwargs)

    frame = _Recomputation(again, args, setting, determinism_check == "default", bool(debug), early_stop)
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
