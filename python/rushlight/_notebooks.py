"""The Python in a Jupyter notebook, without what IPython adds to it: magics, shell commands and requests for help."""

from __future__ import annotations

import ast
import json
import re
import textwrap
from collections.abc import Iterator

_PYTHON_CELLS = ("time", "timeit", "capture", "prun", "debug", "python", "python3")  # cell magics with Python below
_BARE_MAGICS = "cd|ls|pwd|cat|cp|mv|rm|mkdir|rmdir|pip|conda|run|load_ext|matplotlib|env|time|timeit|autoreload"
_TIMED = re.compile(r"%(?:time|timeit|prun)\b(?:\s+-[nrp]\s*\d+|\s+-\w+)*\s+(?=\S)")
_COMMAND = re.compile(rf"[%!?].*|[\w.*%]+\?\??\s*|(?:{_BARE_MAGICS})\s+[^\s=(].*")
_ASSIGNED = re.compile(r"(?<==)\s*[%!][^=\s].*|(?<==)\s*!\s.*")


def code_cells(notebook: bytes) -> Iterator[tuple[int, str]]:
    """Each with its number among all cells. A cell in another language is left out."""
    for number, cell in enumerate(json.loads(notebook)["cells"], 1):
        if cell["cell_type"] == "code":
            source = "".join(cell["source"])
            magic = re.match(r"\s*%%(\w+)(.*)", source)
            writes_python = magic and magic[1] in ("writefile", "file") and magic[2].rstrip().endswith(".py")
            if not magic or magic[1] in _PYTHON_CELLS or writes_python:
                yield number, source


def _without_magic(line: str) -> str:
    code = line.lstrip()
    indent = line[: len(line) - len(code)]
    if _TIMED.search(code):
        return indent + _TIMED.sub("", code, count=1)
    return indent + ("pass" if _COMMAND.fullmatch(code) else _ASSIGNED.sub(" None", code, count=1))


def parse_cell(source: str, place: str) -> ast.AST:
    """Only a line that Python refuses is taken for a magic, so strings and expressions that look like one stay."""
    lines = textwrap.dedent(source).replace("\r\n", "\n").split("\n")
    while True:
        try:
            return ast.parse("\n".join(lines), place)
        except SyntaxError as error:
            # A command's quotes and brackets may put the error on a later line.
            reached = range(min(error.lineno or 1, len(lines)) - 1, -1, -1)
            at = next((at for at in reached if _without_magic(lines[at]) != lines[at]), None)
            if at is None:
                raise
            continues, lines[at] = lines[at].endswith("\\"), _without_magic(lines[at])
            while continues and not lines[at].endswith("\\") and at + 1 < len(lines):
                at += 1
                continues, lines[at] = lines[at].endswith("\\"), ""
