"""A compiled function deals with an op's error as eager code does, however many calls have gone well."""

import contextlib
import warnings
from contextlib import suppress as ignoring

import pytest

import rushlight as torch
from rushlight.linalg import LinAlgError as Singular

GOOD, BAD = torch.eye(2), -torch.eye(2)
FAILURES = (KeyError, RuntimeError)
factor = torch.linalg.cholesky


class Forgiving:
    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        return kind is not None


def by_alias(a):
    try:
        return factor(a)
    except Singular:
        return a + 1


def by_tuple(a):
    try:
        return factor(a)
    except FAILURES:
        return a + 1


def by_local(a, failures=FAILURES):
    try:
        return factor(a)
    except failures:
        return a + 1


def on_several_lines(a):
    try:
        return factor(a)
    except (
        KeyError,
        torch.linalg.LinAlgError,
    ):
        return a + 1


def bare(a):
    try:
        return factor(a)
    except:  # noqa: E722
        return a + 1


def by_manager(a):
    with Forgiving():
        return factor(a)
    return a + 1


def by_suppress(a):
    with ignoring(RuntimeError):
        return factor(a)
    return a + 1


BY_FINALLY = """
def by_finally(a):
    result = a + 1
    try:
        result = factor(a)
    finally:
        return result
"""
with warnings.catch_warnings():  # Python 3.14 warns of this as it compiles it
    warnings.simplefilter("ignore", SyntaxWarning)
    exec(BY_FINALLY)


@pytest.mark.parametrize(
    "function", [by_alias, by_tuple, by_local, on_several_lines, bare, by_manager, by_suppress, globals()["by_finally"]]
)
def test_an_error_is_caught(function):
    compiled = torch.compile(function)
    for _ in range(8):
        assert torch.equal(compiled(GOOD), GOOD)
    assert torch.equal(compiled(BAD), BAD + 1)


@contextlib.contextmanager
def shifted(weight):
    weight.add_(1)
    try:
        yield
    finally:
        weight.sub_(1)


def restores_in_finally(a, weight):
    weight.add_(1)
    try:
        return factor(a * weight)
    finally:
        weight.data.sub_(1)


def restores_in_manager(a, weight):
    with shifted(weight):
        return factor(a * weight)


def restores_if_unfinished(a, weight):
    is_done = False
    weight.add_(1)
    try:
        result = factor(a * weight)
        weight.sub_(1)
        is_done = True
    finally:
        if not is_done:
            weight.sub_(1)
    return result


@pytest.mark.parametrize("function", [restores_in_finally, restores_in_manager, restores_if_unfinished])
def test_a_cleanup_follows_an_error(function):
    compiled, weight = torch.compile(function), torch.ones(())
    for _ in range(8):
        compiled(GOOD, weight)
    with pytest.raises(Singular):
        compiled(BAD, weight)
    assert weight == 1


def test_handlers_that_an_error_would_only_pass_through_allow_a_replay():
    state = {"depth": 0}

    def function(a):
        state["depth"] += 1
        try:
            with torch.no_grad(), contextlib.ExitStack():
                return factor(a)
        except (KeyError, NotImplementedError):
            return a
        finally:
            state["depth"] -= 1

    compiled = torch.compile(function)
    for _ in range(8):
        compiled(GOOD)
    with pytest.raises(Singular):
        compiled(BAD)
    assert compiled._runner.replays and state == {"depth": 0}
