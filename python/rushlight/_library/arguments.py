"""A custom op's arguments and results, as Python has them and as C does: see rush_op_call in rushlight.h."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .. import _C, _values
from .._C import Tensor

# The tensors and numbers, the lengths of the lists among them, and the other arguments as JSON.
Call = tuple[Sequence[Any], Sequence[int], "str | None"]


class Slot(NamedTuple):
    """A parameter or a result. Its type is Tensor, int, float, bool, Scalar or, for all others, text."""

    name: str
    type: str
    is_list: bool
    is_optional: bool


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"int": int, "float": float, "bool": bool}


def _converted(slot: Slot, value: Any) -> Any:
    """A number as the slot's own kind. Symbols and graph nodes stay as they are."""
    if slot.type != "Tensor" and isinstance(value, Tensor):
        value = value.item()
    return _CONVERSIONS[slot.type](value) if slot.type in _CONVERSIONS and type(value) in (bool, int, float) else value


# ---- The text

_lent: dict[int, Any] = {}  # objects that have no text, such as generators, while a call has them
_loans = itertools.count()


def _write(constants: dict[str, Any], loans: list[int]) -> str:
    def encode(value: Any) -> dict[str, Any]:
        if isinstance(value, Tensor):
            raise NotImplementedError("a custom op takes tensors only as Tensor, Tensor?, Tensor[] or Tensor?[]")
        if isinstance(value, _values.device):
            return {"$device": str(value)}
        if isinstance(value, (_values.dtype, _values.layout, _values.memory_format)):
            return {"$torch": str(value).removeprefix("torch.")}
        loans.append(next(_loans))
        _lent[loans[-1]] = value
        return {"$object": loans[-1]}

    return json.dumps(constants, default=encode)


def _decode(fields: dict[str, Any]) -> Any:
    if "$device" in fields:
        return _values.device(fields["$device"])
    if "$torch" in fields:
        value = getattr(_values, fields["$torch"], None) or getattr(_C, fields["$torch"], None)
        if not isinstance(value, (_values.dtype, _values.layout, _values.memory_format)):
            raise RuntimeError(f"{fields['$torch']!r} is not a dtype, a layout or a memory format")
        return value
    if "$object" in fields:
        if fields["$object"] not in _lent:
            raise RuntimeError("a custom op's argument that is a Python object can't be kept in a Program or a replay")
        return _lent[fields["$object"]]
    return fields


def end_loans(loans: list[int]) -> None:
    for loan in loans:
        del _lent[loan]


# ---- Arguments


def flatten(parameters: Sequence[Slot], values: Sequence[Any], loans: list[int]) -> Call:
    """The caller ends the loans after the call."""
    inputs: list[Any] = []
    lengths: list[int] = []
    constants: dict[str, Any] = {}
    for slot, value in zip(parameters, values, strict=True):
        if slot.type == "text":
            constants[slot.name] = value
        elif slot.is_list:
            lengths.append(-1 if value is None else len(value))
            inputs += [_converted(slot, item) for item in value or ()]
        else:
            inputs.append(_converted(slot, value))
    return inputs, lengths, _write(constants, loans) if constants else None


def arrange(parameters: Sequence[Slot], lengths: Sequence[int], items: Sequence[Any]) -> list[Any]:
    """Items that go with the inputs, as one value for each parameter. Those of the text are None."""
    rest, sizes = iter(items), iter(lengths)

    def take(slot: Slot) -> Any:
        if slot.type == "text":
            return None
        if not slot.is_list:
            return next(rest)
        size = next(sizes)
        return None if size < 0 else list(itertools.islice(rest, size))

    return [take(slot) for slot in parameters]


def unflatten(parameters: Sequence[Slot], call: Call) -> list[Any]:
    inputs, lengths, text = call
    values = arrange(parameters, lengths, inputs)
    if text is None and all(slot.type != "text" for slot in parameters):
        return values
    constants = json.loads(text or "{}", object_hook=_decode)
    if missing := [slot.name for slot in parameters if slot.type == "text" and slot.name not in constants]:
        raise RuntimeError(f"this call of a custom op lacks the arguments {missing}")
    return [constants[slot.name] if slot.type == "text" else v for slot, v in zip(parameters, values, strict=True)]


# ---- Results. A list or an optional one is a run of any length. Where there are several, their lengths come first.


def _runs(results: Sequence[Slot]) -> int:
    return sum(slot.is_list or slot.is_optional for slot in results)


def count_lengths(results: Sequence[Slot]) -> int:
    """How many of the flat results are lengths."""
    return _runs(results) if _runs(results) > 1 else 0


def _checked(name: str, slot: Slot, item: Any) -> Any:
    if slot.type == "Tensor" and not isinstance(item, Tensor) or item is None:
        raise RuntimeError(f"{name} returned {type(item).__name__} where its schema has {slot.type}")
    return _converted(slot, item)


def flatten_results(name: str, results: Sequence[Slot], values: Sequence[Any]) -> list[Any]:
    """From one value for each result."""
    lengths: list[int] = []
    items: list[Any] = []
    for slot, value in zip(results, values, strict=True):
        if slot.is_list and not isinstance(value, (list, tuple)):
            raise RuntimeError(f"{name} returned {type(value).__name__} where its schema has a list")
        run = value if slot.is_list else [] if slot.is_optional and value is None else [value]
        if slot.is_list or slot.is_optional:
            lengths.append(len(run))
        items += [_checked(name, slot, item) for item in run]
    return [*lengths, *items] if len(lengths) > 1 else items


def _fixed(length: Any) -> int:
    """A Program can't have a list whose length varies, so it checks that this one doesn't."""
    if not hasattr(length, "_value"):
        return int(length)
    _C._guard(length == length._value, f"a custom op returns a list of {length._value}", True)
    return length._value


def result_lengths(results: Sequence[Slot], items: Sequence[Any]) -> list[int]:
    runs = _runs(results)
    return list(map(_fixed, items[:runs])) if runs > 1 else [len(items) - len(results) + 1] * runs


def arrange_results(results: Sequence[Slot], lengths: Sequence[int], items: Sequence[Any]) -> list[Any]:
    """Items that go with the flat results, as one value for each result."""
    rest: Iterator[Any] = iter(items[len(lengths) :] if len(lengths) > 1 else items)
    sizes = iter(lengths)

    def take(slot: Slot) -> Any:
        if not (slot.is_list or slot.is_optional):
            return next(rest)
        run = list(itertools.islice(rest, next(sizes)))
        return run if slot.is_list else run[0] if run else None

    return [take(slot) for slot in results]
