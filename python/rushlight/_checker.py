"""python -m rushlight --check: the torch names in some code that are missing or are stand-ins. It runs nothing."""

from __future__ import annotations

import ast
import importlib
import os
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import _lacking, _loading, _notebooks, _stand_ins
from ._C import Tensor
from ._ops import _OpNamespace

_ABSENT = object()
_ROOTS = ("torch", "rushlight")


class _Finding(NamedTuple):
    name: str
    effect: str = ""  # of using a stand-in; a missing name has none
    is_guess: bool = False  # a method, of something that may not be a tensor

    def __str__(self) -> str:
        doubt = ", if this is a tensor" if self.is_guess else ""
        if self.effect:
            return f"{self.name} is a stand-in{doubt}: it {self.effect}"
        return f"Rushlight has no {self.name}{doubt}"


def _member(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError as error:
        return None if isinstance(error.__cause__, ImportError) else _ABSENT  # it may only need another package


def _stand_in(owner: Any, name: str) -> _stand_ins.Row | None:
    if isinstance(owner, types.ModuleType):
        return _stand_ins.find(_loading.torch_name(owner.__name__), name)
    if isinstance(owner, _OpNamespace):
        return _stand_ins.find(owner.__name__, name)
    return _stand_ins.find(_stand_ins.TENSOR, name) if owner is Tensor else None


def _judge_path(path: list[str], is_import: bool = False) -> _Finding | None:
    """The shortest start of torch.PATH that is missing or a stand-in. What follows a value is that value's business."""
    found: Any = importlib.import_module("rushlight")
    for count, name in enumerate(path, 1):
        is_listed = isinstance(found, (types.ModuleType, type)) or _stand_in(found, name)
        if not is_listed or name == "*":
            break
        dotted = ".".join(["torch", *path[:count]])
        row = _stand_in(found, name)
        found = _member(found, name)
        if found is _ABSENT:
            return _Finding(dotted)
        if row:
            return _Finding(dotted, row.kind.effect)
    if is_import and isinstance(found, types.ModuleType) and isinstance(found.__loader__, _loading.StandInLoader):
        return _Finding(_loading.torch_name(found.__name__), "is a module with nothing but stand-ins")
    return None


def _judge_method(name: str) -> _Finding | None:
    is_common = any(hasattr(kind, name) for kind in (dict, list, str)) or name in ("resize", "rename", "put", "name")
    if is_common or name not in _lacking.NAMES:
        return None
    row = _stand_ins.find(_stand_ins.TENSOR, name)
    return _Finding(f"Tensor.{name}", row.kind.effect if row else "", is_guess=True)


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

    def findings(self, tree: ast.AST) -> Iterator[tuple[int, _Finding]]:
        """Each with its line. One may come more than once."""
        for line, name, meaning, imported in _imports(tree):
            if name not in self.aliases or meaning[0] in _ROOTS:
                self.aliases[name] = meaning
            if imported[0] in _ROOTS and (finding := _judge_path(imported[1:], is_import=True)):
                yield line, finding
        if not any(meaning[0] in _ROOTS for meaning in self.aliases.values()):
            return
        own = {node.name for node in ast.walk(tree) if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
        called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        for node in ast.walk(tree):
            if not isinstance(node, ast.Attribute):
                continue
            first, *rest = _dotted(node) or [""]
            if first in self.aliases:
                root, *path = *self.aliases[first], *rest
                finding = _judge_path(path) if root in _ROOTS else None
                if finding and (finding.effect or isinstance(node.ctx, ast.Load)):  # any name can be assigned
                    yield node.lineno, finding
            elif id(node) in called and node.attr not in own and (finding := _judge_method(node.attr)):
                yield node.end_lineno or node.lineno, finding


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
    found: set[_Finding] = set()
    files = [file for path in paths for file in _files(path)]
    unread = 0
    for file in files:
        scope = _Scope()
        try:
            for place, tree in _sources(file):
                for line, finding in sorted(set(scope.findings(tree))):
                    print(f"{place}:{line}: {finding}")
                    found.add(finding)
        except (OSError, SyntaxError, ValueError, LookupError, TypeError, RecursionError) as error:
            print(f"{file}: can't be checked: {error}", file=sys.stderr)
            unread += 1
    stand_ins = sum(1 for finding in found if finding.effect)
    missing = len(found) - stand_ins
    also = f"stand-ins: {stand_ins}; " if stand_ins else ""
    print(f"missing names: {missing}; {also}files checked: {len(files) - unread}")
    return 2 if unread else int(missing > 0)
