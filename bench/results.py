"""The contenders, the targets, and the speed-ups that follow from a run's readings."""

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
    "rushlight step": "Rushlight `step`",
    "rushlight static": "Rushlight `static`",
}
REFERENCE = "torch eager"
PYTORCH = [REFERENCE, "torch loss", "torch step"]
RIVALS = {"rushlight eager": [REFERENCE], "rushlight step": PYTORCH, "rushlight static": [*PYTORCH, "jax jit"]}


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


class Target(NamedTuple):
    label: str
    group: str
    contender: str
    against: str
    mean: float
    worst: float


TARGETS = [
    Target("`calls`", "calls", "rushlight eager", "PyTorch eager", 5, 3),
    Target("`kernels`", "kernels", "rushlight eager", "PyTorch eager", 1.5, 1),
    Target("`steps`, eager", "steps", "rushlight eager", "PyTorch eager", 4, 1.3),
    Target("`steps`, `step`", "steps", "rushlight step", "the best of PyTorch eager and Inductor", 2.5, 0.5),
    Target("`steps`, `static`", "steps", "rushlight static", "the best of those and JAX's `jit`", 2, 1),
    Target("`others`", "others", "rushlight eager", "PyTorch eager", 2.5, 1),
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
    for target in TARGETS:
        found = [result.speedup(target.contender) for result in results if result.group == target.group]
        if speedups := [speedup for speedup in found if speedup is not None]:
            worst = min(speedups)
            mean = statistics.geometric_mean(speedups) if worst else 0
            met = "yes" if mean >= target.mean and worst >= target.worst else "no"
            rows.append(
                [target.label, target.against, times(mean), f"{target.mean}x", times(worst), f"{target.worst}x", met]
            )
    return table(["workloads, our mode", "against", "geometric mean", "target", "worst", "target", "met"], rows, 2)
