"""export itself: running a module on stand-ins, under a capture."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _C, random
from .._C import Tensor
from .._capture import symbols
from ..func._modules import _places
from ..nn import Module
from . import _containers, _origins
from ._arguments import arguments_by_name, shapes_by_argument
from ._attributes import Replacement, Snapshot
from ._program import ExportedProgram
from ._recorded import BUFFER, INPUT, PARAMETER, Recorded, Rule
from .dynamic_shapes import _FreeSizes, _Hint

_MOST_RECORDINGS = 6  # at sizes of 1, each of which runs the model


class _State:
    """A module's parameters and buffers, each once, and every place where one is registered.

    Plain attributes become buffers too: the `caches` that the model writes to, and copies of those that it reads and
    then replaces, which are `carried`.
    """

    def __init__(self, module: Module, carried: list[Replacement], caches: dict[str, Tensor]) -> None:
        self.places = {name: place for name, place in _places(module, "", {}).items() if place[0][place[1]] is not None}
        self.originals = {name: registry[key] for name, (registry, key) in self.places.items()}
        self.transient = [name for name in self.places if name.rpartition(".")[2] in self._transient_keys(module, name)]
        for name, holder, key, before, _ in carried:
            while name in self.places:
                name += "_"
            self.places[name], self.originals[name] = (holder, key), before.detach().clone()
            self.transient.append(name)
        self.known = {id(t) for t in (*self.originals.values(), *(change.before for change in carried))}
        for name, t in caches.items():
            if id(t) not in self.known:
                self.known.add(id(t))
                while name in self.originals:
                    name += "_"
                self.originals[name] = t  # it has no place: the capture knows it wherever the model finds it
                self.transient.append(name)
        first: dict[int, str] = {}
        self.owners = {name: first.setdefault(id(t), name) for name, t in self.originals.items()}
        parameters = {id(p) for p in module.parameters()}
        slots = [
            (PARAMETER if key in parameters else BUFFER, name, self.originals[name], ()) for key, name in first.items()
        ]
        self.slots = sorted(slots, key=lambda slot: slot[0])

    @staticmethod
    def _transient_keys(module: Module, name: str) -> Any:
        return module.get_submodule(name.rpartition(".")[0])._non_persistent_buffers_set

    def install(self, tensors: dict[str, Any]) -> None:
        for name, (registry, key) in self.places.items():
            registry[key] = tensors[self.owners[name]]

    def record_assignments(self, stand_ins: dict[str, Any]) -> None:
        """`self.count = self.count + 1` becomes a write to the buffer."""
        assigned = {
            self.owners[name]: registry[key].detach().clone()
            for name, (registry, key) in self.places.items()
            if registry[key] is not stand_ins[self.owners[name]]
        }
        with _C.no_grad():
            for name, value in assigned.items():
                if (value.shape, value.dtype) != (stand_ins[name].shape, stand_ins[name].dtype):
                    raise RuntimeError(f"export: forward gives '{name}' another shape or dtype")
                stand_ins[name].copy_(value)


def _is_carried(change: Replacement) -> bool:
    """Whether a tensor that was read and replaced is state, and not the same values in a better dtype or layout."""
    before, after = change.before, change.after
    if (before.shape, before.dtype) == (after.shape, after.dtype):
        return not after.is_set_to(before)
    if before.numel() == after.numel() and _C.equal(before.to(after.dtype).flatten(), after.flatten()):
        return False
    raise RuntimeError(f"export: forward keeps state in '{change.name}', and gives it another shape or dtype")


def _refuse_gradient(grad: Tensor) -> None:
    raise RuntimeError(
        "backward reached a tensor that was made while a model was exported, from a copy of its parameters; "
        "a cache outside the model has kept it, and must be cleared"
    )


def _problem_at(recorded: Recorded, sizes: dict[int, int]) -> str | None:
    """Why the Program fails on meta tensors when some dims have these values."""
    state, inputs = ([slot.on_meta(sizes) for slot in slots] for slots in (recorded.state.values(), recorded.inputs))
    try:
        with _C.device("meta"):
            _C._run_program(recorded.program, state, inputs)
    except (RuntimeError, IndexError, ValueError) as error:
        return str(error) or type(error).__name__
    return None


def _try_other_sizes(recorded: Recorded, free: _FreeSizes) -> None:
    """Runs the Program on meta tensors, so that a dim that the model pins is reported now."""
    problem = functools.partial(_problem_at, recorded)
    for index, (name, _, _) in enumerate(free.dims if free.dims and not problem({}) else ()):
        problems = [(sizes[index], problem(sizes)) for sizes in free.trials(index)]
        failed = [(size, error) for size, error in problems if error]
        hint = free.hints[index]
        if failed and (hint is None or (hint is _Hint.DYNAMIC and len(failed) == len(problems))):
            raise RuntimeError(
                f"export: the model does not allow the dim '{name}' to be {failed[0][0]}: {failed[0][1]}"
            )


def _admit_ones(recorded: Recorded, free: _FreeSizes, record_at: Callable[[dict[int, int]], object]) -> Recorded:
    """Where a guard refuses a size of 1, records the model at that size too, in case it does the same there."""
    if not free.dims or "@guard" not in _C._program_text(recorded.program):
        return recorded
    hides_guards = _problem_at(recorded, {}) is not None  # a run on meta tensors stops where it needs a value
    recordings = 0
    for dims in free.sets_of_ones():
        ones = dict.fromkeys(dims, 1)
        if recordings == _MOST_RECORDINGS or not (hides_guards or "guard" in (_problem_at(recorded, ones) or "")):
            continue
        recordings += 1
        try:
            at_one = record_at(ones)
        except Exception:  # the model itself refuses, so the guard is right to
            continue
        merged = _C._merge_programs(recorded.program, at_one)
        recorded = recorded if merged is None else Recorded(merged)
    return recorded


def _resized(example: Any, rules: Sequence[Rule], sizes: dict[int, int]) -> Any:
    """The start of an example, as far as it reaches when some dims have these values."""
    for d, dim, scale, offset in rules:
        if dim in sizes and isinstance(example, Tensor):
            start = example.detach().narrow(d, 0, sizes[dim] * scale + offset)
            example = start.clone().requires_grad_(example.requires_grad)
        elif dim in sizes:
            example = sizes[dim] * scale + offset
    return example


def export(
    mod: Module,
    args: tuple[Any, ...],
    kwargs: dict[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    strict: bool = False,
    preserve_module_call_signature: Sequence[str] = (),
) -> ExportedProgram:
    """Records what `mod(*args, **kwargs)` does. Neither the module nor the arguments change.

    `strict` chooses between PyTorch's two tracers. There is one here, and it refuses what it can't follow.
    `unflatten` gives the submodules in `preserve_module_call_signature` the arguments and results that they had.
    """
    if not isinstance(mod, Module):
        raise ValueError(f"export: expected a torch.nn.Module, not {type(mod).__name__}")
    if not isinstance(args, tuple):
        raise RuntimeError(f"export: args must be a tuple of example arguments, not {type(args).__name__}")
    dynamic_shapes = shapes_by_argument(mod, args, kwargs or {}, dynamic_shapes)
    # A run that finds state in plain attributes has taken it for constants, and so is followed by another.
    carried: list[Replacement] = []
    caches: dict[str, Tensor] = {}

    def record(sizes: dict[int, int]) -> tuple[object, _FreeSizes, list[Replacement]]:
        state = _State(mod, carried, caches)
        return _record(mod, args, kwargs or {}, dynamic_shapes, state, preserve_module_call_signature, sizes)

    while True:
        try:
            program, free, replaced = record({})
        except _CacheWritten as error:
            caches |= error.args[0]
            continue
        if carried or not replaced:
            break
        carried = replaced
    with _trying_things_out():
        recorded = _admit_ones(Recorded(program), free, lambda sizes: record(sizes)[0])
    return ExportedProgram(recorded, (args, kwargs or {}))


@contextlib.contextmanager
def _trying_things_out() -> Iterator[None]:
    """Grad mode is on, as the model may need it, and the random stream is left as it was."""
    stream = random.get_rng_state()
    try:
        with _C.inference_mode(False):
            yield
    finally:
        random.set_rng_state(stream)


class _CacheWritten(Exception):
    """Holds, by name, plain attributes that must become buffers."""


def _record(
    mod: Module,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    dynamic_shapes: Any,
    state: _State,
    preserved: Sequence[str],
    sizes: dict[int, int],
) -> tuple[object, _FreeSizes, list[Replacement]]:
    """Returns the Program, its dims, and the tensors in plain attributes that the model read and replaced.

    The dims in `sizes` get those values in place of the example's.
    """
    named = arguments_by_name(mod, args, kwargs)
    names = list(named)[: len(args)]
    snapshot, free = Snapshot(mod), _FreeSizes()
    inputs: list[Any] = []
    replaced: list[Replacement] = []
    copies: list[Tensor] = []

    def add_input(path: str, t: Any, spec: Any) -> int:
        rules = free.rules(path, t, spec)
        inputs.append((INPUT, path, _resized(t, rules, sizes), rules))
        return len(inputs) - 1

    described = _containers.describe(named, "", add_input, dynamic_shapes)

    def call_model(own: dict[str, Any]) -> Any:
        try:
            with _origins.tracking(mod, preserved), symbols.recording_extremes():
                return mod(*[own.pop(name) for name in names], **own)
        finally:  # the model may have caught the refusal
            written = _C._refused_write()
            caches = {} if written is None else snapshot.caches_like(written)
            if {id(t) for t in caches.values()} - state.known:
                raise _CacheWritten(caches)

    def run(stand_ins: tuple[Any, ...]) -> tuple[list[Any], tuple[str, ...], str]:
        own_state = {slot[1]: t for slot, t in zip(state.slots, stand_ins, strict=False)}
        own = _containers.build(described, stand_ins[len(state.slots) :])
        copies.extend(own_state.values())
        state.install(own_state)
        result = call_model(own)
        state.record_assignments(own_state)
        state.install(state.originals)
        copy_of = {id(state.originals[name]): t for name, t in own_state.items()}
        replaced.extend(
            change
            for change in snapshot.replacements()
            if _C._is_captured(change.before) and change.after is not copy_of.get(id(change.before))  # as after +=
        )
        outputs: list[tuple[str, Any]] = []

        def add_output(path: str, t: Any, spec: Any) -> int:
            outputs.append((path, t))
            return len(outputs) - 1

        notes = {
            "arguments": names,
            "inputs": described,
            "outputs": _containers.describe(result, "" if isinstance(result, dict) else "output", add_output),
            "tied": {name: owner for name, owner in state.owners.items() if name != owner},
            "transient": state.transient,
            "classes": _origins.classes_in(mod),
        }
        return [t for _, t in outputs], tuple(path for path, _ in outputs), json.dumps(notes)

    try:
        with _trying_things_out():
            program = _C._capture(tuple(free.dims), (*state.slots, *inputs), run)
            if not sizes:
                _try_other_sizes(Recorded(program), free)
    finally:
        snapshot.restore()
        for copy in copies:
            if copy.requires_grad:
                copy.register_hook(_refuse_gradient)
    return program, free, list(filter(_is_carried, replaced))
