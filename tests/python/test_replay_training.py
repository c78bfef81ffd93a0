"""A replay follows gradients that are made anew, and steps with the options that eager code would."""

import copy
import random
from types import SimpleNamespace

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.testing import assert_close


def compare(history):
    """Gives how often each compiled function was replayed."""
    compiled = []

    def wrap(function):
        compiled.append(torch.compile(function))
        return compiled[-1]

    torch.manual_seed(0)
    expected = history(lambda function: function)
    torch.manual_seed(0)
    assert_close(history(wrap), expected)
    return [function._runner.replays for function in compiled]


class Training:
    def __init__(self, kind=torch.optim.SGD):
        self.model = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)).double()
        self.parameters = list(self.model.parameters())
        self.optimizer = kind(self.parameters, lr=0.05)

    def backward(self):
        loss = self.model(torch.randn(4, 3).double()).sin().mean()
        loss.backward()
        return loss.detach()

    def step(self):
        self.optimizer.zero_grad()
        loss = self.backward()
        self.optimizer.step()
        return loss


# ---- Gradients


@pytest.mark.parametrize("period", [2, 3, 8])
@pytest.mark.parametrize("updates_inside", [False, True])
def test_accumulating_gradients_replays(period, updates_inside):
    def history(wrap):
        training = Training(torch.optim.Adam)

        def update():
            nn.utils.clip_grad_norm_(training.parameters, 0.1)
            training.optimizer.step()
            training.optimizer.zero_grad()

        def micro_step(is_last):
            loss = training.backward()
            if is_last:
                update()
            return loss

        run, losses = wrap(micro_step), []
        for i in range(1, 97):
            losses.append(run(updates_inside and i % period == 0))
            if not updates_inside and i % period == 0:
                update()
        return losses, training.parameters

    assert compare(history)[0] >= 72


def test_an_optimizer_s_step_replays_by_itself():
    def history(wrap):
        training = Training(torch.optim.AdamW)
        step, schedule = wrap(lambda: training.optimizer.step()), torch.optim.lr_scheduler.StepLR(training.optimizer, 4)
        for _ in range(20):
            training.optimizer.zero_grad(), training.backward(), step(), schedule.step()
        return training.parameters

    assert compare(history)[0] >= 12


@pytest.mark.parametrize("set_to_none", [False, True])
def test_a_gradient_is_the_tensor_that_was_returned_or_given(set_to_none):
    weight, other = nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(2))
    optimizer = torch.optim.SGD([weight])

    @torch.compile
    def step(x):
        optimizer.zero_grad(set_to_none)
        (weight * x).sum().backward()
        other.grad = x
        return weight.grad

    for _ in range(10):
        assert step(x := torch.randn(2)) is weight.grad and other.grad is x and torch.equal(weight.grad, x)
    assert step._runner.replays


def test_a_returned_gradient_that_is_also_held_is_followed():
    weight = nn.Parameter(torch.ones(2))
    weight.grad = held = torch.ones(2)
    compiled = torch.compile(lambda: (weight.grad, len(held)))
    assert all(compiled()[0] is held for _ in range(8)) and compiled._runner.replays
    for _ in range(8):
        weight.grad = torch.randn(2)
        assert compiled()[0] is weight.grad


@pytest.mark.parametrize("seed", range(24))
def test_gradients_that_share_memory_with_other_tensors(seed):
    def history(wrap):
        training, choices, seen, held = Training(), random.Random(seed), [], [torch.ones(3).double()]
        first, second = training.parameters[1::2]

        def by_hand(y):
            first.data -= 0.1 * first.grad
            second.grad.mul_(0.5)
            return y, y * 2 + held[0], first.grad, second.grad

        def swap(y):
            first.grad, second.grad = second.grad, first.grad
            return y + held[0]

        def overlap():
            flat, start = torch.randn(6).double(), choices.choice([0, 3])
            first.grad, second.grad = flat[:3], flat[start : start + 3]

        changes = [
            overlap,
            lambda: setattr(first, "grad", held[0]),
            lambda: setattr(first, "grad", second.grad),
            lambda: setattr(first, "grad", second.data),
            lambda: held.__setitem__(0, second.grad),
        ]
        functions = [wrap(each) for each in (by_hand, swap, lambda y: training.backward() + y)]
        for turn in range(40):
            for p in training.parameters:
                p.grad = torch.randn_like(p)
            if turn > 10 and choices.random() < 0.3:
                choices.choice(changes)()
            for function in functions * choices.choice([1, 4]):
                result = function(first.grad if turn > 10 and choices.random() < 0.1 else torch.randn(3).double())
                seen.append([t.detach().clone() for t in (*result, first, first.grad, second.grad, held[0])])
        return seen

    assert min(compare(history)) > 0


# ---- Options


def halves_the_rate_meanwhile(training, group):
    for each in training.optimizer.param_groups:
        each["lr"] *= 0.5
        training.step()
        each["lr"] *= 2


def steps_at_two_rates(training, group):
    rate, group["lr"] = group["lr"], 0.01
    training.step()
    group["lr"] = rate
    training.step()


def makes_an_optimizer(training, group):
    training.model.zero_grad()
    training.backward()
    torch.optim.Adam(training.parameters).step()


def returns_the_options(training, group):
    return training.step(), training.optimizer.state_dict()["param" + str.lower("_GROUPS")][0]["lr"]


def describes_the_optimizer(training, group):
    return training.step(), len(repr(training.optimizer))


@pytest.mark.parametrize(
    "step",
    [halves_the_rate_meanwhile, steps_at_two_rates, makes_an_optimizer, returns_the_options, describes_the_optimizer],
)
def test_a_step_that_gets_at_its_options(step):
    def history(wrap):
        training, results = Training(), []
        group = training.optimizer.param_groups[0]
        given = group if step is steps_at_two_rates else None  # the others find it themselves
        run = wrap(lambda: step(training, given))
        for i in range(24):
            group["lr"] = 0.125 if i < 12 else 0.25
            results.append(run() or ())
        return results, training.parameters

    assert compare(history)[0] >= 12


def test_a_group_that_is_passed_to_the_step():
    def history(wrap):
        training = Training()
        run = wrap(lambda group: steps_at_two_rates(training, group))
        for _ in range(10):
            run(training.optimizer.param_groups[0])
        return training.parameters

    compare(history)


def test_an_average_through_state_dicts_replays_under_a_schedule():
    def history(wrap):
        training = Training()
        average, schedule = (
            copy.deepcopy(training.model),
            torch.optim.lr_scheduler.ExponentialLR(training.optimizer, 0.9),
        )

        @wrap
        def step():
            training.step()
            for old, new in zip(average.state_dict().values(), training.model.state_dict().values(), strict=True):
                old.lerp_(new, 0.1)

        for _ in range(16):
            step(), schedule.step()
        return average.state_dict()

    assert compare(history)[0] >= 10


# ---- State that C code reads


def test_a_whole_namespace_and_a_function_s_name_are_followed():
    def history(wrap):
        options, defaults = SimpleNamespace(sizes=[1]), SimpleNamespace(sizes=[1])

        def act(x):
            return x.sin()

        step, results = wrap(lambda x: act(x) * (options == defaults) + len(repr(options)) * len(act.__name__)), []
        for i in range(40):
            if i == 10:
                options.sizes.append(2)
            if i == 25:
                act.__name__ = "activation"
            results.append(step(torch.ones(2)))
        return results

    assert compare(history)[0] > 10
