"""compile(static=True): flattening a call's arguments and results. The recording and the replay are in C."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _C, _tree
from .._C import Tensor

_MOST_KEYS = 32
_A_TENSOR = object()


def _frozen(structure: Any) -> Any:
    return structure and (*structure[:2], *map(_frozen, structure[2]))


def _key_of(leaf: Any) -> Any:
    """By repr, 1, 1.0 and True differ, and so do the two zeros, while NaN equals itself."""
    if isinstance(leaf, (int, float, complex)):
        return repr(leaf)
    if type(leaf).__hash__ is None:
        raise TypeError(f"with static=True, an argument must be a tensor or hashable, not {type(leaf).__name__}")
    return (leaf, *(m.training for m in leaf.modules())) if isinstance(leaf, _C._ModuleBase) else (leaf,)


def static_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Arguments that are not tensors, and a module's training flags, choose among recordings."""
    recorded: dict[Any, Any] = {}
    owner = getattr(function, "__self__", function)
    module = owner if isinstance(owner, _C._ModuleBase) else None

    def call(*args: Any, **kwargs: Any) -> Any:
        key: Any = len(args)
        tensors: Any = args
        if kwargs or module is not None or not all(isinstance(arg, Tensor) for arg in args):
            leaves: list[Any] = [module]
            structure = _frozen(_tree.flatten((args, kwargs), leaves))
            key = structure, *(None if isinstance(leaf, Tensor) else _key_of(leaf) for leaf in leaves)
            tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        compiled = recorded.get(key)
        if compiled is None:
            if len(recorded) == _MOST_KEYS:
                del recorded[next(iter(recorded))]
            compiled = recorded[key] = _C._new_static()

        def run() -> tuple[list[Tensor], Any]:
            leaves: list[Any] = []
            structure = _tree.flatten(function(*args, **kwargs), leaves)
            others = [_A_TENSOR if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            return [leaf for leaf in leaves if isinstance(leaf, Tensor)], (structure, others)

        results, (structure, others) = _C._call_static(compiled, run, tensors)
        if structure is None and results:
            return results[0]
        rest = iter(results)
        return _tree.unflatten(structure, (next(rest) if leaf is _A_TENSOR else leaf for leaf in others))

    return call
