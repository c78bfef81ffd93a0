"""Operator schemas, such as `aten::add_.Tensor(Tensor(a!) self, Tensor other, *, Scalar alpha=1) -> Tensor(a!)`:
reading them, printing them, and checking a call against one."""

from __future__ import annotations

import ast
import functools
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _C, _values
from ._C import Tensor

# ---- Types


def _is_symbol(value: object, *kinds: str) -> bool:
    return type(value).__name__ in kinds


def _is_int(value: object) -> bool:
    if isinstance(value, Tensor):
        return value.dim() == 0 and not value.dtype.is_floating_point and not value.dtype.is_complex
    return isinstance(value, (int, numbers.Integral)) or _is_symbol(value, "SymInt")


def _is_number(value: object) -> bool:
    if isinstance(value, Tensor):
        return value.dim() == 0
    return isinstance(value, (int, float, numbers.Number)) or _is_symbol(value, "SymInt", "SymFloat", "SymBool")


def _is_real(value: object) -> bool:
    return _is_number(value) and not isinstance(value, complex)


def _is_bool(value: object) -> bool:
    return _is_symbol(value, "bool", "bool_", "SymBool")


def _instance_of(*classes: type) -> Callable[[object], bool]:
    return lambda value: isinstance(value, classes)


class Type:
    """The type of an argument or a result. It prints as a Python annotation, and `spelling` is a schema's word."""

    def __init__(self, spelling: str, annotation: str, accepts: Callable[[Any], bool]) -> None:
        self.spelling = spelling
        self.annotation_str = annotation
        self.accepts = accepts

    @classmethod
    def get(cls) -> Type:
        """The one type of this class."""
        return next(found for found in _SIMPLE_TYPES.values() if type(found) is cls)

    def kind(self) -> str:
        """The name of its class."""
        return type(self).__name__

    def containedTypes(self) -> list[Type]:
        """The type of its elements, if it has any."""
        return []

    def isSubtypeOf(self, other: Type) -> bool:
        """Whether every value of this type is one of the other."""
        if isinstance(other, OptionalType) and self != other:
            return self.isSubtypeOf(other.element)
        return self == other or isinstance(other, AnyType)

    def __repr__(self) -> str:
        return self.annotation_str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and self.annotation_str == other.annotation_str

    def __hash__(self) -> int:
        return hash(self.annotation_str)


class TensorType(Type):
    """Tensor."""


class IntType(Type):
    """int."""


class FloatType(Type):
    """float."""


class BoolType(Type):
    """bool."""


class ComplexType(Type):
    """complex."""


class NumberType(Type):
    """Scalar."""


class StringType(Type):
    """str."""


class DeviceObjType(Type):
    """Device."""


class AnyType(Type):
    """Any."""


class _Container(Type):
    element: Type

    def getElementType(self) -> Type:
        """The type of what it holds."""
        return self.element

    def containedTypes(self) -> list[Type]:
        return [self.element]


class OptionalType(_Container):
    """`T?`, which also accepts None."""

    def __init__(self, element: Type) -> None:
        super().__init__(f"{element.spelling}?", f"Optional[{element}]", lambda v: v is None or element.accepts(v))
        self.element = element


class ListType(_Container):
    """`T[]`. With a length, as in `int[2]`, it also accepts one item for all."""

    def __init__(self, element: Type, length: int | None = None) -> None:
        def accepts(value: Any) -> bool:
            if isinstance(value, (list, tuple)):
                return all(map(element.accepts, value))
            return length is not None and element.accepts(value)

        super().__init__(f"{element.spelling}[{length or ''}]", f"List[{element}]", accepts)
        self.element = element
        self.length = length


_SIMPLE_TYPES = {
    simple.spelling: simple
    for simple in (
        TensorType("Tensor", "Tensor", _instance_of(Tensor)),
        IntType("int", "int", _is_int),
        IntType("SymInt", "int", _is_int),
        FloatType("float", "float", _is_real),
        FloatType("SymFloat", "float", _is_real),
        BoolType("bool", "bool", _is_bool),
        BoolType("SymBool", "bool", _is_bool),
        ComplexType("complex", "complex", _is_number),
        NumberType("Scalar", "number", _is_number),
        StringType("str", "str", _instance_of(str)),
        DeviceObjType("Device", "Device", _instance_of(_values.device, str)),
        AnyType("Any", "Any", lambda value: True),
        Type("ScalarType", "ScalarType", _instance_of(_values.dtype)),
        Type("Layout", "Layout", _instance_of(_values.layout)),
        Type("MemoryFormat", "MemoryFormat", _instance_of(_values.memory_format)),
        Type("Generator", "Generator", _instance_of(_C.Generator)),
    )
}

# ---- Schemas

_REQUIRED: Any = object()
_NAMED_DEFAULTS = {
    "contiguous_format": _values.contiguous_format,
    "preserve_format": _values.preserve_format,
    "strided": _values.strided,
    **{name: value for name, value in vars(_C).items() if isinstance(value, _values.dtype)},
    "long": _C.int64,
    "float": _C.float32,
    "Mean": 1,
}


@dataclass
class AliasInfo:
    """`(a)` or `(a!)`: tensors with the same letter share memory, and `!` marks one that is written."""

    before_set: set[str]
    after_set: set[str]
    is_write: bool
    text: str = field(repr=False)


@dataclass
class Argument:
    """An argument or a result. A result's name may be empty."""

    name: str
    type: Type
    alias_info: AliasInfo | None = None
    kwarg_only: bool = False
    default_text: str = ""
    default: Any = field(default=_REQUIRED, repr=False)

    @property
    def real_type(self) -> Type:
        """The same as `type`."""
        return self.type

    @property
    def default_value(self) -> Any:
        """The default, or None if there is none."""
        return None if self.default is _REQUIRED else self.default

    @property
    def N(self) -> int | None:
        """The length of a list such as `int[2]`."""
        inner = self.type.element if isinstance(self.type, OptionalType) else self.type
        return inner.length if isinstance(inner, ListType) else None

    @property
    def is_write(self) -> bool:
        """Whether the operator changes this argument."""
        return self.alias_info is not None and self.alias_info.is_write

    @property
    def is_out(self) -> bool:
        """Whether this is a keyword-only tensor that receives a result."""
        return self.kwarg_only and self.is_write

    def has_default_value(self) -> bool:
        """Whether a call may leave this argument out."""
        return self.default is not _REQUIRED

    def normal(self, value: Any) -> Any:
        """The value as an implementation gets it: a sequence as a list, and one item spread over a list's length."""
        if "[" not in self.type.spelling or value is None or isinstance(value, list):
            return value
        return list(value) if isinstance(value, tuple) else [value] * (self.N or 1)

    def is_default(self, value: Any) -> bool:
        """Whether `value` is what leaving the argument out would give."""
        return _is_same(value, self.default)

    def __str__(self) -> str:
        base, rest = re.split(r"\b(?=[?\[]|$)", self.type.spelling, maxsplit=1)
        text = f"{base}{self.alias_info.text if self.alias_info else ''}{rest} {self.name}".strip()
        return f"{text}={self.default_text}" if self.default_text else text


def _is_same(value: Any, default: Any) -> bool:
    if isinstance(default, list):
        return isinstance(value, list) and len(value) == len(default) and all(map(_is_same, value, default))
    return value is default or (type(value) is type(default) and value == default)


class FunctionSchema:
    """What one overload of an operator takes and returns."""

    def __init__(self, name: str, overload_name: str, arguments: list[Argument], returns: list[Argument]) -> None:
        self.name = name
        self.overload_name = overload_name
        self.arguments = arguments
        self.returns = returns
        self.is_mutable = any(argument.is_write for argument in arguments)
        self.takes_numbers = False  # for tensors, as ATen's arithmetic does
        self.positional = sum(not argument.kwarg_only for argument in arguments)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """One value for each argument, with the defaults filled in. A call that doesn't fit raises RuntimeError."""
        values = self.match(args, kwargs)
        if isinstance(values, str):
            raise RuntimeError(f"{self.name}() {values}. Declaration: {self}")
        return values

    def match(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any] | str:
        """The same, but a call that doesn't fit gives the reason."""
        values = self.place(args, kwargs)
        if isinstance(values, str):
            return values
        return self.complaint(values) or list(map(Argument.normal, self.arguments, values))

    def complaint(self, values: Sequence[Any]) -> str:
        """Why these values, one for each argument, don't fit; or nothing."""
        for argument, value in zip(self.arguments, values, strict=True):
            if value is argument.default or argument.type.accepts(value):
                continue
            if not (self.takes_numbers and isinstance(argument.type, TensorType) and _is_number(value)):
                found = type(value).__name__
                return f"expected a value of type '{argument.type}' for argument '{argument.name}' but found '{found}'"
        return ""

    def place(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any] | str:
        """One value for each argument, whatever its type; or else the reason."""
        if len(args) > self.positional:
            return f"takes at most {self.positional} positional argument(s) but was given {len(args)}"
        values = list(args)
        unused = dict(kwargs)
        for argument in self.arguments[len(args) :]:
            value = unused.pop(argument.name, argument.default)
            if value is _REQUIRED:
                return f"is missing a value for argument '{argument.name}'"
            values.append(value)
        for name in unused:
            is_repeated = any(argument.name == name for argument in self.arguments)
            return f"got {'two values for' if is_repeated else 'an unknown keyword'} argument '{name}'"
        return values

    def spell(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The shortest call with these values, one for each argument, in which only keyword-only ones are named."""
        count = self.positional
        while count and self.arguments[count - 1].is_default(values[count - 1]):
            count -= 1
        named = zip(self.arguments[self.positional :], values[self.positional :], strict=True)
        return tuple(values[:count]), {a.name: value for a, value in named if not a.is_default(value)}

    def __repr__(self) -> str:
        arguments = list(map(str, self.arguments))
        if self.positional < len(arguments):
            arguments.insert(self.positional, "*")
        returns = ", ".join(map(str, self.returns))
        if len(self.returns) != 1:
            returns = f"({returns})"
        return f"{self.name}{'.' * bool(self.overload_name)}{self.overload_name}({', '.join(arguments)}) -> {returns}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FunctionSchema) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


# ---- Reading

_HEAD = re.compile(r"\s*((?:\w+::)?\w+)(?:\.(\w+))?\s*", re.ASCII)
_ARGUMENT = re.compile(r"(\w+)(\([^()]*\)|!)?((?:\?|\[\d*\])*)(\([^()]*\))?\s*(\w*)(?:\s*=\s*(.+))?", re.ASCII)
_PIECE = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|->|.""", re.DOTALL)


def _split(text: str, separator: str) -> list[str]:
    """At the separators that are outside brackets and quotes."""
    parts = [""]
    depth = 0
    for piece in _PIECE.findall(text):
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        if piece == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts] if text.strip() else []


@functools.cache
def _read_type(base: str, suffixes: str) -> Type:
    if base not in _SIMPLE_TYPES:
        raise ValueError(f"{base!r} is not a type")
    found = _SIMPLE_TYPES[base]
    for suffix in re.findall(r"\?|\[\d*\]", suffixes):
        found = OptionalType(found) if suffix == "?" else ListType(found, int(suffix[1:-1] or 0) or None)
    return found


def _read_alias(text: str | None, name: str) -> AliasInfo | None:
    if not text:
        return None
    before, _, after = text.partition("->")
    names = set(re.findall(r"\w+|\*", before)) or {name}
    return AliasInfo(names, set(re.findall(r"\w+|\*", after)) or names, is_write="!" in text, text=text)


def _read_argument(text: str, kwarg_only: bool = False) -> Argument:
    found = _ARGUMENT.fullmatch(text)
    if not found:
        raise ValueError(f"{text!r} is not a type and a name")
    base, alias, suffixes, outer_alias, name, default = found.groups()
    argument = Argument(name, _read_type(base, suffixes), _read_alias(alias or outer_alias, name), kwarg_only)
    if default:
        try:
            value: Any = _NAMED_DEFAULTS[default] if default in _NAMED_DEFAULTS else ast.literal_eval(default)
        except (ValueError, SyntaxError):
            raise ValueError(f"the default of {name!r} is not a constant") from None
        if not argument.type.accepts(value):
            raise ValueError(f"the default of {name!r} is not of type {argument.type}")
        is_float = isinstance(argument.type, FloatType)
        argument.default = float(value) if is_float else argument.normal(value)
        argument.default_text = default
    return argument


def _read_arguments(text: str) -> list[Argument]:
    parts = _split(text, ",")
    positional = parts.index("*") if "*" in parts else len(parts)
    arguments = [_read_argument(part, i > positional) for i, part in enumerate(parts) if i != positional]
    names = {argument.name for argument in arguments}
    if "" in names or len(names) < len(arguments):
        raise ValueError("each argument needs a name of its own")
    has_default = [argument.has_default_value() for argument in arguments[:positional]]
    if has_default != sorted(has_default):
        raise ValueError("a positional argument without a default follows one that has one")
    return arguments


def parse_schema(text: str) -> FunctionSchema:
    """Reads `namespace::name.overload(arguments) -> results`, in which the namespace and overload are optional."""
    try:
        head = _HEAD.match(text)
        sides = _split(text[head.end() :], "->") if head else []
        if not head or len(sides) != 2 or not (sides[0].startswith("(") and sides[0].endswith(")")):
            raise ValueError("it must have the form name(arguments) -> results")
        results = _split(sides[1][1:-1], ",") if sides[1].startswith("(") else [sides[1]]
        return FunctionSchema(head[1], head[2] or "", _read_arguments(sides[0][1:-1]), [*map(_read_argument, results)])
    except ValueError as error:
        raise RuntimeError(f"can't read the schema {text!r}: {error}") from None
