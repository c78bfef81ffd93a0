"""What the lines that a call ran can have read: the names in their instructions."""

from __future__ import annotations

import copy
import dis
import functools
import re
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from inspect import CO_GENERATOR
from types import CodeType
from typing import Any

from ._handlers import handlers_in, may_catch

Runs = dict[int, tuple[CodeType, dict[str, Any], set[int | None]]]  # by the code's address; see replay/watching.c
Noted = set[str | int | None]  # see `names` in replay/replay.h

_GLOBAL = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
# With one of these, code can get at an attribute that it never names.
_REFLECTIVE = {"__dict__", "vars", "dir", "__getattribute__", "__reduce_ex__", "__reduce__", "__getstate__"}
# These go through an optimizer's groups, and leave the options to C.
_OPTIMIZERS, _BLIND_TO_OPTIONS = "rushlight.optim.optimizer", ("step", "zero_grad")
_ATTRIBUTE_HOOKS = {"__getattribute__", "__getattr__"}


@dataclass
class Line:
    names: set[str] = field(default_factory=set)  # of attributes and cells; and every text, since it may be one
    globals: set[str] = field(default_factory=set)
    tables: set[str] = field(default_factory=set)  # the globals that it only looks a key up in, which are not above
    imports: set[str] = field(default_factory=set)  # with a dot in front for each level up
    reflects_on_self: bool = False
    reflects: bool = False  # on anything else


def _is_self(code: CodeType, instruction: dis.Instruction) -> bool:
    name = instruction.argval[-1] if isinstance(instruction.argval, tuple) else instruction.argval
    is_a_method_s = code.co_varnames[:1] == ("self",) or "self" in code.co_freevars
    return instruction.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and name == "self" and is_a_method_s


def _takes_a_constant_key(after: list[dis.Instruction]) -> bool:
    """As in `["key"]`, `.get("key")` or `.get("key", None)`."""
    steps = [each.argrepr if each.argrepr == "[]" else each.opname.partition("_")[0] for each in after]
    if after and after[0].argval == "get":
        return (
            len(after) > 2
            and after[1].opname == "LOAD_CONST"
            and (steps[2] in ("CALL", "PRECALL") or after[2].argrepr == "None")
        )
    return (
        len(after) > 1 and after[0].opname == "LOAD_CONST" and (steps[1] == "[]" or after[1].opname.endswith("_SUBSCR"))
    )


def _after_a_call_on_a_variable(after: list[dis.Instruction]) -> list[dis.Instruction]:
    """What follows `(x)`, or nothing if they start otherwise."""
    steps = [each for each in after if each.opname != "PRECALL"]
    is_a_call = len(steps) > 2 and steps[0].opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and "CALL" in steps[1].opname
    return steps[2:] if is_a_call else []


def fields_in(text: str) -> list[str]:
    """The attributes that it would read as a format, such as "{0.name}"."""
    return re.findall(r"\.([^\W\d]\w*)(?=[^{}]*})", text) if "{" in text else []


def _looks_up(after: list[dis.Instruction]) -> bool:
    """As in `.get(key)`, `[key]` or `key in`, none of which can give a dict's own key."""
    if after and (after[0].opname == "CONTAINS_OP" or (after[0].opcode in dis.hasname and after[0].argval == "get")):
        return after[0].opname != "LOAD_GLOBAL"
    is_an_index = len(after) > 1 and (after[1].opname == "BINARY_SUBSCR" or after[1].argrepr == "[]")
    return is_an_index and after[0].opname in ("LOAD_FAST", "LOAD_FAST_BORROW")


def _note_reflection(
    line: Line, code: CodeType, before: dis.Instruction, name: str, after: list[dis.Instruction]
) -> None:
    if name == "__dict__" and _takes_a_constant_key(after):
        return
    if name == "vars" and _takes_a_constant_key(_after_a_call_on_a_variable(after)):
        return
    if name == "__getattribute__" and after[0].opname == "LOAD_CONST" and "CALL" in after[1].opname:
        return  # the text is among the line's names
    on_self = _is_self(code, after[0] if name in ("vars", "dir") else before) or code.co_name in _ATTRIBUTE_HOOKS
    line.reflects_on_self |= on_self
    line.reflects |= not on_self


@functools.lru_cache(maxsize=4096)
def _read(code: CodeType, line_table: bytes) -> dict[int | None, Line]:
    """Each line.

    The table is only for the cache: in Python 3.10, code objects that differ only in their lines' numbers are equal.
    """
    number_at = {offset: number for start, end, number in code.co_lines() for offset in range(start, end, 2)}
    instructions = [each for each in dis.get_instructions(code) if each.opname not in ("EXTENDED_ARG", "NOT_TAKEN")]
    lines: dict[int | None, Line] = defaultdict(Line)
    for i, each in enumerate(instructions):
        line, after = lines[number_at.get(each.offset)], instructions[i + 1 : i + 7]
        if each.opname in _GLOBAL:
            (line.tables if _looks_up(after) else line.globals).add(each.argval)
        elif each.opname == "IMPORT_NAME":
            line.imports.add("." * instructions[i - 2].argval + each.argval)
        elif isinstance(each.argval, str) and ("FAST" not in each.opname or each.argval in code.co_freevars):
            line.names.add(each.argval)
            line.names.update(fields_in(each.argval))
        if each.opcode in dis.hasname and each.argval in _REFLECTIVE:
            _note_reflection(line, code, instructions[i - 1], each.argval, after)
        line.reflects |= each.opname == "MATCH_CLASS"
    return dict(lines)


def place_in(code: CodeType, line: int | None = None) -> str:
    return f'File "{code.co_filename}", line {line or code.co_firstlineno}'


def is_ours(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == __name__.partition(".")[0]


class Reading:
    """All that the lines of one call name."""

    def __init__(self, runs: Runs, noted: Noted) -> None:
        self.runs = runs
        self.computed_names = {name for name in noted if isinstance(name, str)}
        self.names = set(self.computed_names)
        self.places: dict[str, str] = {}  # where code that is not Rushlight's first has each name
        self.globals: list[tuple[dict[str, Any], str]] = []
        self.tables: list[tuple[dict[str, Any], str]] = []
        self.imports: list[tuple[dict[str, Any], str]] = []
        self.caught: list[tuple[dict[str, Any], str]] = []  # the globals in `except` clauses
        self.reflective: set[int] = set()  # the addresses of methods' code that may read any attribute of `self`
        self.catchers: set[int] = set()  # the addresses of code that may catch an error about a tensor's values
        self.cleanups: dict[int, set[int]] = {}  # by their code's address, the lines that run after an error too
        self.copies = False  # an object, with attributes that it never names
        self.sees_options = "param_groups" in noted  # those in an optimizer's groups
        self.reflects = self.may_catch_anywhere = False
        for code, scope, numbers in runs.values():
            lines, handlers = _read(code, code.co_linetable), handlers_in(code, code.co_linetable)
            is_foreign = not is_ours(scope.get("__name__"))
            is_blind = scope.get("__name__") == _OPTIMIZERS and code.co_name in _BLIND_TO_OPTIONS
            if handlers.cleanups:
                self.cleanups[id(code)] = handlers.cleanups
            if is_foreign:  # their names may come to stand for other classes
                self.caught += ((scope, path[0]) for path in handlers.caught)
            if is_foreign and may_catch(handlers, scope, numbers):
                self.catchers.add(id(code))
                is_standard = str(scope.get("__name__")).partition(".")[0] in sys.stdlib_module_names
                self.may_catch_anywhere |= bool(code.co_flags & CO_GENERATOR) and not is_standard  # a context manager
                self.may_catch_anywhere |= code.co_name == "__exit__"
            for number, line in lines.items():
                if number is not None and number not in numbers:
                    continue
                self.names |= line.names
                self.sees_options |= "param_groups" in line.names and not is_blind
                self.globals += ((scope, name) for name in line.globals)
                self.tables += ((scope, name) for name in line.tables)
                self.imports += ((scope, name) for name in line.imports)
                self.copies |= line.reflects and scope is vars(copy)
                self.reflects |= line.reflects and scope is not vars(copy)
                if line.reflects_on_self:
                    self.reflective.add(id(code))
                for name in line.names | line.globals | line.tables if is_foreign else ():
                    self.places.setdefault(name, place_in(code, number))
        # A closure's `self` is that of the method around it, unless that ran before the call.
        for code, _, _ in runs.values():
            if id(code) in self.reflective and "self" in code.co_freevars:
                around = [outer for outer, _, _ in runs.values() if any(code is each for each in outer.co_consts)]
                self.reflective.update(map(id, around))
                self.reflects |= not around or around[0].co_varnames[:1] != ("self",)

    def covers(self, runs: Runs | None, noted: Noted) -> bool:
        """Whether another call ran no other line that names anything."""
        if runs is None or not runs.keys() <= self.runs.keys():
            return False
        if not all(type(name) is int or name in self.computed_names for name in noted):
            return False
        for address, (code, _, numbers) in runs.items():
            lines = _read(code, code.co_linetable)
            for number in numbers - self.runs[address][2]:
                if number is None or lines.get(number, Line()) != Line():
                    return False
        return True
