"""Which of an ATen overload's arguments is which of our op's parameters. One pairing translates in both directions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._schemas import Argument, FunctionSchema
from . import ours

REDUCTIONS = ["none", "mean", "sum"]  # ATen numbers them
_FACTORY_OPTIONS = "layout", "device", "pin_memory"  # which the binding takes for every factory
_HINTS = "cudnn_enable", "implicit"  # to a GPU library and to TorchScript, which never change a result

# An ATen type, and the types of ours that it can be. The first is the same as it.
_FITS = {
    "Tensor": ("Tensor", "Operand", "Scalar"),
    "Tensor[]": ("Tensor[]",),
    "Scalar": ("Scalar", "Operand", "float"),
    "float": ("float", "Operand", "Scalar"),
    "int": ("int", "int[]", "Operand"),
    "int[]": ("int[]",),
    "bool": ("bool", "Scalar"),
    "str": ("str",),
    "ScalarType": ("Dtype",),
    "MemoryFormat": ("Format",),
    "Generator": ("Generator",),
}


def _kind(argument: Argument) -> str:
    """Its type, less what makes no difference to a pairing."""
    return "".join(c for c in argument.type.spelling.replace("SymInt", "int") if not c.isdigit() and c != "?")


def _fits(argument: Argument, parameter: ours.Parameter) -> bool:
    return parameter.type in _FITS.get(_kind(argument), ()) or argument.name == parameter.name == "reduction"


class Pairing:
    """`places` has, for each argument, the position of its parameter or None."""

    def __init__(self, schema: FunctionSchema, op: ours.Op, places: list[int | None]) -> None:
        self.schema = schema
        self.op = op
        self.places = places
        self.pairs = [
            (a, None if i is None else op.parameters[i]) for a, i in zip(schema.arguments, places, strict=True)
        ]

    def distance(self) -> tuple[int, int]:
        """Of several ops that an overload could be, it is the nearest."""
        return self.places.count(None), sum(p.type != _kind(a) for a, p in self.pairs if p)

    def to_ours(self, values: Sequence[Any]) -> dict[str, Any]:
        """The keywords for our op, given a value for each argument."""
        keywords = {}
        for (argument, parameter), value in zip(self.pairs, values, strict=False):
            if argument.name in _FACTORY_OPTIONS:
                keywords[argument.name] = value
            elif not parameter:
                if not argument.is_default(value) and argument.name not in _HINTS:
                    raise NotImplementedError(f"{self.schema.name}: {argument.name}={value!r} is not supported")
            elif parameter.name == "reduction":
                keywords[parameter.name] = reduction_named(value)
            elif not (parameter.has_default and (value is None or argument.is_default(value))):
                keywords[parameter.name] = value
        return keywords

    def to_aten(self, values: Sequence[Any]) -> list[Any] | None:
        """A value for each argument, given one for each parameter. None if the overload has no place for one."""
        parameters = self.op.parameters
        if not all(i in self.places or p.is_default(values[i]) for i, p in enumerate(parameters)):
            return None
        return [
            argument.default_value if i is None else _as_argument(argument, parameters[i], values[i])
            for argument, i in zip(self.schema.arguments, self.places, strict=True)
        ]


def reduction_named(number: int) -> str:
    if number not in (0, 1, 2):
        raise ValueError(f"reduction must be 0, 1 or 2, for none, mean or sum, not {number!r}")
    return REDUCTIONS[number]


def _as_argument(argument: Argument, parameter: ours.Parameter, value: Any) -> Any:
    if argument.has_default_value() and parameter.is_default(value):
        return argument.default_value
    if parameter.name == "reduction" and value in REDUCTIONS:
        return REDUCTIONS.index(value)
    if isinstance(value, (list, tuple)) and len(value) == 1 and parameter.type == "int[]":
        return value[0] if _kind(argument) == "int" else [value[0]] * (argument.N or 1)
    return value


def pair(schema: FunctionSchema, op: ours.Op) -> Pairing | None:
    """By name, and then in order among the required ones that are left. None if the overload can't be this op."""
    count = None if schema.returns and "[" in schema.returns[0].type.spelling else len(schema.returns)
    if count != (op.results and len(op.results)):
        return None
    names = {p.name: i for i, p in enumerate(op.parameters)}
    places = [names.get("input" if a.name == "self" else a.name) for a in schema.arguments]
    for k, argument in enumerate(schema.arguments):
        place = places[k]
        if place is not None and not _fits(argument, op.parameters[place]):
            if not (argument.has_default_value() and op.parameters[place].has_default):
                return None
            places[k] = None
        elif place is None and not argument.has_default_value():
            free = (i for i, p in enumerate(op.parameters) if i not in places and not p.has_default)
            place = places[k] = next(free, None)
            if place is None or not _fits(argument, op.parameters[place]):
                return None
            if (_kind(argument), op.parameters[place].type) == ("Tensor", "Scalar"):
                return None
    if not all(i in places or p.has_default for i, p in enumerate(op.parameters)):
        return None
    return Pairing(schema, op, places)
