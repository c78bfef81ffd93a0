"""A long recurrence on a small state, written with scan. Its twin is in recurrence_jax.py."""

import torch
from parts import Workload, floats
from stopwatch import Program
from torch import Tensor
from torch._higher_order_ops import scan


def recurrence() -> Program:
    """The gradient through 1,000 steps of a tanh cell with a state of 16 floats."""
    weight, drive = (floats("weight", 16, 16) / 4).requires_grad_(), floats("drive", 1000, 16)

    def advance(state: Tensor, push: Tensor) -> tuple[Tensor, Tensor]:
        state = torch.tanh(state @ weight + push)
        return state, state.clone()  # PyTorch's scan refuses an output that is the carry

    def slope() -> Tensor:
        states = scan(advance, torch.zeros(16), drive)[1]
        return torch.autograd.grad((states**2).mean(), weight)[0].abs().sum()

    return slope


WORKLOADS: list[Workload] = [recurrence]
