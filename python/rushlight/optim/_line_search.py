"""A step length that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from .._C import Tensor

DECREASE, CURVATURE, NARROWEST = 1e-4, 0.9, 1e-9


class Point(NamedTuple):
    t: float  # how far along the direction
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: Point, b: Point, lowest: float, highest: float) -> float:
    """Of the cubic through both points with both slopes, within the bounds; or their middle, if it has none."""
    if a.t > b.t:
        a, b = b, a
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / (b.t - a.t)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        t = b.t - (b.t - a.t) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        t = math.nan
    return (lowest + highest) / 2 if math.isnan(t) else min(max(t, lowest), highest)


def strong_wolfe(probe: Callable[[float], Point], start: Point, t: float, reach: float, retries: int) -> Point:
    """Tries `t`, and then up to `retries` other lengths. `reach` is the direction's largest element."""

    def descends(p: Point) -> bool:  # a NaN does not
        return p.loss <= start.loss + DECREASE * p.t * start.slope

    def is_flat(p: Point) -> bool:
        return abs(p.slope) <= -CURVATURE * start.slope

    # Go further until the last two points enclose a minimum.
    last, point, tries = start, probe(t), 0
    while tries < retries and descends(point) and not (tries > 1 and point.loss >= last.loss):
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        t = _cubic_minimum(last, point, point.t + 0.01 * (point.t - last.t), 10 * point.t)
        last, point, tries = point, probe(t), tries + 1
    if tries >= retries:
        last = start
    best, other = (point, last) if point.loss < last.loss else (last, point)

    # Then narrow that interval. One guess close to an end is allowed, but a second in a row is moved inwards.
    crowded = False
    for _ in range(tries, retries):
        left, right = sorted((best.t, other.t))
        if (right - left) * reach < NARROWEST:
            break
        t, margin = _cubic_minimum(best, other, left, right), 0.1 * (right - left)
        near_end = min(t - left, right - t) < margin
        if near_end and (crowded or not left < t < right):
            t, near_end = min(max(t, left + margin), right - margin), False
        crowded, point = near_end, probe(t)
        if not descends(point) or point.loss >= best.loss:
            best, other = (point, best) if point.loss < best.loss else (best, point)
        elif is_flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.t - best.t) >= 0 else other
    return best
