"""The older face of torch.profiler."""

from __future__ import annotations

from typing import Any

from .. import profiler
from ..profiler import record_function
from ..profiler._events import EventList

__all__ = ["EventList", "profile", "record_function"]


class profile(profiler.profile):
    """torch.profiler.profile, which can be switched off, and prints as its table."""

    def __init__(
        self, enabled: bool = True, *, use_cuda: bool = False, use_device: str | None = None, **options: Any
    ) -> None:
        super().__init__(activities=[profiler.ProfilerActivity.CUDA] * bool(use_cuda or use_device), **options)
        self.enabled = enabled

    def start(self) -> None:
        if self.enabled:
            super().start()

    def stop(self) -> None:
        if self.enabled:
            super().stop()

    @property
    def function_events(self) -> EventList:
        """The recorded events."""
        return self.events()

    @property
    def self_cpu_time_total(self) -> float:
        """The microseconds spent in all the recorded events."""
        return self.events().self_cpu_time_total

    def table(self, *arguments: Any, **options: Any) -> str:
        """The events as text. It takes the arguments of EventList.table."""
        return self.events().table(*arguments, **options)

    def __str__(self) -> str:
        return self.table()
