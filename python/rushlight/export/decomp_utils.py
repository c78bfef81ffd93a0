"""The table of rules that run_decompositions uses by default."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

__all__ = ["CustomDecompTable", "default_decompositions"]


class CustomDecompTable(dict[Any, Callable[..., Any]]):
    """By operator, a function that takes its arguments and computes it with others, or returns NotImplemented."""

    def copy(self) -> CustomDecompTable:
        """Another table with the same rules."""
        return CustomDecompTable(self)

    def materialize(self) -> dict[Any, Callable[..., Any]]:
        """The rules as a plain dict."""
        return dict(self)


def _flatten_region(enabled: bool, body: Callable[..., Any], *args: Any) -> Any:
    """Stands in the table for what _functional.py does to a no_grad region, whose writes it must follow."""
    if enabled:
        return NotImplemented
    return body(*(arg.detach() if hasattr(arg, "detach") else arg for arg in args))


def default_decompositions() -> CustomDecompTable:
    """A new table of the rules that lead to core ATen. Delete an entry to keep that op, or put your own rule there."""
    from .._decomp import core_aten_decompositions
    from .._higher_order_ops.operators import wrap_with_set_grad_enabled

    return CustomDecompTable({**core_aten_decompositions(), wrap_with_set_grad_enabled: _flatten_region})
