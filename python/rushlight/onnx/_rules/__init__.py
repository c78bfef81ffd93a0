"""The ops that are translated directly. All others reach these by decomposition."""

from . import _control, _indexing, _layers, _numbers, _pointwise, _pools, _reductions, _regions, _shapes  # noqa: F401
from ._table import RULES

__all__ = ["RULES"]
