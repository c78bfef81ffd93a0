"""The names under which PyTorch programs know parts of torch.compiler."""

from __future__ import annotations

from typing import Any

from .. import _C, _loading
from ..compiler import (
    disable as disable,
    explain as explain,
    is_compiling as is_compiling,
    list_backends as list_backends,
    reset as reset,
)


def graph_break(msg: str = "") -> None:
    """Runs the work that compile has deferred. `msg` is for readers."""
    _C._graph_break()


def __getattr__(name: str) -> Any:
    if name == "OptimizedModule":
        from ..compiler._module import OptimizedModule

        return OptimizedModule
    return _loading.submodule(__name__, name)
