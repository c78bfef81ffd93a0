"""Checks that the includes and the calls of src point only down its layers.

A layer that must reach a later one goes through a table in base/upcalls.h. Ops are called through the generated index,
which belongs to `call`: rules are made of op calls. A pointwise op's descriptor stands beside its formulas in
`kernels`, but only `ops` expands it (kernels/pointwise/stamps.h), so it is checked as code of that layer.

It also checks that only base/platform knows an operating system, by its macros, its headers or its way to open a file.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# From the bottom up.
LAYERS = "base kernels tensor random call autograd transforms ops io compile optim export emit python cli".split()
HEIGHTS = {folder: height for height, folder in enumerate(LAYERS)}

INCLUDE = re.compile(r'^#include "((\w+)/.+?)"', re.MULTILINE)
COMMENT_OR_LITERAL = re.compile(r"""//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""")
# A function that other files can call. The formatter starts each definition in the first column.
DEFINITION = re.compile(r"^(?!static)\w[^=;{}#\n]*?\b((?:rush|py)_\w+)\((?:[^()]|\([^()]*\))*\) \{", re.MULTILINE)
NAME = re.compile(r"\b(?:rush|py)_\w+")
POINTWISE_DESCRIPTOR = re.compile(r"^RUSH_(?:UNARY|BINARY|PLAIN_BINARY|TERNARY)\([^;]*;", re.MULTILINE)

PLATFORM = Path("src/base/platform")
CONDITION = re.compile(r"^\s*#\s*(?:if|ifdef|ifndef|elif)\b(?:.*\\\n)*.*", re.MULTILINE)
SYSTEM_MACRO = re.compile(
    r"\b(?:_*(?:linux|unix|APPLE|MACH|WIN32|WIN64|CYGWIN|MINGW\d+|wasi|EMSCRIPTEN|ANDROID|GLIBC|\w+BSD)_*"
    r"|MS_WINDOWS|_MSC_VER|TARGET_OS_\w+|_POSIX_\w+|MADV_\w+)\b"
)
SYSTEM_INCLUDE = re.compile(r"^\s*#\s*include <(.+)\.h>", re.MULTILINE)
PORTABLE_HEADER = re.compile(
    r"assert|complex|ctype|errno|fenv|float|inttypes|limits|locale|math|setjmp|signal|string|time|wchar|wctype"
    r"|std(?:align|arg|atomic|bool|def|int|io|lib)|\w+intrin|cpuid|arm_neon|wasm_simd128"
    r"|rushlight|Python|frameobject|structmember"
)
# These take no UTF-8 on Windows, or no large files.
FILE_FUNCTION = re.compile(r"(?<![\w.>])(fopen|freopen|fseek|ftell|rename|remove)\(")


def system_faults(root: Path) -> Iterator[str]:
    for path in sorted([*(root / "src").rglob("*.[ch]"), *(root / "include").glob("*.h")]):
        name = path.relative_to(root)
        if PLATFORM in name.parents:
            continue
        code = COMMENT_OR_LITERAL.sub(" ", path.read_text(encoding="utf-8"))
        found = SYSTEM_MACRO.findall(" ".join(CONDITION.findall(code)))
        found += [f"<{header}.h>" for header in SYSTEM_INCLUDE.findall(code) if not PORTABLE_HEADER.fullmatch(header)]
        if Path("src/emit/runtime") not in name.parents:  # which is printed into programs that have no library
            found += FILE_FUNCTION.findall(code)
        for word in found:
            yield f"{name.as_posix()} uses {word}, which belongs in {PLATFORM.as_posix()}"


def uses(code: str, layer: str) -> set[tuple[str, str]]:
    """Each name in a file, with the layer that compiles it."""
    descriptors, rest = " ".join(POINTWISE_DESCRIPTOR.findall(code)), POINTWISE_DESCRIPTOR.sub(" ", code)
    return {(name, "ops") for name in NAME.findall(descriptors)} | {(name, layer) for name in NAME.findall(rest)}


def faults(root: Path = ROOT) -> Iterator[str]:
    yield from system_faults(root)
    texts = {}
    for path in sorted((root / "src").rglob("*.[ch]")):
        name = path.relative_to(root / "src")
        if name.parts[0] in HEIGHTS:
            texts[name] = path.read_text(encoding="utf-8")
        else:
            yield f"src/{name} is in no layer"
    code = {name: COMMENT_OR_LITERAL.sub(" ", text) for name, text in texts.items()}

    ops = (root / "include/rushlight_ops.h").read_text(encoding="utf-8")
    homes = dict.fromkeys(re.findall(r"\b(rush_\w+)\(", ops), "call")
    homes |= {function: name.parts[0] for name in code for function in DEFINITION.findall(code[name])}

    for name, text in texts.items():
        height = HEIGHTS[name.parts[0]]
        for header, folder in INCLUDE.findall(text):
            if HEIGHTS.get(folder, 0) > height:
                yield f"src/{name} includes {header}, from a layer above it"
        for function, layer in sorted(uses(code[name], name.parts[0])):
            if function in homes and HEIGHTS[homes[function]] > HEIGHTS[layer]:
                yield f"src/{name} uses {function}, which is defined in {homes[function]}, a layer above it"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
