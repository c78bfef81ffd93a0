"""Measurements side by side."""

from __future__ import annotations

from collections.abc import Iterable

from ._measurement import Measurement, select_unit, trim_sigfig


def _row_of(result: Measurement) -> tuple[int, str]:
    return result.num_threads, f"({result.env}) " * bool(result.env) + result.as_row_name


class Compare:
    """Tables of medians: one for each label, with a row for each sub_label and a column for each description."""

    def __init__(self, results: Iterable[Measurement]) -> None:
        self._results: list[Measurement] = []
        self._trims = self._warns = False
        self._colors_by: str | None = None
        self.extend_results(results)

    def extend_results(self, results: Iterable[Measurement]) -> None:
        """Adds measurements."""
        for result in results:
            if not isinstance(result, Measurement):
                raise ValueError(f"Compare: expected a Measurement, not {type(result).__name__}")
            self._results.append(result)

    def trim_significant_figures(self) -> None:
        """Rounds away the figures that are noise."""
        self._trims = True

    def colorize(self, rowwise: bool = False) -> None:
        """Shows the best of each column, or row, in green, and what takes twice as long in red."""
        self._colors_by = "row" if rowwise else "column"

    def highlight_warnings(self) -> None:
        """Marks the times that varied widely."""
        self._warns = True

    def print(self) -> None:
        """Prints the tables."""
        print(self)

    def _text(self, result: Measurement, unit: float) -> str:
        value = result.median / unit
        text = f"{trim_sigfig(value, result.significant_figures) if self._trims else value:.1f}"
        return text + f" (! {result.iqr / result.median:.0%})" * (self._warns and result.has_warnings)

    def _colored(self, text: str, result: Measurement, results: list[Measurement]) -> str:
        if not self._colors_by:
            return text
        group = _row_of if self._colors_by == "row" else lambda other: (other.num_threads, other.description)
        ratio = result.median / min(other.median for other in results if group(other) == group(result))
        return f"\033[92m{text}\033[0m" if ratio <= 1.1 else f"\033[31m{text}\033[0m" if ratio >= 2 else text

    def _table(self, label: str, results: list[Measurement]) -> str:
        unit_name, unit = select_unit(min(result.median for result in results))
        cells = {(_row_of(result), result.description or ""): result for result in results}
        rows = sorted(dict.fromkeys(row for row, _ in cells), key=lambda row: row[0])
        widths = {column: len(column) for _, column in cells}
        for (_, column), result in cells.items():
            widths[column] = max(widths[column], len(self._text(result, unit)))
        margin = 6 + max(len(name) for _, name in rows)
        heading = "  |  ".join([" " * margin, *(column.rjust(width) for column, width in widths.items())])
        lines, threads = [f"[{f' {label} '.center(len(heading) - 2, '-')}]", heading], None
        for row in rows:
            if row[0] != threads:
                threads = row[0]
                lines.append(f"{threads} threads: ".ljust(len(heading), "-"))
            texts = [f"      {row[1]}".ljust(margin)]
            for column, width in widths.items():
                found = cells.get((row, column))
                texts.append(
                    self._colored(self._text(found, unit).rjust(width), found, results) if found else " " * width
                )
            lines.append("  |  ".join(texts))
        return "\n".join([*lines, "", f"Times are in {unit_name}.", ""])

    def __str__(self) -> str:
        tables: dict[str, list[Measurement]] = {}
        for result in Measurement.merge(self._results):
            tables.setdefault(result.label or "", []).append(result)
        return "\n".join(self._table(label, results) for label, results in tables.items())
