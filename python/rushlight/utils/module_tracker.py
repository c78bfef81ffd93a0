"""Which modules are running, in the forward pass or the backward."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from .. import _C
from .._C import Tensor
from ..autograd.graph import register_multi_grad_hook
from ..nn.modules.module import Module, register_module_forward_hook, register_module_forward_pre_hook
from ._pytree import tree_leaves

__all__ = ["ModuleTracker"]


class ModuleTracker:
    """Within its block, `parents` holds "Global" and the dotted name of each module that is running."""

    def __init__(self) -> None:
        self._running: set[str] = set()
        self._differentiating: set[str] = set()
        self._names: weakref.WeakKeyDictionary[Module, str] = weakref.WeakKeyDictionary()
        self._handles: list[Any] = []

    @property
    def parents(self) -> set[str]:
        """In a backward pass, a module whose inputs need no gradient stays until the pass ends."""
        if not self.is_bw:
            self._differentiating.clear()
        return {"Global", *self._running, *self._differentiating}

    @property
    def is_bw(self) -> bool:
        """Whether a backward pass is running."""
        return _C._is_in_backward()

    def _name_of(self, module: Module) -> str:
        if module not in self._names:
            for name, member in module.named_modules(prefix=type(module).__name__):
                self._names.setdefault(member, name)
        return self._names[module]

    def _on_gradient(self, values: Any, action: Callable[[], None]) -> None:
        tensors = [t for t in tree_leaves(values) if isinstance(t, Tensor) and t.requires_grad]
        if tensors and _C.is_grad_enabled():
            self._handles.append(register_multi_grad_hook(tensors, lambda grads: action()))

    def _before(self, module: Module, inputs: Any) -> None:
        name = self._name_of(module)
        if not self.is_bw:
            self._differentiating.clear()
        self._running.add(name)
        self._on_gradient(inputs, lambda: self._differentiating.discard(name))

    def _after(self, module: Module, inputs: Any, output: Any) -> None:
        name = self._name_of(module)
        self._running.discard(name)
        self._on_gradient(output, lambda: self._differentiating.add(name))

    def __enter__(self) -> ModuleTracker:
        self._handles.append(register_module_forward_pre_hook(self._before))
        self._handles.append(register_module_forward_hook(self._after, always_call=True))
        return self

    def __exit__(self, *exception: object) -> None:
        for handle in self._handles:
            handle.remove()
        self._handles.clear()
