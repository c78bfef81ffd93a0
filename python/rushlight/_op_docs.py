"""What each op computes, for its __doc__. A line of `_data/ops.txt` has some names, a colon, and their description."""

import ast
import functools
import re
from pathlib import Path


@functools.cache
def _descriptions() -> dict[str, str]:
    lines = (Path(__file__).with_name("_data") / "ops.txt").read_text("utf-8").splitlines()
    return {name: text for names, text in (line.split(": ", 1) for line in lines) for name in names.split()}


def docstring(signatures: str, name: str) -> str:
    text = _descriptions().get(name.removesuffix("_"))
    return f"{signatures}\n{text}{' It works in place.' * name.endswith('_')}" if text else signatures


def keyword_defaults(signature: str | None) -> dict[str, object] | None:
    """Of the keyword-only parameters in a signature of call/op.h. A default that is no literal stays a word."""
    defaults: dict[str, object] = {}
    for name, text in re.findall(r"(\w+)=(\[.*?\]|[^,]*)", (signature or "").partition(")")[0].partition("*")[2]):
        try:
            defaults[name] = ast.literal_eval(text)
        except ValueError:
            defaults[name] = text
    return defaults or None
