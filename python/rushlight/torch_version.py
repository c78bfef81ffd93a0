"""The type of torch.__version__. Checkpoints name it."""

from __future__ import annotations

__all__ = ["TorchVersion"]


def _release(version: object) -> tuple[int, ...]:
    """(2, 1) for "2.1.0+cpu", "2.1.0a0" and (2, 1, 0)."""
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    text = text[: len(text) - len(text.lstrip("0123456789."))]
    numbers = [int(part) for part in text.split(".") if part]
    while numbers and not numbers[-1]:
        numbers.pop()
    return tuple(numbers)


class TorchVersion(str):
    """A string that is ordered as a version, so that 2.13 comes after "2.2" and (2, 2)."""

    __slots__ = ()

    def __lt__(self, other: object) -> bool:
        return _release(self) < _release(other)

    def __le__(self, other: object) -> bool:
        return _release(self) <= _release(other)

    def __gt__(self, other: object) -> bool:
        return _release(self) > _release(other)

    def __ge__(self, other: object) -> bool:
        return _release(self) >= _release(other)
