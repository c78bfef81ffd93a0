"""A pass with checks before and after it."""

from __future__ import annotations

import abc
from typing import Any, NamedTuple

__all__ = ["PassBase", "PassResult"]


class PassResult(NamedTuple):
    graph_module: Any
    modified: bool


class PassBase(abc.ABC):
    """A transformation of a GraphModule. Calling it runs `requires`, `call` and `ensures` in turn."""

    def __call__(self, graph_module: Any) -> PassResult | None:
        self.requires(graph_module)
        result = self.call(graph_module)
        self.ensures(graph_module)
        return result

    @abc.abstractmethod
    def call(self, graph_module: Any) -> PassResult | None:
        """Transforms the module, and says in a PassResult whether it changed."""

    def requires(self, graph_module: Any) -> None:  # noqa: B027
        """Override it to raise if the pass can't take this module."""

    def ensures(self, graph_module: Any) -> None:  # noqa: B027
        """Override it to raise if the pass has not done its job."""
