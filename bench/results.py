"""The contenders, the comparisons, and the speed-ups that follow from a run's readings."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stopwatch import Reading

FORMAT_VERSION = 1

# A contender is "library mode".
TITLES = {
    "torch eager": "PyTorch eager",
    "torch loss": "Inductor, loss",
    "torch step": "Inductor, step",
    "jax jit": "JAX `jit`",
    "rushlight eager": "Rushlight eager",
    "rushlight step": "Rushlight compiled",
}
REFERENCE = "torch eager"
RIVALS = {"rushlight eager": [REFERENCE], "rushlight step": [REFERENCE, "torch loss", "torch step", "jax jit"]}


@dataclass
class Result:
    """Every contender's reading on one workload."""

    name: str
    group: str
    readings: dict[str, Reading]

    def seconds(self, contender: str) -> float:
        return self.readings.get(contender, {}).get("seconds", math.inf)

    def rival(self, ours: str) -> str:
        return min(RIVALS[ours], key=self.seconds)

    def speedup(self, ours: str) -> float | None:
        """Over the fastest rival: zero if we failed, None if we did not run or no rival finished."""
        theirs = self.seconds(self.rival(ours))
        return theirs / self.seconds(ours) if ours in self.readings and theirs < math.inf else None


class Comparison(NamedTuple):
    label: str
    group: str
    contender: str
    against: str


COMPARISONS = [
    Comparison("`calls`", "calls", "rushlight eager", "PyTorch eager"),
    Comparison("`kernels`", "kernels", "rushlight eager", "PyTorch eager"),
    Comparison("`steps`, eager", "steps", "rushlight eager", "PyTorch eager"),
    Comparison("`steps`, compiled", "steps", "rushlight step", "the best of PyTorch eager, Inductor and JAX's `jit`"),
    Comparison("`loops`, compiled", "loops", "rushlight step", "the best of PyTorch eager, Inductor and JAX's `jit`"),
    Comparison("`formulas`, compiled", "formulas", "rushlight step", "the better of PyTorch eager and Inductor"),
    Comparison("`others`", "others", "rushlight eager", "PyTorch eager"),
]


def figure(number: float) -> str:
    """Three significant digits, or all those before the point."""
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}".rstrip(".")


def times(speedup: float | None) -> str:
    return "" if speedup is None else f"{figure(speedup)}x" if speedup else "fails"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    rule = "|---" * text_columns + "|--:" * (len(header) - text_columns) + "|"
    first, *rest = (f"| {' | '.join(cells)} |" for cells in (header, *rows))
    return "\n".join([first, rule, *rest])


def summary(results: list[Result]) -> str:
    rows = []
    for comparison in COMPARISONS:
        found = [result.speedup(comparison.contender) for result in results if result.group == comparison.group]
        if speedups := [speedup for speedup in found if speedup is not None]:
            worst = min(speedups)
            mean = statistics.geometric_mean(speedups) if worst else 0
            rows.append([comparison.label, comparison.against, times(mean), times(worst)])
    return table(["workloads, our mode", "against", "geometric mean", "worst"], rows, 2)
