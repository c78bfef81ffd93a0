"""Replaying a compiled function without its Python, whenever guards show that this changes nothing.

Calls with one key, which is their arguments' layouts and plain values and the thread's modes, go through these steps:

    run      the first time, as it is
    watch    note the lines that run, and guard all the state that those can reach
    prove    watch again. If it runs no other line and the guards still hold, the call leaves that state as it found it
    record   in C, until two calls match
    replay   while the guards hold

An obstacle at any step, or a change of state, costs only time: the call runs its Python.
"""

from __future__ import annotations

import sys
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from .. import _C
from .._C import Tensor
from ._arguments import TOO_MANY_LEAVES, containers_in, describe, flatten, weak_references
from ._batches import Batches
from ._lines import Reading
from ._reach import SCALARS, Obstacle, Reach
from ._results import HAS_A_GRAPH, Recipe, branches, needs_its_graph, split_result

MOST_KEYS = 32
SUSPICIOUS_KEYS = 8  # new ones in a row
MOST_VARIANTS = 2  # for each key: a model that trains and is evaluated in turn has two
MOST_FAILED_PROOFS = 2  # the first calls may be filling caches
MOST_MISSES = 4
# Watching is slow. A function that has been watched this often with few replays to show for it rests, longer each time.
ALLOWANCE = 24.0
FIRST_REST = 64

_Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any], bool]  # the arguments of _C._call_compiled
_OTHER_LINES = "it runs other lines on each call"
_NEW_KEYS = "its arguments keep changing: a shape, a number, a text, or an object that can't be taken apart"
_NOT_LAST = "it steps a scheduler that can't be stepped after a replay instead"
_replayers: weakref.WeakSet[Replayer] = weakref.WeakSet()


def reset() -> None:
    for replayer in list(_replayers):
        replayer.forget()


class _Variant:
    """One state of the Python around a call, with what has been recorded in it."""

    def __init__(self, reach: Reach, static: bool) -> None:
        self.reach = reach
        self.guards = reach.guards
        self.recordings: object = None  # once it is proved
        self.passes_gradients = False
        self.shared: list[tuple[int, int]] = []  # see with_gradients
        self.recipe = Recipe(None, [None])  # of the result
        self.flags = static, reach.reading.may_catch_anywhere, reach.sees_arrays
        self.last_calls: Any = ()  # each is a scheduler's step, and the scheduler: they follow each replay

    def follow_new_gradients(self, tensors: tuple[Tensor, ...]) -> bool:
        """Whether the guards hold, once gradients that have been replaced are taken as further arguments.

        That costs each call some time, so recordings start out bound to the gradients that they find.
        """
        change = self.recordings is not None and self.guards.find_change(tensors)
        if not change or change[1] != "grad" or change[2] is not ... or self.passes_gradients:
            return False
        self.passes_gradients, self.recordings = True, _C._new_recordings()
        self.guards.pass_gradients()
        return self.guards.find_change(tensors) is None

    def with_gradients(self, tensors: tuple[Tensor, ...]) -> tuple[tuple[Tensor, ...], bool]:
        """A recording's inputs; and whether the recordings must start again, as other ones among those are one object.

        The recipe has a single place for a gradient that is also an argument, and none for one that is guarded.
        """
        inputs, shared = tensors + self.guards.gradients(), []
        addresses, guarded = list(map(id, inputs)), self.reach.guarded
        if len(set(addresses)) < len(addresses) or not guarded.isdisjoint(addresses):
            firsts: dict[int, int] = {}
            twins = [(i, each if each in guarded else firsts.setdefault(each, i)) for i, each in enumerate(addresses)]
            shared = [(i, twin) for i, twin in twins if i != twin]
        differs = shared != self.shared
        if differs:
            self.shared, self.recordings = shared, _C._new_recordings()
        return inputs, differs


class _Site:
    """The calls with one key."""

    def __init__(self, objects: list[weakref.ref[Any]]) -> None:
        self.objects = objects  # once one has gone, its address in the key stands for another
        self.variants: list[_Variant] = []  # the latest first
        self.wait = 1  # the calls to let pass unwatched. A first one imports modules and fills caches
        self.rest = FIRST_REST
        self.failed_proofs = self.misses = 0

    # Each makes a new list, since another thread may be going through the old one.

    def drop(self, variant: _Variant) -> None:
        self.variants = [other for other in self.variants if other is not variant]

    def drop_unproved(self) -> None:
        self.variants = [variant for variant in self.variants if variant.recordings is not None]


class Replayer:
    def __init__(self, static: bool, seen: set[int]) -> None:
        self._static = static
        self.seen = seen  # for set_stance
        self._warned = False
        self.forget()
        _replayers.add(self)

    def forget(self) -> None:
        self._sites: dict[Any, _Site] = {}
        self._batches = Batches()
        self._allowance, self._wait, self._rest = ALLOWANCE, 0, FIRST_REST
        self.replays = self._new_keys = 0
        self.obstacle: str | None = None  # the last, unless a replay has come since

    def __call__(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], fullgraph: bool
    ) -> Any:
        described = None
        if self._wait > 0:
            self._wait -= 1
        elif kwargs or (described := _C._describe_call(args, False)) is None:
            described = describe(args, kwargs, self._batches)
        if type(described) is tuple:
            key, tensors = described
            if site := self._sites.get(key):
                for variant in site.variants:
                    if variant.recordings is not None and variant.guards.find_change(tensors) is None:
                        results = None if variant.passes_gradients else _C._replay(variant.recordings, tensors)
                        if results is None:
                            return self._record(site, variant, (function, args, kwargs, fullgraph), tensors)
                        return self._finish_replay(site, variant, results, args, kwargs)

        call = function, args, kwargs, fullgraph
        _C._note_arguments(self.seen, args, kwargs)  # any that replay have come this way before
        if type(described) is not tuple:
            if isinstance(described, str) and not _C._is_compiling():  # else the one around it is to be replayed
                self._refuse(described)
            if described is TOO_MANY_LEAVES:
                self._take_a_rest()
            return _C._call_compiled(*call)
        if site is None or (site.objects and any(reference() is None for reference in site.objects)):
            leaves = flatten((args, kwargs), self._batches)[1] if type(key) is tuple else ()
            site = self._add_site(key, weak_references(leaves))
            self._batches.meet(leaves)
        else:
            self._new_keys = 0
        if site.wait > 0:
            site.wait -= 1
            return self._run(site, call)
        return self._watch(site, call, tensors)

    def _add_site(self, key: Any, objects: list[weakref.ref[Any]]) -> _Site:
        self._new_keys += 1
        if self._new_keys > MOST_KEYS:
            self._refuse(_NEW_KEYS)
        elif self._new_keys >= SUSPICIOUS_KEYS:  # they may yet come again, so there is no warning
            self.obstacle = _NEW_KEYS
        if len(self._sites) >= MOST_KEYS and key not in self._sites:
            # The oldest goes, of those that have the least to lose.
            sites = list(self._sites.items())
            self._sites.pop(next((old for old, site in sites if not site.variants), sites[0][0]), None)
        site = self._sites[key] = _Site(objects)
        return site

    # ---- Giving up

    def _refuse(self, obstacle: str, site: _Site | None = None) -> None:
        self.obstacle = obstacle
        if site is not None:
            site.drop_unproved()
            site.wait, site.rest = site.rest, 4 * site.rest
            site.failed_proofs = site.misses = 0
        if self._static and not self._warned:
            self._warned = True
            message = f"compile(static=True): the function runs its Python on every call, since {obstacle}"
            level, frame = 1, sys._getframe()
            while frame.f_back and frame.f_globals.get("__package__") == __package__:
                level, frame = level + 1, frame.f_back
            warnings.warn(message, stacklevel=level)

    def _take_a_rest(self) -> None:
        self._allowance, self._wait, self._rest = ALLOWANCE / 4, self._rest, 2 * self._rest

    # ---- The steps

    def _run(self, site: _Site, call: _Call) -> Any:
        result = _C._call_compiled(*call)
        if isinstance(result, Tensor) and site.wait == 0 and needs_its_graph(result):
            self._refuse(HAS_A_GRAPH, site)
        return result

    def _watch(self, site: _Site, call: _Call, tensors: tuple[Tensor, ...]) -> Any:
        for variant in site.variants:
            if variant.follow_new_gradients(tensors):
                return self._record(site, variant, call, tensors)
        self._allowance -= 1
        if self._allowance < 0:
            self._take_a_rest()
        latest = site.variants[0] if site.variants else None
        change = latest and latest.guards.find_change(None if latest.recordings is None else tensors)
        on_trial = latest if latest and latest.recordings is None and not change else None
        if latest and change:
            site.misses += 1
            if site.misses >= MOST_MISSES:
                self._refuse(f"{latest.reach.describe_change(change)} keeps changing between calls", site)
                return _C._call_compiled(*call)
            self._drop_outdated()
        if on_trial:
            on_trial.guards.note_start(tensors)
        opened: list[Any] = []
        batches = self._batches  # which a reset on another thread replaces
        flat = flatten(call[1:3], batches, opened)
        result, runs, names, obstacle = _watch_call(call, batches, *flat)
        site.drop_unproved()
        if runs is None:  # another thread was watching
            return result
        try:
            if obstacle:
                raise Obstacle(obstacle)
            if on_trial:
                on_trial.guards.note_end()
                change = on_trial.guards.find_change(None)
                if not change and on_trial.reach.reading.covers(runs, names):
                    split_result(result, on_trial.reach, tensors, containers_in(call[1:3], batches))
                    on_trial.recordings = _C._new_recordings()
                    site.variants = [on_trial, *site.variants][:MOST_VARIANTS]
                    site.failed_proofs = 0
                    return result
                site.failed_proofs += 1
                if site.failed_proofs >= MOST_FAILED_PROOFS + (not change):
                    raise Obstacle(f"it changes {on_trial.reach.describe_change(change)}" if change else _OTHER_LINES)
            reach = _reach_of(call[0], *flat, runs, names)
            if batches.key_was_enough(opened, reach, names):
                site.variants.insert(0, _Variant(reach, self._static))
        except Obstacle as found:
            self._refuse(str(found), site)
        return result

    def _drop_outdated(self) -> None:
        """Guards keep alive what they expect, which might be a model that the program has replaced."""
        for site in list(self._sites.values()):
            for variant in list(site.variants):
                _, key, expected = variant.guards.find_change(None) or (0, "", None)
                if key is None or type(expected) not in SCALARS:
                    site.drop(variant)

    def _record(self, site: _Site, variant: _Variant, call: _Call, tensors: tuple[Tensor, ...]) -> Any:
        unusable: list[Any] = []  # a result that can't be made from its tensors, and why
        inputs, starts_again = variant.with_gradients(tensors) if variant.passes_gradients else (tensors, False)
        site.misses += starts_again
        if starts_again and site.misses >= MOST_MISSES:
            site.drop(variant)
            self._refuse("other gradients are also arguments, or held elsewhere, on each call", site)
            return _C._call_compiled(*call)
        results, report = _C._call_guarded(
            variant.recordings, _record, (variant, call, tensors, self._batches, unusable), inputs, variant.flags
        )
        if report is None:  # it was replayed: with gradients passed, or since another thread has finished the recording
            return self._finish_replay(site, variant, results, *call[1:3])
        variant.guards.note_end()
        obstacle, place = report
        if obstacle or unusable:
            site.drop(variant)
            self._refuse(f"{obstacle} ({place})" if place else obstacle or unusable[1], site)
        return unusable[0] if unusable else self._result_from(variant.recipe, results, *call[1:3])

    def _result_from(self, recipe: Recipe, results: tuple[Tensor, ...], args: Any, kwargs: Any) -> Any:
        return recipe.make(results, containers_in((args, kwargs), self._batches) if recipe.needs_containers else ())

    def _finish_replay(
        self, site: _Site, variant: _Variant, results: tuple[Tensor, ...], args: Any, kwargs: Any
    ) -> Any:
        self.replays += 1
        self.obstacle = None
        site.misses = self._new_keys = 0
        if self._allowance < ALLOWANCE:
            self._allowance += 1 / 8
        else:
            self._rest = site.rest = FIRST_REST
        for step, scheduler in variant.last_calls:
            step(scheduler)
        return results[0] if variant.recipe.is_one_tensor else self._result_from(variant.recipe, results, args, kwargs)


def _reach_of(function: Any, structure: Any, leaves: tuple[Any, ...], runs: Any, names: set[Any]) -> Reach:
    objects = (type(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves)
    try:
        reading = Reading(runs, names)
        if "id" in reading.places and any(isinstance(leaf, Tensor) and id(leaf) in names for leaf in leaves):
            raise Obstacle(f"it uses the `id` of an argument ({reading.places['id']})")
        return Reach(reading, [function, *(kind for kind, _ in branches(structure)), *objects])
    except Obstacle:
        raise
    except Exception as error:  # the call has been made, and its result must not be lost to a strange object
        raise Obstacle(f"its state can't be inspected: {error!r}") from error


def find_obstacle(call: _Call, result: Any, runs: Any, names: set[Any]) -> str | None:
    """What one watched call shows."""
    try:
        if runs is not None:
            reach = _reach_of(call[0], *flatten(call[1:3], Batches()), runs, names)
            split_result(result, reach, (), containers_in(call[1:3], Batches()))
    except Obstacle as found:
        return str(found)
    return None


def _watch_call(
    call: _Call, batches: Batches, structure: Any, leaves: tuple[Any, ...]
) -> tuple[Any, Any, Any, str | None]:
    """The result, the lines and the computed names; and any effect on the arguments or the thread."""
    modes = _C._describe_call((), False)
    result, runs, names, last_calls = _C._watch(_C._call_compiled, call)
    structure_after, leaves_after = flatten(call[1:3], batches)
    obstacle = None
    if structure != structure_after or any(a is not b for a, b in zip(leaves, leaves_after, strict=True)):
        obstacle = "it changes a container or an object among its arguments"
    elif modes != _C._describe_call((), False):
        obstacle = "it leaves a mode changed"
    elif last_calls is None:
        obstacle = _NOT_LAST
    elif names and None in names:
        obstacle = "the functions of a while_loop in it have not been seen to do the same on two turns"
    elif isinstance(described := _C._describe_call(leaves, True), str):
        obstacle = f"after the call, {described}"
    return result, runs, names, obstacle


def _record(
    variant: _Variant, call: _Call, tensors: tuple[Tensor, ...], batches: Batches, unusable: list[Any]
) -> list[Tensor]:
    """Runs while C records, and gives the result's new tensors."""
    variant.guards.note_start(tensors)
    reading = variant.reach.reading
    # The recipe has these as constants. As further results, they tie the recording to the gradients that it found.
    held = [grad for grad in variant.guards.gradients() if id(grad) in variant.reach.guarded]
    result, runs, names, last_calls = _C._watch(
        _C._call_compiled, call, (reading.catchers, reading.cleanups, variant.reach.loose_groups)
    )
    try:
        if runs is not None and not reading.covers(runs, names):
            raise Obstacle(_OTHER_LINES)
        if last_calls is None or any(id(scheduler) not in variant.reach.guarded for _, scheduler in last_calls):
            raise Obstacle(_NOT_LAST)
        variant.last_calls = last_calls
        if change := variant.guards.find_change(None):
            raise Obstacle(f"it changes {variant.reach.describe_change(change)}")
        containers = containers_in(call[1:3], batches)
        if not variant.reach.loose_groups.isdisjoint(map(id, containers)):
            raise Obstacle("one of an optimizer's groups is among its arguments")
        results, variant.recipe = split_result(result, variant.reach, tensors, containers)
    except Obstacle as found:
        unusable += result, str(found)
        return []
    return results + held
