"""Another name for the top-level functions."""

import sys
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(f"torch._VF has no {name}")
    return getattr(sys.modules["rushlight"], name)
