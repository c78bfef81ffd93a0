"""Timing statements, and laying out the times in tables."""

from ._compare import Compare
from ._measurement import Measurement, TaskSpec, select_unit, trim_sigfig
from ._timer import Timer, set_torch_threads, timer

__all__ = ["Compare", "Measurement", "TaskSpec", "Timer", "select_unit", "set_torch_threads", "timer", "trim_sigfig"]
