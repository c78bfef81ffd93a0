"""A call of a function that is compiled with a user's back end.

The function's Python runs every time. The recorder hears of each call that no mode or subclass has taken (see
src/python/overrides). It answers questions about layouts, and puts off whatever it can. Anything else is a graph break:
what was put off runs, through the back end's function and under autograd, and then so does the call.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from .. import _C, _tree
from .._C import Tensor
from . import _read_numbers
from ._errors import Unsupported
from ._graphs import Compiler, Context
from ._stretch import Refused, Site, Stretch, Switches, describe_site

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

# ---- Members of Tensor and public functions, by what the recorder does with them. It tries to put off any other.

_ABOUT_SIZES = frozenset("__len__ nelement numel shape size".split())
_ABOUT_LAYOUT = _ABOUT_SIZES.union(
    """dim dtype element_size is_complex is_contiguous is_floating_point is_leaf is_same_size is_signed itemsize layout
    nbytes ndim ndimension requires_grad result_type stride""".split()
)
_ABOUT_DEVICE = frozenset("device is_cpu is_meta".split())
_FROM_DATA = frozenset("_assert as_tensor asarray tensor".split())  # given no tensor, they depend on no other call
# They give tensors, but are about the objects themselves or autograd's graph, which a twin would not show.
_ABOUT_IDENTITY = frozenset(
    """__deepcopy__ _backward _base _grad apply_ backward detach_ grad requires_grad_ resize_ resize_as_ set_
    share_memory_""".split()
)
_BRANCHES = frozenset("__bool__ __contains__ allclose equal is_nonzero".split())

# ---- Functions of the extension. Any other reads tensors or changes settings, and so is a break.

_HARMLESS = frozenset(
    """_begin_span _disable_saved_hooks _end_span _flatten_tree _foreach_op _get_autocast _in_transform _is_compiling
    _is_exporting _may_read_values _note_arguments _return_type _saved_hooks _set_autocast _set_grad_enabled
    _spread_tree _unflatten_tree _pause_autocast _clear_autocast_cache _is_autocast_cache_enabled
    _set_autocast_cache_enabled _call_last""".split()
)
_FORBIDDEN_BREAKS = {
    "_allow_branch": "a branch on a tensor's value",
    "_call_disabled": "a call of a disabled function",
    "_graph_break": "a call of graph_break",
}


def _holds_tensors(data: Any) -> bool:
    """Or might, for all that is known of its class."""
    if isinstance(data, (list, tuple)):
        return any(map(_holds_tensors, data))
    return not (isinstance(data, (int, float, complex, str, range)) or type(data).__module__ == "numpy")


def _set_switches(switches: Switches) -> None:
    _C._set_grad_enabled(switches[0])
    _C._set_autocast(switches[1])
    _C._disable_saved_hooks(switches[2])


@contextlib.contextmanager
def _switched_to(switches: Switches, is_inference: bool) -> Iterator[None]:
    """The function modes are left meanwhile, since each had its say when the calls were made."""
    autocast, refusal = _C._get_autocast(), _C._disable_saved_hooks(None)
    modes, overrides = [_C._pop_torch_function_stack() for _ in _C._function_modes()], _C._switch_off_overrides(0)
    with _C.inference_mode(is_inference):  # which puts grad mode back too
        try:
            _set_switches(switches)
            yield
        finally:
            _set_switches((True, autocast, refusal))
            _C._switch_off_overrides(overrides)
            for mode in reversed(modes):
                _C._push_on_torch_function_stack(mode)


def _fill(empties: list[Tensor], results: list[Any]) -> None:
    if len(results) != len(empties) or not all(isinstance(result, Tensor) for result in results):
        found = ", ".join(type(result).__name__ for result in results)
        raise RuntimeError(f"compile: the back end's function must return {len(empties)} tensors, not ({found})")
    for i, empty in enumerate(empties):
        if not _C._fill(empty, results, i):  # the back end has kept it, or it is an input
            with _C.enable_grad():
                results[i] = results[i].view_as(results[i]).as_subclass(Tensor)
            _C._fill(empty, results, i)


def _name_tensors(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[Tensor, str]:
    """For placeholders: the names of the arguments, and the paths of the members of modules among them."""
    try:
        named = dict(inspect.signature(getattr(function, "forward", function)).bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):
        named = {"args": args, **kwargs}
    names = {}
    for name, argument in {"self": getattr(function, "__self__", function), **named}.items():
        leaves: list[Any] = []
        _tree.flatten(argument, leaves)
        for leaf in leaves:
            if isinstance(leaf, Tensor):
                names[leaf] = f"l_{name}_"
            elif isinstance(leaf, _C._ModuleBase):
                module: Any = leaf
                names.update(
                    {t: f"l_{name}_{path}_" for path, t in (*module.named_parameters(), *module.named_buffers())}
                )
    return names


class _Recorder:
    def __init__(
        self, compiler: Compiler, context: Context, hooks: int, sizes_read: set[int], frame: FrameType
    ) -> None:
        self.compiler, self.context, self.hooks, self.sizes_read, self.frame = (
            compiler,
            context,
            hooks,
            sizes_read,
            frame,
        )
        self.stretch = Stretch(_C.is_inference_mode_enabled())

    def site(self) -> Site:
        """The innermost line that is the user's, and inside the compiled function."""
        frame: Any = sys._getframe(2)
        while frame is not self.frame and frame.f_code.co_filename.startswith(_PACKAGE):
            frame = frame.f_back
        return None if frame is self.frame else (frame.f_code, frame.f_lineno)

    def allow_break(self, what: str) -> None:
        if self.context.fullgraph:
            raise Unsupported(
                f"{what} would break the graph, which fullgraph=True forbids ({describe_site(self.site())})"
            )

    def answer(self, name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def known(item: Any) -> Any:
            value = self.stretch.value_of(item)
            return item if value is None else self.stretch.twins[value]

        answer = function(*map(known, args), **kwargs)
        if name in _ABOUT_SIZES:
            self.sizes_read.update(_tree.as_tuple(answer))
        return answer

    def put_off(self, name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        settings = _C._call_settings()
        # Under its own saved-tensor hooks, as in checkpoint, the program counts on what eager code saves.
        if not settings or settings[4] != self.hooks or name in _ABOUT_IDENTITY or kwargs.get("requires_grad"):
            raise Refused
        if settings[3] != self.stretch.is_inference:
            self.flush()
            self.stretch.is_inference = settings[3]
        may_return_none = name == "__setitem__" or hasattr(function, "_schema") or hasattr(function, "overloads")
        return self.stretch.add(function, args, kwargs, settings[:3], self.site(), may_return_none)

    # ---- The three methods that C calls

    def record(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """For a public function, an operator, or a member of Tensor."""
        name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
        if name in _ABOUT_LAYOUT and args and not hasattr(function, "overloadpacket"):
            return self.answer(name, function, args, kwargs)
        if name in _ABOUT_DEVICE:
            return function(args[0] if self.stretch.value_of(args[0]) is None else _C.empty(0, device="cpu"))
        if args and (not args[0].is_meta if name == "grad" else name in _FROM_DATA and not _holds_tensors(args[0])):
            return function(*args, **kwargs)
        if name in _BRANCHES:
            self.allow_break("a branch on a tensor's value")
        try:
            result = self.put_off(name, function, args, kwargs)
        except Refused:
            pass
        else:
            if self.stretch.exposed.cannot_wait():
                self.flush()
            return result
        self.flush()
        result = function(*args, **kwargs)
        return _read_numbers.mark(result) if name == "item" and self.context.fullgraph else result

    def interrupt(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """For one of the extension's private functions. What that calls back, such as a hook, runs eagerly."""
        name = function.__name__
        if name == "_call_compiled":  # the outer back end gets an inner function's calls too
            function, args, kwargs = args[:3]
        elif name not in _HARMLESS:
            if name in _FORBIDDEN_BREAKS:
                self.allow_break(_FORBIDDEN_BREAKS[name])
            self.flush()
            return function(*args, **kwargs)
        _C._set_recorder(self)
        try:
            return function(*args, **kwargs)
        finally:
            _C._set_recorder(None)

    def flush(self) -> None:
        """Runs the calls that have been put off."""
        stretch, self.stretch = self.stretch, Stretch(self.stretch.is_inference)
        if not stretch.steps:
            return
        outputs = stretch.outputs()
        with _switched_to(self.context.switches, stretch.is_inference), stretch.exposed.as_first_read():
            function, args = self.compiler.find(stretch, outputs, self.context)
            results = function(*args)
            results = list(results) if isinstance(results, (tuple, list)) else [] if results is None else [results]
            _fill(list(outputs.values()), results)


def call_recorded(
    compiler: Compiler, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], fullgraph: bool
) -> Any:
    """Inside a transform, an export or a dispatch mode, the function simply runs."""
    settings = _C._call_settings()
    if _C._is_recording() or not settings:
        return function(*args, **kwargs)
    sizes_read: set[int] = set()
    context = Context(settings[:3], fullgraph, sizes_read, functools.partial(_name_tensors, function, args, kwargs))
    _C._set_recorder(_Recorder(compiler, context, settings[4], sizes_read, sys._getframe()))
    try:
        return function(*args, **kwargs)
    finally:  # the calls before an error take effect, as they do in eager code
        _C._set_recorder(None).flush()
