"""utils.checkpoint inside and around the transforms, its settings, and its selective form."""

import weakref

import numpy as np
import pytest

import rushlight as torch
from rushlight import func
from rushlight.testing import assert_close
from rushlight.utils.checkpoint import CheckpointFunction, checkpoint, set_checkpoint_early_stop

W = torch.arange(9.0, dtype=torch.float64).view(3, 3).cos().requires_grad_()


def block(x):
    return (x @ W).tanh() * x.sum()


def plain(function, *args):
    return function(*args)


def once(wrap):
    return lambda x: wrap(block, x.sin()).square().sum()


def nested(wrap):
    return lambda x: wrap(lambda h: wrap(block, block(h)).cos() * x, x.exp()).sum()


def inside_vmap(wrap):
    return lambda x: func.vmap(lambda row: wrap(lambda h: wrap(block, h.sin()), row))(x.outer(x)).square().sum()


def around_transforms(wrap):
    return lambda x: wrap(lambda h: func.jacrev(block)(h) * func.jacfwd(block)(h), x).sum()


def inside_jvp(wrap):
    return lambda x: func.jvp(lambda h: wrap(block, h), (x,), (x,))[1].sum()


def pulled_back_twice(f):
    def run(x):
        y, pull_back = func.vjp(f, x)
        return pull_back(y)[0] + pull_back(y * 2)[0]

    return run


TRANSFORMS = {
    "none": lambda f: f,
    "grad": func.grad,
    "vjp": pulled_back_twice,
    "jacrev": func.jacrev,
    "jacfwd": func.jacfwd,
    "hessian": func.hessian,
    "third": lambda f: func.jacrev(func.jacrev(func.grad(f))),
    "reverse_over_forward": lambda f: func.jacrev(func.jacfwd(f)),
    "per_sample": lambda f: lambda x: func.vmap(func.grad(f))(torch.stack([x, x.cos()])),
    "compiled": lambda f: torch.compile(func.grad(f)),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("model", [once, nested, inside_vmap, around_transforms, inside_jvp])
def test_a_checkpoint_changes_no_derivative(model, transform):
    x = torch.rand(3, dtype=torch.float64, requires_grad=True)
    results = [TRANSFORMS[transform](model(wrap))(x) for wrap in (checkpoint, plain)]
    assert_close(*[(y, torch.autograd.grad(y.sin().sum(), (x, W))) for y in results])


def test_inside_func_grad_it_frees_memory_and_runs_again():
    arrays = []

    def scaled(x):
        array = np.full(3, 2, np.float32)
        arrays.append(weakref.ref(array))
        return x * torch.from_numpy(array)

    def loss(x):
        y = checkpoint(scaled, x)
        assert arrays[0]() is None
        return y.sum()

    assert func.grad(loss)(torch.rand(3)).tolist() == [2, 2, 2]
    assert len(arrays) == 2


@pytest.mark.parametrize("randomness", ["same", "different"])
def test_the_second_run_draws_the_same_numbers_under_vmap(randomness):
    f = func.grad_and_value(lambda x: checkpoint(lambda h: h * torch.rand_like(h), x).sum())
    slopes, totals = func.vmap(f, randomness=randomness)(torch.ones(4, 3))
    assert_close(slopes.sum(1), totals)


class Checkpointed(torch.nn.Linear):
    reentrant = False

    def forward(self, x):
        return checkpoint(lambda h: torch.nn.Linear.forward(self, h).sin(), x, use_reentrant=self.reentrant).sum()


def test_the_second_run_sees_the_tensors_of_functional_call():
    model, x = Checkpointed(3, 2), torch.rand(5, 3, requires_grad=True)
    own, given = model.weight, {"weight": torch.rand(2, 3, requires_grad=True), "bias": torch.zeros(2)}
    expected = (x @ given["weight"].T).cos()[:, :, None] * x[:, None]
    per_sample = func.vmap(func.grad(lambda p, row: func.functional_call(model, p, row)), (None, 0))
    assert_close(per_sample(given, x)["weight"], expected)
    for model.reentrant in (False, True):
        given["weight"].grad = None
        func.functional_call(model, given, x).backward()
        assert_close(given["weight"].grad, expected.sum(0))
    assert model.weight is own and own.grad is None


def test_other_hooks_are_still_refused_by_func_grad():
    def hooked(x):
        with torch.autograd.graph.save_on_cpu():
            return x.sin().sum()

    with pytest.raises(RuntimeError, match="saved tensor hooks"):
        func.grad(lambda x: checkpoint(hooked, x))(torch.ones(3))
    with torch.autograd.graph.disable_saved_tensors_hooks("banned"), pytest.raises(RuntimeError, match="banned"):
        checkpoint(block, W)


@pytest.mark.parametrize("argument, override, stops", [(True, None, True), (True, False, False), (False, True, True)])
def test_early_stop(argument, override, stops):
    ends = []
    with set_checkpoint_early_stop(override):
        y = checkpoint(lambda x: (x.sin(), ends.append(1))[0], W, early_stop=argument)
    torch.autograd.grad(y.sum(), W)
    assert len(ends) == (1 if stops else 2)


def test_the_reentrant_function_can_be_applied_directly():
    x = torch.rand(3, requires_grad=True)
    y = CheckpointFunction.apply(lambda t, k: t * torch.rand(3) * k, True, x, 2)
    y.sum().backward()
    assert_close(x.grad * x, y)
