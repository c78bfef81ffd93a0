"""timeit, with a warm-up, a fixed number of threads, and many samples."""

from __future__ import annotations

import contextlib
import sys
import textwrap
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any

from ... import _C
from ._measurement import Measurement, TaskSpec

timer = time.perf_counter
_Callback = Callable[[int, float], Any] | None


@contextlib.contextmanager
def set_torch_threads(n: int) -> Iterator[None]:
    """Ops use `n` threads within the block."""
    before = _C.get_num_threads()
    _C.set_num_threads(n)
    try:
        yield
    finally:
        _C.set_num_threads(before)


class Timer:
    """Times the Python statement `stmt`, after `setup`, on `num_threads` threads. It can use `globals`, and `torch`."""

    def __init__(
        self,
        stmt: str = "pass",
        setup: str = "pass",
        global_setup: str = "",
        timer: Callable[[], float] = timer,
        globals: dict[str, Any] | None = None,
        label: str | None = None,
        sub_label: str | None = None,
        description: str | None = None,
        env: str | None = None,
        num_threads: int = 1,
        language: str = "python",
    ) -> None:
        if not isinstance(stmt, str):
            raise ValueError(f"Timer: stmt must be a string, not {type(stmt).__name__}")
        if language not in ("py", "python") or global_setup:
            raise ValueError("Timer: only Python can be timed, and global_setup is for C++")
        stmt, setup = textwrap.dedent(stmt).strip(), textwrap.dedent(setup).strip()
        self._timer = timeit.Timer(stmt, setup, timer, {"torch": sys.modules["rushlight"], **(globals or {})})
        self._task_spec = TaskSpec(stmt, setup, "", label, sub_label, description, env, num_threads)

    def _time(self, number: int) -> float:
        return max(self._timer.timeit(number), 1e-9)

    def timeit(self, number: int = 1000000) -> Measurement:
        """One sample of `number` runs."""
        with set_torch_threads(self._task_spec.num_threads):
            self._time(max(number // 100, 2))
            return Measurement(number, [self._time(number)], self._task_spec)

    def _sample(self, least_time: float, is_enough: Callable[[Measurement], bool], callback: _Callback) -> Measurement:
        """In blocks of so many runs that reading the clock costs next to nothing."""
        with set_torch_threads(self._task_spec.num_threads):
            self._time(1)
            block_time, number = min(1e4 * min(self._time(0) for _ in range(5)), least_time), 1
            while self._time(number) < block_time and number < 10**9:
                number *= 10
            result, total = Measurement(number, [], self._task_spec), 0.0
            while not result.raw_times or total < least_time or not is_enough(result):
                result.raw_times.append(self._time(number))
                total += result.raw_times[-1]
                if callback:
                    callback(number, result.raw_times[-1])
        return result

    def blocked_autorange(self, callback: _Callback = None, min_run_time: float = 0.2) -> Measurement:
        """Samples for `min_run_time` seconds. `callback` gets the runs and the seconds of each sample."""
        return self._sample(min_run_time, lambda result: True, callback)

    def adaptive_autorange(
        self,
        threshold: float = 0.1,
        *,
        min_run_time: float = 0.01,
        max_run_time: float = 10.0,
        callback: _Callback = None,
    ) -> Measurement:
        """Samples until the quartiles are within `threshold` of the median apart, or `max_run_time` has passed."""

        def is_enough(result: Measurement) -> bool:
            is_steady = len(result.raw_times) > 3 and result.meets_confidence(threshold)
            return is_steady or sum(result.raw_times) > max_run_time

        return self._sample(min_run_time, is_enough, callback)
