from __future__ import annotations

from .module import Module


class _Settings(Module):
    """Prints the attributes that `_shown` names."""

    _shown: tuple[str, ...] = ()

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self._shown)
