"""torch._foreach_NAME: an op applied to each tensor of a list. A call costs so little here that nothing is batched."""

from __future__ import annotations

from . import _C
from ._C import Tensor, _overridable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any


# PyTorch's list forms have their own names for two keywords, and take a scaling value by position.
_KEYWORDS = {"scalars": "value", "ord": "p"}


def _scaled(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda input, tensor1, tensor2, value=None: op(input, tensor1, tensor2, value=value)


def _norm(input: Tensor, p: float = 2, dtype: Any = None) -> Tensor:
    return _C.norm(input, p, dtype=dtype)


def _for_each(name: str, op: Callable[..., Tensor]) -> Callable[..., Any]:
    def spread(argument: Any, count: int) -> Sequence[Any]:
        """A list, or a vector of factors, has an item for each tensor. Anything else serves them all."""
        if isinstance(argument, Tensor) and argument.ndim and "addc" in name:
            argument = argument.unbind()
        if not isinstance(argument, (list, tuple)):
            return [argument] * count
        if len(argument) != count:
            raise RuntimeError(f"{name}: the lists must have the same length, not {count} and {len(argument)}")
        return argument

    def apply(*arguments: Any, **options: Any) -> Any:
        count = next((len(argument) for argument in arguments if isinstance(argument, (list, tuple))), 0)
        if not count:
            raise RuntimeError(f"{name}: needs a list of at least one tensor")
        options = {_KEYWORDS.get(keyword, keyword): value for keyword, value in options.items()}
        rows = zip(*[spread(argument, count) for argument in (*arguments, *options.values())], strict=True)
        if options:
            results = [
                op(*row[: len(arguments)], **dict(zip(options, row[len(arguments) :], strict=True))) for row in rows
            ]
        else:
            results = [op(*row) for row in rows]
        return arguments[0] if name.endswith("_") else tuple(results)

    apply.__name__ = apply.__qualname__ = name
    return _overridable(apply)


def __getattr__(name: str) -> Callable[..., Any]:
    method = _C._foreach_op(name.removeprefix("_foreach_")) if name.startswith("_foreach_") else None
    if method is None:
        raise AttributeError(f"Rushlight has no torch.{name}")
    op = _norm if method == "norm" else getattr(Tensor if method.endswith("_") else _C, method)
    return _for_each(name, _scaled(op) if method.startswith("addc") else op)
