"""Whether a loop's function does the same on every turn, so that one plan can take its place.

This is a replay's proof, for two turns: the first shows which state the function can reach, and the second that it
leaves all of that as it found it. The turn after starts from the same state, and so does the same again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._C import Tensor
from ._lines import Reading, Runs
from ._reach import Reach

MOST_FAILED_PROOFS = 2  # the first turns may be filling caches


class Judge:
    def __init__(self) -> None:
        self._reach: Reach | None = None
        self._failed_proofs = 0

    def __call__(
        self, function: Callable[..., Any], arguments: tuple[tuple[Any, ...]], runs: Runs, names: set[Any]
    ) -> tuple[bool, bool] | bool | None:
        """After a turn: None if it takes another, False for no, or else the two flags of a rush_witness."""
        is_plain = all(t is None or (type(t) is Tensor and not vars(t)) for t in arguments[0])
        if reach := self._reach:
            if is_plain and None not in names and not reach.guards.find_change(None):
                if reach.reading.covers(runs, names):
                    return bool(reach.reading.catchers), reach.sees_arrays
            self._failed_proofs += 1
            if self._failed_proofs >= MOST_FAILED_PROOFS:
                return False
        try:
            self._reach = Reach(Reading(runs, names), [function], allows_histories=True)
        except Exception:  # an obstacle, or an object that can't be inspected
            return False
        return None
