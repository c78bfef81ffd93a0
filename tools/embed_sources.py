"""Store the kernels' headers in a C file, so that the library can print them: for its compiler and for emitted C.

embed_sources.py OUTPUT
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

from index_kernels import Headers

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ["src/kernels", "src/emit/runtime"]
STAND_INS = {"emit/runtime/dtype.h": "base/dtype.h"}  # stored under the name that the kernels include

# How a header starts, at the margin, a function, a constant table, a type, and a list of constants.
FUNCTION = r"^(?:static|VECTOR|FORMULA)\b[^=;(]*?(\w+)(?:\(|\[)"
TABLE = r"^static \w+ \(\*const (\w+)"
TYPE = r"^(?:typedef [^;{(]*?|(?:typedef enum \{.*)?\} )(\w+)(?: __attribute__.*)?;"
CONSTANTS = r"^(?:typedef )?enum \{(.*?)\}"
STAMPED = r"^FOR_ROWS\((\w+)\)"


def definitions(text: str) -> list[str]:
    """What a header defines at file scope. Emitted C renames these, to hold one copy for each element type."""
    names = [name for pattern in (FUNCTION, TABLE, TYPE) for name in re.findall(pattern, text, re.M)]
    for constants in re.findall(CONSTANTS, text, re.M | re.S):
        names += re.findall(r"(?:^|,)\s*(\w+)", re.sub(r"\([^()]*\)", "", constants))
    names += [f"multiply_{rows}" for rows in re.findall(STAMPED, text, re.M)]
    return sorted(set(names) - {"__attribute__"})


def literal(text: str) -> str:
    lines = (line.replace("\\", "\\\\").replace('"', '\\"').replace("?", "\\?") for line in text.splitlines())
    return "\n".join(f'    "{line}\\n"' for line in lines) or '""'


def argument_fields() -> set[str]:
    headers = Headers()
    paths = (path for kernel in headers.kernels for path, _ in headers.fields(kernel.arguments))
    return {word for path in paths for word in re.findall(r"\w+", path)}


def row(path: Path, fields: set[str]) -> str:
    text = re.sub(r"\s*//.*", "", path.read_text(encoding="utf-8"))
    text = re.sub(r"^(#pragma once|#include RUSH_ISA_HEADER)?\n", "", text + "\n", flags=re.M)
    if clashes := fields.intersection(definitions(text)):
        raise ValueError(f"{path} defines {min(clashes)}, so emitted C would rename the argument of that name")
    macros = sorted(set(re.findall(r"^#define (\w+)", text, re.M)))
    names, macro_names = ("".join(f"{name} " for name in group) for group in (definitions(text), macros))
    name = path.relative_to(ROOT / "src").as_posix()
    return f'{{"{STAND_INS.get(name, name)}",\n{literal(text)},\n"{names}",\n"{macro_names}"}},'


def main(output: Path) -> None:
    fields = argument_fields()
    rows = "\n".join(row(path, fields) for folder in FOLDERS for path in sorted((ROOT / folder).rglob("*.h")))
    notice = "// Written by tools/embed_sources.py."
    output.write_text(
        f'{notice}\n#include "compile/running/jit.h"\nconst rush_source rush_sources[] = {{\n{rows}\n{{NULL}}}};\n',
        encoding="utf-8",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
