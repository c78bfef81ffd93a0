"""The times of one task, and their statistics."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_UNITS = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9))


def select_unit(t: float) -> tuple[str, float]:
    """The name and the size of the largest unit that is no longer than `t` seconds."""
    return next((unit for unit in _UNITS if t >= unit[1]), _UNITS[-1])


def trim_sigfig(x: float, n: int) -> float:
    """`x`, rounded to `n` significant figures."""
    return float(f"{x:.{n}g}")


@dataclass(frozen=True)
class TaskSpec:
    """What was timed. `label` names a table, `sub_label` and `env` a row, and `description` a column."""

    stmt: str
    setup: str
    global_setup: str = ""
    label: str | None = None
    sub_label: str | None = None
    description: str | None = None
    env: str | None = None
    num_threads: int = 1

    @property
    def title(self) -> str:
        """The label, or else the statement, and then the sub-label."""
        return ": ".join(filter(None, [self.label or self.stmt, self.sub_label]))


@dataclass
class Measurement:
    """Each of `raw_times` is the seconds that `number_per_run` runs took. The task's fields are attributes too."""

    number_per_run: int
    raw_times: list[float]
    task_spec: TaskSpec
    metadata: dict[Any, Any] | None = None

    def __getattr__(self, name: str) -> Any:
        if name not in TaskSpec.__dataclass_fields__:
            raise AttributeError(f"a Measurement has no attribute {name!r}")
        return getattr(self.task_spec, name)

    @property
    def times(self) -> list[float]:
        """In seconds for one run."""
        return [time / self.number_per_run for time in self.raw_times]

    @property
    def mean(self) -> float:
        """The mean seconds for one run."""
        return statistics.fmean(self.times)

    @property
    def median(self) -> float:
        """The median seconds for one run."""
        return statistics.median(self.times)

    @property
    def iqr(self) -> float:
        """The distance between the quartiles."""
        if len(self.raw_times) < 2:
            return 0.0
        lower, _, upper = statistics.quantiles(self.times, method="inclusive")
        return upper - lower

    @property
    def significant_figures(self) -> int:
        """How many figures of the median lie outside its 90% confidence interval, from 1 to 10."""
        error = 1.645 * 1.253 * self.iqr / 1.349 / math.sqrt(len(self.raw_times))  # as for normal noise
        return int(min(max(math.log10(self.median / error), 1), 10)) if error and self.median else 10

    def meets_confidence(self, threshold: float = 0.1) -> bool:
        """Whether the quartiles are less than this share of the median apart."""
        return self.iqr < threshold * self.median

    @property
    def has_warnings(self) -> bool:
        """Whether the times are too scattered to trust."""
        return not self.meets_confidence()

    @property
    def title(self) -> str:
        """The task's title."""
        return self.task_spec.title

    @property
    def as_row_name(self) -> str:
        """What Compare calls its row: the sub-label, or else the statement."""
        return self.sub_label or self.stmt

    @staticmethod
    def merge(measurements: Iterable[Measurement]) -> list[Measurement]:
        """One measurement for each task, with all of its times."""
        merged: dict[TaskSpec, Measurement] = {}
        for one in measurements:
            merged.setdefault(one.task_spec, Measurement(1, [], one.task_spec)).raw_times.extend(one.times)
        return list(merged.values())

    def __repr__(self) -> str:
        unit, size = select_unit(self.median)
        lines = [self.title, self.description, self.setup != "pass" and f"setup: {self.setup}"]
        lines.append(f"  Median: {self.median / size:.2f} {unit}")
        lines.append(len(self.raw_times) >= 4 and f"  IQR:    {self.iqr / size:.2f} {unit}")
        lines.append(
            f"  measurements: {len(self.raw_times)}, runs in each: {self.number_per_run}, threads: {self.num_threads}"
        )
        lines.append(self.has_warnings and "  The times vary widely: the machine may have been busy.")
        return "\n".join(filter(None, lines))
