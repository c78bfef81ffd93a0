"""The twins of steps.py in JAX, each one jitted function.

Parameters carry the names that PyTorch's modules give them, and so start from the same values.
"""

from collections.abc import Callable
from itertools import pairwise

import inputs
import jax
import jax.numpy as jnp
from jax import Array, lax
from stopwatch import Program

Layer = dict[str, Array]  # weight and bias
Model = dict[str, Layer]


def model_of(shapes: dict[str, tuple[int, ...]]) -> Model:
    """A layer for each name, given the shape of its weight."""
    return {
        name: {"weight": jnp.array(inputs.parameter(f"{name}.weight", *shape)), "bias": jnp.zeros(shape[0])}
        for name, shape in shapes.items()
    }


def perceptron(*widths: int) -> Model:
    return model_of({str(2 * depth): (after, before) for depth, (before, after) in enumerate(pairwise(widths))})


def linear(layer: Layer, rows: Array) -> Array:
    return jnp.inner(rows, layer["weight"]) + layer["bias"]


def perceive(model: Model, activation: Callable[[Array], Array], rows: Array) -> Array:
    for depth in range(len(model)):
        rows = linear(model[str(2 * depth)], activation(rows) if depth else rows)
    return rows


def standardized(layer: Layer, values: Array, axis: int | tuple[int, ...]) -> Array:
    return jax.nn.standardize(values, axis, epsilon=1e-5) * layer["weight"] + layer["bias"]


def surprise(logits: Array, classes: Array) -> Array:
    chosen = jnp.take_along_axis(logits, classes[..., None], axis=-1)[..., 0]
    return jnp.mean(jax.nn.logsumexp(logits, axis=-1) - chosen)


def evaluation(function: Callable[..., Array], *arguments: object) -> Program:
    """Data goes in as arguments: captured, it would be folded into constants."""
    compiled, on_device = jax.jit(function), jax.device_put(arguments)
    return lambda: compiled(*on_device).block_until_ready()


def training(model: Model, objective: Callable[..., Array], *data: inputs.Array) -> Program:
    """Adam with PyTorch's defaults, updating its buffers in place."""

    def update(count: Array, model: Model, means: Model, squares: Model, batch: tuple[Array, ...]) -> tuple[Array, ...]:
        loss, slopes = jax.value_and_grad(objective)(model, *batch)
        means = jax.tree.map(lambda mean, slope: mean + (slope - mean) * 0.1, means, slopes)
        squares = jax.tree.map(lambda square, slope: square + (slope**2 - square) * 0.001, squares, slopes)
        stride, unbias = 0.001 / (1 - 0.9**count), lax.rsqrt(1 - 0.999**count)

        def moved(weight: Array, mean: Array, square: Array) -> Array:
            return weight - stride * mean / (unbias * jnp.sqrt(square) + 1e-8)

        return loss, count + 1, jax.tree.map(moved, model, means, squares), means, squares

    compiled, batch = jax.jit(update, donate_argnums=(0, 1, 2, 3)), jax.device_put(data)
    carried = [jnp.ones(()), model, jax.tree.map(jnp.zeros_like, model), jax.tree.map(jnp.zeros_like, model)]

    def train() -> Array:
        loss, *carried[:] = compiled(*carried, batch)
        return loss.block_until_ready()

    return train


def policy_mlp() -> Program:
    def error(policy: Model, states: Array, actions: Array) -> Array:
        return jnp.mean(jnp.square(perceive(policy, jnp.tanh, states) - actions))

    return training(perceptron(17, 64, 64, 6), error, inputs.floats("states", 64, 17), inputs.floats("actions", 64, 6))


def neural_ode() -> Program:
    def miss(velocity: Model, points: Array, goals: Array) -> Array:
        dt = 0.1
        for _ in range(10):
            slopes = [perceive(velocity, jnp.tanh, points)]
            for reach in (dt / 2, dt / 2, dt):
                slopes.append(perceive(velocity, jnp.tanh, points + reach * slopes[-1]))
            points += dt / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
        return jnp.mean(jnp.square(points - goals))

    return training(perceptron(2, 50, 2), miss, inputs.floats("origins", 20, 2), inputs.floats("goals", 20, 2))


def pinn() -> Program:
    def residual(solution: Model, place: Array, time: Array) -> Array:
        def total_speed(place: Array, time: Array) -> tuple[Array, Array]:
            speed = perceive(solution, jnp.tanh, jnp.hstack((place, time)))
            return speed.sum(), speed

        def total_slope(place: Array) -> tuple[Array, tuple[Array, Array]]:
            (slope, rate), speed = jax.grad(total_speed, argnums=(0, 1), has_aux=True)(place, time)
            return slope.sum(), (rate, speed * slope)

        curvature, (rate, transport) = jax.grad(total_slope, has_aux=True)(place)
        return jnp.mean(jnp.square(rate + transport - 0.01 * curvature))

    points = (inputs.floats(name, 2048, 1) for name in ("place", "time"))
    return training(perceptron(2, 32, 32, 32, 32, 1), residual, *points)


def hessian() -> Program:
    def valley(p: Array) -> Array:
        return jnp.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)

    return evaluation(lambda point: abs(jax.hessian(valley)(point)).sum(), inputs.floats("point", 64) / 2)


def classification_loss(classifier: Model, examples: Array, classes: Array) -> Array:
    return surprise(perceive(classifier, jax.nn.relu, examples), classes)


def per_sample_grads() -> Program:
    def mean_norm(classifier: Model, examples: Array, classes: Array) -> Array:
        def norm(example: Array, answer: Array) -> Array:
            gradients = jax.grad(classification_loss)(classifier, example, answer)
            return jnp.sqrt(sum(jnp.sum(gradient**2) for gradient in jax.tree.leaves(gradients)))

        return jax.vmap(norm)(examples, classes).mean()

    batch = inputs.floats("examples", 128, 32), inputs.integers("classes", 10, 128)
    return evaluation(mean_norm, perceptron(32, 64, 10), *batch)


def digits_mlp() -> Program:
    batch = inputs.floats("images", 128, 784), inputs.integers("classes", 10, 128)
    return training(perceptron(784, 256, 256, 10), classification_loss, *batch)


def cnn() -> Program:
    def stage(convolution: Layer, norm: Layer, maps: Array) -> Array:
        layout = ("NHWC", "OIHW", "NHWC")  # XLA's CPU convolutions want the channels last
        maps = lax.conv_general_dilated(maps, convolution["weight"], (1, 1), "SAME", dimension_numbers=layout)
        maps = jax.nn.relu(standardized(norm, maps + convolution["bias"], (0, 1, 2)))
        half = maps.shape[1] // 2
        return jnp.max(maps.reshape(64, half, 2, half, 2, -1), axis=(2, 4))

    def objective(model: Model, images: Array, classes: Array) -> Array:
        maps = stage(model["4"], model["5"], stage(model["0"], model["1"], jnp.moveaxis(images, 1, 3)))
        return surprise(linear(model["9"], jnp.moveaxis(maps, 3, 1).reshape(64, 3136)), classes)

    model = model_of({"0": (32, 1, 3, 3), "1": (32,), "4": (64, 32, 3, 3), "5": (64,), "9": (10, 3136)})
    return training(model, objective, inputs.floats("images", 64, 1, 28, 28), inputs.integers("classes", 10, 64))


def gpt() -> Program:
    layer_shapes: dict[str, tuple[int, ...]] = {
        "attention_norm": (128,),
        "project": (384, 128),
        "merge": (128, 128),
        "feed.0": (128,),
        "feed.1": (512, 128),
        "feed.3": (128, 512),
    }

    def objective(model: Model, tokens: Array, following: Array) -> Array:
        stream = model["0"]["weight"][tokens]
        for depth in "1234":
            attention_norm, project, merge, feed_norm, widen, narrow = (model[f"{depth}.{p}"] for p in layer_shapes)
            projected = linear(project, standardized(attention_norm, stream, -1)).reshape(12, 64, 3, 4, 32)
            heads = jax.nn.dot_product_attention(*jnp.unstack(projected, axis=2), is_causal=True)
            stream += linear(merge, heads.reshape(12, 64, 128))
            hidden = linear(widen, standardized(feed_norm, stream, -1))
            stream += linear(narrow, jax.nn.gelu(hidden, approximate=False))
        return surprise(linear(model["6"], standardized(model["5"], stream, -1)).reshape(768, 65), following)

    layers = {f"{depth}.{part}": shape for depth in "1234" for part, shape in layer_shapes.items()}
    model = model_of({"0": (65, 128), **layers, "5": (128,), "6": (65, 128)})
    del model["0"]["bias"]
    return training(model, objective, inputs.integers("tokens", 65, 12, 64), inputs.integers("following", 65, 768))


WORKLOADS = [policy_mlp, neural_ode, pinn, hessian, per_sample_grads, digits_mlp, cnn, gpt]
