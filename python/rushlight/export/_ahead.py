"""Ahead-of-time autograd: a Program's backward pass as a Program too."""

from __future__ import annotations

from typing import Any

from .. import _C
from .._functorch import config
from ..autograd.function import Function, once_differentiable
from . import _containers
from ._recorded import Recorded


class FlatProgram:
    """Primitives on fixed shapes, below autograd. It takes and returns tuples of tensors, and prints as its text."""

    def __init__(self, program: object) -> None:
        self._program = program

    @property
    def copies(self) -> int:
        """How many inputs its runs have had to copy, because their strides were not the expected ones."""
        return _C._program_facts(self._program)[4]

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        with _C.no_grad():
            return _C._run_program(self._program, (), inputs)

    def __str__(self) -> str:
        return _C._program_text(self._program)


class _Run(Function):
    @staticmethod
    def forward(ctx: Any, split: AheadOfTime, *inputs: Any) -> Any:
        results = split.forward(*inputs)
        outputs = results[: len(split._differentiable)]
        ctx.split = split
        ctx.save_for_backward(*(t.detach() for t in results[len(outputs) :]))
        ctx.mark_non_differentiable(*(t for t, flag in zip(outputs, split._differentiable, strict=True) if not flag))
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Any) -> Any:
        tangents = [g for g, flag in zip(grads, ctx.split._differentiable, strict=True) if flag]
        return None, *ctx.split.backward(*ctx.saved_tensors, *tangents)


class AheadOfTime:
    """Calling it runs `forward`, and leaves `backward` to autograd.

    Its three Programs take the parameters and buffers, and then the inputs. `forward` returns the outputs, and then
    what it saves. `backward` takes that, and then a gradient for each output that requires one. It returns a gradient,
    or None, for each of forward's arguments. `joint` is both in one.
    """

    def __init__(self, recorded: Recorded, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._recorded = recorded
        inputs = recorded.flat_inputs(args, kwargs)
        *programs, self._differentiable = _C._split_program(
            recorded.program, inputs, config.guess_tangent_strides_as_outputs
        )
        self.joint, self.forward, self.backward = map(FlatProgram, programs)
        self._requires_grad = [t.requires_grad for t in (*recorded.tensors(), *inputs)]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tensors = *self._recorded.tensors(), *self._recorded.flat_inputs(args, kwargs)
        if any(t.requires_grad > flag for t, flag in zip(tensors, self._requires_grad, strict=True)):
            raise RuntimeError("a tensor requires grad that did not when the backward pass was derived")
        return _containers.build(self._recorded.notes["outputs"], _Run.apply(self, *tensors))
