"""Sizes and items that a model reads while it is exported.

Arithmetic on one is recorded. Anything that needs a plain number records a guard on what it got; for a number that
depends on data, that is allowed only where torch._check has decided the answer.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any

from .. import _C
from . import facts

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _form_of(number: Any) -> facts.Form:
    if isinstance(number, Symbol):
        return number._form
    is_finite = isinstance(number, int | float) and math.isfinite(number)
    return {None: Fraction(number)} if is_finite else {repr(number): Fraction(1)}


def _is_integer(number: Any) -> bool:
    return isinstance(getattr(number, "_value", number), int)


def _claim_of(truth: Any) -> facts.Claim:
    """That it is not zero."""
    return getattr(truth, "_claim", None) or facts.compared("ne", _form_of(truth), {}, _is_integer(truth))


def _apply(how: str, left: Any, right: Any, meaning: str) -> Any:
    result = _C._symbol_arithmetic(how, left, right, meaning if len(meaning) < 200 else "an expression")
    if not isinstance(result, Symbol):
        keeps_label = how not in _COMPARISONS and result is not NotImplemented
        return (
            label_for(result, meaning)
            if keeps_label and (isinstance(left, _Label) or isinstance(right, _Label))
            else result
        )
    forms = _form_of(left), _form_of(right)
    form = facts.linear(how, *forms)
    if form is not None:
        result._form = form
    elif len(meaning) >= 200:
        result._form = {object(): Fraction(1)}
    if _is_integer(left) and _is_integer(right):
        facts.current().note_result(how, *forms, result._form)
    if how in ("eq", "ne") and type(left) is SymBool and type(right) in (int, bool) and right in (0, 1):
        result._claim = _claim_of(left) if (how == "eq") == right else facts.negated(_claim_of(left))
    elif how in _COMPARISONS:
        result._claim = facts.compared(how, *forms, _is_integer(left) and _is_integer(right))
    return result


class Symbol:
    __slots__ = ("_claim", "_form", "_meaning", "_number", "_value")

    def __init__(self, number: _C.Tensor, value: Any, meaning: str) -> None:
        self._number, self._value, self._meaning = number, value, meaning
        self._form: facts.Form = {meaning: Fraction(1)}
        self._claim: facts.Claim | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that isinstance(size, int) holds, though C sees no int whose value it could take unnoticed."""
        return type(self._value)

    def _pinned(self) -> Any:
        _assume(self == self._value, f"{self._meaning} is {self._value}")
        return self._value

    def __bool__(self) -> bool:
        _assume(self != 0 if self._value else self == 0, f"{self._meaning} is {bool(self._value)}")
        return bool(self._value)

    def _check(self, meaning: str) -> None:
        """Each run of the Program will check that it is true, so from here on that is a fact."""
        _C._guard(self, meaning, True)
        facts.current().add(_claim_of(self))

    def __int__(self) -> int:
        return int(self._pinned())

    def __float__(self) -> float:
        return float(self._pinned())

    def __hash__(self) -> int:
        return hash(self._pinned())

    def __getattr__(self, name: str) -> Any:
        """What else a number has, such as bit_length()."""
        if name.startswith("_") or not hasattr(self._value, name):
            raise AttributeError(f"a size has no attribute '{name}'")
        return getattr(self._pinned(), name)

    def __format__(self, spec: str) -> str:
        return format(self._pinned(), spec) if spec else repr(self)

    def __round__(self, digits: int | None = None) -> Any:
        """A half goes to the even neighbour."""
        if digits is not None:
            return round(self._pinned(), digits)
        number: Any = self
        below = math.floor(number)
        return below + (number - below > 0.5) + (number - below == 0.5) * (below % 2)

    def __pos__(self) -> Symbol:
        return self

    def __abs__(self) -> Any:
        return sym_max(self, -self)  # type: ignore[operator]

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __repr__(self) -> str:
        return str(self._meaning)

    def __deepcopy__(self, memo: Any) -> Symbol:
        return self


def is_known(truth: Any) -> bool:
    """Whether the checks so far make it true for all inputs."""
    return bool(truth._value) and facts.current().imply(_claim_of(truth)) if isinstance(truth, Symbol) else bool(truth)


def _assume(truth: Any, meaning: str) -> None:
    if isinstance(truth, Symbol):
        _C._guard(truth, meaning, _C._depends_on_data(truth) and is_known(truth))


def _binary(how: str, sign: str, reflected: bool) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        left, right = (other, self) if reflected else (self, other)
        return NotImplemented if isinstance(other, _C.Tensor) else _apply(how, left, right, f"({left} {sign} {right})")

    return method


def _unary(how: str) -> Callable[[Any], Any]:
    return lambda self: _apply(how, self, 0, f"{how}({self})")


for _how, _sign in {**_OPERATORS, **_COMPARISONS}.items():
    setattr(Symbol, f"__{_how}__", _binary(_how, _sign, False))
for _how, _sign in _OPERATORS.items():
    setattr(Symbol, f"__r{_how}__", _binary(_how, _sign, True))
for _how in ("neg", "floor", "ceil", "trunc"):
    setattr(Symbol, f"__{_how}__", _unary(_how))


class SymInt(Symbol):
    """An integer that an exported program works out anew on each run, such as a dynamic size."""

    __slots__ = ()

    def __index__(self) -> int:
        return self._pinned()


def _on_pinned(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(self._pinned(), name)(
        *(int(n) if isinstance(n, Symbol) else n for n in others)
    )


for _how in ("and", "or", "xor", "lshift", "rshift"):
    for _name in (f"__{_how}__", f"__r{_how}__"):
        setattr(SymInt, _name, _on_pinned(_name))


class SymFloat(Symbol):
    """A float that an exported program works out anew on each run."""

    __slots__ = ()


class SymBool(Symbol):
    """A truth value that an exported program works out anew on each run."""

    __slots__ = ()

    def _joined(self, other: Any, needs_all: bool) -> Any:
        if isinstance(other, _C.Tensor):
            return NotImplemented
        result = (sym_min if needs_all else sym_max)(self, other) != 0
        if isinstance(result, Symbol):
            result._claim = facts.Junction(needs_all, (_claim_of(self), _claim_of(other)))
        return result

    def __and__(self, other: Any) -> Any:
        return self._joined(other, True)

    def __or__(self, other: Any) -> Any:
        return self._joined(other, False)

    __rand__, __ror__ = __and__, __or__


def symbol(number: _C.Tensor, value: Any, meaning: str, is_size: bool = False) -> Symbol:
    kind = {int: SymInt, float: SymFloat, bool: SymBool}[type(value)]
    return kind(number, value, facts.Size(meaning) if is_size else meaning)


class _Label:
    """A symbol of a graph's meta["val"]. No Program is behind it: it compares and converts as the example's value."""

    __slots__ = ()
    __class__ = property(type)

    def __hash__(self) -> int:
        return hash(self._value)  # type: ignore[attr-defined]

    def __reduce__(self) -> tuple[Any, ...]:
        return label_for, (self._value, self._meaning)  # type: ignore[attr-defined]


_LABELS = {
    kind: type(base.__name__, (_Label, base), {"__slots__": ()})
    for kind, base in {int: SymInt, float: SymFloat, bool: SymBool}.items()
}


def label_for(value: Any, meaning: str) -> Symbol:
    return _LABELS[type(value)](_C._number_tensor(value), value, meaning)


def list_of(t: _C.Tensor) -> Any:
    """t.tolist(), which pins its sizes."""
    return [list_of(row) for row in t] if t.ndim else t.item()


def tensor_of(data: Any, dtype: Any) -> _C.Tensor:
    """torch.tensor(data), for nested sequences that hold symbols or tensors of the Program."""
    if isinstance(data, _C.Tensor):
        return (data.reshape(()) if data.numel() == 1 else data).detach().to(dtype)
    if isinstance(data, Sequence) and data:
        return _C.stack([tensor_of(item, dtype) for item in data])
    return _C.tensor(data, dtype=dtype)


def sym_max(a: Any, b: Any) -> Any:
    """The greater of two numbers. Unlike max(), it does not fix a dynamic size at its example's value."""
    return _apply("max", a, b, f"max({a}, {b})")


def sym_min(a: Any, b: Any) -> Any:
    """The lesser of two numbers. Unlike min(), it does not fix a dynamic size at its example's value."""
    return _apply("min", a, b, f"min({a}, {b})")


def _symbolic(builtin: Callable[..., Any], pairwise: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    @functools.wraps(builtin)
    def choose(*args: Any, **kwargs: Any) -> Any:
        items = args[0] if len(args) == 1 and isinstance(args[0], tuple | list) else args
        if kwargs or not any(isinstance(item, Symbol) for item in items):
            return builtin(*args, **kwargs)
        is_plain = all(isinstance(item, int | float) for item in items) and (len(items) > 1 or items is not args)
        return functools.reduce(pairwise, items) if is_plain else builtin(*args)

    return choose


_EXTREMES = {"max": _symbolic(max, sym_max), "min": _symbolic(min, sym_min)}
_BUILTIN_EXTREMES = {name: getattr(builtins, name) for name in _EXTREMES}
_exports_under_way: list[None] = []


@contextlib.contextmanager
def recording_extremes() -> Iterator[None]:
    """Python's max and min would branch on a size, so while any export runs they give a symbol for symbols."""
    _exports_under_way.append(None)
    vars(builtins).update(_EXTREMES)
    try:
        yield
    finally:
        _exports_under_way.pop()
        if not _exports_under_way:
            vars(builtins).update(_BUILTIN_EXTREMES)


def sym_int(a: Any) -> Any:
    """int(a), which stays symbolic if `a` is."""
    return _apply("trunc", a, 0, f"int({a})")


def sym_float(a: Any) -> Any:
    """float(a), which stays symbolic if `a` is."""
    return _apply("float", a, 0, f"float({a})")


def sym_ite(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b` for integers, with no branch."""
    return b + (a - b) * condition if isinstance(condition, Symbol) and _is_integer(a + b) else a if condition else b


def sym_sum(*terms: Any) -> Any:
    """Of several numbers, or of one sequence of them."""
    return sum(terms[0] if len(terms) == 1 and isinstance(terms[0], Sequence) else terms)


def sym_not(a: Any) -> Any:
    """`not a`, which stays symbolic if `a` is."""
    return a == 0
