"""The storage classes, and the functions that pickles call to make a storage."""

from __future__ import annotations

import io
from typing import Any

from ._storage import _KINDS, TypedStorage, UntypedStorage, _from_bytes as _from_bytes, _typed as _typed

__all__ = ["TypedStorage", "UntypedStorage"]

globals().update({kind.__name__: kind for kind in _KINDS.values()})


def _load_from_bytes(b: bytes) -> Any:
    """How a plain pickle from PyTorch holds a storage."""
    from .serialization import load  # which is slow to import

    return load(io.BytesIO(b))
