"""Turn the readings that run.py saved into docs/speed.svg and the figures in docs/performance.md."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import chart
from results import FORMAT_VERSION, REFERENCE, RIVALS, TITLES, Result, figure, summary, table, times
from stopwatch import WARMUP_CALLS, Reading

BEGIN, END = "<!-- figures -->", "<!-- end of figures -->"
Formatter = Callable[[Reading], str]


def microseconds(reading: Reading) -> str:
    return figure(reading["seconds"] * 1e6)


def cell(result: Result, contender: str, show: Formatter) -> str:
    reading = result.readings.get(contender)
    return "" if reading is None else "fails" if "error" in reading else show(reading)


def time_cell(result: Result, contender: str) -> str:
    speedup = result.speedup(contender) if contender in RIVALS else None
    return cell(result, contender, microseconds) + (f" ({times(speedup)})" if speedup else "")


def warmup_cell(result: Result, contender: str) -> str:
    return cell(result, contender, lambda reading: f"{reading['warmup_seconds']:.2f}")


def memory_cell(result: Result, contender: str) -> str:
    whole = result.readings.get(REFERENCE, {}).get("peak_mb") if contender in RIVALS else None

    def megabytes(reading: Reading) -> str:
        return f"{reading['peak_mb']:.0f}" + (f" ({reading['peak_mb'] / whole:.0%})" if whole else "")

    return cell(result, contender, megabytes)


# Each table's group, caption and cells.
TABLES = [
    ("steps", "Microseconds a step. In brackets, the speed-up over that mode's fastest rival.", time_cell),
    ("steps", f"Warm-up: seconds for the first {WARMUP_CALLS} steps.", warmup_cell),
    ("steps", "Peak memory of the process in MB. In brackets, the fraction of eager PyTorch's.", memory_cell),
    ("loops", "Microseconds for the value and its gradient.", time_cell),
    ("formulas", "Microseconds for the value and its gradient.", time_cell),
    ("recurrence", "Microseconds for the gradient through a `scan` of 1,000 steps.", time_cell),
    ("calls", "Microseconds a call.", time_cell),
    ("kernels", "Microseconds a call.", time_cell),
    ("others", "Microseconds a run.", time_cell),
]


def losses(results: list[Result]) -> str:
    """Every mode of ours that fails or is slower than one of its rivals."""
    lines = []
    for result in results:
        for ours in RIVALS:
            case, rival = f"- `{result.name}`: {TITLES[ours]}", result.rival(ours)
            if error := result.readings.get(ours, {}).get("error"):
                lines.append(f"{case} fails: {error}")
            elif (speedup := result.speedup(ours)) and speedup < 1:
                mine, theirs = (cell(result, contender, microseconds) for contender in (ours, rival))
                lines.append(f"{case} takes {mine} µs against {theirs} µs ({TITLES[rival]}): {times(speedup)}.")
    return "\n".join(lines) or "In this run, no mode was slower than its rivals on any workload."


def figures(results: list[Result], machine: str) -> str:
    blocks = [f"Measured on {machine}.", summary(results)]
    for group, caption, make_cell in TABLES:
        if members := [result for result in results if result.group == group]:
            if (heading := f"## {group.title()}") not in blocks:
                blocks.append(heading)
            contenders = [each for each in TITLES if any(each in result.readings for result in members)]
            rows = ([f"`{result.name}`", *(make_cell(result, each) for each in contenders)] for result in members)
            blocks += [caption, table(["workload", *(TITLES[each] for each in contenders)], rows)]
    return "\n\n".join([*blocks, "## Where Rushlight loses", losses(results)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readings", type=Path, help="a file from run.py --json")
    parser.add_argument("--docs", type=Path, default=Path(__file__).parent.parent / "docs", help="the manual's folder")
    options = parser.parse_args()

    saved = json.loads(options.readings.read_text())
    if saved.get("version") != FORMAT_VERSION:
        parser.error(f"{options.readings} is not in version {FORMAT_VERSION} of run.py's format")
    results = [Result(**fields) for fields in saved["results"]]
    page = options.docs / "performance.md"
    before, _, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, closed, after = rest.partition(END)
    if not closed:
        parser.error(f"{page} needs {BEGIN} and then {END}")
    page.write_text(f"{before}{BEGIN}\n\n{figures(results, saved['machine'])}\n\n{END}{after}", encoding="utf-8")
    (options.docs / "speed.svg").write_text(chart.draw(results), encoding="utf-8")


if __name__ == "__main__":
    main()
