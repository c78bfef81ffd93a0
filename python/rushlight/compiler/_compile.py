"""torch.compile itself."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

from .. import _C

BACKENDS = ("aot_eager", "eager", "inductor")
_MODES = (None, "default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def _check(backend: object, mode: object, options: object, dynamic: object) -> None:
    if backend is not None and backend not in BACKENDS:
        raise RuntimeError(f"compile: the backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
    if mode not in _MODES:
        raise RuntimeError(f"compile: the mode must be one of {', '.join(map(str, _MODES))}, not {mode!r}")
    if mode is not None and options is not None:
        raise RuntimeError("compile: give either mode or options, not both")
    if dynamic not in (None, True, False):
        raise TypeError(f"compile: dynamic must be True, False or None, not {dynamic!r}")
    if options:
        warnings.warn(f"compile: Rushlight has none of Inductor's options, so {options} has no effect", stacklevel=3)


def _compile_function(function: Callable[..., Any], *, fullgraph: bool, static: bool) -> Callable[..., Any]:
    if static:
        from ._static import static_function

        compiled = static_function(function)
    else:

        def compiled(*args: Any, **kwargs: Any) -> Any:
            return _C._call_compiled(function, args, kwargs, fullgraph)

    is_module = isinstance(function, _C._ModuleBase)
    return functools.update_wrapper(compiled, function.forward if is_module else function)  # type: ignore[attr-defined]


def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | None = "inductor",
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
    static: bool = False,
) -> Any:
    """A function or module that does exactly what `model` does, with its arithmetic deferred and fused.

    With `fullgraph`, a graph break is an error. With `static`, the Python runs only until two calls in a row have
    done the same; later calls replay that. Without `model`, this is a decorator.
    """
    _check(backend, mode, options, dynamic)
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, disable=disable, static=static)
    if not callable(model):
        raise TypeError(f"compile: expected a function or a module, not {type(model).__name__}")
    if disable:
        return model
    wrap = functools.partial(_compile_function, fullgraph=bool(fullgraph), static=bool(static))
    if isinstance(model, type) and issubclass(model, _C._ModuleBase):
        model.forward = wrap(model.forward)  # type: ignore[attr-defined]
        return model
    if isinstance(model, _C._ModuleBase):
        from ._module import OptimizedModule

        return OptimizedModule(model, wrap)
    return wrap(model)
