"""Back ends that count and keep the graphs that they are given."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _C, _tree
from ..compiler._backends import Backend, lookup_backend


class CompileCounter:
    """Counts graphs in `frame_count` and their calls in `op_count`, and runs them as they are."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.frame_count = self.op_count = 0

    def __call__(self, gm: Any, example_inputs: list[Any]) -> Callable[..., Any]:
        self.frame_count += 1
        self.op_count += sum(node.op.startswith("call_") for node in gm.graph.nodes)
        return gm.forward


class CompileCounterWithBackend(CompileCounter):
    """Counts, keeps each graph in `graphs`, and passes it on to another back end."""

    def __init__(self, backend: str | Backend) -> None:
        super().__init__()
        self.backend = backend

    def clear(self) -> None:
        super().clear()
        self.graphs: list[Any] = []

    def __call__(self, gm: Any, example_inputs: list[Any]) -> Callable[..., Any]:
        super().__call__(gm, example_inputs)
        self.graphs.append(gm)
        return lookup_backend(self.backend)(gm, example_inputs)


class EagerAndRecordGraphs(CompileCounterWithBackend):
    """Keeps each graph in `graphs`, and runs it as it is."""

    def __init__(self) -> None:
        super().__init__("eager")


class AotEagerAndRecordGraphs(EagerAndRecordGraphs):
    """Also keeps the ATen graphs of each, in `fw_graphs` and `bw_graphs`."""

    def clear(self) -> None:
        super().clear()
        self.fw_graphs: list[Any] = []
        self.bw_graphs: list[Any] = []

    def __call__(self, gm: Any, example_inputs: list[Any]) -> Callable[..., Any]:
        from .backends.common import aot_autograd

        def keeping_in(graphs: list[Any]) -> Backend:
            def keep(part: Any, inputs: list[Any]) -> Callable[..., Any]:
                graphs.append(part)
                return part.forward

            return keep

        super().__call__(gm, example_inputs)
        backend = aot_autograd(fw_compiler=keeping_in(self.fw_graphs), bw_compiler=keeping_in(self.bw_graphs))
        return backend(gm, example_inputs)


def same(ref: Any, res: Any, *, tol: float = 1e-4, equal_nan: bool = False) -> bool:
    """Whether two nests of values agree, their tensors within a tolerance."""

    def agree(a: Any, b: Any) -> bool:
        if not (isinstance(a, _C.Tensor) and isinstance(b, _C.Tensor)):
            return type(a) is type(b) and a == b
        return (a.shape, a.dtype) == (b.shape, b.dtype) and _C.allclose(a, b, tol, tol, equal_nan)

    expected: list[Any] = []
    found: list[Any] = []
    return _tree.flatten(ref, expected) == _tree.flatten(res, found) and all(map(agree, expected, found))
