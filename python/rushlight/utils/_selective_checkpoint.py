"""Selective checkpointing: a dispatch mode keeps some results of the first run, and another hands them to the next."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _C, _tree
from .._C import Tensor, default_generator
from .._ops import OpOverload, Tag, find_namespace
from ._python_dispatch import TorchDispatchMode

aten = find_namespace("aten")
SAC_IGNORED_OPS = {aten.detach.default}  # the policy is not asked about these


class CheckpointPolicy(enum.Enum):
    """What becomes of an op's results. A preference is always followed, and to offload is to save."""

    MUST_SAVE = 0
    PREFER_SAVE = 1
    MUST_RECOMPUTE = 2
    PREFER_RECOMPUTE = 3
    MUST_CPU_OFFLOAD = 4
    PREFER_CPU_OFFLOAD = 5


class SelectiveCheckpointContext:
    """A policy's first argument. It is asked in the first run only, once the op has given `op_output`."""

    def __init__(self, *, is_recompute: bool, op_output: Any = None) -> None:
        self.is_recompute, self.op_output = is_recompute, op_output


class _Kept(NamedTuple):
    structure: Any
    leaves: list[Any]
    versions: list[int]
    random_states: tuple[Tensor, Tensor] | None  # before and after a random op


_Cache = dict[tuple[OpOverload, int], _Kept]  # by op, and by how many calls of it came before


def _versions(leaves: list[Any]) -> list[int]:
    return [leaf._version for leaf in leaves if isinstance(leaf, Tensor)]


def _makes_new_tensors(op: OpOverload) -> bool:
    """A view must be of the second run's tensor and a write must happen again, whatever the policy says."""
    return not op._schema.is_mutable and all(result.alias_info is None for result in op._schema.returns)


class _CountingMode(TorchDispatchMode):
    def __init__(self, cache: _Cache) -> None:
        super().__init__()
        self.cache = cache
        self.calls: Counter[OpOverload] = Counter()

    def __enter__(self) -> Any:
        self.calls.clear()
        return super().__enter__()

    def key_of_next_call(self, op: OpOverload) -> tuple[OpOverload, int]:
        self.calls[op] += 1
        return op, self.calls[op] - 1


class _Keeping(_CountingMode):
    def __init__(self, cache: _Cache, policy: Callable[..., Any]) -> None:
        super().__init__(cache)
        self.policy = policy

    def _wants(self, op: OpOverload, result: Any, args: Any, kwargs: Any) -> bool:
        choice = self.policy(SelectiveCheckpointContext(is_recompute=False, op_output=result), op, *args, **kwargs)
        if isinstance(choice, CheckpointPolicy):
            return choice not in (CheckpointPolicy.MUST_RECOMPUTE, CheckpointPolicy.PREFER_RECOMPUTE)
        if choice is not None and not isinstance(choice, bool):
            raise TypeError(f"checkpoint: a policy must return a CheckpointPolicy or a bool, not {choice!r}")
        return bool(choice)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        key, kwargs = self.key_of_next_call(op), kwargs or {}
        before = default_generator.get_state() if Tag.nondeterministic_seeded in op.tags else None
        result = op(*args, **kwargs)
        if op not in SAC_IGNORED_OPS and self._wants(op, result, args, kwargs) and _makes_new_tensors(op):
            leaves: list[Any] = []
            structure = _tree.flatten(result, leaves)
            leaves = [_C._without_history(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            random_states = None if before is None else (before, default_generator.get_state())
            self.cache[key] = _Kept(structure, leaves, _versions(leaves), random_states)
        return result


class _Reusing(_CountingMode):
    """Each result is handed back once, which frees it. A later backward pass computes it again."""

    def __init__(self, cache: _Cache, allows_mutation: bool) -> None:
        super().__init__(cache)
        self.allows_mutation = allows_mutation

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kept = self.cache.pop(self.key_of_next_call(op), None)
        if kept is None:
            return op(*args, **(kwargs or {}))
        is_mutated = _versions(kept.leaves) != kept.versions
        if kept.random_states and is_mutated:  # as dropout scales its mask. The same draw can be made again
            default_generator.set_state(kept.random_states[0])
            return op(*args, **(kwargs or {}))
        if is_mutated and not self.allows_mutation:
            raise RuntimeError(
                f"checkpoint: a result of {op} that the policy cached has been mutated; use an out-of-place op on it, "
                "or have it recomputed"
            )
        if kept.random_states:  # so that the draws which follow stay the same
            default_generator.set_state(kept.random_states[1])
        return _tree.unflatten(kept.structure, kept.leaves)


def create_selective_checkpoint_contexts(
    policy_fn_or_list: Callable[..., Any] | list[OpOverload], allow_cache_entry_mutation: bool = False
) -> tuple[TorchDispatchMode, TorchDispatchMode]:
    """What checkpoint's `context_fn` returns, for a second run that computes only what a policy has not saved.

    The policy is a list of the ops to save, or a function of `(context, op, *args, **kwargs)` that returns a
    CheckpointPolicy. A saved result that has been written since raises, unless `allow_cache_entry_mutation` is set.
    """
    policy: Callable[..., Any]
    if isinstance(policy_fn_or_list, list):
        for op in policy_fn_or_list:
            if not isinstance(op, OpOverload):
                raise ValueError(f"checkpoint: an op to save must be an OpOverload, like aten.mm.default, not {op}")
        policy = _saving(frozenset(policy_fn_or_list))
    elif callable(policy_fn_or_list):
        policy = policy_fn_or_list
    else:
        raise TypeError(f"checkpoint: a policy is a function or a list of ops, not {type(policy_fn_or_list).__name__}")
    cache: _Cache = {}
    return _Keeping(cache, policy), _Reusing(cache, allow_cache_entry_mutation)


def _saving(ops: frozenset[OpOverload]) -> Callable[..., bool]:
    return lambda context, op, /, *args, **kwargs: op in ops
