import copy
import math
import pickle

import pytest

import rushlight as torch
from rushlight.optim import lr_scheduler as schedulers, swa_utils

OPTIMIZERS = {
    "SGD": dict(lr=0.05, momentum=0.8),
    "Adam": dict(lr=0.1),
    "AdamW": dict(lr=0.1, weight_decay=0),
    "RMSprop": dict(lr=0.002, momentum=0.8, centered=True),
    "Adagrad": dict(lr=0.5, initial_accumulator_value=0.1),
    "Adadelta": dict(eps=1e-2),
    "Adamax": dict(lr=0.1),
    "RAdam": dict(lr=0.3),
    "NAdam": dict(lr=0.1),
    "Rprop": {},
    "ASGD": dict(lr=0.1),
    "Adafactor": dict(lr=0.02, eps=(None, 1.0)),
    "LBFGS": dict(max_iter=1, max_eval=5, line_search_fn="strong_wolfe"),
}


def descend(optimizer, steps, parameters=None):
    if parameters is None:
        parameters = optimizer.param_groups[0]["params"]
    (p,) = parameters

    def closure():
        optimizer.zero_grad()
        loss = (p - torch.linspace(-1, 1, 19)).abs().cosh().sum()
        loss.backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return p.detach()


def make(name, **changes):
    return getattr(torch.optim, name)([torch.zeros(19, requires_grad=True)], **{**OPTIMIZERS[name], **changes})


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimizer_converges_and_resumes(name):
    optimizer, loaded = make(name), make(name)
    with torch.no_grad():
        loaded.param_groups[0]["params"][0].copy_(descend(optimizer, 3))
    loaded.load_state_dict(optimizer.state_dict())
    twins = loaded, copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer))
    end = descend(optimizer, 250)
    assert torch.allclose(end, torch.linspace(-1, 1, 19), atol=0.03)
    assert all(torch.equal(descend(twin, 250), end) for twin in twins)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_rate_may_be_a_tensor_but_not_negative(name):
    assert torch.equal(descend(make(name, lr=torch.tensor(0.25)), 3), descend(make(name, lr=0.25), 3))
    with pytest.raises(ValueError, match=f"{name[:4]}.*learning rate"):
        make(name, lr=-1)


def test_a_step_count_may_have_been_saved_as_a_number():
    optimizer = make("Adam")
    descend(optimizer, 2)
    saved = copy.deepcopy(optimizer.state_dict())
    saved["state"][0]["step"] = 2
    optimizer.load_state_dict(saved)
    descend(optimizer, 1)
    assert optimizer.state_dict()["state"][0]["step"] == 3


def test_hooks_run_once_even_through_a_subclass():
    class Logged(torch.optim.SGD):
        def step(self, closure=None):
            log.append("step")
            return super().step(closure)

    log, optimizer = [], Logged([torch.ones(1)])
    optimizer.add_param_group({"params": torch.ones(1), "lr": 2})
    with optimizer.register_step_pre_hook(lambda o, args, kwargs: (args, {"closure": lambda: 7})):
        optimizer.register_step_post_hook(lambda *_: log.append("after"))
        assert optimizer.step() == 7
    assert optimizer.step() is None and log == ["step", "after"] * 2
    optimizer.register_state_dict_post_hook(lambda o, state: {**state, "by": state["by"] + "b"})
    optimizer.register_state_dict_post_hook(lambda o, state: {**state, "by": "a"}, prepend=True)
    optimizer.register_load_state_dict_pre_hook(lambda o, state: log.append(state["by"]))
    optimizer.load_state_dict(optimizer.state_dict())
    assert log[-1] == "ab"


@pytest.mark.parametrize(
    "text, expected",
    [
        ("LambdaLR(o, lambda e: 1 + e)", [1, 2, 3, 4, 5]),
        ("MultiplicativeLR(o, lambda e: e)", [1, 1, 2, 6, 24]),
        ("StepLR(o, 2, 0.5)", [1, 1, 0.5, 0.5, 0.25]),
        ("MultiStepLR(o, [1, 3, 3], 0.5)", [1, 0.5, 0.5, 0.125, 0.125]),
        ("ExponentialLR(o, 2)", [1, 2, 4, 8, 16]),
        ("ConstantLR(o, 0.5, 3)", [0.5, 0.5, 0.5, 1, 1]),
        ("LinearLR(o, 0.25, 1, 3)", [0.25, 0.5, 0.75, 1, 1]),
        ("PolynomialLR(o, 2, 2)", [1, 0.25, 0, 0, 0]),
        ("CosineAnnealingLR(o, 3)", [1, 0.75, 0.25, 0, 0.25]),
        ("CosineAnnealingWarmRestarts(o, 1, 3)", [1, 1, 0.75, 0.25, 1]),
        ("CyclicLR(o, 1, 3, 1, 2, 'triangular2')", [1, 3, 2, 1, 2]),
        ("OneCycleLR(o, 4, 6, pct_start=0.5, div_factor=2, final_div_factor=2)", [2, 3, 4, 3.25, 1.75]),
        ("SequentialLR(o, [LinearLR(o, 0.5, 1, 2), ExponentialLR(o, 0.5)], [2])", [0.5, 0.75, 1, 0.5, 0.25]),
        ("ChainedScheduler([ConstantLR(o, 0.5, 2), ExponentialLR(o, 2)])", [0.5, 1, 4, 8, 16]),
        ("ReduceLROnPlateau(o, factor=0.5, patience=1)", [1, 1, 1, 0.5, 0.5]),
    ],
)
def test_each_schedule_even_if_rebuilt_from_its_state_at_every_step(text, expected):
    rates, states = [], None
    for _ in expected:
        o = torch.optim.SGD([torch.ones(1)], 1.0)
        scheduler = eval(text, {**vars(schedulers), "o": o})
        if states:
            o.load_state_dict(states[0]), scheduler.load_state_dict(states[1])
        assert scheduler.get_last_lr() == [o.param_groups[0]["lr"]]
        rates += scheduler.get_last_lr()
        o.step(), scheduler.step(*[1.0] * ("Plateau" in text))
        states = pickle.loads(pickle.dumps((o.state_dict(), scheduler.state_dict())))
    assert rates == pytest.approx(expected)


@pytest.mark.parametrize("base", [schedulers.LRScheduler, schedulers._LRScheduler])
def test_a_schedule_of_ones_own_warns_if_it_runs_ahead(base):
    class Root(base):
        def get_lr(self):
            return [lr / math.sqrt(1 + self.last_epoch) for lr in self.base_lrs]

    rate = torch.tensor(2.0)
    scheduler = Root(torch.optim.SGD([torch.ones(1)], rate))
    with pytest.warns(UserWarning, match="optimizer.step"):
        scheduler.step()
    assert rate.item() == pytest.approx(math.sqrt(2))


@pytest.mark.parametrize("options, expected", [({}, 3), (dict(multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.5)), 3.75)])
def test_averaged_weights(options, expected):
    model = torch.nn.Linear(1, 1, bias=False)
    averaged = swa_utils.AveragedModel(model, **options)
    for value in 1, 2, 6:
        torch.nn.init.constant_(model.weight, value)
        averaged.update_parameters(model)
    assert averaged(torch.ones(1)).item() == expected


@pytest.mark.parametrize("name", [name for name in OPTIMIZERS if name != "Adafactor"])
def test_a_complex_parameter_moves_like_two_real_ones(name):
    def trained(p, as_real):
        def closure():
            optimizer.zero_grad()
            loss = (as_real(p) - torch.arange(6.0).view(3, 2)).square().sum()
            loss.backward()
            return loss

        optimizer = getattr(torch.optim, name)([p.requires_grad_()], **OPTIMIZERS[name])
        for _ in range(3):
            optimizer.step(closure)
        return as_real(p)

    pairs = trained(torch.zeros(3, dtype=torch.complex64), torch.view_as_real)
    assert torch.equal(pairs, trained(torch.zeros(3, 2), lambda p: p))


@pytest.mark.parametrize("rate", [float, torch.tensor])
@pytest.mark.parametrize("name", [name for name in OPTIMIZERS if name != "LBFGS"])
def test_a_static_step_follows_a_schedule(name, rate):
    def trained(wrap):
        optimizer = make(name, lr=rate(0.05))
        parameters = optimizer.param_groups[0]["params"]
        scheduler, step = schedulers.ExponentialLR(optimizer, 0.8), wrap(lambda: descend(optimizer, 1, parameters))
        for _ in range(9):
            end = step()
            scheduler.step()
        return end

    assert torch.allclose(trained(lambda step: torch.compile(step, static=True)), trained(lambda step: step))


def test_update_bn_measures_the_whole_pass():
    norm, batches = torch.nn.BatchNorm1d(3).eval(), torch.randn(4, 8, 3) + 5
    swa_utils.update_bn(batches, norm)
    assert torch.allclose(norm.running_mean, batches.mean((0, 1))) and norm.momentum == 0.1 and not norm.training


@pytest.mark.parametrize("name", [name for name in OPTIMIZERS if name not in ("LBFGS", "Adafactor")])
def test_a_differentiable_step_is_the_same_step(name):
    def run(start, lr, differentiable=True):
        p = start.clone()
        more = dict(Adam=dict(amsgrad=True, weight_decay=0.1), AdamW=dict(weight_decay=0.1), SGD=dict(nesterov=True))
        options = {**OPTIMIZERS[name], **more.get(name, {}), "lr": lr, "differentiable": differentiable}
        optimizer = getattr(torch.optim, name)([p], **options)
        for _ in range(7):
            p.grad = (3 * p).sin() * torch.tensor([1, 1, 0])
            optimizer.step()
        p.grad = None
        return p

    start, lr = torch.tensor([0.3, -0.8, 0.0], dtype=torch.float64), torch.tensor(0.0625, dtype=torch.float64)
    assert torch.allclose(run(start, lr), run(start, lr, False), rtol=1e-6)
    learned = lr.requires_grad_(name not in ("ASGD", "Rprop"))  # whose rates are state, ASGD's in float32
    assert torch.autograd.gradcheck(lambda start, lr: run(start, lr)[:2], (start.requires_grad_(), learned))


def test_muon_steps_along_an_orthogonal_matrix():
    p = torch.zeros(12, 3)
    p.grad = torch.randn(12, 3) * torch.tensor([1, 3, 9])
    torch.optim.Muon([p], lr=0.5).step()
    u, _, v = torch.linalg.svd(p.grad, full_matrices=False)
    assert torch.allclose(-u.T @ p @ v.T, torch.eye(3), atol=0.35)
    for wrong in dict(params=[torch.ones(2)]), dict(params=[p], adjust_lr_fn="other"):
        with pytest.raises(ValueError):
            torch.optim.Muon(**wrong)


def test_a_replayed_formula_follows_the_rate():
    def train(wrap):
        p = torch.ones(2, 3)
        p.grad = torch.arange(6.0).view(2, 3)
        optimizer = torch.optim.Adafactor([p])
        step = wrap(optimizer.step)
        for lr in 0.1, 0.2, 0.3, 0.05, 0.01:
            optimizer.param_groups[0]["lr"] = lr
            step()
        return p

    assert torch.allclose(train(lambda f: f), train(lambda f: torch.compile(f, static=True)))


def test_sparse_adam_is_adam_on_the_rows_of_each_step():
    sparse, dense = torch.zeros(3, 2), torch.zeros(2)
    optimizer, adam = torch.optim.SparseAdam([sparse], lr=0.1), torch.optim.Adam([dense], lr=0.1)
    for rows in [0, 1, 0], [0, 0], [0, 2, 0]:
        values = torch.randn(len(rows), 2)
        sparse.grad, dense.grad = torch.sparse_coo_tensor([rows], values, (3, 2)), values[0] + values[-1]
        before = sparse.clone()
        optimizer.step(), adam.step()
        assert (sparse != before).all(1).tolist() == [row in rows for row in range(3)]
    assert torch.allclose(sparse[0], dense, atol=1e-5)
    with pytest.raises(RuntimeError, match="no sparse gradients"):
        torch.optim.ASGD([sparse]).step()
    sparse.grad = torch.ones(3, 2)
    with pytest.raises(RuntimeError, match="only sparse gradients"):
        optimizer.step()
