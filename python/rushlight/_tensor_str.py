"""The parts of a tensor's repr, for subclasses that print themselves."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from . import _C
from ._C import Tensor
from ._general import set_printoptions

_OPENING = "tensor("
_OPTIONS = "precision", "threshold", "edgeitems", "linewidth", "sci_mode"


class _Options:
    """What set_printoptions has set, as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in _OPTIONS:
            raise AttributeError(f"there is no print option {name!r}")
        value = _C._get_print_options()[_OPTIONS.index(name)]
        return value if name != "sci_mode" else None if value < 0 else bool(value)

    def __setattr__(self, name: str, value: Any) -> None:
        set_printoptions(**{"sci_mode": self.sci_mode, name: value})


PRINT_OPTS = _Options()


@contextlib.contextmanager
def printoptions(**kwargs: Any) -> Iterator[None]:
    before = _C._get_print_options()
    set_printoptions(**kwargs)
    try:
        yield
    finally:
        _C._set_print_options(*before)


def _tensor_str(self: Tensor, indent: int) -> str:
    """The elements in their brackets, to be shown `indent` columns in."""
    with (
        _C.DisableTorchFunction(),
        printoptions(linewidth=PRINT_OPTS.linewidth - indent + len(_OPENING), sci_mode=PRINT_OPTS.sci_mode),
    ):
        text = repr(Tensor._make_subclass(Tensor, self))[len(_OPENING) : -1]
    text = "[]" if not self.numel() else text[: text.rindex("]") + 1] if "]" in text else text.partition(",")[0]
    return text.replace("\n" + " " * len(_OPENING), "\n" + " " * indent)


def _add_suffixes(tensor_str: str, suffixes: Sequence[str], indent: int, force_newline: bool) -> str:
    """Appends each note, on a new line if it doesn't fit, and closes the parenthesis."""
    for suffix in suffixes:
        fits = len(tensor_str.rpartition("\n")[2]) + len(suffix) + 4 <= PRINT_OPTS.linewidth
        tensor_str += (", " if fits and not force_newline else ",\n" + " " * indent) + suffix
        force_newline = False
    return tensor_str + ")"
