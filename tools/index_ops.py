"""Index the ops: write their C prototypes, argument tables and Python stubs. It writes no logic.

index_ops.py --private FOLDER    what the library is built from; CMake runs this
index_ops.py --public            include/rushlight_ops.h and python/rushlight/_op_stubs.pyi, which are committed
index_ops.py --check             fail if those two are out of date
"""

from __future__ import annotations

import argparse
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

from op_stubs import stubs
from signatures import Op, Parameter, find_ops

ROOT = Path(__file__).resolve().parent.parent
NOTICE = "// Written by tools/index_ops.py from the ops' signatures. Run `make index` to update it."

# A signature's type -> its C type, its rush_parameter_type, and its None.
TYPES = {
    "Tensor": ("rush_tensor *", "TENSOR", "NULL"),
    "Operand": ("rush_tensor *", "OPERAND", "NULL"),
    "Scalar": ("rush_tensor *", "SCALAR", "NULL"),
    "Tensor[]": ("rush_list ", "TENSORS", ""),
    "int": ("int64_t ", "INT", "RUSH_NONE"),
    "float": ("double ", "FLOAT", "NAN"),
    "bool": ("bool ", "BOOL", "false"),
    "int[]": ("rush_ints ", "INTS", "{NULL, -1}"),
    "Dtype": ("rush_dtype ", "DTYPE", "RUSH_AUTO"),
    "Format": ("rush_memory_format ", "FORMAT", "RUSH_PRESERVE_FORMAT"),
    "Generator": ("rush_generator *", "GENERATOR", "NULL"),
    "str": ("const char *", "STR", "NULL"),
}


def declare(p: Parameter) -> str:
    return TYPES[p.type][0] + p.name


def default_of(p: Parameter) -> str:
    """As a C initializer."""
    if p.default is None or p.default == "None":
        return TYPES[p.type][2]
    spellings = {
        "bool": p.default.lower(),
        "str": p.default.replace("'", '"'),
        "Format": f"RUSH_{p.default.upper()}",
        "int[]": f"{{(const int64_t[]){{{p.default}}}, 1}}",
    }
    return spellings.get(p.type, p.default)


class Form:
    """One C function of an op."""

    def __init__(self, op: Op, full: bool, in_place: bool) -> None:
        self.op, self.in_place = op, in_place
        self.parameters = [p for p in op.parameters if full or p.in_short_form]
        self.name = f"rush_{op.c_name}{'_with' * full}{'_' * in_place}"
        self.is_public = "private" not in op.flags and (in_place or "mutator" not in op.flags)

    def prototype(self) -> str:
        result = "rush_tensor *" if self.op.is_single else "rush_list "
        return f"{result}{self.name}({', '.join(map(declare, self.parameters))})"

    def definition(self) -> str:
        op = self.op
        inputs = ", ".join(p.name if p in self.parameters else "NULL" for p in op.inputs)
        array = f"(rush_tensor *[]){{{inputs}}}" if inputs else "NULL"
        count = str(len(op.inputs))
        if op.input_list:
            array = f"rush_join_inputs((rush_list){{{array}, {count}}}, {op.input_list.name})"
            count += f" + {op.input_list.name}.count"
        values = ", ".join(p.name if p in self.parameters else default_of(p) for p in op.attributes)
        attrs = f"&({op.c_name}_attrs){{{values}}}" if values else "NULL"
        dest = op.inputs[0].name if self.in_place else "NULL"
        call = f"&(rush_call){{&rush_op_{op.c_name}, {array}, {count}, {attrs}, {dest}}}"
        if self.is_public and not self.in_place:
            call = f"rush_autocast_if_outermost({call})"
        checks = [
            f'    rush_check_{TYPES[p.type][1].lower()}("{op.name}", "{p.name}", {p.name}, {p.optional:d});'
            for p in self.parameters
            if p.type in ("int[]", "Dtype", "str")
        ]
        invoke = f"    return rush_invoke{'' if op.is_single else '_many'}({call});"
        return "\n".join([self.prototype() + " {", *checks, invoke, "}"])


def forms(op: Op) -> list[Form]:
    lengths = [False] if all(p.in_short_form for p in op.parameters) else [False, True]
    ways = [False, True] if "_" in op.suffixes else [False]
    return [Form(op, full, in_place) for in_place in ways for full in lengths]


def describe(op: Op) -> str:
    parameters = ", ".join(p.name + (f"={p.default}" if p.default else "") for p in op.parameters)
    results = "" if op.is_single else f" -> {', '.join(op.results)}" if op.results else " -> a list"
    return f"// {op.name}{op.suffixes[0]}({parameters}){results}"


def public_header(ops: list[Op]) -> Iterator[str]:
    yield "// The ops. Include rushlight.h, not this. Each means what the PyTorch function in its comment means."
    yield "// NAME_with also takes the optional arguments, and a name that ends in _ writes to its first."
    yield NOTICE
    yield "// clang-format off"
    for source, group in itertools.groupby((op for op in ops if "private" not in op.flags), lambda op: op.source):
        yield f"\n// ---- {source.capitalize()}\n"
        for op in group:
            yield describe(op)
            yield from (f"RUSH_API {form.prototype()};" for form in forms(op) if form.is_public)


def private_header(ops: list[Op]) -> Iterator[str]:
    yield NOTICE
    yield "#pragma once"
    for op in ops:
        yield f"\nextern const rush_op rush_op_{op.c_name};\nextern const rush_schema rush_schema_{op.c_name};"
        if op.attributes:
            yield f"typedef struct {{ {' '.join(declare(p) + ';' for p in op.attributes)} }} {op.c_name}_attrs;"
        yield from (f"{form.prototype()};" for form in forms(op) if not form.is_public)


def schema(op: Op) -> Iterator[str]:
    attrs = f"{op.c_name}_attrs"
    yield f'\nconst rush_schema rush_schema_{op.c_name} = {{\n    .name = "{op.name}",'
    yield f'    .c_name = "{op.c_name}", .is_public = {"private" not in op.flags or bool(op.places):d},'
    yield "    .parameters = (const rush_parameter[]){"
    for p in op.parameters:
        place = f"offsetof({attrs}, {p.name})" if not p.is_input else [*op.inputs, p].index(p)
        kind = f"RUSH_{TYPES[p.type][1]}_PARAMETER"
        yield f'        {{"{p.name}", {kind}, {place}, {p.optional:d}, {bool(p.default):d}}},'
    yield "    },"
    yield f"    .count = {len(op.parameters)}, .positional = {sum(not p.keyword_only for p in op.parameters)},"
    yield f"    .inputs = {len(op.inputs)}, .optional = {sum(p.optional << i for i, p in enumerate(op.inputs))},"
    yield f"    .outputs = {len(op.results or [])},"
    if op.results and not op.is_single:
        names = ", ".join(f'"{name}"' for name in op.results)
        yield f"    .output_names = (const char *const[]){{{names}}},"
    if op.attributes:
        yield f"    .defaults = &(const {attrs}){{{', '.join(map(default_of, op.attributes))}}},"
        has_arrays = any(p.type in ("int[]", "str") for p in op.attributes)
        yield f"    .attrs_size = sizeof({attrs}), .has_pointers = {has_arrays:d},"
    for p in [p for p in op.attributes if p.type == "Dtype"][:1]:
        yield f"    .dtype_end = offsetof({attrs}, {p.name}) + sizeof(rush_dtype),"
    yield "};"
    size = f"sizeof({attrs})" if op.attributes else 0
    limits = f"{len(op.inputs)} <= RUSH_MAX_INPUTS && {len(op.parameters)} <= RUSH_MAX_PARAMETERS"
    yield f'_Static_assert({limits} && {size} <= RUSH_MAX_ATTRS_SIZE, "{op.c_name} is too large");'


def private_source(ops: list[Op]) -> Iterator[str]:
    yield NOTICE
    yield '#include "call/arguments.h"'
    yield '#include "call/autocast.h"'
    rows = []
    for op in ops:
        yield from schema(op)
        yield from (form.definition() for form in forms(op))
        for name, suffix in itertools.product([op.name, *op.aliases], op.suffixes):
            ways = op.places | op.flags & {"factory", "variadic", "verdict"} | ({"inplace"} if suffix else set())
            flags = " | ".join(f"RUSH_AS_{way.upper()}" for way in sorted(ways)) or "0"
            rows.append((name + suffix, f'    {{"{name}{suffix}", &rush_op_{op.c_name}, {flags}}},'))
    yield "\nconst rush_op_entry rush_op_table[] = {"
    yield from (row for _, row in sorted(rows, key=lambda pair: pair[0]))
    yield "    {NULL},\n};"
    yield "\nconst rush_op_entry rush_foreach_table[] = {"
    each = sorted((name + end, op.c_name) for op in ops for name in op.foreach_names for end in op.suffixes)
    for name, c_name in each:
        yield f'    {{"{name}", &rush_op_{c_name}, {"RUSH_AS_INPLACE" if name.endswith("_") else 0}}},'
    yield "    {NULL},\n};"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--private", type=Path, metavar="FOLDER")
    task.add_argument("--public", action="store_true")
    task.add_argument("--check", action="store_true")
    options = parser.parse_args()

    ops = find_ops(ROOT)
    if options.private:
        files = {
            options.private / "op_index.h": private_header(ops),
            options.private / "op_index.c": private_source(ops),
        }
    else:
        files = {
            ROOT / "include/rushlight_ops.h": public_header(ops),
            ROOT / "python/rushlight/_op_stubs.pyi": stubs(ops),
        }
    for path, lines in files.items():
        text = "\n".join(lines) + "\n"
        if path.exists() and path.read_text(encoding="utf-8") == text:
            continue  # an untouched file rebuilds nothing
        if options.check:
            print(f"{path.relative_to(ROOT)} is out of date: run `make index`", file=sys.stderr)
            return 1
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
