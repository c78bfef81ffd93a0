"""A pytest plugin that reports the CPU time of each library's tests, less the time spent in imports.

A test's name starts with that of its library, as requirements.txt has it.
"""

import collections
import importlib._bootstrap as bootstrap
import time
from pathlib import Path

import pytest

_LINES = Path(__file__).with_name("requirements.txt").read_text().splitlines()
PACKAGES = [line.partition("==")[0] for line in _LINES if "==" in line]

seconds = collections.Counter()


def library_of(test):
    return max((name for name in PACKAGES if f"{test}_".startswith(f"test_{name.replace('-', '_')}_")), key=len)


class ImportClock:
    """Takes the place of the function through which Python loads every module."""

    def __init__(self):
        self.load, self.depth, self.seconds = bootstrap._find_and_load, 0, 0.0

    def __call__(self, *arguments, **options):
        began = time.process_time()
        self.depth += 1
        try:
            return self.load(*arguments, **options)
        finally:
            self.depth -= 1
            if not self.depth:
                self.seconds += time.process_time() - began


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    bootstrap._find_and_load = imports = ImportClock()
    began = time.process_time()
    try:
        return (yield)
    finally:
        seconds[library_of(item.originalname)] += time.process_time() - began - imports.seconds
        bootstrap._find_and_load = imports.load


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("CPU seconds, without imports")
    for library, total in sorted(seconds.items()):
        terminalreporter.line(f"{library:30} {total:7.3f}")
