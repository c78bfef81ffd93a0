"""Whether a call is the last thing that a watched function does, so that it could just as well follow a replay."""

from __future__ import annotations

import dis
import functools
from types import CodeType, FrameType

# These only move local values about.
_HARMLESS = tuple(
    """BUILD_CONST_KEY_MAP BUILD_LIST BUILD_MAP BUILD_TUPLE EXTENDED_ARG LOAD_CONST LOAD_FAST LOAD_SMALL_INT NOP
    NOT_TAKEN POP_TOP STORE_FAST""".split()
)


@functools.lru_cache(maxsize=256)
def _only_returns(code: CodeType, offset: int) -> bool:
    """Whether that is a call, whose errors nothing catches, and after which the code only returns local values."""
    instructions = dis.Bytecode(code)
    done = [each.opname for each in instructions if each.offset <= offset]
    handlers = getattr(instructions, "exception_entries", ())  # Python 3.10 ends a `try` with an instruction instead
    if not done[-1].startswith("CALL") or any(handler.start <= offset < handler.end for handler in handlers):
        return False
    is_detaching = False
    for each in list(instructions)[len(done) :]:
        if each.opname.startswith("RETURN_"):
            return True
        if each.opname in ("LOAD_ATTR", "LOAD_METHOD") and each.argval == "detach":
            is_detaching = True
        elif each.opname in ("PRECALL", "CALL", "CALL_METHOD") and is_detaching and not each.arg:
            is_detaching = each.opname == "PRECALL"
        elif is_detaching or not each.opname.startswith(_HARMLESS):
            return False
    return False


def is_last(inner: FrameType, outer: FrameType) -> bool:
    """Of the call that has the frame `inner`, in the one that `outer` is making."""
    frame = inner.f_back
    while frame and frame is not outer and _only_returns(frame.f_code, frame.f_lasti):
        frame = frame.f_back
    return frame is outer
