"""The type stubs of the ops, for tools/index_ops.py."""

from __future__ import annotations

import itertools
import keyword
from collections.abc import Iterator

from signatures import Op, Parameter

HEADER = """\
# Written by tools/index_ops.py from the ops' signatures. Run `make index` to update it.
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
import builtins as _b
from collections.abc import Sequence as _Sequence
from typing import NamedTuple as _NamedTuple, overload as _overload

from . import _C

_Tensor = _C.Tensor
_Ints = _b.int | _Sequence[_b.int]
_Device = _C.device | _b.str | None
"""

TYPES = {
    "Tensor": "_Tensor",
    "Operand": "_Tensor | _b.complex",
    "Scalar": "_Tensor | _b.complex",
    "Tensor[]": "_Sequence[_Tensor]",
    "int": "_b.int",
    "float": "_b.float",
    "bool": "_b.bool",
    "int[]": "_Ints",
    "Dtype": "_C.dtype",
    "Format": "_C.memory_format",
    "Generator": "_C.Generator",
    "str": "_b.str",
}
FACTORY = [
    "layout: _C.layout | None = ...",
    "device: _Device = ...",
    "requires_grad: _b.bool = ...",
    "pin_memory: _b.bool = ...",
]


def annotate(p: Parameter) -> str:
    name = p.name + "_" * keyword.iskeyword(p.name)
    return f"{name}: {TYPES[p.type]}{' | None' * p.optional}{' = ...' * bool(p.default)}"


def results_class(names: list[str]) -> str:
    return "_" + "And".join(name.title().replace("_", "") for name in names)


def results_classes(ops: list[Op]) -> Iterator[str]:
    for names in sorted({tuple(op.results) for op in ops if op.places and op.results and not op.is_single}):
        yield f"class {results_class(list(names))}(_NamedTuple):"
        yield from (f"    {name}: _Tensor" for name in names)
        yield ""


def signatures(op: Op, suffix: str, place: str) -> Iterator[str]:
    parameters = op.parameters[place == "method" :]
    positional = [p for p in parameters if not p.keyword_only]
    keywords = [annotate(p) for p in parameters if p.keyword_only] + FACTORY * ("factory" in op.flags)
    if place != "method" and not suffix and op.is_single and "verdict" not in op.flags:
        keywords.append("out: _Tensor | None = ...")
    if place != "method" and len(op.results or []) > 1:
        keywords.append("out: _Sequence[_Tensor] | None = ...")
    result = "_b.bool" if "verdict" in op.flags else "_Tensor" if op.is_single else "tuple[_Tensor, ...]"
    if op.results and not op.is_single:
        result = results_class(op.results)

    ways = [[*map(annotate, positional), *["*"] * bool(keywords)]]
    if len(positional) == 1 and (positional[0].type == "int[]" or "variadic" in op.flags):
        ways.append([f"*{positional[0].name}: {'_Tensor' if positional[0].is_input else '_b.int'}"])
    for way in ways:
        yield f"({', '.join(['self'] * (place == 'method') + way + keywords)}) -> {result}: ..."


def definitions(ops: list[Op], place: str, indent: str) -> Iterator[str]:
    by_name: dict[str, list[str]] = {}
    for op in ops:
        for name, suffix in itertools.product([op.name, *op.aliases], op.suffixes if place in op.places else []):
            by_name.setdefault(name + suffix, []).extend(signatures(op, suffix, place))
    for name, overloads in sorted(by_name.items()):
        for signature in overloads:
            decorators = ["@_overload"] * (len(overloads) > 1) + ["@staticmethod"] * (place == "functional")
            yield from (indent + line for line in [*decorators, f"def {name}{signature}"])


def stubs(ops: list[Op]) -> Iterator[str]:
    yield HEADER
    yield from results_classes(ops)
    yield "class _Methods:"
    yield from definitions(ops, "method", "    ")
    yield "\nclass _functional:"
    yield from definitions(ops, "functional", "    ")
    yield ""
    yield from definitions(ops, "function", "")
