"""What a user's back end has made of each graph: finding that function for a stretch, or asking for a new one."""

from __future__ import annotations

import sys
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from .. import _C
from .._C import Tensor
from ..nn.parameter import Parameter
from . import _stance
from ._backends import Backend
from ._errors import BackendCompilerFailed, FailOnRecompileLimitHit, RecompileError
from ._stretch import Site, Stretch, Switches, describe_site
from ._to_fx import to_graph_module

_MOST_GRAPHS = 1024  # of one function, which then forgets them all


class _Version(NamedTuple):
    """One graph of those that have the same steps."""

    pattern: list[Any]  # for each slot, what it must hold; None if it may hold anything
    open_slots: list[int]  # those that the function takes as arguments
    function: Callable[..., Any]


class _Cache:
    def __init__(self) -> None:
        self.versions: dict[Any, list[_Version]] = {}
        self.counts: Counter[Site] = Counter()  # of the graphs that start at each line


class Context(NamedTuple):
    """What a call of the compiled function adds to one of its stretches."""

    switches: Switches  # at its start
    fullgraph: bool
    sizes_read: Collection[int]
    name_inputs: Callable[[], dict[Tensor, str]]


# By a function's code, so that compiling it again with the same back end finds the same graphs.
_caches: weakref.WeakKeyDictionary[Any, list[tuple[tuple[Any, ...], _Cache]]] = weakref.WeakKeyDictionary()


def reset() -> None:
    for caches in _caches.values():
        for (backend, *_), cache in caches:
            cache.__init__()  # type: ignore[misc]
            if hasattr(backend, "reset"):
                backend.reset()


def _config() -> Any:
    return sys.modules["rushlight"]._dynamo.config


def _contents(slots: list[int | float]) -> list[Any]:
    """In which the two zeros differ, and NaN equals itself."""
    return [number.hex() if isinstance(number, float) else number for number in slots]


def _call_unboxed(function: Callable[..., Any]) -> Callable[..., Any]:
    return (lambda *args: function(list(args))) if getattr(function, "_boxed_call", False) else function


class Compiler:
    """A function's back end, with its settings and its graphs."""

    def __init__(self, function: Any, backend: Backend, dynamic: bool | None = None, **settings: Any) -> None:
        self.backend, self.dynamic = backend, dynamic
        self.settings = {name: value for name, value in settings.items() if value and value != "default"}
        code = getattr(getattr(function, "forward", function), "__code__", type(function))
        caches, key = _caches.setdefault(code, []), (backend, dynamic, self.settings)
        if all(key != other for other, _ in caches):
            caches.append((key, _Cache()))
        self.cache = next(cache for other, cache in caches if key == other)

    def find(
        self, stretch: Stretch, outputs: Collection[int], context: Context
    ) -> tuple[Callable[..., Any], list[Any]]:
        """The function that computes those values, and its arguments."""
        kinds = [(i.value, i.slots, i.tensor.dtype, i.tensor.ndim, i.tensor.requires_grad) for i in stretch.inputs]
        key = stretch.sites[0], context.switches, stretch.is_inference, _C.get_default_dtype(), tuple(outputs)
        versions = self.cache.versions.setdefault((*key, tuple(kinds), *stretch.steps), [])
        contents = _contents(stretch.slots)
        for version in versions:
            if all(wanted is None or wanted == found for wanted, found in zip(version.pattern, contents, strict=True)):
                break
        else:
            version = self._add_version(versions, stretch, outputs, context)
        return version.function, [*(i.tensor for i in stretch.inputs), *(stretch.slots[s] for s in version.open_slots)]

    def _free_slots(self, versions: list[_Version], stretch: Stretch, sizes_read: Collection[int]) -> set[int]:
        """Those that have varied, those of dimensions that are expected to, and numbers that seem to be such sizes."""
        if self.dynamic is False:
            return set()
        free: set[int] = set()
        sizes: set[int] = set()
        for tensor, _, slots in stretch.inputs:
            is_dynamic = self.dynamic and not isinstance(tensor, Parameter)
            dims = range(tensor.ndim) if is_dynamic else getattr(tensor, "_dynamo_dynamic_indices", ())
            free.update(slots[d] for d in dims)
            free.update(slots[tensor.ndim :] if dims else ())
            sizes.update(tensor.shape[d] for d in dims)
        of_inputs = {slot for given in stretch.inputs for slot in given.slots}
        for slot, content in enumerate(_contents(stretch.slots)):
            is_size = slot not in of_inputs and content in sizes and content in sizes_read and content > 1
            if is_size or any(version.pattern[slot] != content for version in versions):
                free.add(slot)
        return free

    def _may_compile(self, site: Site, fullgraph: bool) -> bool:
        config, count = _config(), self.cache.counts[site]
        if _stance.current.name == "fail_on_recompile" or (count and config.error_on_recompile):
            reason = (
                "the stance is 'fail_on_recompile'" if not config.error_on_recompile else "error_on_recompile is set"
            )
            raise RecompileError(f"Detected recompile when {reason}: {describe_site(site)} starts a new graph")
        limit = config.recompile_limit if config.cache_size_limit == config.DEFAULT_LIMIT else config.cache_size_limit
        problem = f"compile: {limit} graphs start at {describe_site(site)}, which is config.recompile_limit"
        if count >= limit and fullgraph:
            raise FailOnRecompileLimitHit(problem)
        if count == limit:
            warnings.warn(f"{problem}; others will run without the back end", stacklevel=2)
        self.cache.counts[site] += 1
        return count < limit

    def _add_version(
        self, versions: list[_Version], stretch: Stretch, outputs: Collection[int], context: Context
    ) -> _Version:
        is_passing = _stance.current.name == "eager_on_recompile"
        compiles = not is_passing and self._may_compile(stretch.sites[0], context.fullgraph)
        free = self._free_slots(versions, stretch, context.sizes_read) if compiles else set(range(len(stretch.slots)))
        open_slots = sorted(free.difference(*(given.slots for given in stretch.inputs)))
        module = to_graph_module(stretch, context.switches, open_slots, outputs, context.name_inputs())
        function = self._ask_backend(module, stretch, open_slots) if compiles else module.forward
        pattern = [None if slot in free else content for slot, content in enumerate(_contents(stretch.slots))]
        version = _Version(pattern, open_slots, function)
        if not is_passing:
            versions.append(version)
        if len(self.cache.versions) > _MOST_GRAPHS:
            self.cache.versions.clear()
        return version

    def _ask_backend(self, module: Any, stretch: Stretch, open_slots: list[int]) -> Callable[..., Any]:
        """It may try the graph out, so it gets copies of the inputs that are written, and its draws are taken back."""
        with _C.enable_grad():
            examples: list[Any] = [t.clone() if stretch.twins[value]._version else t for t, value, _ in stretch.inputs]
        unedited, stream = module.forward, _C.default_generator.get_state()
        try:
            function = self.backend(module, examples + [stretch.slots[slot] for slot in open_slots], **self.settings)
            if not callable(function):
                raise TypeError(f"a back end must return a function, not {type(function).__name__}")
            return _call_unboxed(function)
        except Exception as error:
            failure = BackendCompilerFailed(self.backend, error, describe_site(stretch.sites[0]))
            if not _config().suppress_errors:
                raise failure from error
            warnings.warn(f"{failure}\nIt will run without the back end.", stacklevel=2)
            return unedited
        finally:
            _C.default_generator.set_state(stream)
