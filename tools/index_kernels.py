"""Index the kernels: write their descriptors, and the entry points that each build of them exports. It writes no logic.

index_kernels.py FOLDER    CMake runs this

A descriptor lists the fields of the kernel's arguments, so that a launch can be kept or printed; see tensor/launch.h.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "src"
NOTICE = "// Written by tools/index_kernels.py."

STRUCT = re.compile(r"^typedef struct \{([^{}]*)\} (\w+);", re.M)
ENUM = re.compile(r"^typedef enum \{[^{}]*\} (\w+);", re.M)
CONSTANT = re.compile(r"\b(RUSH_\w+) = (\d+)\b")
MARKER = re.compile(r"^RUSH_KERNEL\((\w+), (\w+)\);", re.M)
DECLARATOR = re.compile(r"(\*?)\s*(\w+)(?:\[(\w+)\])?")

# A field's type -> its rush_field_kind.
KINDS = {
    "int64_t": "INT64",
    "int": "INT",
    "rush_dtype": "INT",
    "bool": "BOOL",
    "double": "DOUBLE",
    "rush_ints": "INTS",
    "rush_epilogue": "EPILOGUE",
}
ADDRESSES = {"POINTER", "ALARM"}
# A marker's word -> the builds that have the kernel, and the one that serves each of float32, float64 and int64.
BUILDS: dict[str, tuple[str, list[str | None]]] = {
    "ALL": ("1", ["f32", "f64", "i64"]),
    "FLOATS": ("ELEM_IS_FLOAT", ["f32", "f64", None]),
    "FLOAT32": ("ELEM_IS_FLOAT && ELEM_BITS == 32", ["f32", None, None]),
    "UNTYPED": ("!ELEM_IS_FLOAT", ["i64", "i64", "i64"]),
}


@dataclass
class Kernel:
    name: str
    builds: str
    header: str
    arguments: str


class Headers:
    def __init__(self) -> None:
        self.structs: dict[str, str] = {}
        self.constants: dict[str, str] = {}
        self.kinds = dict(KINDS)
        self.kernels: list[Kernel] = []
        for path in sorted(SOURCE.glob("kernels/**/*.h")):
            text = re.sub(r"//.*", "", path.read_text(encoding="utf-8"))
            self.structs.update({name: body for body, name in STRUCT.findall(text)})
            self.constants.update(CONSTANT.findall(text))
            self.kinds.update(dict.fromkeys(ENUM.findall(text), "INT"))
            for name, builds in MARKER.findall(text):
                function = re.search(rf"^static void {name}\(\s*const (\w+) \*", text, re.M)
                if not function or builds not in BUILDS:
                    raise ValueError(f"{path}: {name} is not in the form that kernels/kernels.h describes")
                self.kernels.append(Kernel(name, builds, path.relative_to(SOURCE).as_posix(), function[1]))

    def fields(self, struct: str, path: str = "") -> Iterator[tuple[str, str]]:
        """The path and kind of each field, down through nested structs."""
        for declaration in self.structs[struct].replace("const ", "").split(";")[:-1]:
            is_atomic = "_Atomic" in declaration
            type_name, declarators = declaration.replace("_Atomic", "").split(None, 1)
            for star, name, length in DECLARATOR.findall(declarators):
                places = [f"{name}[{i}]" for i in range(int(self.constants.get(length, length)))] if length else [name]
                for place in places:
                    if star:
                        yield path + place, "ALARM" if is_atomic else "POINTER"
                    elif type_name in self.kinds:
                        yield path + place, self.kinds[type_name]
                    elif type_name in self.structs:
                        yield from self.fields(type_name, f"{path}{place}.")
                    else:
                        raise ValueError(f"a kernel's arguments can't hold {type_name} {name}, as {struct} does")


def declarations(headers: Headers) -> Iterator[str]:
    yield "#pragma once"
    yield from (f"extern const rush_kernel rush_kernel_{kernel.name};" for kernel in headers.kernels)


def descriptors(headers: Headers) -> Iterator[str]:
    yield '#include "tensor/launch.h"'
    yield from (f'#include "{header}"' for header in sorted({kernel.header for kernel in headers.kernels}))
    for struct in sorted({kernel.arguments for kernel in headers.kernels}):
        yield f"\nstatic const rush_field {struct}_fields[] = {{"
        for path, kind in sorted(headers.fields(struct), key=lambda field: field[1] not in ADDRESSES):
            yield f'    {{"{path}", RUSH_{kind}_FIELD, offsetof({struct}, {path})}},'
        yield f'}};\n_Static_assert(sizeof({struct}) <= RUSH_MAX_ARGUMENT_BYTES, "{struct} is too large");'
    for kernel in headers.kernels:
        builds = BUILDS[kernel.builds][1]
        entries = [f"rush_{kernel.name}_##isa##_{build}" if build else "NULL" for build in builds]
        yield f"\n#define DECLARE(isa, unused) rush_task {', '.join(sorted(set(entries) - {'NULL'}))};"
        yield f"#define ROW(isa, unused) {{{', '.join(entries)}}},"
        yield "RUSH_EACH_ISA(DECLARE, )"
        yield f"const rush_kernel rush_kernel_{kernel.name} = {{"
        yield f'    .name = "{kernel.name}", .header = "{kernel.header}", .is_untyped = {kernel.builds == "UNTYPED":d},'
        yield f'    .argument_type = "{kernel.arguments}", .argument_bytes = sizeof({kernel.arguments}),'
        yield f"    .fields = {kernel.arguments}_fields, .n_fields = RUSH_LENGTH({kernel.arguments}_fields),"
        yield f"    .n_addresses = {sum(kind in ADDRESSES for _, kind in headers.fields(kernel.arguments))},"
        yield "    .builds = {RUSH_EACH_ISA(ROW, )}};\n#undef ROW\n#undef DECLARE"


def entry_points(headers: Headers) -> Iterator[str]:
    for kernel in headers.kernels:
        # A header's other kernels can bring it into a build that has no use for this one.
        conditions = sorted({BUILDS[other.builds][0] for other in headers.kernels if other.header == kernel.header})
        yield f'\n#if {" || ".join(conditions)}\n#include "{kernel.header}"'
        yield f"#if {BUILDS['FLOAT32'][0] if kernel.builds == 'FLOAT32' else 1}"  # which other builds may leave out
        yield f"static inline void mention_{kernel.name}(void) {{ (void){kernel.name}; }}\n#endif\n#endif"
        yield f"#if {BUILDS[kernel.builds][0]}"
        yield f"void INSTANCE(rush_{kernel.name})(const void *a, int64_t begin, int64_t end, void *scratch) {{"
        yield f"    {kernel.name}(a, begin, end, scratch);\n}}\n#endif"


def main(folder: Path) -> None:
    headers = Headers()
    folder.mkdir(parents=True, exist_ok=True)
    files = {"kernel_index.h": declarations, "kernel_index.c": descriptors, "kernel_entry_points.h": entry_points}
    for name, lines in files.items():
        text = "\n".join([NOTICE, *lines(headers), ""])
        if not (folder / name).exists() or (folder / name).read_text(encoding="utf-8") != text:
            (folder / name).write_text(text, encoding="utf-8")  # an untouched file rebuilds nothing


if __name__ == "__main__":
    main(Path(sys.argv[1]))
