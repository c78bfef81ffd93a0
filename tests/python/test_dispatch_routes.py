"""Every expression of a table gives the same under a mode, on wrappers, on fakes and as a traced graph."""

from pathlib import Path

import calls
import pytest
import routes

import rushlight as torch

LINES = [line for line in (Path(__file__).parent / "data" / "layers.txt").read_text().splitlines() if line[0] != "#"]


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("route", routes.ROUTES, ids=lambda route: route.__name__)
def test_a_route_gives_the_values_and_gradients_of_eager_code(route, line):
    tensors = {name: t for name, t in calls.inputs(torch).items() if name in compile(line, "", "eval").co_names}

    def function(*values):
        return calls.evaluate(torch, line, dict(zip(tensors, values, strict=True)))

    if route in (routes.under_a_mode, routes.on_fakes):  # without autograd, compositions are shown whole
        routes.check(route, function, list(tensors.values()))
    routes.check(route, routes.with_gradients(function), list(tensors.values()))
