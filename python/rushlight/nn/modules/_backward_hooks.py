"""A module's backward hooks: its inputs and its outputs each pass through a node that can see their gradients."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ... import _C, _tree
from ..._C import Tensor
from ...autograd import Function

_Values = tuple[Any, ...]
_Hooks = list[Callable[..., Any]]


class _Tap(Function):
    """The identity on all but its first argument, a function that sees, and may replace, their gradients."""

    generate_vmap_rule = True
    forward = staticmethod(lambda listener, *values: values)
    backward = staticmethod(lambda ctx, *grads: (None, *ctx.listener(grads)))
    jvp = staticmethod(lambda ctx, _, *tangents: tangents)

    @staticmethod
    def setup_context(ctx: Any, inputs: _Values, outputs: _Values) -> None:
        ctx.listener = inputs[0]
        ctx.set_materialize_grads(False)
        needed = zip(outputs, ctx.needs_input_grad[1:], strict=True)
        ctx.mark_non_differentiable(*(t for t, needs in needed if isinstance(t, Tensor) and not needs))


def _needs_grad(values: _Values) -> bool:
    return _C.is_grad_enabled() and any(isinstance(t, Tensor) and t.requires_grad for t in values)


def _first_tensor(result: Any) -> Tensor:
    leaves: list[Any] = []
    _tree.flatten(result, leaves)
    for leaf in leaves:
        if isinstance(leaf, Tensor):
            return leaf
    raise TypeError(f"register_backward_hook: the module's result, a {type(result).__name__}, holds no tensor")


class Watch:
    """One call of a module, with the hooks that run before its backward, after it, and after its last node's."""

    def __init__(self, module: Any, before: _Hooks, after: _Hooks, on_last_node: _Hooks) -> None:
        self.module, self.before, self.after, self.on_last_node = module, before, after, on_last_node
        self.grad_outputs: _Values = ()

    def _run(self, hooks: _Hooks, grads: _Values, *others: _Values) -> _Values:
        for hook in hooks:
            changed = hook(self.module, grads, *others)
            if changed is not None and len(changed) != len(grads):
                raise RuntimeError(f"a backward hook returned {len(changed)} gradients, not {len(grads)}")
            grads = grads if changed is None else tuple(changed)
        return grads

    def _before(self, grads: _Values) -> _Values:
        self.grad_outputs = grads = self._run(self.before, grads)
        if not self.has_inputs:
            self._after((None,) * self.count)
        return grads

    def _after(self, grads: _Values) -> _Values:
        grad_outputs, self.grad_outputs = self.grad_outputs, ()
        return self._run(self.after, grads, grad_outputs) if grad_outputs else grads

    def inputs(self, args: _Values) -> _Values:
        self.count, self.has_inputs = len(args), bool(self.after) and _needs_grad(args)
        return _Tap.apply(self._after, *args) if self.has_inputs else args

    def outputs(self, result: Any) -> Any:
        values = result if isinstance(result, tuple) else (result,)
        for hook in self.on_last_node:
            if (last := _first_tensor(result).grad_fn) is not None:
                last.register_hook(functools.partial(hook, self.module))
        if not (self.before or self.after) or not _needs_grad(values):
            return result
        values = _Tap.apply(self._before, *values)
        return getattr(result, "_make", tuple)(values) if isinstance(result, tuple) else values[0]
