"""What the workloads in PyTorch's API are built from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import inputs
import torch
from stopwatch import Program
from torch import nn


def floats(name: str, *shape: int) -> torch.Tensor:
    return torch.from_numpy(inputs.floats(name, *shape)).clone()  # a copy, so the library picks the alignment


def integers(name: str, limit: int, *shape: int) -> torch.Tensor:
    return torch.from_numpy(inputs.integers(name, limit, *shape)).clone()


def initialized(model: nn.Module) -> nn.Module:
    for name, parameter in model.named_parameters():
        parameter.detach().copy_(torch.from_numpy(inputs.parameter(name, *parameter.shape)))
    return model


def perceptron(activation: Callable[[], nn.Module], *widths: int) -> nn.Module:
    model = nn.Sequential(nn.Linear(*widths[:2]))
    for depth in range(2, len(widths)):
        model.append(activation()).append(nn.Linear(widths[depth - 1], widths[depth]))
    return initialized(model)


@dataclass
class Training:
    """A workload that minimizes `objective` over the model's parameters with Adam."""

    model: nn.Module
    objective: Program

    def program(self) -> Program:
        adam, objective = torch.optim.Adam(self.model.parameters()), self.objective

        def train() -> Any:
            adam.zero_grad()
            loss = objective()
            loss.backward()
            adam.step()
            return loss.detach()

        return train


Workload = Callable[[], Program | Training]


def differentiated(formula: Callable[..., torch.Tensor], *arguments: torch.Tensor) -> Program:
    """The value plus the size of its gradient in the first argument."""

    def both() -> torch.Tensor:
        gradient, value = torch.func.grad_and_value(formula)(*arguments)
        return value + gradient.abs().sum(dtype=value.dtype)

    return both
