"""Edges of the graph, hooks on what it saves and on several gradients at once, and a picture of it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .. import _C
from .._C import Tensor, _Node as Node

__all__ = [
    "GradientEdge",
    "Node",
    "allow_mutation_on_saved_tensors",
    "disable_saved_tensors_hooks",
    "get_gradient_edge",
    "increment_version",
    "register_multi_grad_hook",
    "save_on_cpu",
    "saved_tensors_hooks",
    "to_dot",
]


class GradientEdge(NamedTuple):
    """A place in the graph, which `autograd.grad` and `backward` take for a tensor. It holds no values."""

    node: Node
    output_nr: int
    ownership_token: Node | None = None  # the node itself keeps its graph alive


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    """Where the gradient of the tensor's present value goes. Later writes to the tensor don't move it."""
    return GradientEdge(*_C._edge_of(tensor))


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


def allow_mutation_on_saved_tensors() -> saved_tensors_hooks:
    """Within the block each tensor is saved as a copy, so the program may overwrite the original."""
    return saved_tensors_hooks(Tensor.clone, Tensor.detach)


@contextlib.contextmanager
def disable_saved_tensors_hooks(error_message: str) -> Iterator[None]:
    """Raises the message if hooks are set, or get set within the block."""
    before = _C._disable_saved_hooks(error_message)
    try:
        yield
    finally:
        _C._disable_saved_hooks(before)


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Counts a write that no op made, as through NumPy, so that a backward that needs the old values raises."""
    for written in [tensor] if isinstance(tensor, Tensor) else tensor:
        _C._increment_version(written)


class _Handles(contextlib.ExitStack):
    def remove(self) -> None:
        self.close()


def register_multi_grad_hook(tensors: Sequence[Tensor], fn: Callable[[Any], None], *, mode: str = "all") -> _Handles:
    """Once in a pass: fn(grads) when all that it computes are ready, with None for the rest; or fn(the first)."""
    if mode not in ("all", "any"):
        raise ValueError(f"register_multi_grad_hook: mode must be 'all' or 'any', not {mode!r}")
    nodes = {i: get_gradient_edge(tensor).node for i, tensor in enumerate(tensors) if tensor.requires_grad}
    count, handles = len(tensors), _Handles()
    arrived: dict[int, dict[int, Tensor | None]] = {}  # by pass, and by position

    def hook(position: int, grad: Tensor) -> None:
        grads = arrived.setdefault(Node._current_pass(), {})
        grads[position] = grad if mode == "all" else None
        is_last = len(grads) == sum(node._is_reached() for node in nodes.values())
        if is_last:
            del arrived[Node._current_pass()]
        if mode == "any" and len(grads) == 1:
            fn(grad)
        elif mode == "all" and is_last:
            fn([grads.get(i) for i in range(count)])

    for i in nodes:
        handles.callback(tensors[i].register_hook(functools.partial(hook, i)).remove)
    return handles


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
