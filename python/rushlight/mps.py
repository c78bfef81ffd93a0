"""Another kind of GPU, which Rushlight doesn't use either."""

from ._no_gpu import device_count, empty_cache, is_available, manual_seed, synchronize

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "synchronize"]
