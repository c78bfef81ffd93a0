"""Formulas written out from small ops, with their gradients: work for a compiler. They have twins in loops_jax.py."""

import torch
import torch.nn.functional as F
from parts import Workload, differentiated, floats
from stopwatch import Program
from torch import Tensor


def n_body() -> Program:
    """The softened potential of 1,024 points."""

    def energy(points: Tensor) -> Tensor:
        squares = (points[:, None] - points[None]).pow(2).sum(2)
        return (squares + 0.1).rsqrt().mean()

    return differentiated(energy, floats("points", 1024, 3))


def sinkhorn() -> Program:
    """Eight rounds of entropic transport between two clouds, in the log domain."""

    def distance(sources: Tensor, sinks: Tensor) -> Tensor:
        cost = (sources[:, None] - sinks[None]).pow(2).sum(2)
        g = torch.zeros(len(sinks))
        for _ in range(8):
            f = -(g[None] - cost).logsumexp(1)
            g = -(f[:, None] - cost).logsumexp(0)
        return f.mean() + g.mean()

    return differentiated(distance, floats("sources", 512, 2), floats("sinks", 512, 2))


def mixture() -> Program:
    """The likelihood of 8,192 samples under 16 diagonal Gaussians."""

    def surprise(components: Tensor, samples: Tensor) -> Tensor:
        mean, log_scale = components
        z = (samples[:, None] - mean) * (-log_scale).exp()
        return -(-0.5 * z * z - log_scale).sum(2).logsumexp(1).mean()

    return differentiated(surprise, floats("components", 2, 16, 8) / 2, floats("samples", 8192, 8))


def llama_glue() -> Program:
    """What a transformer block does between its matrix products."""

    def glue(stream: Tensor, gain: Tensor, angle: Tensor) -> Tensor:
        normed = stream * (stream.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt() * gain
        turned = normed * angle.cos() + torch.cat([-normed[..., 128:], normed[..., :128]], -1) * angle.sin()
        return (stream + turned * turned.sigmoid() * normed).pow(2).mean()

    return differentiated(glue, floats("stream", 8, 512, 256), floats("gain", 256), floats("angle", 512, 256))


def wave() -> Program:
    """Sixteen steps of the wave equation, differentiated in its speed."""

    def misfit(speed: Tensor, u: Tensor) -> Tensor:
        c, before = 0.2 * speed.sigmoid(), u
        for _ in range(16):
            p = F.pad(u, (1, 1, 1, 1))
            laplacian = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u
            u, before = 2 * u - before + c * laplacian, u
        return u.pow(2).mean()

    return differentiated(misfit, floats("speed", 256, 256), floats("u", 256, 256))


def monte_carlo() -> Program:
    """An option's price under stochastic volatility, on 32,768 paths of 24 steps."""

    def price(model: Tensor, noise: Tensor) -> Tensor:
        pull, level, shake = (0.5 * model.sigmoid()).unbind()
        log_price, variance = torch.zeros(noise.shape[2]), level
        for a, b in noise:
            root = (variance.abs() + 1e-4).sqrt()
            log_price = log_price - variance / 48 + root * a * 0.2
            variance = variance + pull * (level - variance) / 24 + shake * root * b * 0.02
        return (log_price.exp() - 1).relu().mean()

    return differentiated(price, floats("model", 3), floats("noise", 24, 2, 32768))


WORKLOADS: list[Workload] = [n_body, sinkhorn, mixture, llama_glue, wave, monte_carlo]
