"""Checks that the includes of src point only down its layers."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "src"

# From the bottom up.
LAYERS = "base kernels tensor random call autograd transforms ops io compile optim export emit python cli".split()


def faults() -> Iterator[str]:
    heights = {folder: height for height, folder in enumerate(LAYERS)}
    for path in sorted(SOURCE.rglob("*.[ch]")):
        name = path.relative_to(SOURCE)
        if name.parts[0] not in heights:
            yield f"src/{name} is in no layer"
            continue
        for header, folder in re.findall(r'^#include "((\w+)/.+?)"', path.read_text(encoding="utf-8"), re.MULTILINE):
            if heights.get(folder, 0) > heights[name.parts[0]]:
                yield f"src/{name} includes {header}, from a layer above it"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
