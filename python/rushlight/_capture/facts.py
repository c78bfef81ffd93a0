"""What torch._check has established about the numbers that a model reads from its data, and what follows from that.

A number is a linear form over the sizes, items and other results that it was made from. A branch on data is followed
if these facts decide it. The Program still checks that branch on each run, so no result rests on this reasoning.
"""

from __future__ import annotations

import functools
import math
from fractions import Fraction
from typing import Any, NamedTuple

from .. import _C

Form = dict[Any, Fraction]  # each unknown's coefficient, with the constant under None

_LEAST_FLOAT = Fraction(math.ulp(0.0))


class Size(str):
    """An unknown that can't be negative."""


def combined(a: Form, b: Form, scale: Fraction | int = 1) -> Form:
    """a + scale * b."""
    return {key: total for key in a | b if (total := a.get(key, 0) + scale * b.get(key, 0))}  # type: ignore[misc]


def linear(how: str, a: Form, b: Form) -> Form | None:
    """The form of an operator's result, if it has one."""
    if how in ("add", "sub"):
        return combined(a, b, 1 if how == "add" else -1)
    if how == "neg":
        return combined({}, a, -1)
    for factor, other in ((a, b), (b, a)) if how == "mul" else ():
        if factor.keys() <= {None}:
            return combined({}, other, factor.get(None, 0))
    return a if how == "float" else None


class Comparison(NamedTuple):
    """Of a form with zero."""

    how: str  # "ge", "gt", "eq" or "ne"
    form: Form
    is_integer: bool


class Junction(NamedTuple):
    needs_all: bool
    parts: tuple[Claim, ...]


Claim = Comparison | Junction


def compared(how: str, a: Form, b: Form, is_integer: bool) -> Comparison:
    if how in ("lt", "le"):
        return Comparison("g" + how[1], combined(b, a, -1), is_integer)
    return Comparison(how, combined(a, b, -1), is_integer)


def negated(claim: Claim) -> Claim:
    if isinstance(claim, Junction):
        return Junction(not claim.needs_all, tuple(map(negated, claim.parts)))
    return compared({"ge": "lt", "gt": "le", "eq": "ne", "ne": "eq"}[claim.how], claim.form, {}, claim.is_integer)


def _both_signs(claim: Comparison, how: str) -> tuple[Comparison, Comparison]:
    return claim._replace(how=how), claim._replace(how=how, form=combined({}, claim.form, -1))


def _not_negative(claim: Comparison) -> Form:
    """The form that a "ge" or "gt" says is at least zero."""
    gap = 0 if claim.how == "ge" else 1 if claim.is_integer else _LEAST_FLOAT
    return combined(claim.form, {None: Fraction(gap)}, -1)


class Facts:
    def __init__(self) -> None:
        self.claims: list[Claim] = []
        self.not_negative: list[Form] = []

    def add(self, claim: Claim) -> None:
        self.claims.append(claim)
        if isinstance(claim, Junction):
            for part in claim.parts if claim.needs_all else ():
                self.add(part)
        elif claim.how == "eq":
            self.not_negative += map(_not_negative, _both_signs(claim, "ge"))
        elif claim.how == "ne":
            self.claims += _both_signs(claim, "ne")
        else:
            self.not_negative.append(_not_negative(claim))

    def note_result(self, how: str, a: Form, b: Form, result: Form) -> None:
        """What always holds of an operator on integers whose result is an unknown of its own."""
        divisor = b.get(None, 0) if b.keys() <= {None} else 0
        if how in ("floordiv", "mod") and divisor > 0:
            remainder = combined(a, result, -divisor) if how == "floordiv" else result
            self.not_negative += remainder, combined({None: Fraction(divisor - 1)}, remainder, -1)
        elif how == "max":
            self.not_negative += combined(result, a, -1), combined(result, b, -1)
        elif how == "min":
            self.not_negative += combined(a, result, -1), combined(b, result, -1)

    def imply(self, claim: Claim) -> bool:
        if claim in self.claims:
            return True
        if isinstance(claim, Junction):
            return (all if claim.needs_all else any)(map(self.imply, claim.parts))
        if claim.how == "eq":
            return all(map(self.imply, _both_signs(claim, "ge")))
        if claim.how == "ne":
            return any(map(self.imply, _both_signs(claim, "gt")))
        if claim.how == "gt" and claim._replace(how="ne") in self.claims:
            claim = claim._replace(how="ge")
        # An integer that is above -1 is at least 0.
        slack = 1 - _LEAST_FLOAT if claim.is_integer else Fraction(0)
        return self._is_not_negative(combined(_not_negative(claim), {None: slack}), 4)

    def _is_not_negative(self, form: Form, steps: int) -> bool:
        """Cancels one unknown at a time against a fact, for at most that many steps."""
        open_terms = [key for key, scale in form.items() if key is not None and not (type(key) is Size and scale > 0)]
        if not open_terms and form.get(None, 0) >= 0:
            return True
        return steps > 0 and any(
            self._is_not_negative(combined(form, fact, -form[key] / fact[key]), steps - 1)
            for key in open_terms[:1] or form.keys() - {None}
            for fact in self.not_negative
            if fact.get(key, 0) * form[key] > 0
        )


@functools.lru_cache(8)
def _facts_of(capture: int) -> Facts:
    return Facts()


def current() -> Facts:
    """Those of the export that is under way."""
    return _facts_of(_C._capture_number())
