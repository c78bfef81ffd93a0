"""Our ops' signatures, as the library has them. call/op.h describes their types."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import _C


class Parameter(NamedTuple):
    name: str
    type: str
    optional: bool
    has_default: bool
    default: Any
    keyword_only: bool

    def is_default(self, value: Any) -> bool:
        if not self.has_default or type(value) is not type(self.default):
            return False
        if isinstance(value, list) and not all(type(item) is int for item in value):
            return False  # it holds a symbol, which a comparison would pin
        return bool(value == self.default)


@dataclass(frozen=True)
class Op:
    c_name: str
    name: str
    parameters: list[Parameter]
    results: list[str] | None  # their names; None for a list of any length
    writes: int  # the inputs that it changes, as bits
    is_public: bool
    is_primitive: bool
    is_view: bool
    is_pointwise: bool
    is_random: bool


@functools.cache
def find(c_name: str) -> Op:
    fields = _C._op_signature(c_name)
    fields["parameters"] = [Parameter(*row) for row in fields["parameters"]]
    return Op(**fields)


@functools.cache
def function(c_name: str, in_place: bool = False) -> Callable[..., Any]:
    """Calls that very op, whatever its name and its overloads are in Python."""
    return _C._op_function(c_name, in_place)


C_NAMES = {c_name + "_" * in_place for _, c_name, in_place in _C._op_entries()}
# A name that Python calls ops by, such as `add`, `add_` or the alias `multiply`, and their C names.
_BY_NAME: dict[str, list[str]] = {}
for _name, _c_name, _ in _C._op_entries():
    _BY_NAME.setdefault(_name, []).append(_c_name)
NAMES = _BY_NAME.keys()


def named(name: str) -> list[Op]:
    """The public ones."""
    return [op for op in map(find, _BY_NAME.get(name, ())) if op.is_public]
