"""The twins of loops.py in JAX, each one jitted function."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from inputs import Array as Data, floats
from jax import Array
from jax.nn import logsumexp
from stopwatch import Program


def differentiated(formula: Callable[..., Array], *data: Data) -> Program:
    arguments = [jnp.array(each) for each in data]

    @jax.jit
    def both(*inputs: Array) -> Array:
        value, gradient = jax.value_and_grad(formula)(*inputs)
        return value + jnp.abs(gradient).sum()

    return lambda: both(*arguments).block_until_ready()


def n_body() -> Program:
    def energy(points: Array) -> Array:
        return jax.lax.rsqrt(((points[:, None] - points[None]) ** 2).sum(2) + 0.1).mean()

    return differentiated(energy, floats("points", 1024, 3))


def sinkhorn() -> Program:
    def distance(sources: Array, sinks: Array) -> Array:
        cost = ((sources[:, None] - sinks[None]) ** 2).sum(2)
        g = jnp.zeros(len(sinks))
        for _ in range(8):
            f = -logsumexp(g[None] - cost, 1)
            g = -logsumexp(f[:, None] - cost, 0)
        return f.mean() + g.mean()

    return differentiated(distance, floats("sources", 512, 2), floats("sinks", 512, 2))


def mixture() -> Program:
    def surprise(components: Array, samples: Array) -> Array:
        mean, log_scale = components
        z = (samples[:, None] - mean) * jnp.exp(-log_scale)
        return -logsumexp((-0.5 * z * z - log_scale).sum(2), 1).mean()

    return differentiated(surprise, floats("components", 2, 16, 8) / 2, floats("samples", 8192, 8))


def llama_glue() -> Program:
    def glue(stream: Array, gain: Array, angle: Array) -> Array:
        normed = stream * jax.lax.rsqrt((stream**2).mean(-1, keepdims=True) + 1e-5) * gain
        swapped = jnp.concatenate([-normed[..., 128:], normed[..., :128]], -1)
        turned = normed * jnp.cos(angle) + swapped * jnp.sin(angle)
        return ((stream + turned * jax.nn.sigmoid(turned) * normed) ** 2).mean()

    return differentiated(glue, floats("stream", 8, 512, 256), floats("gain", 256), floats("angle", 512, 256))


def wave() -> Program:
    def misfit(speed: Array, u: Array) -> Array:
        c, before = 0.2 * jax.nn.sigmoid(speed), u
        for _ in range(16):
            p = jnp.pad(u, 1)
            laplacian = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u
            u, before = 2 * u - before + c * laplacian, u
        return (u**2).mean()

    return differentiated(misfit, floats("speed", 256, 256), floats("u", 256, 256))


def monte_carlo() -> Program:
    def price(model: Array, noise: Array) -> Array:
        pull, level, shake = 0.5 * jax.nn.sigmoid(model)
        log_price, variance = jnp.zeros(noise.shape[2]), level
        for a, b in noise:
            root = jnp.sqrt(jnp.abs(variance) + 1e-4)
            log_price = log_price - variance / 48 + root * a * 0.2
            variance = variance + pull * (level - variance) / 24 + shake * root * b * 0.02
        return jax.nn.relu(jnp.exp(log_price) - 1).mean()

    return differentiated(price, floats("model", 3), floats("noise", 24, 2, 32768))


WORKLOADS = [n_body, sinkhorn, mixture, llama_glue, wave, monte_carlo]
