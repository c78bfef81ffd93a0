"""From spans to totals, tables and traces. Times are in microseconds."""

from __future__ import annotations

import dataclasses
import os
from typing import Any


@dataclasses.dataclass
class Event:
    """One call, or the sum of several."""

    key: str
    cpu_time_total: float
    self_cpu_time_total: float  # without the spans inside it
    input_shapes: list[list[int]]
    count: int = 1
    start: float = 0
    thread: int = 0

    @property
    def name(self) -> str:
        return self.key

    @property
    def cpu_time(self) -> float:
        return self.cpu_time_total / self.count


def _duration(microseconds: float) -> str:
    scale, unit = (1e6, "s") if microseconds >= 1e6 else (1e3, "ms") if microseconds >= 1e3 else (1, "us")
    return f"{microseconds / scale:.3f}{unit}"


class EventList(list[Event]):
    """The spans of a trace, which can be averaged by name, and printed as a table."""

    @property
    def self_cpu_time_total(self) -> float:
        """The microseconds spent in all the events, with nested time counted once."""
        return sum(event.self_cpu_time_total for event in self)

    def key_averages(self, group_by_input_shapes: bool = False) -> EventList:
        """One event for each name, and optionally each list of input shapes, with the totals."""
        totals: dict[str, Event] = {}
        for event in self:
            name = "ProfilerStep*" if event.key.startswith("ProfilerStep#") else event.key
            shapes = event.input_shapes if group_by_input_shapes else []
            total = totals.setdefault(f"{name}{shapes}", Event(name, 0, 0, shapes, count=0))
            total.count += event.count
            total.cpu_time_total += event.cpu_time_total
            total.self_cpu_time_total += event.self_cpu_time_total
        return EventList(totals.values())

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_name_column_width: int = 55,
        header: str | None = None,
    ) -> str:
        """The events as text, greatest `sort_by` first."""
        if sort_by not in (None, "count", "cpu_time", "cpu_time_total", "self_cpu_time_total"):
            raise ValueError(
                f"table: can sort by count, cpu_time, cpu_time_total or self_cpu_time_total, not {sort_by!r}"
            )
        events = sorted(self, key=lambda event: -getattr(event, sort_by)) if sort_by else list(self)
        whole, with_shapes = self.self_cpu_time_total, any(event.input_shapes for event in self)
        rows = [
            ["Name", "Self CPU %", "Self CPU", "CPU total %", "CPU total", "CPU time avg", "# of Calls", "Input Shapes"]
        ]
        for event in events if row_limit < 0 else events[:row_limit]:
            times = event.self_cpu_time_total, event.cpu_time_total
            shares = (cell for time in times for cell in (f"{time / (whole or 1):.2%}", _duration(time)))
            name = event.key[:max_name_column_width]
            rows.append([name, *shares, _duration(event.cpu_time), str(event.count), str(event.input_shapes)])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)][: None if with_shapes else -1]
        titles, *lines = ("  ".join(map(str.rjust, row, widths)) for row in rows)
        rule = "  ".join("-" * width for width in widths)
        heading = [header] if header else []
        return "\n".join([*heading, rule, titles, rule, *lines, rule, f"Self CPU time total: {_duration(whole)}\n"])

    def __str__(self) -> str:
        return self.table()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """For Perfetto or chrome://tracing. A name that ends with .gz gives a compressed file."""
        import gzip
        import json

        common = {"ph": "X", "cat": "cpu_op", "pid": os.getpid()}
        spans = [
            dict(
                common, name=e.key, ts=e.start, dur=e.cpu_time_total, tid=e.thread, args={"Input Dims": e.input_shapes}
            )
            for e in self
        ]
        opener: Any = gzip.open if os.fspath(path).endswith(".gz") else open
        with opener(path, "wt", encoding="utf-8") as file:
            json.dump({"traceEvents": spans, "displayTimeUnit": "ms"}, file)


def nest(spans: list[Any]) -> EventList:
    """Takes each span's time out of the self time of the innermost one around it."""
    events = EventList()
    open_spans: dict[int, list[tuple[int, Event]]] = {}  # of each thread, with their ends
    for name, start, end, thread, shapes in sorted(reversed(spans), key=lambda span: (span[1], -span[2])):
        duration, around = (end - start) / 1e3, open_spans.setdefault(thread, [])
        while around and around[-1][0] < end:
            around.pop()
        if around:
            around[-1][1].self_cpu_time_total -= duration
        events.append(Event(name, duration, duration, [list(shape) for shape in shapes], 1, start / 1e3, thread))
        around.append((end, events[-1]))
    return events
