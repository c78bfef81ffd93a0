"""Data parallelism: across processes with DistributedDataParallel. Within one, ops already use every core."""

from .data_parallel import DataParallel, data_parallel
from .distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel", "data_parallel"]
