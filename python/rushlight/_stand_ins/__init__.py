"""Stand-ins: PyTorch's names for features that Rushlight doesn't have, which exist so that programs can import them.

`table.py` lists them all. The import hook, --check and docs/names.md read it through this module. An owner is a module
or the class Tensor, under its name in PyTorch.
"""

from __future__ import annotations

from .kinds import Missing, Row
from .table import TABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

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
    return name in ROWS and name != TENSOR


def is_missing_member(name: str) -> bool:
    return any(isinstance(row.kind, Missing) and name in row.names for row in ROWS[TENSOR])


def submodules(module: str) -> list[str]:
    """The last part of the name of each module of the table that is directly inside this one."""
    paths = (name.rpartition(".") for name in ROWS if name.startswith(module) and is_module(name))
    return [last for parent, _, last in paths if parent == module]


def fill(owner: str, target: Any) -> None:
    """Gives a module, or Tensor, its stand-ins."""
    exported = vars(target).get("__all__")
    for row in ROWS.get(owner, ()):
        for name, value in row.objects().items():
            setattr(target, name, value)
        if exported is not None:
            exported += [name for name in row.names if not name.startswith("_")]
