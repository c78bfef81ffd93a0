"""Whether a scheduler's step is the last thing that a watched function does, so that it could follow a replay.

What may come after it neither reads what it writes nor is read by it: other such steps, zero_grad, and returning.
"""

from __future__ import annotations

import dis
import functools
import re
from types import CodeType, FrameType

from ._lines import is_ours

# Instructions are spelled as letters, by the start of their names. Any other is a question mark.
_LETTERS = {
    "": ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL"),
    "l": ("BUILD_CONST_KEY_MAP", "BUILD_LIST", "BUILD_MAP", "BUILD_TUPLE", "LOAD_FAST", "POP_TOP", "STORE_FAST"),
    "k": ("KW_NAMES", "LOAD_COMMON_CONSTANT", "LOAD_CONST", "LOAD_SMALL_INT"),
    "g": ("LOAD_DEREF", "LOAD_GLOBAL"),
    ".": ("LOAD_ATTR", "LOAD_METHOD"),
    "C": ("CALL",),  # in lower case if it has no arguments
    "r": ("RETURN_",),
}
_METHODS = {"detach": "d", "step": "s", "zero_grad": "z"}
_ENDING = re.compile(r"([lk]|dc|[lg]\.*(sc|zc|zk+C))*r")


def _letter(instruction: dis.Instruction) -> str:
    letter = next((letter for letter, starts in _LETTERS.items() if instruction.opname.startswith(starts)), "?")
    if letter == ".":
        return _METHODS.get(instruction.argval, letter)
    return "c" if letter == "C" and instruction.arg == 0 else letter


@functools.lru_cache(maxsize=256)
def _only_ends(code: CodeType, offset: int) -> bool:
    """Whether that is a call, whose errors nothing catches, and after which the code only ends."""
    instructions = dis.Bytecode(code)
    done = [each.opname for each in instructions if each.offset <= offset]
    handlers = getattr(instructions, "exception_entries", ())  # Python 3.10 ends a `try` with an instruction instead
    if not done[-1].startswith("CALL") or any(handler.start <= offset < handler.end for handler in handlers):
        return False
    return bool(_ENDING.match("".join(map(_letter, list(instructions)[len(done) :]))))


def is_last(inner: FrameType, outer: FrameType) -> bool:
    """Of the call that has the frame `inner`, in the one that `outer` is making."""
    frame = inner.f_back
    while frame and frame is not outer and _only_ends(frame.f_code, frame.f_lasti):
        frame = frame.f_back
    return frame is outer


def may_follow(inner: FrameType, outer: FrameType) -> bool:
    """Of a call that does come later. Instructions show only a method's name, and not whose it is."""
    entered, frame = None, inner
    while frame is not outer and frame.f_back and is_ours(frame.f_globals.get("__name__")):
        entered, frame = frame.f_code, frame.f_back
    return entered is not None and (entered.co_name == "zero_grad" or "_call_last" in entered.co_names)
