"""How a program is timed, whichever library it runs on."""

import math
import resource
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

Program = Callable[[], Any]
Reading = dict[str, Any]  # seconds, warmup_seconds, peak_mb, value and PyTorch's threads; or only error

WARMUP_CALLS = 5
SAMPLES = 7


def seconds_per_call(program: Program, budget: float) -> float:
    """The median of several batches of calls, which take about `budget` seconds together."""
    timer = timeit.Timer(program, setup="import gc; gc.enable()")  # real programs pay for collection
    calls = 1
    while (elapsed := timer.timeit(calls)) < budget / 50:
        calls *= 4
    calls = math.ceil(calls * budget / SAMPLES / elapsed)
    return statistics.median(timer.repeat(SAMPLES, calls)) / calls


def take_reading(program: Program, budget: float, settle: float = 0) -> Reading:
    """`value` digests the last warm-up call's result, which in training depends on the updates before it.

    The program then runs untimed for `settle` seconds.
    """
    began = time.perf_counter()
    for _ in range(WARMUP_CALLS):
        result = program()
    warmup = time.perf_counter() - began
    value = None if result is None else abs(result).sum().item()
    del result
    while time.perf_counter() - began < warmup + settle:
        program()
    seconds = seconds_per_call(program, budget)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"seconds": seconds, "warmup_seconds": warmup, "peak_mb": peak, "value": value}
