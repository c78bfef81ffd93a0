"""Settings for a GPU. They can be read and set, and bear on nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from .._no_gpu import is_available as is_available

enabled = allow_tf32 = True
benchmark = deterministic = False
fp32_precision = "none"


def version() -> int | None:
    return None


@contextlib.contextmanager
def flags(
    enabled: bool = False, benchmark: bool = False, *, deterministic: bool = False, allow_tf32: bool = True
) -> Iterator[None]:
    asked = {"enabled": enabled, "benchmark": benchmark, "deterministic": deterministic, "allow_tf32": allow_tf32}
    before = {name: globals()[name] for name in asked}
    globals().update(asked)
    try:
        yield
    finally:
        globals().update(before)
