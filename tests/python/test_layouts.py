"""Compiled inference on images, whose temporaries may change layout and whose 1x1 convolutions become products."""

import os
import random
from functools import partial

import pytest

import rushlight as torch
import rushlight.nn.functional as F

PROGRAMS = int(os.environ.get("RUSHLIGHT_TEST_PROGRAMS", "600"))


@pytest.fixture
def run_compiled(monkeypatch, capfd):
    """The results, and the plan's stages."""

    def run_compiled(function, *inputs):
        monkeypatch.setenv("RUSHLIGHT_JIT", "off")
        monkeypatch.setenv("RUSHLIGHT_DUMP_PASSES", "fuse")
        torch.compiler.reset()
        with torch.no_grad():
            return torch.compile(function)(*inputs), capfd.readouterr().err

    yield run_compiled
    torch.compiler.reset()


@pytest.mark.parametrize("batch", [1, 3])
def test_batch_norm_activation_and_residual_are_the_epilogue_of_a_1x1_convolution(run_compiled, batch):
    stem, widen, norm = torch.nn.Conv2d(3, 160, 3), torch.nn.Conv2d(160, 160, 1), torch.nn.BatchNorm2d(160).eval()
    norm.running_mean.normal_()

    def block(x):
        y = stem(x)
        return F.conv2d((norm(widen(y)) + y).relu(), stem.weight.transpose(0, 1))

    x = torch.randn(batch, 3, 14, 14)
    result, plan = run_compiled(block, x)
    torch.testing.assert_close(result, block(x), rtol=0, atol=1e-4)
    assert result.is_contiguous() and any("matmul" in stage and "relu" in stage for stage in plan.split("stage"))


def random_network(seed):
    """The weights are made inside, from the seed, so that each call has the same."""
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(shape, generator=generator, dtype=torch.float64)

    def convolve(x, window=1, groups=1, stride=1):
        outputs = x.shape[1] if groups > 1 else rng.choice([x.shape[1], 2, 16, 24, 130])
        weight = normal(outputs, x.shape[1] // groups, window, window) / (x.shape[1] * window**2 / groups) ** 0.5
        weight = weight.contiguous(memory_format=torch.channels_last) if rng.random() < 0.03 else weight
        return F.conv2d(x, weight, normal(outputs) if rng.random() < 0.5 else None, stride, window // 2, 1, groups)

    def like(x):
        return rng.choice([y for y in values if y.shape == x.shape])

    def gate(x):
        return x * x.mean(rng.choice([(2, 3), 1, 0, 3]), keepdim=True).sigmoid()

    moves = [convolve] * 12 + [partial(convolve, window=3), partial(convolve, window=3, stride=2), gate]
    moves += [
        lambda x: convolve(x, 3, x.shape[1]),
        lambda x: F.batch_norm(x, normal(x.shape[1]), normal(x.shape[1]).exp()).relu_(),
        lambda x: F.batch_norm(x, None, None, training=True, eps=0.1) if x[:, 0].numel() > 1 else x,
        lambda x: (x + like(x)).tanh(),
        lambda x: torch.cat([x, like(x)], rng.choice([1, 1, 3])) if x.numel() < 20_000 else x,
        lambda x: F.max_pool2d(x, 2, 1, 1),
        lambda x: F.avg_pool2d(x, 3, 2, 1),
        lambda x: x + F.interpolate(F.adaptive_avg_pool2d(x, rng.choice([1, 2])), x.shape[2:]),
        lambda x: x.flatten(2).softmax(-1).view(x.shape) + x.amax(),
        lambda x: x.transpose(2, 3).sin() if rng.random() < 0.5 else x[:, :, 1:] + 1 if x.shape[2] > 1 else x,
    ]
    values = [normal(rng.choice([1, 2, 3, 5]), rng.choice([3, 16]), rng.choice([1, 7, 12]), rng.choice([6, 9]))]
    for _ in range(rng.randrange(4, 16)):
        values.append(rng.choice(moves)(values[-1]))
    return [values[-1], *(y for y in values if rng.random() < 0.05)]


def test_random_networks_agree_with_eager_code(run_compiled):
    changed = 0
    for seed in range(PROGRAMS):
        results, plan = run_compiled(partial(random_network, seed))
        expected = random_network(seed)
        torch.testing.assert_close(results, expected, rtol=0, atol=1e-10, msg=f"seed {seed}: {{}}".format)
        assert [y.stride() for y in results] == [y.stride() for y in expected]
        changed += "matmul addmm" in plan
    assert changed > PROGRAMS / 20
