"""Writes docs/names.md, the page of supported names, from the built package. With --check, only compares."""

from __future__ import annotations

import argparse
import ast
import importlib
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "python/rushlight"
PAGE = ROOT / "docs/names.md"
NEEDS_ANOTHER_PACKAGE = "utils/tensorboard"  # so its names are read from the source

HEADING = """\
# Supported names

`tools/list_names.py` generates this page from the package. `python -m rushlight --check PATH` lists what a program uses
beyond it. A name is listed once, under the shortest path to it, and `name(_)` also has an in-place form.
[Stand-ins](#stand-ins) come last.
"""

STAND_INS = """
## Stand-ins

These names belong to features that Rushlight doesn't have, and exist so that programs can import them. One that could
change a result raises when it is used.

| in | names | each of them |
|---|---|---|
"""


def public_modules() -> Iterator[tuple[str, Path]]:
    """Parents come before their children."""
    found = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}
    for parts, path in sorted((tuple(p for p in parts if p != "__init__"), path) for parts, path in found.items()):
        if not any(part.startswith("_") for part in parts):
            yield ".".join(["rushlight", *parts]), path


def is_offered(value: Any) -> bool:
    """As opposed to imported for the module's own use."""
    home = getattr(value, "__module__", None) or "rushlight"
    return not isinstance(value, ModuleType) and (
        home.startswith("rushlight") or home in ("torch", "types", "functools")
    )


def members(name: str, path: Path) -> dict[str, Any]:
    if NEEDS_ANOTHER_PACKAGE in path.as_posix():
        lists = (
            s.value for s in ast.parse(path.read_text()).body if isinstance(s, ast.Assign) and "__all__" in ast.dump(s)
        )
        return {member: sys.intern(member) for names in lists for member in ast.literal_eval(names)}
    module = importlib.import_module(name)
    stated = getattr(module, "__all__", None)
    names = stated or [*vars(module), *vars(module).get("_LAZY", ())]
    values = {member: getattr(module, member) for member in names if not member.startswith(("_", "TYPE_CHECKING"))}
    return {k: v for k, v in values.items() if (not isinstance(v, ModuleType) if stated else is_offered(v))}


def section(title: str, names: set[str]) -> str:
    plain = sorted(
        (name for name in names if not (name.endswith("_") and name[:-1] in names)), key=lambda n: (n.lower(), n)
    )
    words = (f"`{name}(_)`" if f"{name}_" in names else f"`{name}`" for name in plain)
    return f"\n## {title}\n\n{textwrap.fill(', '.join(words), 120)}\n"


def stand_ins() -> str:
    from rushlight._stand_ins import ROWS

    text = STAND_INS
    for owner, rows in sorted(ROWS.items()):
        by_effect: dict[str, list[str]] = {}
        for row in rows:
            by_effect.setdefault(row.kind.effect, []).extend(row.names)
        for effect, names in sorted(by_effect.items()):
            listed = ", ".join(f"`{name}`" for name in sorted(names, key=str.lower)) or "the module"
            text += f"| `{owner}` | {listed} | {effect} |\n"
    return text


def implemented(owner: str, names: Iterable[str]) -> set[str]:
    from rushlight._stand_ins import find

    return {name for name in names if not name.startswith("_") and not find(owner, name)}


def page() -> str:
    sys.path.insert(0, str(PACKAGE.parent))
    offered = {name: members(name, path) for name, path in public_modules()}
    text = HEADING
    for name, values in offered.items():
        parents = [offered[parent] for parent in offered if name.startswith(parent + ".")]
        is_functions = name.endswith(("functional", "linalg", "special", "fft"))  # used by their own paths
        new = {k for k, v in values.items() if is_functions or not any(k in p and p[k] is v for p in parents)}
        owner = "torch" + name.removeprefix("rushlight")
        if new := implemented(owner, new):
            text += section(owner, new)
        for kind in {"rushlight": ["Tensor"], "rushlight.nn": ["Module"]}.get(name, []):
            text += section(kind, implemented(f"{owner}.{kind}", dir(values[kind])))
    return text + stand_ins()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    if not parser.parse_args().check:
        PAGE.write_text(page())
    elif not PAGE.exists() or PAGE.read_text() != page():
        print("docs/names.md is out of date; run tools/list_names.py", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
