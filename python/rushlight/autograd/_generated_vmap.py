"""generate_vmap_rule: a Function on whole batches, whose every method is the original's under vmap."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._C import Tensor
from .._tree import as_tuple
from ..func import vmap

_Dims = tuple[int | None, ...]


def _dims_of(values: Any) -> _Dims:
    return tuple(0 if isinstance(value, Tensor) else None for value in values)


def _mapped(function: Callable[..., Any], randomness: str, dims: _Dims, values: Any, size: int) -> Any:
    """function(*values) under vmap, where each tensor of the result has a batch and anything else passes through."""
    result: Any = None

    def tensors_only(_: Tensor, *samples: Any) -> list[Tensor]:
        nonlocal result
        result = function(*samples)
        return [value for value in as_tuple(result) if isinstance(value, Tensor)]

    dims = tuple(None if value is None else dim for dim, value in zip(dims, values, strict=True))
    batches = iter(vmap(tensors_only, (0, *dims), randomness=randomness)(Tensor(size, 0), *values))
    values = tuple(next(batches) if isinstance(value, Tensor) else value for value in as_tuple(result))
    return values if isinstance(result, tuple) else values[0]


def batched_methods(function: Any, randomness: str, in_dims: _Dims, size: int) -> type:
    """A mixin for Function, with the methods of the Function `function` mapped over batches of this size."""

    def under_vmap(rule: Callable[..., Any], ctx: Any, dims: _Dims, values: tuple[Any, ...]) -> Any:
        saved = ctx.saved_tensors

        def for_one_sample(*samples: Any) -> Any:
            ctx._saved = samples[: len(saved)]
            return rule(ctx, *samples[len(saved) :])

        return _mapped(for_one_sample, randomness, _dims_of(saved) + dims, saved + values, size)

    class Batched:
        generate_vmap_rule = True

        @staticmethod
        def forward(*args: Any) -> Any:
            return _mapped(function.forward, randomness, in_dims, args, size)

        @staticmethod
        def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            outputs, counts = as_tuple(output), []

            def for_one_sample(*samples: Any) -> Any:
                own = samples[len(inputs) :]
                function.setup_context(ctx, samples[: len(inputs)], own if isinstance(output, tuple) else own[0])
                saved, for_forward, dirty, constant = ctx._take_marks()
                if dirty:
                    raise NotImplementedError("generate_vmap_rule does not support mark_dirty; write a vmap rule")
                ctx.mark_non_differentiable(
                    *(whole for whole, t in zip(outputs, own, strict=True) if any(t is c for c in constant))
                )
                counts.append(len(saved))
                return saved + for_forward

            kept = _mapped(for_one_sample, randomness, in_dims + _dims_of(outputs), inputs + outputs, size)
            ctx.save_for_backward(*kept[: counts[0]])
            ctx.save_for_forward(*kept[counts[0] :])

        @staticmethod
        def backward(ctx: Any, *grads: Any) -> Any:
            return under_vmap(function.backward, ctx, _dims_of(grads), grads)  # the engine sums for a shared input

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> Any:
            return under_vmap(function.jvp, ctx, in_dims, tangents)

    return Batched
