"""What a fake may ask for."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator

_dynamic_size: contextvars.ContextVar[int | None] = contextvars.ContextVar("dynamic_size", default=None)


class FakeImplCtx:
    """What `torch.library.get_ctx()` gives."""

    def new_dynamic_size(self, *, min: int = 0, max: int | None = None) -> int:
        """A size that only the values decide. Export leaves it free, and meta tensors can't have it."""
        if min < 0 or (max is not None and max < min):
            raise ValueError(f"new_dynamic_size: there is no size from {min} to {max}")
        size = _dynamic_size.get()
        if size is None:
            raise RuntimeError("a size of this operator's result depends on values, which meta tensors don't have")
        return min + size

    def create_unbacked_symint(self, *, min: int = 2, max: int | None = None) -> int:
        """The older name of `new_dynamic_size`."""
        return self.new_dynamic_size(min=min, max=max)


def get_ctx() -> FakeImplCtx:
    """For use inside a fake."""
    return FakeImplCtx()


@contextlib.contextmanager
def dynamic_sizes_of(size: int) -> Iterator[None]:
    """Makes each dynamic size this much more than its least."""
    token = _dynamic_size.set(size)
    try:
        yield
    finally:
        _dynamic_size.reset(token)
