"""The random stream. The expected numbers were recorded from PyTorch 2.13."""

import math

import pytest

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn

# After manual_seed(7): the last three elements of the result, and the next torch.rand(1).
CASES = [
    (lambda: torch.rand(700), [0.371785, 0.577311, 0.701838, 0.605563]),
    (lambda: torch.rand(3, dtype=torch.float64), [0.27938, 0.273694, 0.862093, 0.207086]),
    (lambda: torch.randn(5), [0.946822, -1.114344, 1.69079, 0.286839]),
    (lambda: torch.randn(37), [0.395741, -1.36774, -0.100734, 0.470288]),
    (lambda: torch.randn(32, dtype=torch.float64), [-0.523961, -0.283879, 0.452576, 0.33048]),
    (lambda: torch.randint(-5, 99, (9,)), [10, 26, 71, 0.851268]),
    (lambda: torch.randint(2**40, (3,)), [752595690692, 108744157686, 291964244179, 0.207086]),
    (lambda: torch.ones(4).int().random_(), [976413892, 1202242073, 1369975286, 0.232762]),
    (lambda: torch.randperm(50), [2, 45, 4, 0.03311]),
    (lambda: F.dropout(torch.arange(40.0), 0.5), [74.0, 0.0, 78.0, 0.92779]),
    (lambda: torch.multinomial(torch.ones(20), 4), [13, 11, 10, 0.740524]),
    (lambda: torch.multinomial(torch.ones(20), 4, True), [5, 17, 13, 0.365316]),
    (lambda: nn.Linear(7, 5).weight, [0.095739, 0.052214, 0.184245, 0.740524]),
    (lambda: nn.Embedding(7, 5).weight, [-1.637021, 0.157712, 0.395741, 0.899404]),
    (lambda: nn.init.kaiming_normal_(torch.empty(4, 5)), [-0.356709, -1.300621, -0.225611, 0.388742]),
    (lambda: nn.init.trunc_normal_(torch.empty(30), a=-1, b=1), [-0.173168, -0.261587, -0.250133, 0.232056]),
    (lambda: nn.init.orthogonal_(torch.empty(4, 5)), [-0.494796, -0.418025, -0.161516, 0.388742]),
]


@pytest.mark.parametrize("draw, expected", CASES)
def test_stream(draw, expected):
    torch.manual_seed(7)
    assert [*draw().flatten()[-3:].tolist(), torch.rand(1).item()] == pytest.approx(expected, rel=0, abs=3e-6)


def test_state_can_be_restored_in_another_generator():
    torch.randn(3)  # leaves half a pair of normals
    generator = torch.Generator().set_state(torch.get_rng_state())
    assert torch.equal(torch.randn(5, generator=generator), torch.randn(5))


@pytest.mark.parametrize("low, high, mean", [(3, math.inf, 3.28310), (-1e6, -1, -1.52514), (50, 250, 50.01998)])
def test_trunc_normal_in_a_long_tail(low, high, mean):
    x = nn.init.trunc_normal_(torch.empty(40_000), a=low, b=high)
    assert low <= x.min() and x.max() <= high
    assert abs(x.double().mean() - mean) < 4 * x.std() / 200


def test_trunc_normal_far_beyond_its_interval_ends():
    assert nn.init.trunc_normal_(torch.empty(15), mean=2.0**62, std=5, a=-(2.0**63), b=1).eq(1).all()
