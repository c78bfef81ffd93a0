"""Hooks on what the graph saves, and a picture of the graph."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from .. import _C
from .._C import Tensor, _Node as Node

__all__ = ["Node", "disable_saved_tensors_hooks", "save_on_cpu", "saved_tensors_hooks", "to_dot"]


class saved_tensors_hooks:
    """Within the block, each tensor saved for backward is replaced by what pack_hook returns."""

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        _C._push_saved_hooks(self.pack_hook, self.unpack_hook)

    def __exit__(self, *exception: object) -> None:
        _C._pop_saved_hooks()


class save_on_cpu(saved_tensors_hooks):
    """Tensors are on the CPU already. With pin_memory, as in PyTorch, a copy is saved."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(Tensor.clone if pin_memory else Tensor.detach, Tensor.detach)


@contextlib.contextmanager
def disable_saved_tensors_hooks(error_message: str) -> Iterator[None]:
    """Raises the message if hooks are set, or get set within the block."""
    before = _C._disable_saved_hooks(error_message)
    try:
        yield
    finally:
        _C._disable_saved_hooks(before)


class _Dot(str):
    def _repr_svg_(self) -> str | None:
        """Notebooks call this. Without Graphviz's `dot` program they show the text."""
        import shutil
        import subprocess

        program = shutil.which("dot")
        return (
            program
            and subprocess.run([program, "-Tsvg"], input=self, capture_output=True, encoding="utf-8").stdout
            or None
        )


def to_dot(tensor: Tensor) -> str:
    """The tensor's graph as Graphviz text, with op names, shapes and saved bytes. This is Rushlight's own."""
    return _Dot(_C._graph_dot(tensor))
