"""ATen's schemas. Most follow from the signature of our op of the same name, and schemas.txt has the others."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from .. import _values
from .._schemas import FunctionSchema, ListType, OptionalType, TensorType, parse_schema
from . import ours

_ROW = re.compile(r"([\w|]+)(?:\.(\w+))?(\(.*?)?(?:  \[([^\]]*)\])?")
_OPTIONS = "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None"
_TYPES = {"Operand": "Tensor", "Dtype": "ScalarType", "Format": "MemoryFormat"}


@dataclass(frozen=True)
class Row:
    """One overload. `form` says how it comes from `origin`, which is the overload that does its work."""

    name: str
    overload: str
    signature: str  # "(arguments) -> results"
    flags: frozenset[str] = frozenset()
    ours: str = ""  # the name of the ops that it may be
    form: str = ""  # "in place", "out", "copy" of a view, or "pure" for a mutator's
    origin: Row | None = None

    @functools.cached_property
    def schema(self) -> FunctionSchema:
        schema = parse_schema(f"aten::{self.name}{'.' * bool(self.overload)}{self.overload}{self.signature}")
        schema.takes_numbers = "numbers" in self.flags
        return schema


def _read_rows() -> dict[str, list[Row]]:
    rows: dict[str, list[Row]] = {}
    for line in Path(__file__).with_name("schemas.txt").read_text(encoding="utf-8").splitlines():
        if not (found := _ROW.fullmatch(line)):
            continue
        names, overload, signature, flags = found.groups("")
        signature = signature.replace("OPTIONS", _OPTIONS) + " -> Tensor" * (
            bool(signature) and ") ->" not in signature
        )
        for name in names.split("|"):
            own = flags.partition("=")[2] or (name if "public" in flags else name.removeprefix("special_"))
            rows.setdefault(name, []).append(Row(name, overload, signature, frozenset(flags.split()), own))
    return rows


_ROWS = _read_rows()

# ---- From our signatures


def _default_text(value: object) -> str:
    return str(value).removeprefix("torch.") if isinstance(value, _values.memory_format) else repr(value)


def signature_of(op: ours.Op, alias: str = "", first_name: str = "self") -> str:
    """`alias` is "(a)" if the results may share the first argument's memory, and "(a!)" if they are that argument."""
    arguments = []
    inputs = 0
    for i, p in enumerate(op.parameters):
        if p.keyword_only and "*" not in arguments:
            arguments.append("*")
        is_input = p.type in ("Tensor", "Operand", "Scalar")
        mark = f"({'bcdefghi'[inputs]}!)" if is_input and op.writes >> inputs & 1 else alias * (i == 0 and is_input)
        inputs += is_input
        name = first_name if p.name == "input" else p.name
        is_last = all(q.has_default or q.keyword_only for q in op.parameters[i:])
        default = f"={_default_text(p.default)}" if p.has_default and is_last else ""
        arguments.append(f"{_TYPES.get(p.type, p.type)}{mark}{'?' * p.optional} {name}{default}")
    results = [f"Tensor{alias} {name}".strip() for name in op.results] if op.results else [f"Tensor{alias}[]"]
    return f"({', '.join(arguments)}) -> {results[0] if len(results) == 1 else '(' + ', '.join(results) + ')'}"


def _is_mutator(name: str) -> bool:
    """Whether it is the in-place form of an op that has no other."""
    pure = {op.c_name for op in ours.named(name[:-1])}
    return name.endswith("_") and any(op.c_name not in pure for op in ours.named(name))


def _with_signature(row: Row) -> Row:
    if row.signature:
        return row
    op = ours.named(row.ours)[0]
    alias = "(a!)" if row.name.endswith("_") else "(a)" if op.is_view or "view" in row.flags else ""
    return replace(row, signature=signature_of(op, alias))


def _stated_rows(name: str) -> list[Row]:
    """Those of the file, or else of our own signature."""
    if name in _ROWS:
        return [_with_signature(row) for row in _ROWS[name] if "absent" not in row.flags]
    ops = ours.named(name)
    if any(not other.startswith("_") for other in other_names(name)):  # ATen knows it only by that name
        return []
    if not ops or ops[0].name != name.removesuffix("_") or (name.endswith("_") and not _is_mutator(name)):
        return []
    flags = frozenset() if ops[0].is_primitive else frozenset({"composite"})
    return [_with_signature(Row(name, "", "", flags, name))]


# ---- Forms that come from another


def _respell(row: Row, name: str, overload: str, form: str, arguments: list[str], results: str) -> Row:
    flags = row.flags - {"core"}
    return Row(name, overload, f"({', '.join(arguments)}) -> {results}", flags, row.ours, form, row)


def _arguments(row: Row, alias: str) -> list[str]:
    """As text, with another alias mark on the first."""
    texts = [str(argument) for argument in row.schema.arguments]
    texts[0] = re.sub(r"^Tensor(\(.*?\))? ", f"Tensor{alias} ", texts[0])
    return [*texts[: row.schema.positional], "*", *texts[row.schema.positional :]]


def _without_star(arguments: list[str]) -> list[str]:
    return arguments[:-1] if arguments[-1] == "*" else arguments


def _in_place_forms(name: str) -> Iterator[Row]:
    if name.endswith("_") and ours.named(name):
        for row in _base_rows(name[:-1]):
            if isinstance(row.schema.arguments[0].type, TensorType):
                overload = "" if row.overload == "int" else row.overload
                yield _respell(row, name, overload, "in place", _without_star(_arguments(row, "(a!)")), "Tensor(a!)")


def _copying_forms(name: str) -> Iterator[Row]:
    for row in _stated_rows(name.removesuffix("_copy")) if name.endswith("_copy") else ():
        result = next(iter(row.schema.returns), None)
        if result and result.alias_info and not result.is_write and "composite" not in row.flags:
            copy = _respell(row, name, row.overload, "copy", _without_star(_arguments(row, "")), result.type.spelling)
            yield replace(copy, flags=frozenset())


def _has_pure_form(stem: str) -> bool:
    names = [argument.name for argument in _stated_rows(stem + "_")[0].schema.arguments]
    return any([argument.name for argument in row.schema.arguments] == names for row in _stated_rows(stem))


def _pure_forms(name: str) -> Iterator[Row]:
    """`normal` means something else, so the one for `normal_` is `normal_functional`."""
    stem = name.removesuffix("_functional")
    if (
        _is_mutator(stem + "_")
        and _stated_rows(stem + "_")
        and (stem != name) == bool(_stated_rows(stem))
        and not _has_pure_form(stem)
    ):
        for row in _stated_rows(stem + "_"):
            yield _respell(row, name, row.overload, "pure", _without_star(_arguments(row, "")), "Tensor")


def _aliases(name: str) -> Iterator[Row]:
    for op in ours.named(name)[:1]:
        if op.name != name and not name.endswith("_"):
            for row in _stated_rows(op.name):
                yield replace(row, name=name, flags=row.flags - {"core"} | {"composite"})


def _base_rows(name: str) -> list[Row]:
    return _stated_rows(name) or [*_in_place_forms(name), *_copying_forms(name), *_pure_forms(name), *_aliases(name)]


def _out_forms(rows: list[Row]) -> Iterator[Row]:
    taken = {row.overload for row in rows}
    for row in rows:
        results = row.schema.returns
        if row.form or not results or not all(isinstance(r.type, TensorType) and not r.alias_info for r in results):
            continue
        is_plain = not row.overload or (row.overload == "Tensor" and "numbers" in row.flags)
        overload = "out" if is_plain else f"{row.overload}_out"
        names = ["out"] if len(results) == 1 else [r.name or f"out{i}" for i, r in enumerate(results)]
        if (
            overload in taken
            or row.name.startswith("__")
            or row.schema.is_mutable
            or any(a.name in names for a in row.schema.arguments)
        ):
            continue
        outs = [f"Tensor({letter}!) {name}" for letter, name in zip("abcdefgh", names, strict=False)]
        returned = "Tensor(a!)" if len(outs) == 1 else f"({', '.join(outs)})"
        yield _respell(row, row.name, overload, "out", [*_arguments(row, ""), *outs], returned)


def _specificity(row: Row) -> tuple[int, int]:
    """A 0-d tensor passes for a number, so overloads that ask for tensors are tried first; and short ones."""
    kinds = [a.type.element if isinstance(a.type, (OptionalType, ListType)) else a.type for a in row.schema.arguments]
    required = (
        isinstance(kind, TensorType) and not a.has_default_value()
        for kind, a in zip(kinds, row.schema.arguments, strict=True)
    )
    return -sum(required), len(kinds)


@functools.cache
def rows_of(name: str) -> list[Row]:
    """Every overload of the operator, in the order in which they are tried."""
    rows = sorted(_base_rows(name), key=_specificity)
    return [*rows, *_out_forms(rows)]


@functools.cache
def other_names(own: str) -> list[str]:
    """ATen's names for our op, other than its own."""
    return [name for name, rows in _ROWS.items() if name != own and rows[0].ours == own]


class Names:
    """Those of all the operators."""

    def __contains__(self, name: str) -> bool:
        return bool(rows_of(name))

    def __iter__(self) -> Iterator[str]:
        stems = {*_ROWS, *ours.NAMES}
        derived = (stem.removesuffix("_") + end for stem in stems for end in ("", "_copy", "_functional"))
        return filter(self.__contains__, sorted({*stems, *derived}))
