"""The speed-ups as an SVG bar chart on a logarithmic axis. Bars grow from 1x, so a loss points left."""

import math
from html import escape

from results import Result, times

WIDTH, PANEL_WIDTH, LABEL_WIDTH, PLOT_WIDTH = 920, 460, 140, 265
BAR_PITCH = 13
INK = "#768390"  # this and the bars' colours stand out from both white and black pages
SERIES = {
    "rushlight eager": ("#d9822b", "eager, over PyTorch eager"),
    "rushlight step": ("#3b8fd9", "compiled, over the best of that, Inductor and JAX"),
}
COLUMNS = [["steps", "loops", "calls", "kernels"], ["formulas", "recurrence", "others"]]
TICKS = [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000]


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(words)}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="11" rx="1.5" fill="{colour}"/>'


def panel(results: list[Result], left: float, top: float, low: float, high: float) -> tuple[list[str], float]:
    """One group's shapes, and the height at which they end."""

    def place(speedup: float) -> float:
        return left + LABEL_WIDTH + PLOT_WIDTH * math.log(speedup / low) / math.log(high / low)

    shapes, y = [text(left + 8, top, results[0].group, 'font-size="14" font-weight="bold"')], top + 10
    for result in results:
        bars = [(SERIES[ours][0], speedup) for ours in SERIES if (speedup := result.speedup(ours)) is not None]
        shapes.append(text(left + LABEL_WIDTH - 10, y + BAR_PITCH * len(bars) / 2 + 3, result.name, 'class="name"'))
        for colour, speedup in bars:
            start, end = sorted([place(1), place(speedup or 1)])
            shapes += [box(start, y, end - start, colour), text(end + 4, y + 9.5, times(speedup), 'font-size="11"')]
            y += BAR_PITCH
        y += 10
    grid = []
    for tick in TICKS:
        if low <= tick <= high:
            opacity = 1 if tick == 1 else 0.2
            grid.append(f'<path d="M{place(tick):.1f} {top + 5}V{y - 6}" stroke="{INK}" opacity="{opacity}"/>')
            grid.append(text(place(tick), y + 7, f"{tick}x", 'font-size="11" text-anchor="middle"'))
    return grid + shapes, y + 40


def draw(results: list[Result]) -> str:
    results = [result for result in results if any(result.speedup(ours) is not None for ours in SERIES)]
    speedups = [speedup for result in results for ours in SERIES if (speedup := result.speedup(ours))]
    low, high = min([1, *speedups]) / 1.1, max([10, *speedups])
    shapes, height = [], 0.0
    for x, (colour, meaning) in zip((8, 240), SERIES.values(), strict=True):
        shapes += [box(x, 10, 18, colour), text(x + 24, 20, meaning)]
    for column, groups in enumerate(COLUMNS):
        top = 54.0
        for group in groups:
            if members := [result for result in results if result.group == group]:
                drawn, top = panel(members, column * PANEL_WIDTH, top, low, high)
                shapes += drawn
        height = max(height, top - 20)
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height:.0f}" width="{WIDTH}" role="img"',
        f' font-family="system-ui, sans-serif" font-size="12" fill="{INK}">',
        "<title>How many times faster Rushlight is, on a logarithmic scale</title>",
        "<style>.name { text-anchor: end }</style>",
    ]
    return "\n".join([*head, *shapes, "</svg>\n"])
