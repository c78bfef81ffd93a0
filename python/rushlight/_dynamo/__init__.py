"""The names under which PyTorch programs know parts of torch.compiler."""

from __future__ import annotations

from typing import Any

from .. import _C, _loading
from ..compiler import (
    allow_in_graph as allow_in_graph,
    assume_constant_result as assume_constant_result,
    disable as disable,
    explain as explain,
    is_compiling as is_compiling,
    list_backends as list_backends,
    reset as reset,
)
from . import config as config


def graph_break(msg: str = "") -> None:
    """Runs the work that compile has deferred. `msg` is for readers."""
    _C._graph_break()


def mark_dynamic(t: Any, index: Any, **bounds: Any) -> None:
    """Every size already may change: a new one takes a new plan, and no build."""


maybe_mark_dynamic = mark_dynamic


def mark_static(t: Any, index: Any = None) -> Any:
    """Every plan already is for one set of sizes."""
    return t


def mark_static_address(t: Any, guard: bool | None = None) -> None:
    """No plan depends on an address."""


def __getattr__(name: str) -> Any:
    if name == "OptimizedModule":
        from ..compiler._module import OptimizedModule

        return OptimizedModule
    return _loading.submodule(__name__, name)
