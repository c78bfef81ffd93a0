"""python -m rushlight --check: the torch names in some code that Rushlight lacks, found without running it."""

from __future__ import annotations

import ast
import importlib
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

from . import _lacking, _notebooks
from ._C import Tensor

_Finding = tuple[int, str]  # a line, and a name
_ABSENT = object()


def _member(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError as error:
        return None if isinstance(error.__cause__, ImportError) else _ABSENT  # it may only need another package


def _first_missing(path: list[str]) -> str | None:
    """The shortest start of torch.PATH that doesn't exist. What follows a value is that value's business."""
    found: Any = importlib.import_module("rushlight")
    for count, name in enumerate(path, 1):
        if not isinstance(found, (types.ModuleType, type)) or name == "*":
            break
        if (found := _member(found, name)) is _ABSENT:
            return ".".join(["torch", *path[:count]])
    return None


def _dotted(node: ast.expr) -> list[str] | None:
    if isinstance(node, ast.Attribute):
        return (start := _dotted(node.value)) and [*start, node.attr]
    return [node.id] if isinstance(node, ast.Name) else None


def _imports(tree: ast.AST) -> Iterator[tuple[int, str, list[str], list[str]]]:
    """For each imported name: the line, the name it binds, the path that this stands for, and the path imported."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                path = alias.name.split(".")
                yield node.lineno, alias.asname or path[0], path if alias.asname else path[:1], path
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                path = [*("." * node.level + (node.module or "")).split("."), alias.name]
                yield alias.lineno, alias.asname or alias.name, path, path


class _Scope:
    """The imports of one file, or of all the cells of a notebook."""

    def __init__(self) -> None:
        self.aliases: dict[str, list[str]] = {}

    def findings(self, tree: ast.AST) -> set[_Finding]:
        found = set()
        for line, name, meaning, imported in _imports(tree):
            if name not in self.aliases or meaning[0] in ("torch", "rushlight"):
                self.aliases[name] = meaning
            if imported[0] in ("torch", "rushlight") and (missing := _first_missing(imported[1:])):
                found.add((line, missing))
        if not any(meaning[0] in ("torch", "rushlight") for meaning in self.aliases.values()):
            return found
        own = {node.name for node in ast.walk(tree) if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
        called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        for node in ast.walk(tree):
            if not isinstance(node, ast.Attribute) or not isinstance(node.ctx, ast.Load):
                continue
            first, *rest = _dotted(node) or [""]
            if first in self.aliases:
                root, *path = *self.aliases[first], *rest
                if root in ("torch", "rushlight") and (missing := _first_missing(path)):
                    found.add((node.lineno, missing))
            elif id(node) in called and node.attr not in own and _is_lacking_method(node.attr):
                found.add((node.end_lineno or node.lineno, f"Tensor.{node.attr}, if this is a tensor"))
        return found


def _is_lacking_method(name: str) -> bool:
    is_common = any(hasattr(kind, name) for kind in (dict, list, str)) or name in ("resize", "rename", "put", "name")
    return name in _lacking.NAMES and not hasattr(Tensor, name) and not is_common


def _sources(path: str) -> Iterator[tuple[str, ast.AST]]:
    """The pieces of code in a file, each with the words that say where it is."""
    with open(path, "rb") as file:
        content = file.read()
    if not path.endswith(".ipynb"):
        yield path, ast.parse(content, path)
        return
    for number, source in _notebooks.code_cells(content):
        place = f"{path}:cell {number}"
        yield place, _notebooks.parse_cell(source, place)


def _files(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
    for folder, inner, names in os.walk(path):
        is_environment = lambda name: os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))  # noqa: B023, E731
        inner[:] = sorted(name for name in inner if not name.startswith(".") and not is_environment(name))
        yield from (os.path.join(folder, name) for name in sorted(names) if name.endswith((".py", ".ipynb")))


def check(paths: list[str]) -> int:
    """The exit status: 0 if nothing is missing, 1 if something is, and 2 if a file couldn't be read."""
    missing: set[str] = set()
    files, unread = [file for path in paths for file in _files(path)], 0
    for file in files:
        scope = _Scope()
        try:
            for place, tree in _sources(file):
                for line, name in sorted(scope.findings(tree)):
                    print(f"{place}:{line}: Rushlight has no {name}")
                    missing.add(name)
        except (OSError, SyntaxError, ValueError, LookupError, TypeError, RecursionError) as error:
            print(f"{file}: can't be checked: {error}", file=sys.stderr)
            unread += 1
    print(f"missing names: {len(missing)}; files checked: {len(files) - unread}")
    return 2 if unread else int(bool(missing))
