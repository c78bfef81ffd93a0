"""A custom autograd Function whose forward, backward and jvp are graphs.

forward returns six lists, one after another, as in src/export/custom.c: the outputs, what is saved for backward and for
jvp, the dirty and the non-differentiable tensors, and the values that the rules keep. A rule takes what was saved for
it, the gradients or tangents, and then those values. In the place of a rule, a text says why there is none.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from .._C import Tensor
from ..autograd.function import Function

_Rule = Callable[..., Any] | str


def _lists(results: Sequence[Any], lengths: Sequence[int]) -> list[list[Any]]:
    rest = iter(results)
    return [list(itertools.islice(rest, length)) for length in lengths]


class _Position(int):
    """Of a tensor among the Function's inputs and outputs, which a transform replaces with its own."""


class _Application:
    """One call's graphs, and where forward left each item of its lists."""

    def __init__(
        self, graphs: tuple[Callable[..., Any], _Rule, _Rule], lengths: Sequence[int], additional: Sequence[Any]
    ) -> None:
        self.forward, self.backward, self.jvp = graphs
        self.lengths, self.additional = lengths, additional
        self.lists: list[list[Any]] = []

    def run(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """The outputs, and then as further ones the other tensors that forward made for the rules."""
        outputs, *lists = _lists(self.forward(*inputs, *self.additional), self.lengths)
        tensors = [*inputs, *outputs]

        def place(item: Any) -> Any:
            position = next((i for i, t in enumerate(tensors) if t is item), len(tensors))
            if position == len(tensors):
                if not isinstance(item, Tensor) or any(item is outer for outer in self.additional):
                    return item
                tensors.append(item)
            return _Position(position)

        self.lists = [list(map(place, items)) for items in lists]
        return tuple(tensors[len(inputs) :])

    def run_rule(self, rule: _Rule, saved: list[Any], ctx: Any, given: Sequence[Any]) -> tuple[Any, ...]:
        if isinstance(rule, str):
            raise NotImplementedError(rule)
        tensors = iter(ctx.saved_tensors)
        values = [next(tensors) if type(item) is _Position else item for item in (*saved, *self.lists[-1])]
        return tuple(rule(*values[: len(saved)], *given, *values[len(saved) :]))


class _Recorded(Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(application: _Application, *inputs: Tensor) -> tuple[Tensor, ...]:
        return application.run(inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.application, tensors = inputs[0], (*inputs[1:], *output)
        saved, for_jvp, dirty, constant, kept = (
            [tensors[item] for item in items if type(item) is _Position] for items in ctx.application.lists
        )
        ctx.extras = len(output) - ctx.application.lengths[0]
        ctx.save_for_backward(*saved, *kept)
        ctx.save_for_forward(*for_jvp, *kept)
        ctx.mark_dirty(*dirty)
        ctx.mark_non_differentiable(*constant, *output[len(output) - ctx.extras :])

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        own = ctx.application
        return None, *own.run_rule(own.backward, own.lists[0], ctx, grads[: own.lengths[0]])

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        own = ctx.application
        return own.run_rule(own.jvp, own.lists[1], ctx, tangents) + (None,) * ctx.extras


@functools.cache
def _function_called(name: str) -> Any:
    return type(name, (_Recorded,), {})


def apply(
    name: str,
    forward: Callable[..., Any],
    backward: _Rule,
    jvp: _Rule,
    lengths: Sequence[int],
    inputs: Sequence[Tensor],
    additional: Sequence[Any] = (),
) -> Any:
    """Applies the autograd Function that these graphs make up. `lengths` are those of forward's six lists."""
    application = _Application((forward, backward, jvp), lengths, additional)
    return _function_called(name).apply(application, *inputs)[: lengths[0]]


def rehearse(
    name: str,
    forward: Callable[..., Any],
    backward: _Rule,
    jvp: _Rule,
    lengths: Sequence[int],
    inputs: Sequence[Tensor],
    additional: Sequence[Any] = (),
) -> Any:
    outputs, saved, for_jvp, _, _, kept = _lists(forward(*inputs, *additional), lengths)
    for rule, own, models in (backward, saved, outputs), (jvp, for_jvp, inputs):
        if not isinstance(rule, str):
            rule(*own, *(t.detach().clone().requires_grad_(t.is_floating_point()) for t in models), *kept)
    return outputs
