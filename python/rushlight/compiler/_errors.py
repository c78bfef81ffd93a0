"""What compile raises. Programs know these classes from torch._dynamo.exc."""

from __future__ import annotations

from typing import Any


class TorchDynamoException(RuntimeError):
    """The base of compile's own errors."""


class Unsupported(TorchDynamoException):
    """A graph break under fullgraph=True."""


class InvalidBackend(TorchDynamoException):
    """No back end has that name."""


class RecompileError(TorchDynamoException):
    """A call needs a new graph, and a stance or a setting forbids that."""


class FailOnRecompileLimitHit(TorchDynamoException):
    """One place in the code has needed too many graphs, under fullgraph=True."""


class BackendCompilerFailed(TorchDynamoException):
    """A back end raised `inner_exception` when it was given a graph."""

    def __init__(self, backend_fn: Any, inner_exception: BaseException, where: str = "") -> None:
        super().__init__(backend_fn, inner_exception, where)
        self.backend_name = getattr(backend_fn, "__name__", type(backend_fn).__name__)
        self.inner_exception = inner_exception

    def __str__(self) -> str:
        problem = f"{type(self.inner_exception).__name__}: {self.inner_exception}"
        return f"backend={self.backend_name!r} raised:\n{problem}\nfor the graph that starts at {self.args[2]}"
