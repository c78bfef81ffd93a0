"""Another kind of GPU, which Rushlight doesn't use either."""

from ._no_gpu import device_count, empty_cache, is_available, manual_seed, synchronize

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "manual_seed_all", "synchronize"]

manual_seed_all = manual_seed
is_current_stream_capturing = is_available
