"""What each op computes, for its __doc__. A line of `_data/ops.txt` has some names, a colon, and their description."""

import functools
from pathlib import Path


@functools.cache
def _descriptions() -> dict[str, str]:
    lines = (Path(__file__).with_name("_data") / "ops.txt").read_text("utf-8").splitlines()
    return {name: text for names, text in (line.split(": ", 1) for line in lines) for name in names.split()}


def docstring(signatures: str, name: str) -> str:
    text = _descriptions().get(name.removesuffix("_"))
    return f"{signatures}\n{text}{' It works in place.' * name.endswith('_')}" if text else signatures
