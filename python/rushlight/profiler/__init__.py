"""Where the time goes: a span for each op and each backward node, as a table or a Chrome trace."""

from __future__ import annotations

import contextlib
import enum
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

from .. import _C
from ._events import EventList, nest

__all__ = [
    "ProfilerAction",
    "ProfilerActivity",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]


class ProfilerActivity(enum.Enum):
    """A kind of device to record."""

    CPU, CUDA, XPU = range(3)


class ProfilerAction(enum.Enum):
    """What the profiler does during a step of its schedule."""

    NONE, WARMUP, RECORD, RECORD_AND_SAVE = range(4)


def supported_activities() -> set[ProfilerActivity]:
    """Only the CPU."""
    return {ProfilerActivity.CPU}


class record_function(contextlib.ContextDecorator):
    """Gives a block, or each call of a function, a span of its own."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def _recreate_cm(self) -> record_function:
        return record_function(self.name)

    def __enter__(self) -> record_function:
        self._began = _C._begin_span()
        return self

    def __exit__(self, *exception: object) -> None:
        _C._end_span(self._began, self.name)


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps come `repeat` cycles, or endless ones, of which the last `active` steps are recorded."""
    if min(wait, warmup, active - 1, repeat, skip_first) < 0:
        raise AssertionError("schedule: active must be positive, and no argument negative")

    def action(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first, wait + warmup + active)
        if cycle < 0 or 0 < repeat <= cycle or place < wait:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD_AND_SAVE if place == wait + warmup + active - 1 else ProfilerAction.RECORD

    return action


def tensorboard_trace_handler(
    dir_name: str, worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each trace to a folder."""

    def write(profiler: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        name = f"{worker_name or os.getpid()}.{time.time_ns()}.pt.trace.json{'.gz' * use_gzip}"
        profiler.export_chrome_trace(os.path.join(dir_name, name))

    return write


class profile:
    """Records every thread. Of the optional kinds of detail, only shapes are kept; asking for another warns."""

    _any_is_recording = False

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[profile], Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        acc_events: bool = False,
    ) -> None:
        asked = dict(
            profile_memory=profile_memory, with_stack=with_stack, with_flops=with_flops, with_modules=with_modules
        )
        asked["a GPU's activity"] = bool(set(activities or ()) - supported_activities())
        if absent := [name for name, wanted in asked.items() if wanted]:
            import warnings

            warnings.warn(f"Rushlight's profiler doesn't record {', '.join(absent)}", stacklevel=2)
        self.schedule, self.on_trace_ready = schedule, on_trace_ready
        self.record_shapes, self.acc_events = record_shapes, acc_events
        self.step_num, self.current_action = 0, ProfilerAction.NONE
        self._recording = False
        self._spans: list[Any] = []

    def _begin_step(self) -> None:
        self.current_action = self.schedule(self.step_num) if self.schedule else ProfilerAction.RECORD
        if self.current_action.name.startswith("RECORD") and not self._recording:
            if not _C._start_profile(bool(self.record_shapes)):
                raise RuntimeError("profile: another profile is being taken")
            self._recording = profile._any_is_recording = True
        elif not self.current_action.name.startswith("RECORD"):
            self._finish_trace()
        self._step_began = _C._begin_span() if self._recording and self.schedule else 0

    def _end_step(self) -> None:
        _C._end_span(self._step_began, f"ProfilerStep#{self.step_num}")

    def _finish_trace(self) -> None:
        if self._recording:
            profile._any_is_recording = False
            self._recording, self._spans = False, (self._spans if self.acc_events else []) + _C._stop_profile()
            if self.on_trace_ready:
                self.on_trace_ready(self)

    def start(self) -> None:
        """Begins profiling, as entering the `with` block does."""
        self._begin_step()

    def step(self) -> None:
        """Tells the schedule that a step has ended."""
        self._end_step()
        if self.current_action is ProfilerAction.RECORD_AND_SAVE:
            self._finish_trace()
        self.step_num += 1
        self._begin_step()

    def stop(self) -> None:
        """Ends profiling, as leaving the `with` block does."""
        self._end_step()
        self._finish_trace()

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def events(self) -> EventList:
        """Those of the last finished trace, in order of their starts."""
        if self._recording and not self._spans:
            raise RuntimeError("profile: the results are ready only once the profiler has stopped")
        return nest(self._spans)

    def key_averages(self, group_by_input_shape: bool = False) -> EventList:
        """The events totalled by name, and optionally by their inputs' shapes."""
        return self.events().key_averages(group_by_input_shape)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the events as JSON, for Perfetto or chrome://tracing."""
        self.events().export_chrome_trace(path)
