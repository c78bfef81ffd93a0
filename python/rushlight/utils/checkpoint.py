"""Trading time for memory: a checkpointed function keeps its inputs only, and runs again during backward."""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .. import _C, _substitution
from .._C import Tensor, default_generator
from .._loading import submodule
from ..amp.autocast_mode import _as_it_is_now
from ..autograd import Function
from ..autograd.graph import Node

if TYPE_CHECKING:
    from ._selective_checkpoint import (
        SAC_IGNORED_OPS,
        CheckpointPolicy,
        SelectiveCheckpointContext,
        create_selective_checkpoint_contexts,
    )

__all__ = [
    "SAC_IGNORED_OPS",
    "CheckpointError",
    "CheckpointFunction",
    "CheckpointPolicy",
    "SelectiveCheckpointContext",
    "check_backward_validity",
    "checkpoint",
    "checkpoint_sequential",
    "create_selective_checkpoint_contexts",
    "detach_variable",
    "get_device_states",
    "noop_context_fn",
    "set_checkpoint_debug_enabled",
    "set_checkpoint_early_stop",
    "set_device_states",
]


def __getattr__(name: str) -> Any:
    """The selective kind needs ATen's table of ops, which most programs that import this module never load."""
    if name not in __all__:
        return submodule(__name__, name)
    from . import _selective_checkpoint

    return getattr(_selective_checkpoint, name)


class CheckpointError(RuntimeError):
    """A checkpointed function did not save the same tensors when it ran again."""


class _Overrides(threading.local):
    """Each takes the place of checkpoint's argument, unless it is None."""

    early_stop: bool | None = None
    debug: bool | None = None


_overrides = _Overrides()


@contextlib.contextmanager
def _overriding(name: str, value: bool | None) -> Iterator[None]:
    before = getattr(_overrides, name)
    setattr(_overrides, name, value)
    try:
        yield
    finally:
        setattr(_overrides, name, before)


def set_checkpoint_early_stop(enable: bool) -> contextlib.AbstractContextManager[None]:
    """Whether checkpoints made in the block end their second run once it has all that backward needs."""
    return _overriding("early_stop", enable)


def set_checkpoint_debug_enabled(enabled: bool | None) -> contextlib.AbstractContextManager[None]:
    """Sets `debug` for the checkpoints made in the block. None leaves it to each."""
    return _overriding("debug", enabled)


def noop_context_fn() -> tuple[contextlib.nullcontext[None], contextlib.nullcontext[None]]:
    """The `context_fn` that changes neither run."""
    return contextlib.nullcontext(), contextlib.nullcontext()


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The tuple with each tensor made a leaf, which requires grad if the tensor does."""
    if not isinstance(inputs, tuple):
        raise RuntimeError(f"detach_variable: it takes a tuple, not {type(inputs).__name__}")
    return tuple(t.detach().requires_grad_(t.requires_grad) if isinstance(t, Tensor) else t for t in inputs)


def check_backward_validity(inputs: Sequence[Any]) -> None:
    """Warns if no input requires grad, since backward then never enters a reentrant checkpoint."""
    if not any(isinstance(t, Tensor) and t.requires_grad for t in inputs):
        warnings.warn("checkpoint: no input has requires_grad=True, so its gradients will be None", stacklevel=2)


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """The accelerators that these tensors are on, and their random states: none."""
    return [], []


def set_device_states(devices: Sequence[int], states: Sequence[Tensor], *, device_type: str | None = None) -> None:
    """Restores what get_device_states returned."""
    if devices or states:
        raise RuntimeError("set_device_states: Rushlight has no accelerator whose random state could be set")


@contextlib.contextmanager
def _hooks_for_level(pack: Callable[[Tensor], Any], unpack: Callable[[Any], Tensor]) -> Iterator[None]:
    _C._push_hooks_for_level(pack, unpack)
    try:
        yield
    finally:
        _C._pop_saved_hooks()


class _Setting:
    """What the first run found around it: the random state, the precision, and functional_call's tensors."""

    def __init__(self, preserve_rng_state: bool) -> None:
        self.random_state = default_generator.get_state() if preserve_rng_state else None
        self.precision = _as_it_is_now()
        self.substitutions = _substitution.in_force()

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        now = default_generator.get_state()
        try:
            if self.random_state is not None:
                default_generator.set_state(self.random_state)
            with _C.enable_grad(), self.precision, _substitution.substituted(self.substitutions):
                yield
        finally:
            if self.random_state is not None:
                default_generator.set_state(now)


class _Enough(Exception):
    """Ends a second run once it has saved all that the first did."""


def _unchanged(t: Tensor, version: int) -> Tensor:
    if t._version != version:
        raise RuntimeError("checkpoint: an input has been modified by an inplace operation since the call")
    return t


def _unpacked(unpack: Callable[[Any], Tensor], packed: Any, requires_grad: bool) -> Tensor:
    t = unpack(packed)
    return t if t.requires_grad == requires_grad else _C._without_history(t).requires_grad_(requires_grad)


class _Inputs:
    """A checkpoint's arguments, with the tensors among them as the caller's saved-tensor hooks would have them."""

    def __init__(self, args: tuple[Any, ...]) -> None:
        self.hooks = _C._saved_hooks()
        self.flags = [isinstance(arg, Tensor) and not arg.is_inference() for arg in args]
        self.others = [None if flag else arg for flag, arg in zip(self.flags, args, strict=True)]
        self.kept = [self._pack(t) for t in itertools.compress(args, self.flags)]

    def _pack(self, t: Tensor) -> Callable[[], Tensor]:
        """Returns what gives the tensor back."""
        if not self.hooks or not _C._is_of_recording_level(t):
            return functools.partial(_unchanged, t, t._version)
        with _C.no_grad():
            return functools.partial(_unpacked, self.hooks[1], self.hooks[0](t), t.requires_grad)

    def get(self) -> list[Any]:
        tensors = (give_back() for give_back in self.kept)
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
        self.levels = _C._copy_levels()  # the transforms around the first run, which the second needs too
        self.layouts: list[tuple[Any, ...]] = []  # of what the first run saved
        self.finished = False  # until then, a derivative taken inside the function may ask for an early tensor
        self.values: dict[int, tuple[Tensor, int]] = {}

    def pack(self, tensor: Tensor) -> int:
        self.layouts.append((tensor.shape, tensor.dtype))
        return len(self.layouts) - 1

    def _keep(self, tensor: Tensor) -> Tensor:
        detached = _C._without_history(tensor)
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

    def _run_again(self) -> None:
        args, self.values = self.inputs.get(), {}
        with self.setting.restored(), _hooks_for_level(self._keep, lambda t: t), contextlib.suppress(_Enough):
            self.function(*args)

    def unpack(self, number: int) -> Tensor:
        if number not in self.values:
            _C._call_at_levels(self.levels, self._run_again)
            self._check_rerun()
        tensor, version = self.values.pop(number)
        if tensor._version != version:
            raise RuntimeError("checkpoint: a tensor that the function saves is then modified by an inplace operation")
        return tensor


class CheckpointFunction(Function):
    """The reentrant checkpoint: `apply(function, preserve_rng_state, *args)`."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
        ctx.function, ctx.setting = function, _Setting(preserve_rng_state)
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
        args = detach_variable(tuple(other if t is None else t for t, other in pairs))
        with ctx.setting.restored():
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
    if determinism_check not in ("default", "none"):
        raise ValueError(f"checkpoint: determinism_check must be 'default' or 'none', not {determinism_check!r}")
    if use_reentrant and (kwargs or context_fn not in (None, noop_context_fn) or debug):
        raise ValueError(
            "checkpoint: use_reentrant=True takes no context_fn or debug, and no keywords for the function"
        )
    if _C._is_exporting():  # it only trades time for memory, and a Program has no Python to run again
        return function(*args, **kwargs)
    if use_reentrant:
        return CheckpointFunction.apply(function, preserve_rng_state, *args)
    # Tangents last only as long as their level, so a second run could not make again what is saved of them.
    if not _C.is_grad_enabled() or _C._records_tangents():
        return function(*args, **kwargs)
    first, later = (context_fn or noop_context_fn)()

    def again(*args: Any) -> None:
        with later:
            function(*args, **kwargs)

    debug = debug if _overrides.debug is None else _overrides.debug
    early_stop = early_stop if _overrides.early_stop is None else _overrides.early_stop
    setting = _Setting(preserve_rng_state)
    frame = _Recomputation(again, args, setting, determinism_check == "default", bool(debug), early_stop)
    with _hooks_for_level(frame.pack, frame.unpack), first:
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
