"""Putting another tensor or submodule in a module's slot, with no checks of its class and no hooks."""

from __future__ import annotations

from typing import Any

_MISSING: Any = object()  # as a tensor, it stands for an empty slot


def swap_tensor(module: Any, name: str, tensor: Any, allow_missing: bool = False) -> Any:
    """Returns what was there."""
    if not name or "." in name:
        raise KeyError(f"{name!r} is not the name of one member")
    registry = next((table for table in (module._parameters, module._buffers) if name in table), vars(module))
    before = registry.get(name, _MISSING)
    if before is _MISSING and not allow_missing:
        raise AttributeError(f"this {type(module).__name__} has no tensor {name!r}")
    if tensor is _MISSING:
        registry.pop(name, None)
    elif registry is vars(module):
        setattr(module, name, tensor)
    else:
        registry[name] = tensor
    return before


def swap_submodule(module: Any, name: str, submodule: Any) -> Any:
    """Returns what was there."""
    before, module._modules[name] = module._modules[name], submodule
    return before
