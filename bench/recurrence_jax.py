"""The twin of recurrence.py in JAX."""

import inputs
import jax
import jax.numpy as jnp
from jax import Array, lax
from steps_jax import evaluation
from stopwatch import Program


def recurrence() -> Program:
    def energy(weight: Array, drive: Array) -> Array:
        def advance(state: Array, push: Array) -> tuple[Array, Array]:
            state = jnp.tanh(state @ weight + push)
            return state, state

        return jnp.mean(lax.scan(advance, jnp.zeros(16), drive)[1] ** 2)

    def slope(weight: Array, drive: Array) -> Array:
        return jnp.abs(jax.grad(energy)(weight, drive)).sum()

    return evaluation(slope, inputs.floats("weight", 16, 16) / 4, inputs.floats("drive", 1000, 16))


WORKLOADS = [recurrence]
