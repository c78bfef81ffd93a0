"""The names under which PyTorch programs know parts of torch.compiler."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _C, _loading
from ..compiler import (
    disable as disable,
    explain as explain,
    is_compiling as is_compiling,
    list_backends as list_backends,
    reset as reset,
    set_stance as set_stance,
)
from ..compiler._backends import lookup_backend as lookup_backend, register_backend as register_backend
from ..compiler._compile import compile as _compile


def graph_break(msg: str = "") -> None:
    """Runs the work that compile has deferred. `msg` is for readers."""
    _C._graph_break()


def optimize(
    backend: Any = "inductor", *, nopython: bool = False, disable: bool = False, dynamic: bool | None = None
) -> Any:
    """The earlier spelling of torch.compile as a decorator. `nopython` is fullgraph."""
    return _compile(backend=backend, fullgraph=nopython, disable=disable, dynamic=dynamic)


def export(f: Any) -> Any:
    """export(f)(*args) is torch.export's module for those arguments, and a set of guards, which is empty."""
    from .. import export, nn

    module = f
    if not isinstance(f, nn.Module):
        module = nn.Module()
        vars(module)["forward"] = f
    return lambda *args, **kwargs: (export.export(module, args, kwargs).module(), set())


def mark_dynamic(t: Any, index: int | Sequence[int], *, min: int | None = None, max: int | None = None) -> None:
    """Tells a user's back end that these dimensions will vary, so that its first graph serves every size."""
    dims = [index] if isinstance(index, int) else index
    for size in map(t.size, dims):
        if (min is not None and size < min) or (max is not None and size > max):
            raise RuntimeError(f"mark_dynamic: the size {size} is not between min={min} and max={max}")
    t._dynamo_dynamic_indices = {*getattr(t, "_dynamo_dynamic_indices", ()), *(d % t.ndim for d in dims)}


maybe_mark_dynamic = mark_dynamic


def __getattr__(name: str) -> Any:
    if name == "OptimizedModule":
        from ..compiler._module import OptimizedModule

        return OptimizedModule
    return _loading.submodule(__name__, name)
