"""Optimizers and schedulers, step by step beside PyTorch's."""

import copy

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
        ("ASGD", dict(t0=4, lambd=0.1, weight_decay=0.1, maximize=True)),
        ("Adafactor", dict(weight_decay=0.1, lr=0.5)),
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

    assert_same(program, 1e-6 if name in ("NAdam", "ASGD") else 1e-10)  # NAdam keeps a product in float32


@pytest.mark.parametrize(
    "name, shape, options",
    [
        ("Adafactor", (2, 3, 4), dict(eps=(0.1, 2), d=1.1, maximize=True)),
        ("Muon", (7, 4), dict(lr=0.02)),
        ("Muon", (4, 7), dict(nesterov=False, adjust_lr_fn="match_rms_adamw", ns_steps=3)),
    ],
)
def test_optimizer_of_matrices(name, shape, options):
    def program(t):
        t.manual_seed(0)
        optimizer = getattr(t.optim, name)([p := t.randn(shape)], **options)
        for _ in range(5):
            p.grad = t.randn(shape)
            optimizer.step()
        return np.concatenate([p.flatten(), *(v.flatten() for _, v in sorted(optimizer.state[p].items()))])

    assert_same(program, 1e-4)


@pytest.mark.parametrize(
    "options",
    [
        dict(lr=0.1),
        dict(line_search_fn="strong_wolfe"),
        dict(line_search_fn="strong_wolfe", history_size=3, max_iter=7, lr=1e-3),
        dict(line_search_fn="strong_wolfe", max_iter=4, max_eval=30, lr=300),
    ],
)
def test_lbfgs(options):
    def program(t):
        x, y = t.tensor([-1.2, 1.0, 0.3], dtype=t.float64, requires_grad=True), t.ones(2, requires_grad=True)
        optimizer, losses = t.optim.LBFGS([x, y], **options), []

        def closure():
            optimizer.zero_grad()
            loss = (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
            loss.backward()
            losses.append(loss.item())
            return loss

        results = [optimizer.step(closure).item() for _ in range(2)]
        return [*losses, *results, optimizer.state[x]["func_evals"], optimizer.state[x]["n_iter"]]

    assert_same(program, 1e-5)


SCHEDULERS = """
LambdaLR(o, [lambda e: 0.9**e, lambda e: 1 / (1 + e)], **k)
MultiplicativeLR(o, lambda e: 0.9, **k)
StepLR(o, 3, **k)
MultiStepLR(o, [0, 2, 2, 6, 9], 0.5, **k)
ExponentialLR(o, 0.9, **k)
ConstantLR(o, total_iters=6, **k)
LinearLR(o, 0.1, 0.7, 8, **k)
LinearLR(o, 1, 0, 4, **k)
PolynomialLR(o, 9, 2, **k)
CosineAnnealingLR(o, 4, 0.01, **k)
CosineAnnealingWarmRestarts(o, 3, 1, 0.01, **k)
CosineAnnealingWarmRestarts(o, 4, 2, **k)
CyclicLR(o, 0.1, [1, 2], 2, 3, "triangular2", **k)
CyclicLR(o, 0.1, 1, 3, mode="exp_range", gamma=0.9, **k)
OneCycleLR(o, [1, 2], 20, **k)
OneCycleLR(o, 1, epochs=4, steps_per_epoch=5, three_phase=True, anneal_strategy="linear", **k)
SequentialLR(o, [LinearLR(o, 0.1), CosineAnnealingLR(o, 4), ExponentialLR(o, 0.5)], [3, 9])
SequentialLR(o, [ConstantLR(o), CosineAnnealingWarmRestarts(o, 3), LambdaLR(o, lambda e: e)], [2, 9])
ChainedScheduler([ConstantLR(o), ExponentialLR(o, 0.9), CosineAnnealingLR(o, 20)])
ReduceLROnPlateau(o, patience=1, cooldown=1, min_lr=1e-3)
SWALR(o, 0.01, 4)
""".strip().splitlines()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("how", ["straight", "last_epoch", "epoch", "state_dict"])
@pytest.mark.parametrize("text", SCHEDULERS)
def test_scheduler(text, how):
    saved = []

    def program(t):
        o = t.optim.Adam([{"params": t.ones(1)}, {"params": t.ones(1), "lr": 0.3}], 0.1)
        names, seen = {**vars(t.optim.lr_scheduler), "SWALR": t.optim.swa_utils.SWALR, "o": o}, []
        scheduler = eval(text, {**names, "k": {}})
        for epoch in range(14):
            if epoch == 5 and how == "last_epoch":
                scheduler = eval(text, {**names, "k": dict(last_epoch=5)})
            if epoch == 5 and how == "state_dict":  # Rushlight's, which comes first, serves both
                saved.append(copy.deepcopy(scheduler.state_dict()))
                scheduler = eval(text, {**names, "k": {}})
                scheduler.load_state_dict(saved[0])
            jumps = how == "epoch" and "**k" in text
            scheduler.step(*([max(3 - epoch, 1)] if "Plateau" in text else [epoch * 1.25] if jumps else []))
            seen.append([*scheduler.get_last_lr(), *(g["lr"] for g in o.param_groups), o.param_groups[0]["betas"][0]])
        return seen

    assert_same(program)
