"""Solve Burgers' equation with a physics-informed network, and compare it with the exact solution.

    u_t + u u_x = nu u_xx    for x in [-1, 1] and t in [0, 1], with u(x, 0) = -sin(pi x) and u = 0 at both ends

This is an ordinary PyTorch script: run it with `python -m rushlight examples/pinn.py`. The plot needs matplotlib.
"""

from __future__ import annotations

import argparse
import math
import time
from typing import Any

import numpy as np
import torch
from torch import nn

NU = 0.01 / math.pi
POINTS, WIDTH = 2048, 32


class Solution(nn.Module):
    """Meets the initial and boundary conditions by construction, so the equation is the only loss."""

    def __init__(self) -> None:
        super().__init__()
        hidden = [layer for _ in range(3) for layer in (nn.Linear(WIDTH, WIDTH), nn.Tanh())]
        self.net = nn.Sequential(nn.Linear(2, WIDTH), nn.Tanh(), *hidden, nn.Linear(WIDTH, 1))

    def forward(self, x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        return t * (1 - x * x) * self.net(torch.cat([4 * x, 2 * t - 1], 1)) - torch.sin(math.pi * x)


def residual(model: Solution, x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
    u = model(x.requires_grad_(), t.requires_grad_())
    u_x, u_t = torch.autograd.grad(u.sum(), (x, t), create_graph=True)
    (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
    return u_t + u * u_x - NU * u_xx


def train(model: Solution, steps: int) -> None:
    optimizer = torch.optim.Adam(model.parameters())
    began = time.perf_counter()
    for step in range(1, steps + 1):
        optimizer.param_groups[0]["lr"] = 5e-3 * 0.02 ** (step / steps)
        x = 2 * torch.rand(POINTS, 1) - 1
        x[: POINTS // 4] *= 0.1  # a shock forms at x = 0, and needs more points
        loss = residual(model, x, torch.rand(POINTS, 1)).pow(2).mean()
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step * 10 // steps > (step - 1) * 10 // steps:
            print(f"step {step}/{steps}  loss {loss.item():.2e}  {time.perf_counter() - began:.1f} s", flush=True)


def cole_hopf(x: Any, t: Any) -> Any:
    """The exact solution: a ratio of two integrals against the heat kernel, by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite.hermgauss(100)
    y = math.pi * (x[..., None] - np.sqrt(4 * NU * t)[..., None] * nodes)
    density = weights * np.exp(-np.cos(y) / (2 * math.pi * NU))
    return -(np.sin(y) * density).sum(-1) / density.sum(-1)


def plot(x: Any, t: Any, found: Any, exact: Any, path: str) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        print("install matplotlib to get the plot")
        return
    figure = Figure(figsize=(12, 3), layout="constrained")
    for axes, row in zip(figure.subplots(1, 4, sharey=True), (10, 25, 50, 100), strict=True):
        axes.plot(x[row], exact[row], label="Cole-Hopf", linewidth=3, alpha=0.5)
        axes.plot(x[row], found[row], "--", label="network")
        axes.set(title=f"t = {t[row, 0]:.2f}", xlabel="x")
    figure.axes[0].set_ylabel("u")
    figure.axes[0].legend()
    figure.savefig(path)
    print(f"saved {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Solve Burgers' equation with a physics-informed network.")
    parser.add_argument("--steps", type=int, default=8000, metavar="N", help="training steps (default: %(default)s)")
    parser.add_argument("--plot", default="pinn.png", metavar="FILE", help="default: %(default)s")
    options = parser.parse_args()

    torch.manual_seed(0)
    model = Solution()
    train(model, options.steps)

    x, t = np.meshgrid(np.linspace(-1, 1, 256), np.linspace(0, 1, 101))
    with torch.no_grad():
        found = model(*(torch.tensor(v, dtype=torch.float32).view(-1, 1) for v in (x, t))).view(x.shape).numpy()
    exact = cole_hopf(x, t)
    print(
        f"relative L2 error against the Cole-Hopf solution: {np.linalg.norm(found - exact) / np.linalg.norm(exact):.2e}"
    )
    plot(x, t, found, exact, options.plot)


if __name__ == "__main__":
    main()
