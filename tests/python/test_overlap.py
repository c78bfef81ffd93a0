"""A worker runs the plan that a call seems to repeat, and nothing shows but the time."""

import os
import random
import threading
import time

import pytest
from programs import Program

import rushlight as torch
from rushlight import nn

COUNT = int(os.environ.get("RUSHLIGHT_TEST_PROGRAMS", 100))


@pytest.fixture(autouse=True)
def in_step(monkeypatch):
    threads = torch.get_num_threads()
    monkeypatch.setenv("RUSHLIGHT_OVERLAP", "sync")
    monkeypatch.setenv("RUSHLIGHT_JIT", "off")
    torch.set_num_threads(3)
    torch.compiler.reset()
    yield
    torch.set_num_threads(threads)
    torch.compiler.reset()


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_programs_with_right_and_wrong_guesses(seed):
    whole = Program(seed, pure=seed % 2)
    part = whole.cut_short(random.Random(seed).uniform(0.3, 1))
    for turn, program in enumerate([whole, whole, part, part, whole, part, whole]):
        program.check(torch.compile(program.function), turn)


def train(wrap, steps, rows=32, meanwhile=lambda step, model: None):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(9, 64), nn.Tanh(), nn.Linear(64, 64), nn.Dropout(0.1), nn.Linear(64, 3))
    optimizer = torch.optim.Adam(model.parameters())

    @wrap
    def step(x, number):
        optimizer.zero_grad()
        loss = (model(x) - x[:, :3] * (1 + number / steps)).square().mean()
        loss.backward()
        meanwhile(number, model)
        optimizer.step()
        return loss.detach()

    losses = [step(torch.randn(rows, 9), number) for number in range(steps)]
    return torch.cat([torch.stack(losses), *(p.detach().flatten() for p in model.parameters())])


def assert_same_as_without_overlap(monkeypatch, *args, **options):
    overlapped = train(torch.compile, *args, **options)
    monkeypatch.setenv("RUSHLIGHT_OVERLAP", "off")
    torch.compiler.reset()
    assert torch.equal(overlapped, train(torch.compile, *args, **options))
    torch.testing.assert_close(overlapped[:8], train(lambda f: f, *args, **options)[:8])


@pytest.mark.parametrize("rows, steps", [(32, 1500), (2000, 40)])
@pytest.mark.parametrize("policy", ["sync", ""])
def test_training_gives_the_same_bits(monkeypatch, policy, rows, steps):
    monkeypatch.setenv("RUSHLIGHT_OVERLAP", policy)
    assert_same_as_without_overlap(monkeypatch, steps, rows)


def read_from_a_thread(model):
    thread = threading.Thread(target=model[0].weight.grad.tolist)
    thread.start()
    thread.join()


def write_through_numpy(model):
    model[2].bias.detach().numpy()[0] += 1


INTERRUPTIONS = {
    "value": lambda model: model[0].weight.grad.sum().item(),
    "thread": read_from_a_thread,
    "numpy": write_through_numpy,
    "reset": lambda model: torch.compiler.reset(),
    "sleep": lambda model: time.sleep(0.003),
    "threads": lambda model: (torch.set_num_threads(1), torch.set_num_threads(3)),
    "more work": lambda model: nn.utils.clip_grad_norm_(model.parameters(), 0.01),
}


@pytest.mark.parametrize("name", INTERRUPTIONS)
@pytest.mark.parametrize("policy, steps, every", [("sync", 12, 4), ("", 600, 97)])
def test_a_step_that_goes_another_way(monkeypatch, name, policy, steps, every):
    monkeypatch.setenv("RUSHLIGHT_OVERLAP", policy)

    def meanwhile(step, model):
        if step % every == every - 1:
            INTERRUPTIONS[name](model)

    assert_same_as_without_overlap(monkeypatch, steps, meanwhile=meanwhile)


def test_no_write_comes_before_its_call():
    x, total = torch.ones(50), torch.zeros(50)

    @torch.compile
    def function(fails):
        y = x.cumsum(0).cumsum(0).cumsum(0).cumsum(0) * 0 + 1
        total.add_(y)
        if fails:
            raise ValueError
        total.add_(y)

    function(False), function(False)
    with pytest.raises(ValueError):
        function(True)
    assert total.tolist() == [5] * 50


def test_no_stage_runs_on_a_call_that_was_not_made():
    """The guess would read far past the end of the shorter table."""

    @torch.compile
    def function(x, table, index):
        return x.cumsum(0).cumsum(0).cumsum(0).cumsum(0)[0] + table[index]

    for size in 1 << 22, 1 << 22, 2:
        assert function(torch.ones(4), torch.ones(size), torch.tensor([size - 1])).tolist() == [2]
