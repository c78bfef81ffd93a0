"""What code does about an error that passes through it. A replay that fails a check of values does none of that."""

from __future__ import annotations

import builtins
import contextlib
import dis
import functools
from collections import Counter
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from .. import _C

# What a check of values can raise.
_VALUE_ERRORS = (IndexError, RuntimeError, ValueError, ZeroDivisionError, _C._LinAlgError)
_MATCHES = ("CHECK_EXC_MATCH", "JUMP_IF_NOT_EXC_MATCH")
_ALWAYS_JUMPS = ("JUMP_ABSOLUTE", "JUMP_BACKWARD", "JUMP_FORWARD")
_SUPPRESS = contextlib.suppress.__exit__.__code__


class Handlers(NamedTuple):
    caught: list[list[str]]  # the classes that `except` clauses name, each as a global and its attributes
    catches_others: bool  # with a bare `except`, a computed class, or a `finally` that does not raise again
    cleanups: set[int]  # the lines that run whether or not there is an error
    conditional: set[int]  # those of a `finally` that reads a local that may say how far the code came


def _classes_before(instructions: list[dis.Instruction], match: int) -> list[list[str]] | None:
    """None unless the clause has only global names and their attributes."""
    paths: list[list[str]] = []
    path: list[str] = []
    wanted = 1
    for each in reversed(instructions[:match]):
        if each.opname == "BUILD_TUPLE":
            wanted += each.argval - 1
        elif each.opname in ("LOAD_ATTR", "LOAD_GLOBAL"):
            path.insert(0, each.argval)
        else:
            return None
        if each.opname == "LOAD_GLOBAL":
            paths.append(path)
            path, wanted = [], wanted - 1
        if not wanted:
            return None if instructions[match].is_jump_target else paths  # as after `A if c else B`
    return None


def _block(instructions: list[dis.Instruction], start: int) -> list[dis.Instruction]:
    """All that can run from there on, until it raises, returns or matches a class."""
    places = {each.offset: i for i, each in enumerate(instructions)}
    reached, waiting = set(), [start]
    while waiting:
        if (i := waiting.pop()) in reached:
            continue
        reached.add(i)
        each = instructions[i]
        if each.opname.startswith(("RERAISE", "RAISE_", "RETURN_", "WITH_EXCEPT_START", "POP_EXCEPT", *_MATCHES)):
            continue
        if each.opcode in dis.hasjrel or each.opcode in dis.hasjabs:
            waiting.append(places[each.argval])
        if not each.opname.startswith(_ALWAYS_JUMPS):
            waiting.append(i + 1)
    return [instructions[i] for i in reached]


def _exit_may_catch(code: CodeType, lines: dict[int | None, list[dis.Instruction]]) -> bool:
    """Whether an `__exit__` looks at the error or may return true, other than by passing it on to another."""
    about_the_error = code.co_varnames[1 : code.co_argcount + bool(code.co_flags & 4)]  # CO_VARARGS
    for line in lines.values():
        if any(each.argval == "__exit__" for each in line):
            continue
        for before, each in zip([None, *line], line, strict=False):
            names = each.argval if isinstance(each.argval, tuple) else (each.argval,)
            if each.opname.startswith("LOAD_FAST") and any(name in about_the_error for name in names):
                return True
            result = before if each.opname == "RETURN_VALUE" else each
            is_false = result is not None and result.opname.endswith(("_CONST", "_CONSTANT")) and not result.argval
            if each.opname.startswith("RETURN_") and not is_false:
                return True
    return False


@functools.lru_cache(maxsize=4096)
def handlers_in(code: CodeType, line_table: bytes) -> Handlers:
    """The table is only for the cache, as in _lines.py."""
    number_at = {offset: number for start, end, number in code.co_lines() for offset in range(start, end, 2)}
    everything = list(dis.get_instructions(code))
    caught: list[list[str]] = []
    cleanups: set[int | None] = set()
    conditional: set[int | None] = set()
    catches_others = False
    instructions = [each for each in everything if each.opname != "EXTENDED_ARG"]
    for i, each in enumerate(instructions):
        if each.opname in _MATCHES:
            paths = _classes_before(instructions, i)
            caught += paths or ()
            catches_others |= paths is None
    stores = Counter(each.argval for each in instructions if each.opname == "STORE_FAST")
    targets = {each.argval for each in everything if each.opname == "SETUP_FINALLY"}  # in Python 3.10
    for i, each in enumerate(everything):
        if each.opname == "PUSH_EXC_INFO" or each.offset in targets:
            block = _block(everything, i)
            ends = {later.opname for later in block}
            catches_others |= not ends.isdisjoint(("POP_EXCEPT", "RAISE_VARARGS", "CHECK_EG_MATCH"))
            catches_others |= everything[i + (each.opname == "PUSH_EXC_INFO")].opname == "POP_TOP"  # a bare `except`
            if "RERAISE" in ends:
                numbers = {number_at.get(later.offset) for later in block}
                cleanups |= numbers
                if any(later.opname.startswith("LOAD_FAST") and stores[later.argval] > 1 for later in block):
                    conditional |= numbers
    if code.co_name == "__exit__":
        lines: dict[int | None, list[dis.Instruction]] = {}
        for each in instructions:
            lines.setdefault(number_at.get(each.offset), []).append(each)
        cleanups.update(lines)
        # The others in contextlib pass the error on to code that is looked at itself.
        passes_on = code.co_filename == _SUPPRESS.co_filename and code != _SUPPRESS
        catches_others = not passes_on and (catches_others or _exit_may_catch(code, lines))
        caught = [] if passes_on else caught
    return Handlers(caught, catches_others, set(filter(None, cleanups)), set(filter(None, conditional)))


def _covers_a_value_error(classes: Any) -> bool:
    if type(classes) is tuple:
        return any(map(_covers_a_value_error, classes))
    return not isinstance(classes, type) or any(classes in error.__mro__ for error in _VALUE_ERRORS)


def may_catch(handlers: Handlers, scope: dict[str, Any], ran: set[int | None]) -> bool:
    """Or otherwise act on an error about a tensor's values, given the lines that ran without one."""
    for name, *attributes in handlers.caught:
        classes = scope.get(name, vars(builtins).get(name))
        for attribute in attributes:
            classes = vars(classes).get(attribute) if isinstance(classes, ModuleType) else None
        if _covers_a_value_error(classes):
            return True
    return handlers.catches_others or not handlers.conditional <= ran
