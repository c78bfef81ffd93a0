"""Making a module's tensor the result of other modules, applied to parameters that take its place."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ..._C import Tensor, no_grad
from ..modules.container import ModuleDict, ModuleList
from ..modules.module import Module
from ..parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]

_caches: list[dict[tuple[Module, str], Tensor]] = []


@contextmanager
def cached() -> Iterator[None]:
    """Inside, each parametrized tensor is computed once."""
    _caches.append(_caches[-1] if _caches else {})
    try:
        yield
    finally:
        _caches.pop()


def _require_same_kind(old: Tensor, new: Any) -> None:
    if not isinstance(new, Tensor) or (new.dtype, new.shape) != (old.dtype, old.shape):
        found = f"{new.dtype} of {new.shape}" if isinstance(new, Tensor) else type(new).__name__
        raise ValueError(f"unless unsafe=True, a parametrization must give {old.dtype} of {old.shape}, not {found}")


def _store(tensor: Tensor, value: Tensor) -> None:
    """The tensor keeps its identity, so an optimizer that holds it goes on working."""
    if tensor.shape == value.shape:
        with no_grad():
            tensor.copy_(value)
    else:
        tensor.data = value.detach()


class ParametrizationList(ModuleList):
    """The modules that make one tensor, and what they start from: `original`, or `original0`, `original1`..."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("ParametrizationList needs at least one module")
        super().__init__(modules)
        before, start = original.detach(), original
        with no_grad():
            for module in reversed(modules):
                with suppress(NotImplementedError):
                    start = module.right_inverse(start) if hasattr(module, "right_inverse") else start
        self.unsafe, self.is_tensor = unsafe, isinstance(start, Tensor)
        self.ntensors = 1 if self.is_tensor else len(start)
        learns = isinstance(original, Parameter)
        if self.is_tensor:
            _store(original, start)
            parts = [original]
        else:
            parts = [Parameter(part, original.requires_grad) if learns else part for part in start]
        for name, part in zip(self._original_names(), parts, strict=True):
            getattr(self, "register_parameter" if learns else "register_buffer")(name, part)
        if not unsafe:
            _require_same_kind(before, self())

    def _original_names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    def right_inverse(self, value: Any) -> None:
        """Sets the originals so that the result is `value`."""
        with no_grad():
            for module in reversed(list(self)):
                if not hasattr(module, "right_inverse"):
                    raise RuntimeError(f"the parametrization {type(module).__name__} has no right_inverse")
                value = module.right_inverse(value)
        for name, part in zip(self._original_names(), [value] if self.is_tensor else value, strict=True):
            _store(getattr(self, name), part)

    def forward(self) -> Tensor:
        """The original tensor, passed through each parametrization in turn."""
        values = [getattr(self, name) for name in self._original_names()]
        for module in self:
            values = [module(*values)]
        return values[0]


def _refuse_pickling(self: Module) -> None:
    raise RuntimeError("a parametrized module can be saved only through its state_dict()")


def _deep_copy(self: Module, memo: dict[int, Any]) -> Module:
    """The twin gets a class of its own, since that is where the properties live."""
    kind = type(self)
    twin: Module = Module.__new__(type(kind.__name__, kind.__bases__, dict(vars(kind))))
    memo[id(self)] = twin
    twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
    return twin


def _property_for(name: str) -> property:
    def read(self: Module) -> Tensor:
        cache = _caches[-1] if _caches else {}
        if (self, name) not in cache:
            cache[self, name] = self.parametrizations[name]()
        return cache[self, name]

    return property(read, lambda self, value: self.parametrizations[name].right_inverse(value))


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor of the module, or any, has a parametrization."""
    table = getattr(module, "parametrizations", None)
    return isinstance(table, ModuleDict) and (len(table) > 0 if tensor_name is None else tensor_name in table)


def type_before_parametrizations(module: Module) -> type:
    """The class that the module had before it was parametrized."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(module: Any, tensor_name: str, parametrization: Module, *, unsafe: bool = False) -> Any:
    """Makes a module's tensor the result of another module, applied to the original whenever it is read."""
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            current = getattr(module, tensor_name)
            _require_same_kind(current, parametrization(current))
        module.parametrizations[tensor_name].append(parametrization)
        return module
    if tensor_name not in module._parameters and tensor_name not in module._buffers:
        raise ValueError(f"this {type(module).__name__} has no parameter or buffer {tensor_name!r}")
    chain = ParametrizationList([parametrization], getattr(module, tensor_name), unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        members = {"__getstate__": _refuse_pickling, "__deepcopy__": _deep_copy}
        module.__class__ = type(f"Parametrized{type(module).__name__}", (type(module),), members)
        module.parametrizations = ModuleDict()
    setattr(type(module), tensor_name, _property_for(tensor_name))
    module.parametrizations[tensor_name] = chain
    return module


def remove_parametrizations(module: Any, tensor_name: str, leave_parametrized: bool = True) -> Any:
    """Makes the tensor an ordinary one again, with its present value or its original one."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{tensor_name!r} of this {type(module).__name__} is not parametrized")
    chain = module.parametrizations[tensor_name]
    if not chain.is_tensor and not leave_parametrized:
        raise ValueError(f"{tensor_name!r} is made from several tensors, so it has no one original to go back to")
    if chain.is_tensor:
        tensor = chain.original
        if leave_parametrized:
            _store(tensor, chain())
    else:
        tensor = (
            Parameter(chain(), chain.original0.requires_grad) if isinstance(chain.original0, Parameter) else chain()
        )
    delattr(type(module), tensor_name)
    del module.parametrizations[tensor_name]
    (module.register_parameter if isinstance(tensor, Parameter) else module.register_buffer)(tensor_name, tensor)
    if not is_parametrized(module):
        del module.parametrizations
        module.__class__ = type(module).__bases__[0]
    return module
