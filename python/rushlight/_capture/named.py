"""Named blocks: an operator's call keeps its name in a Program, whatever statements it takes to run.

The block's text spells the call as Python would, with a0, a1... for the block's arguments:
`aten.add.Tensor(a0, a1, alpha=2)`. export/_calls.py reads it back.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .. import _C, _values
from .._C import Tensor
from .symbols import Symbol

# The blocks in which a Program without writes copies an input, and at its end writes the new value back.
INITIAL_VALUE, WRITE_BACK = "initial value", "write back"

# Their statements read back as the same calls anyway.
_PLAIN = ("aten::sym_size", "aten::sym_numel", "aten::item")


class _Thread(threading.local):
    rules: Mapping[Any, Callable[..., Any]] = {}
    applying: tuple[Any, ...] = ()  # the operators whose rules are running
    applied = 0
    is_inside = False  # a named block, whose own calls no graph shows


_thread = _Thread()


@contextlib.contextmanager
def _setting(name: str, value: Any) -> Iterator[None]:
    before = getattr(_thread, name)
    setattr(_thread, name, value)
    try:
        yield
    finally:
        setattr(_thread, name, before)


@contextlib.contextmanager
def applying(rules: Mapping[Any, Callable[..., Any]]) -> Iterator[Callable[[], int]]:
    """Meanwhile, an operator with a rule is recorded as what that does. Yields a count of the rules applied."""
    start = _thread.applied
    with _setting("rules", rules):
        yield lambda: _thread.applied - start


def has_rule(op: Any) -> bool:
    return op in _thread.rules


# ---- Recording


def require(truth: Any, meaning: str) -> None:
    """Each run will check it, if it is a symbol. It holds in the example."""
    if isinstance(truth, Symbol):
        _C._perform("guard", [truth], (), meaning, None)


def _spell(value: Any, operands: list[Any]) -> str:
    if isinstance(value, Tensor | Symbol):
        operands.append(value)
        return f"a{len(operands) - 1}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_spell(item, operands) for item in value)}]"
    if isinstance(value, _values.dtype | _values.memory_format | _values.layout):
        return f"torch.{value._name}"
    if isinstance(value, _values.device | complex):
        return f"{'device' if isinstance(value, _values.device) else 'complex'}({str(value)!r})"
    if callable(value) and hasattr(value, "namespace"):
        return f"{value.namespace}.{value.__name__}"
    if value is None or type(value) in (bool, int, float, str):
        return ascii(value)
    raise NotImplementedError(type(value))


def block(text: str | None, operands: Sequence[Any], run: Callable[[], Any]) -> Any:
    """Records what `run` does as a named block, and returns its result: a value, or a flat sequence of them."""
    _C._begin_named(operands)
    results: Sequence[Any] = ()
    try:
        with _setting("is_inside", True):
            result = run()
        values = result if isinstance(result, list | tuple) else () if result is None else (result,)
        if all(value is None or isinstance(value, Tensor | int | float) for value in values):
            results = values
        else:
            text = None
        return result
    finally:
        _C._end_named(results, text)


def named(target: Any, args: Sequence[Any], kwargs: Mapping[str, Any], run: Callable[..., Any]) -> Any:
    """Records `run(*args, **kwargs)`, which a graph will show as a call of `target`."""
    operands: list[Any] = []
    try:
        parts = [_spell(value, operands) for value in args]
        parts += [f"{name}={_spell(value, operands)}" for name, value in kwargs.items()]
    except NotImplementedError:  # such as a NumPy number: the statements will speak for themselves
        return run(*args, **kwargs)
    if _thread.is_inside:
        return run(*args, **kwargs)
    return block(f"{_spell(target, operands)}({', '.join(parts)})", operands, lambda: run(*args, **kwargs))


def record(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], run: Callable[..., Any]) -> Any:
    """What calling an operator does while an export is under way. `run` is its implementation."""
    if op in _thread.rules and op not in _thread.applying and not _thread.is_inside:
        with _setting("applying", (*_thread.applying, op)):
            result = _thread.rules[op](*args, **kwargs)
        if result is not NotImplemented:
            _thread.applied += 1
            return result
    if op._schema.name == "aten::_assert_scalar" and isinstance(args[0], Symbol):
        require(*args)
        return None
    if op.namespace != "aten" or op._schema.name in _PLAIN or op._reads_back(args, kwargs):
        return run(*args, **kwargs)
    return named(op, args, kwargs, run)
