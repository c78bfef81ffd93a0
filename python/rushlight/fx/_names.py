"""Names: unique identifiers for nodes, and the dotted paths by which functions and a module's members are known."""

from __future__ import annotations

import builtins
import keyword
import re
import sys
from collections.abc import Iterable
from typing import Any

torch: Any = sys.modules["rushlight"]

_RESERVED = frozenset({*keyword.kwlist, *vars(builtins), "torch", "device", "inf", "nan", "pytree", "fx_pytree"})
_NUMBERED = re.compile(r"(.+)_(\d+)")
_PUBLIC_HOMES = ("", "nn.functional", "linalg", "fft", "special", "Tensor")


def is_identifier(text: object) -> bool:
    """Python normalises identifiers that are not ASCII, so those would not always mean what they spell."""
    return isinstance(text, str) and text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


class Namespace:
    """Hands out identifiers, each once, and never one that Python or generated code has a use for."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._used_names = set(taken)
        self._counts: dict[str, int] = {}

    def create_name(self, candidate: str, obj: object = None) -> str:
        name = re.sub(r"[^0-9A-Za-z_]+", "_", candidate) or "_unnamed"
        if name[0].isdigit():
            name = f"_{name}"
        numbered = _NUMBERED.fullmatch(name)
        stem, number = (numbered[1], int(numbered[2])) if numbered else (name, self._counts.get(name, 0))
        while name in self._used_names or name in _RESERVED:
            number += 1
            name = f"{stem}_{number}"
        self._used_names.add(name)
        self._counts[stem] = max(number, self._counts.get(stem, 0))
        return name


def name_for(target: Any) -> str:
    """What a node is called unless it is given a name: `features.0` gives features_0, and `__add__` gives add."""
    text = target if isinstance(target, str) else getattr(target, "__name__", type(target).__name__)
    if text.startswith("__") and text.endswith("__"):
        text = text[2:-2]
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text).lower()


def fetch(root: Any, path: str) -> Any:
    for name in path.split(".") if path else ():
        root = getattr(root, name)
    return root


def _leads_to(path: str, value: Any) -> bool:
    try:
        return all(map(is_identifier, path.split("."))) and fetch(torch, path) is value
    except AttributeError:
        return False


def path_in_torch(value: Any) -> str | None:
    """Such as `nn.functional.relu` or `ops.aten.mm.default`. None for what the package does not offer."""
    module, name = getattr(value, "__module__", None) or "", getattr(value, "__name__", None)
    if not isinstance(name, str):
        return None
    if hasattr(value, "overloadpacket") or hasattr(value, "overloads"):
        paths = [f"ops.{value}"]
    elif module.partition(".")[0] in ("rushlight", "torch") or getattr(torch.Tensor, name, None) is value:
        homes = [*_PUBLIC_HOMES, "ops.higher_order", module.partition(".")[2]]
        paths = [f"{home}.{name.removeprefix(home + '_')}" if home else name for home in homes]
    else:
        return None
    return next((path for path in paths if _leads_to(path, value)), None)


def qualified_name(value: Any) -> str:
    if path := path_in_torch(value):
        return f"torch.{path}"
    name = getattr(value, "__name__", None) or type(value).__name__
    module = getattr(value, "__module__", None)
    return f"{'operator' if module == '_operator' else module}.{name}" if module else name
