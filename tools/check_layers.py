"""Checks that the includes and the calls of src point only down its layers.

A layer that must reach a later one goes through a table in base/upcalls.h. Ops are called through the generated index,
which belongs to `call`: rules are made of op calls. A pointwise op's descriptor stands beside its formulas in
`kernels`, but only `ops` expands it (kernels/pointwise/stamps.h), so it is checked as code of that layer.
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
POINTWISE_DESCRIPTOR = re.compile(r"^RUSH_(?:UNARY|BINARY|TERNARY)\([^;]*;", re.MULTILINE)


def uses(code: str, layer: str) -> set[tuple[str, str]]:
    """Each name in a file, with the layer that compiles it."""
    descriptors, rest = " ".join(POINTWISE_DESCRIPTOR.findall(code)), POINTWISE_DESCRIPTOR.sub(" ", code)
    return {(name, "ops") for name in NAME.findall(descriptors)} | {(name, layer) for name in NAME.findall(rest)}


def faults(root: Path = ROOT) -> Iterator[str]:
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
