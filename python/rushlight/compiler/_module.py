"""What torch.compile returns for a module."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..nn import Module
from . import disable
from ._compile import compile


class OptimizedModule(Module):
    """Holds the module as `_orig_mod`, the prefix of its state's keys, and passes other attributes on to it."""

    _has_global_hooks = False  # they see the module inside, as they would without compile

    def __init__(self, module: Any, wrap: Callable[[Any], Callable[..., Any]]) -> None:
        super().__init__()
        self.add_module("_orig_mod", module)
        self.__dict__.update(_wrap=wrap, forward=wrap(module))

    @property
    def training(self) -> bool:  # type: ignore[override]
        return self._modules["_orig_mod"].training  # type: ignore[union-attr]

    def __getattr__(self, name: str) -> Any:
        module = self.__dict__.get("_modules", {}).get("_orig_mod")
        if module is None:
            raise AttributeError(name)
        return module if name == "_orig_mod" else getattr(module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_wrap" not in self.__dict__ or (name in self.__dict__ and name != "training"):
            self.__dict__[name] = value
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._orig_mod, name)

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __bool__(self) -> bool:
        return True

    def __dir__(self) -> list[str]:
        return sorted({*dir(self._orig_mod), *super().__dir__()})

    def __reduce__(self) -> tuple[Any, ...]:
        """A call of torch.compile or of compiler.disable, which PyTorch can make too."""
        if not isinstance(self._wrap, functools.partial):
            return disable, (self._orig_mod,)
        chosen = {name: value for name, value in self._wrap.keywords.items() if value or name == "dynamic"}
        return functools.partial(compile, **chosen), (self._orig_mod,)
