"""torch.compile itself."""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any

from .. import _C
from . import _stance
from ._backends import BUILT_IN, Backend, get_default_backend, lookup_backend
from ._errors import RecompileError

_MODES = (None, "default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")

_Runner = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any], bool], Any]  # the last is fullgraph


def _is_built_in(backend: object) -> bool:
    return isinstance(backend, str) and backend in BUILT_IN


def _with_custom_passes(backend: str | Backend) -> str | Backend:
    """Passes need graphs, which the built-in back end makes only for them."""
    config = sys.modules.get("rushlight._inductor.config")
    if backend != "inductor" or not config or not any(getattr(config, name) for name in config._PASSES):
        return backend
    return sys.modules["rushlight"]._inductor.compile_fx.compile_fx


def _check(backend: Any, mode: object, options: object, dynamic: object, static: bool) -> None:
    lookup_backend(backend)
    if mode is not None and options is not None:
        raise RuntimeError("compile: give either mode or options, not both")
    if dynamic not in (None, True, False):
        raise TypeError(f"compile: dynamic must be True, False or None, not {dynamic!r}")
    if not _is_built_in(backend):
        if static:
            raise RuntimeError("compile: static=True replays the built-in back end's plans, so it takes no other")
    elif mode not in _MODES:
        raise RuntimeError(f"compile: the mode must be one of {', '.join(map(str, _MODES))}, not {mode!r}")
    elif options:
        warnings.warn(f"compile: Rushlight has none of Inductor's options, so {options} has no effect", stacklevel=3)


def _runner(
    function: Callable[..., Any], backend: str | Backend, static: bool, seen: set[int], **settings: Any
) -> _Runner:
    """It adds to `seen` the arguments of each call that is new to it."""
    if _is_built_in(backend):
        from ._replay import Replayer

        return Replayer(static, seen)
    from ._graphs import Compiler
    from ._recorder import call_recorded

    compiler = Compiler(function, lookup_backend(backend), **settings)

    def run(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], fullgraph: bool) -> Any:
        _C._note_arguments(seen, args, kwargs)
        return call_recorded(compiler, function, args, kwargs, fullgraph)

    return run


def _call_plainly(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], fullgraph: bool) -> Any:
    return function(*args, **kwargs)


def _compile_function(
    function: Callable[..., Any],
    *,
    fullgraph: bool = False,
    static: bool = False,
    backend: str | Backend = "inductor",
    **settings: Any,
) -> Callable[..., Any]:
    seen: set[int] = set()  # the arguments' shapes and types in the calls that were compiled; 0 after any first call
    runner = _runner(function, backend, static, seen, **settings)
    usual: _Runner = runner.__call__ if _is_built_in(backend) else runner  # type: ignore[operator]  # quicker to call

    def runner_for_stance(stance: _stance.Stance, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Runner:
        if stance.backend is not None:
            return _runner(function, stance.backend, False, set(), dynamic=settings.get("dynamic"))
        if stance.name.endswith("then_compile") and not seen:
            seen.add(0)
            return _call_plainly
        # A user's back end learns from the graph itself whether a call is new.
        is_new = _is_built_in(backend) and not _C._note_arguments(set(seen), args, kwargs)
        if is_new and stance.name == "fail_on_recompile":
            name = getattr(function, "__name__", type(function).__name__)
            raise RecompileError(
                f"Detected recompile when the stance is 'fail_on_recompile': {name} has not been compiled for "
                "arguments of these types and shapes"
            )
        is_eager = stance.name == "force_eager" or (is_new and stance.name == "eager_on_recompile")
        return _call_plainly if is_eager else usual

    def compiled(*args: Any, **kwargs: Any) -> Any:
        run = usual if _stance.current is _stance.DEFAULT else runner_for_stance(_stance.current, args, kwargs)
        return run(function, args, kwargs, fullgraph)

    is_module = isinstance(function, _C._ModuleBase)
    functools.update_wrapper(compiled, function.forward if is_module else function)  # type: ignore[attr-defined]
    vars(compiled)["_runner"] = runner  # for explain
    return compiled


def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | Backend | None = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
    static: bool = False,
) -> Any:
    """A function or module that does exactly what `model` does, with its arithmetic deferred and fused.

    A call skips its Python whenever guards show that this changes nothing; with `static`, you are warned once if it
    can't. With `fullgraph`, a graph break is an error. A `backend` of your own gets a GraphModule and example inputs
    for each stretch between graph breaks, and returns the function to run for it. Without `model`, this is a decorator.
    """
    backend = get_default_backend() if backend is None else backend
    _check(backend, mode, options, dynamic, static)
    if (with_passes := _with_custom_passes(backend)) is not backend:
        return compile(model, fullgraph=fullgraph, dynamic=dynamic, backend=with_passes, disable=disable, static=static)
    chosen: dict[str, Any] = {"fullgraph": bool(fullgraph), "static": bool(static)}
    if not _is_built_in(backend):
        chosen.update(backend=backend, mode=mode, options=options)
    if dynamic is not None:
        chosen.update(dynamic=dynamic)
    if model is None:
        return functools.partial(compile, **{"backend": backend, **chosen}, disable=disable)
    if not callable(model):
        raise TypeError(f"compile: expected a function or a module, not {type(model).__name__}")
    if disable:
        return model
    wrap: Any = functools.partial(_compile_function, **chosen)
    if isinstance(model, type) and issubclass(model, _C._ModuleBase):
        model.forward = wrap(model.forward)  # type: ignore[attr-defined]
        return model
    if isinstance(model, _C._ModuleBase):
        from ._module import OptimizedModule

        return OptimizedModule(model, wrap)
    return wrap(model)
