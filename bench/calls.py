"""The fixed cost of a call: the tensors are so small that their arithmetic is free."""

import torch
from parts import Workload, floats, initialized
from stopwatch import Program


def no_grad() -> Program:
    def enter_and_leave() -> None:
        with torch.no_grad():
            return

    return enter_and_leave


def add() -> Program:
    left, right = floats("left", 8), floats("right", 8)
    return lambda: left + right


def mul_recorded() -> Program:
    leaf, factor = floats("leaf", 8).requires_grad_(), floats("factor", 8)
    return lambda: leaf * factor


def index() -> Program:
    grid = floats("grid", 8, 8)
    return lambda: grid[1:, 2]


def linear_module() -> Program:
    module, rows = initialized(torch.nn.Linear(8, 8)), floats("rows", 4, 8)
    return lambda: module(rows)


def chain_backward() -> Program:
    """A hundred recorded ops and the way back through them."""
    leaf = floats("leaf", 8).requires_grad_()

    def there_and_back() -> None:
        link = leaf
        for _ in range(50):
            link = torch.tanh(link * 0.9)
        link.sum().backward()

    return there_and_back


WORKLOADS: list[Workload] = [no_grad, add, mul_recorded, index, linear_module, chain_backward]
