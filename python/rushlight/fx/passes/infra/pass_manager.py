"""Running several passes, in an order that meets constraints, until they change nothing."""

from __future__ import annotations

import functools
import graphlib
import itertools
from collections.abc import Callable
from typing import Any

from ...graph_module import GraphModule
from .pass_base import PassResult

__all__ = ["PassManager", "pass_result_wrapper", "this_before_that_pass_constraint"]

_Pass = Callable[[Any], Any]


def pass_result_wrapper(fn: _Pass) -> _Pass:
    """A pass from a function that changes a module in place, or returns another. It counts as always changing it."""

    @functools.wraps(fn, updated=())
    def wrapped(module: Any) -> PassResult:
        result = fn(module)
        return result if isinstance(result, PassResult) else PassResult(module if result is None else result, True)

    return wrapped


def this_before_that_pass_constraint(this: _Pass, that: _Pass) -> Callable[[_Pass, _Pass], bool]:
    """A constraint says whether one pass may come before another."""
    return lambda first, second: (first, second) != (that, this)


class PassManager:
    """Calling it runs the passes, up to `steps` times while any of them changes the module."""

    def __init__(
        self,
        passes: list[_Pass] | None = None,
        constraints: list[Callable[[_Pass, _Pass], bool]] | None = None,
        steps: int | None = None,
        run_checks_after_each_pass: bool = False,
        suppress_check_failures: bool = False,
    ) -> None:
        self.passes, self.constraints, self.steps = passes or [], constraints or [], steps or 1
        self.run_checks_after_each_pass = run_checks_after_each_pass
        self.suppress_check_failures = suppress_check_failures

    def add_pass(self, _pass: _Pass) -> None:
        """Appends a pass."""
        self.passes.append(_pass)

    def add_constraint(self, constraint: Callable[[_Pass, _Pass], bool]) -> None:
        """Adds a function of two passes that says whether the first may run before the second."""
        self.constraints.append(constraint)

    def add_checks(self, check: Callable[[Any], None]) -> None:
        """`check` gets the module, and raises if it is not as it should be."""
        self.check = check  # type: ignore[method-assign, assignment]

    def check(self, module: Any) -> None:
        """Override it, or replace it with add_checks."""

    def solve_constraints(self) -> None:
        """Sorts the passes. With more than one step a cycle is fine, since each then follows the others."""
        earlier: dict[int, list[int]] = {place: [] for place in range(len(self.passes))}
        for a, b in itertools.permutations(earlier, 2):
            if not all(allows(self.passes[a], self.passes[b]) for allows in self.constraints):
                earlier[a].append(b)
        try:
            self.passes = [self.passes[place] for place in graphlib.TopologicalSorter(earlier).static_order()]
        except graphlib.CycleError:
            if self.steps == 1:
                raise RuntimeError("PassManager: the constraints form a cycle") from None

    def _check(self, module: Any) -> None:
        try:
            self.check(module)
        except Exception:
            if not self.suppress_check_failures:
                raise

    def _run_once(self, module: Any) -> PassResult:
        modified = False
        for each in self.passes:
            result = each(module)
            if not hasattr(result, "graph_module"):
                raise TypeError(f"PassManager: {each!r} must return a PassResult; see pass_result_wrapper")
            module, modified = result.graph_module, modified or result.modified
            if isinstance(module, GraphModule):
                module.recompile()
            if self.run_checks_after_each_pass:
                self._check(module)
        return PassResult(module, modified)

    def __call__(self, module: Any) -> PassResult:
        self.solve_constraints()
        self._check(module)
        for step in range(self.steps):
            module, modified = self._run_once(module)
            if not modified:
                return PassResult(module, step > 0)
        return PassResult(module, True)
