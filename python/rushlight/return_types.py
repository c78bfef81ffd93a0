"""The named tuples that ops with several results return, each under the op's name."""

from . import _C
from ._loading import lacking as _lacking


def __getattr__(name: str) -> type:
    if (found := _C._return_type(name)) is None:
        raise _lacking(f"torch.return_types.{name}")
    return found
