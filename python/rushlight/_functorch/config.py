"""Settings of ahead-of-time autograd. compile needs none, since it plans backward for the real gradient."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

# Whether a backward Program expects gradients laid out like the outputs; if not, it expects contiguous ones.
guess_tangent_strides_as_outputs = True


@contextlib.contextmanager
def patch(*args: Any, **changes: Any) -> Iterator[None]:
    """Changes settings for a block or a decorated function: by keyword, by a dict, or by a name and a value."""
    changes = {**(dict([args]) if len(args) == 2 else dict(*args)), **changes}
    for name in changes:
        if name not in _NAMES:
            raise AttributeError(f"Rushlight has no torch._functorch.config.{name}")
    before = {name: globals()[name] for name in changes}
    globals().update(changes)
    try:
        yield
    finally:
        globals().update(before)


_NAMES = ("guess_tangent_strides_as_outputs",)
