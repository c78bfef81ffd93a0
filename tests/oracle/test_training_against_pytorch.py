"""Optimizers and schedulers, step by step beside PyTorch's."""

import numpy as np
import pytest

import rushlight

torch = pytest.importorskip("torch")


def assert_same(program, rtol=1e-10):
    np.testing.assert_allclose(program(rushlight), program(torch), rtol=rtol, atol=1e-13)


@pytest.mark.parametrize(
    "name, options",
    [
        ("RMSprop", {}),
        ("RMSprop", dict(momentum=0.5, centered=True, weight_decay=0.1, alpha=0.8)),
        ("Adagrad", dict(lr_decay=0.1, initial_accumulator_value=0.3, weight_decay=0.1)),
        ("Adadelta", dict(rho=0.7, weight_decay=0.1, maximize=True)),
        ("Adamax", dict(weight_decay=0.1, betas=(0.5, 0.6))),
        ("RAdam", {}),
        ("RAdam", dict(weight_decay=0.1, decoupled_weight_decay=True, betas=(0.5, 0.9))),
        ("NAdam", dict(weight_decay=0.1, momentum_decay=0.1)),
        ("Rprop", dict(lr=0.3, step_sizes=(0.01, 0.5))),
    ],
)
def test_optimizer(name, options):
    def program(t):
        p = t.linspace(-1, 2, 19, dtype=t.float64).requires_grad_()
        optimizer = getattr(t.optim, name)([p], **options)
        for _ in range(12):
            optimizer.zero_grad()
            (p * 3).sin().sum().backward()
            optimizer.step()
        state = sorted(optimizer.state[p].items())
        return np.concatenate([[hash(key) % 99 for key, _ in state], p.detach(), *(v.flatten() for _, v in state)])

    assert_same(program, 1e-6 if name == "NAdam" else 1e-10)  # NAdam keeps a product in float32
