"""Modules as functions of a tuple of their parameters."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from .._C import Tensor
from ..func import functional_call, stack_module_state
from ..nn import Module, Parameter

_Tensors = tuple[Tensor, ...]


class _Stateless(Module):
    """Holds a copy of a model, whose own tensors are on `meta` wherever a call supplies them."""

    def __init__(self, model: Module) -> None:
        super().__init__()
        self.stateless_model = copy.deepcopy(model)
        self.param_names = tuple(name for name, _ in model.named_parameters())
        self.buffer_names = tuple(name for name, _ in model.named_buffers())

    def _take_state(self, detach: bool) -> tuple[_Tensors, _Tensors]:
        parameters, buffers = tuple(self.parameters()), tuple(self.buffers())
        blanks: dict[int, Any] = {id(p): Parameter(p.detach().to("meta"), p.requires_grad) for p in parameters}
        blanks.update({id(buffer): buffer.detach().to("meta") for buffer in buffers})
        for module in self.modules():
            for registry in module._parameters, module._buffers:
                registry.update({name: blanks[id(t)] for name, t in registry.items() if t is not None})
        for parameter in parameters if detach else ():
            parameter.requires_grad_(False)
        return parameters, buffers

    def _call_with(self, state: Sequence[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        names = self.param_names + self.buffer_names
        if len(state) != len(names):
            raise ValueError(f"the model has {len(names)} parameters and buffers, but it was given {len(state)}")
        return functional_call(self.stateless_model, dict(zip(names, state, strict=True)), args, kwargs)


class FunctionalModule(_Stateless):
    """A model that takes its parameters as the first argument."""

    def forward(self, params: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        return self._call_with(params, args, kwargs)


class FunctionalModuleWithBuffers(_Stateless):
    """A model that takes its parameters and its buffers as the first two arguments."""

    def forward(self, params: Sequence[Tensor], buffers: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        return self._call_with((*params, *buffers), args, kwargs)


def make_functional(model: Module, disable_autograd_tracking: bool = False) -> tuple[FunctionalModule, _Tensors]:
    """A function `f(params, *args)`, and a copy of the model's parameters to call it with."""
    if list(model.buffers()):
        raise RuntimeError("make_functional: the model has buffers, so use make_functional_with_buffers")
    function = FunctionalModule(model)
    return function, function._take_state(disable_autograd_tracking)[0]


def make_functional_with_buffers(
    model: Module, disable_autograd_tracking: bool = False
) -> tuple[FunctionalModuleWithBuffers, _Tensors, _Tensors]:
    """A function `f(params, buffers, *args)`, and copies of the model's parameters and buffers to call it with."""
    function = FunctionalModuleWithBuffers(model)
    return function, *function._take_state(disable_autograd_tracking)


def combine_state_for_ensemble(models: Sequence[Module]) -> tuple[FunctionalModuleWithBuffers, _Tensors, _Tensors]:
    """Like make_functional_with_buffers, with the models' tensors stacked for vmap."""
    parameters, buffers = stack_module_state(models)
    return make_functional_with_buffers(models[0])[0], tuple(parameters.values()), tuple(buffers.values())
