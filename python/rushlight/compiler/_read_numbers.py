"""Under fullgraph=True, item() may feed arithmetic but not a branch. So its result remembers where it came from."""

from __future__ import annotations

from typing import Any

from .. import _C

_ARITHMETIC = "add sub mul truediv floordiv mod pow".split()
_KEEPING = [*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), "neg", "pos", "abs"]
_BRANCHING = "bool eq ne lt le gt ge".split()


def _method(base: type, name: str) -> Any:
    plain = getattr(base, f"__{name}__")

    def method(*args: Any) -> Any:
        if name in _BRANCHING:
            _C._allow_branch()
        result = plain(*args)
        return result if name in _BRANCHING or (_C._may_read_values() and not _C._is_recording()) else mark(result)

    return method


def _subclass(base: type) -> type:
    methods = {f"__{name}__": _method(base, name) for name in _KEEPING + _BRANCHING}
    plain = {"__hash__": base.__hash__, "__reduce__": lambda self: (base, (base(self),)), "__slots__": ()}
    return type(base.__name__, (base,), {**methods, **plain})


_MARKED = {base: _subclass(base) for base in (int, float)}


def mark(number: Any) -> Any:
    if type(number) is bool:
        _C._allow_branch()
    return _MARKED[type(number)](number) if type(number) in _MARKED else number
