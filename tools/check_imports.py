"""Checks that the Python package has no import circles, among its modules or among the parts of `rushlight`.

An import inside a function counts, since it only hides a circle. One under `if TYPE_CHECKING` counts only
between parts, which are the modules and packages directly inside `rushlight` and `rushlight.utils`.
"""

from __future__ import annotations

import ast
import graphlib
import sys
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "python/rushlight"

Name = tuple[str, ...]  # of a module, within the package
Graph = dict[Name, set[Name]]  # what each module imports

# Imports that are known to close a circle within one part.
EXCUSED = {
    ("compiler", "compiler._module"),  # OptimizedModule needs nn, so it loads on first use
    ("compiler._compile", "compiler._module"),
    ("distributed._job", "distributed._group"),  # a rank takes leave of its groups as it exits
    ("nn.modules.rnn", "nn.utils"),  # pickles look for PackedSequence in nn.utils.rnn
}


def statements(node: ast.AST, with_types: bool) -> Iterator[ast.Import | ast.ImportFrom]:
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        yield node
    elif not with_types and isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        for child in node.orelse:
            yield from statements(child, with_types)
    else:
        for inner in ast.iter_child_nodes(node):
            yield from statements(inner, with_types)


def imported(path: Path, package: Path, with_types: bool) -> Iterator[Name]:
    """The path within the package of each thing that a file imports, be it a module or a member of one."""
    folder = path.relative_to(package).parts[:-1]
    for statement in statements(ast.parse(path.read_text(encoding="utf-8")), with_types):
        start = []
        if isinstance(statement, ast.ImportFrom):
            if statement.level:
                start = [package.name, *folder[: len(folder) - statement.level + 1]]
            start += statement.module.split(".") if statement.module else []
        for alias in statement.names:
            first, *rest = *start, *alias.name.split(".")
            if first == package.name:
                yield tuple(rest)


def module_graph(package: Path, with_types: bool) -> Graph:
    files = {}
    for path in sorted([*package.rglob("*.py"), *package.rglob("*.pyi")]):
        parts = path.relative_to(package).with_suffix("").parts
        files[parts[:-1] if parts[-1] == "__init__" else parts] = path
    graph: Graph = {module: set() for module in files}
    for module, path in files.items():
        for target in imported(path, package, with_types) if path.suffix == ".py" else ():
            while target not in files:
                target = target[:-1]
            # Importing a module also runs the packages around it, unless the importer is in them too.
            around = {target[:depth] for depth in range(len(target))} - {module[:depth] for depth in range(len(module))}
            for loaded in {target, *around} - {module}:
                if (".".join(module), ".".join(loaded)) not in EXCUSED:
                    graph[module].add(loaded)
    return graph


def part_of(module: Name) -> Name:
    return module[:2] if module[:1] == ("utils",) else module[:1]  # its members have nothing in common


def part_graph(modules: Graph) -> Graph:
    """The same graph with each part as one node, and without `rushlight` itself, which offers the names of them all."""
    graph: Graph = {}
    for module, targets in modules.items():
        if module:
            part = part_of(module)
            graph.setdefault(part, set()).update(set(map(part_of, targets)) - {part})
    return graph


def faults(package: Path) -> Iterator[str]:
    for graph in module_graph(package, with_types=False), part_graph(module_graph(package, with_types=True)):
        while True:
            try:
                graphlib.TopologicalSorter(graph).prepare()
                break
            except graphlib.CycleError as error:
                circle = error.args[1][::-1]
            yield " imports ".join(".".join([package.name, *module]) for module in circle)
            graph[circle[0]].remove(circle[1])


if __name__ == "__main__":
    sys.exit("\n".join(faults(PACKAGE)) or None)
