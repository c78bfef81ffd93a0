"""utils.checkpoint inside and around the transforms, its settings, and its selective form."""

import weakref
from collections import Counter

import numpy as np
import pytest

import rushlight as torch
from rushlight import func
from rushlight.testing import assert_close
from rushlight.utils._python_dispatch import TorchDispatchMode
from rushlight.utils.checkpoint import (
    CheckpointFunction,
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
    set_checkpoint_early_stop,
)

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


# ---- Selective

aten = torch.ops.aten


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.calls[op] += 1
        return op(*args, **(kwargs or {}))


def selective(policy, **options):
    def contexts():
        return create_selective_checkpoint_contexts(policy, **options)

    return lambda function, *args: checkpoint(function, *args, context_fn=contexts)


def save_all(context, op, *args, **kwargs):
    return CheckpointPolicy.MUST_SAVE


def test_what_the_policy_saves_is_not_computed_again():
    asked = []

    def second_tanh(context, op, *args):
        asked.append((op, context.is_recompute, context.op_output.shape))
        return len(asked) == 3

    def f(x):
        return x.tanh().exp().tanh().exp()

    y = selective(second_tanh)(f, W).sum()
    for tanhs in (1, 2):
        with Counting() as counting:
            found = torch.autograd.grad(y, W, retain_graph=True)
        assert (counting.calls[aten.tanh.default], counting.calls[aten.exp.default]) == (tanhs, 2)
        assert_close(found, torch.autograd.grad(f(W).sum(), W))
    assert asked == [(op, False, (3, 3)) for op in [aten.tanh.default, aten.exp.default] * 2]


@pytest.mark.parametrize("policy", [save_all, [aten.mm.default, aten.tanh.default]], ids=["all", "list"])
@pytest.mark.parametrize("transform", ["none", "grad", "vjp", "hessian", "per_sample", "compiled"])
@pytest.mark.parametrize("model", [once, nested, inside_vmap])
def test_a_policy_changes_no_derivative(model, transform, policy):
    x = torch.rand(3, dtype=torch.float64, requires_grad=True)
    results = [TRANSFORMS[transform](model(wrap))(x) for wrap in (selective(policy), plain)]
    assert_close(*[(y, torch.autograd.grad(y.sin().sum(), (x, W))) for y in results])


@pytest.mark.parametrize("policy", [save_all, [aten.rand_like.default], [aten.bernoulli.p]])
def test_a_saved_draw_does_not_shift_the_later_ones(policy):
    x = torch.rand(40, requires_grad=True)
    y = selective(policy)(lambda h: torch.dropout(h * torch.rand_like(h), 0.5, True) * torch.randn(40), x)
    assert_close(torch.autograd.grad(y.sum(), x)[0] * x, y)


def test_writes_and_views_happen_again_whatever_the_policy():
    def f(x):
        h = x * 2
        h[0].add_(1)
        return h.sin()

    y = selective([aten.add_.Tensor, aten.select.int])(f, W)
    assert_close(torch.autograd.grad(y.sum(), W), torch.autograd.grad(f(W).sum(), W))


def test_a_saved_result_that_is_overwritten_is_refused_unless_allowed():
    def f(x):
        return (x @ x).relu_().sin()

    with pytest.raises(RuntimeError, match="aten.mm.default that the policy cached has been mutated"):
        torch.autograd.grad(selective([aten.mm.default])(f, W).sum(), W)
    y = selective([aten.mm.default], allow_cache_entry_mutation=True)(f, W)
    assert_close(torch.autograd.grad(y.sum(), W), torch.autograd.grad(f(W).sum(), W))


def test_policies_that_are_refused():
    with pytest.raises(ValueError, match="must be an OpOverload"):
        create_selective_checkpoint_contexts([aten.mm])
    with pytest.raises(TypeError, match="a function or a list"):
        create_selective_checkpoint_contexts("mm")
    with pytest.raises(TypeError, match="must return a CheckpointPolicy or a bool"):
        selective(lambda *args: "save")(torch.sin, W)
