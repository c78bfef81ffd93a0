"""torch._foreach_NAME: an op applied to each tensor of a list. A call costs so little here that nothing is batched."""

from __future__ import annotations

from . import _C
from ._C import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any


def _scaled(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda input, tensor1, tensor2, value=None, scalars=None: op(
        input, tensor1, tensor2, value=value if scalars is None else scalars
    )


def _norm(input: Tensor, ord: float = 2, dtype: Any = None) -> Tensor:
    return _C.norm(input, ord, dtype=dtype)


_PLAIN = """abs acos add asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1 floor frac lerp lgamma log
    log10 log1p log2 mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc""".split()
_OPS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(_C, name) for name in (*_PLAIN, "clone", "max")},
    **{name + "_": getattr(Tensor, name + "_") for name in (*_PLAIN, "copy", "zero")},
    **{name: _scaled(getattr(Tensor, name)) for name in ("addcdiv", "addcdiv_", "addcmul", "addcmul_")},
    "maximum": Tensor.clamp_min,
    "maximum_": Tensor.clamp_min_,
    "minimum": Tensor.clamp_max,
    "minimum_": Tensor.clamp_max_,
    "norm": _norm,
}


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
        rows = zip(*[spread(argument, count) for argument in (*arguments, *options.values())], strict=True)
        if options:
            results = [
                op(*row[: len(arguments)], **dict(zip(options, row[len(arguments) :], strict=True))) for row in rows
            ]
        else:
            results = [op(*row) for row in rows]
        return arguments[0] if name.endswith("_") else tuple(results)

    apply.__name__ = apply.__qualname__ = name
    return apply


def __getattr__(name: str) -> Callable[..., Any]:
    if not name.startswith("_foreach_") or name.removeprefix("_foreach_") not in _OPS:
        raise AttributeError(f"Rushlight has no torch.{name}")
    return _for_each(name, _OPS[name.removeprefix("_foreach_")])
