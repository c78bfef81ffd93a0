"""torch.ops.NAMESPACE.NAME: ATen's operators, and those that torch.library has defined."""

from __future__ import annotations

from . import _ops
from ._loading import lacking as _lacking


def __getattr__(name: str) -> _ops._OpNamespace:
    if name.startswith("__"):
        raise _lacking(f"torch.ops.{name}")
    namespace = globals()[name] = _ops.find_namespace(name)
    return namespace
