"""Stand-ins: PyTorch's names for features that Rushlight doesn't have, which exist so that programs can import them.

`table.py` lists them all. The import hook, --check and docs/names.md read it through this module. An owner is a module,
a namespace of torch.ops or the class Tensor, under its name in PyTorch.

So that no number of rows slows down `import rushlight`, this loads only when a submodule does, or a name is not found.
"""

from __future__ import annotations

import sys

from .. import _C, _loading
from .kinds import Row
from .table import TABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

TENSOR = "torch.Tensor"


def _by_owner() -> dict[str, list[Row]]:
    """The packages around an owner are there too, with no rows if they have none."""
    rows: dict[str, list[Row]] = {}
    for row in TABLE:
        for owner in row.owners:
            rows.setdefault(owner, []).append(row)
            while (owner := owner.rpartition(".")[0]) and owner not in rows:
                rows[owner] = []
    return rows


ROWS = _by_owner()


def find(owner: str, name: str) -> Row | None:
    return next((row for row in ROWS.get(owner, ()) if name in row.names), None)


def is_module(name: str) -> bool:
    return name in ROWS and name != TENSOR and not name.startswith("torch.ops.")


def submodules(module: str) -> list[str]:
    """The last part of the name of each module of the table that is directly inside this one."""
    paths = (name.rpartition(".") for name in ROWS if name.startswith(module) and is_module(name))
    return [last for parent, _, last in paths if parent == module]


def fill(module: ModuleType) -> None:
    """Gives a module its stand-ins. A name that it already has keeps its value."""
    owner = _loading.torch_name(module.__name__)
    members = vars(module)
    for row in ROWS.get(owner, ()):
        for name, value in row.objects().items():
            if name in members:
                continue
            members[name] = value
            if "__all__" in members and not name.startswith("_"):
                members["__all__"].append(name)
    if submodules(owner):
        members.setdefault("__path__", [])


def _fill_what_is_loaded() -> None:
    for row in ROWS[TENSOR]:
        for name, value in row.objects().items():
            if isinstance(vars(_C.Tensor).get(name), str):  # its descriptor, unless a program has replaced that
                setattr(_C.Tensor, name, value)
    for owner in ROWS:
        if module := sys.modules.get("rushlight" + owner.removeprefix("torch")):
            fill(module)
    for name in "_functorch", "_nn":
        __import__(f"{_C.__name__}.{name}")
    vars(_C).pop("__getattr__", None)  # it was there only to load these modules, and slows down every lookup


_fill_what_is_loaded()
