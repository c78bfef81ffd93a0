"""Random programs, large enough to become loop nests, against eager code. The verifier sees each plan too.

RUSHLIGHT_TEST_PROGRAMS asks for more of them.
"""

import math
import os
import random

import pytest

import rushlight as torch
import rushlight.nn.functional as F

PROGRAMS = int(os.environ.get("RUSHLIGHT_TEST_PROGRAMS", "150"))
SIZES = [2, 2, 3, 3, 4, 5, 8, 9, 13, 16, 17, 24, 32, 33, 40, 64, 67, 96, 130, 257, 300, 1031]
MOST_ELEMENTS = 60_000


def random_shape(rng):
    while True:
        shape = [rng.choice(SIZES) for _ in range(rng.choice([2, 2, 3, 3, 4]))]
        if 8192 <= math.prod(shape) <= 30_000:
            return shape if rng.random() < 0.9 else [math.prod(shape)]


def odd_tensor(rng, shape, dtype):
    """In any order of dimensions, perhaps with gaps, and starting anywhere."""
    order = list(range(len(shape)))
    if rng.random() < 0.25:
        rng.shuffle(order)
    steps = [rng.choice([1] * 9 + [2]) for _ in order]
    margins = [rng.choice([0] * 5 + [1]) for _ in order]
    whole = torch.randn([shape[d] * steps[d] + margins[d] for d in order], dtype=dtype)
    part = whole[tuple(slice(margins[d], None, steps[d]) for d in order)]
    return part.permute([order.index(d) for d in range(len(shape))])


class Program:
    """Its choices come from the seed alone, so each run makes the same calls."""

    def __init__(self, seed, dtype, sums):
        self.seed, self.dtype, self.sums = seed, dtype, sums
        self.inputs = []

    def input(self, shape):
        rng = random.Random(self.rng.random())
        if self.taken == len(self.inputs):
            self.inputs.append(odd_tensor(rng, shape, self.dtype).requires_grad_(self.differentiates))
        self.taken += 1
        return self.inputs[self.taken - 1]

    def partner(self, x):
        def fits(y):
            return y.dim() <= x.dim() and all(b in (1, a) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))

        known = [y for y in self.values if fits(y)]
        if self.rng.random() < 0.7:
            return self.rng.choice(known[-4:])
        return self.input([size if self.rng.random() < 0.6 else 1 for size in x.shape])

    def pointwise(self, x, d):
        y = self.partner(x)
        smooth = [torch.sin, torch.tanh, torch.sigmoid, torch.neg, F.silu, lambda x: (x * x + 1).rsqrt()]
        smooth += [lambda x: x + y, lambda x: y - 0.5 * x, lambda x: x * y.cos(), lambda x: x / (2 + y * y)] * 3
        kinks = [
            lambda x: torch.where((x > y) & ~(x > 1) | (y < -1), x, 0.25 * y),
            lambda x: x * ((x < 0) ^ (y < 0)),
            lambda x: torch.maximum(x, y).relu(),
            lambda x: x.to(torch.bfloat16).to(x.dtype) + (y.half() * 1e-5).to(x.dtype),
            lambda x: (x.double() * y).to(x.dtype),
        ]
        return self.rng.choice(smooth if self.sums else smooth + kinks)(x)

    def in_place(self, x, d):
        y = x * 0.5
        y += self.partner(x)
        if self.rng.random() < 0.5:
            y.narrow(d, 0, 1).zero_()
        if self.rng.random() < 0.3:
            y.narrow(d, -1, 1).mul_(3)
        return y

    def stencil(self, x, d):
        left, right, size = self.rng.randrange(3), self.rng.randrange(4), x.shape[d]
        p = F.pad(x, (0, 0) * (x.dim() - 1 - d) + (left, right), value=self.rng.choice([0, 0.5]))
        return p.narrow(d, 0, size) - 0.5 * p.narrow(d, left + right, size)

    def roll(self, x, d):
        return x.roll(self.rng.choice([1, -1, 7, x.shape[d] // 2]), d) + self.partner(x)

    def rejoin(self, x, d):
        parts = x.chunk(self.rng.choice([2, 2, 3]), d) if x.shape[d] > 5 else x.split(1, d)
        return torch.cat([self.rng.choice([torch.neg, torch.sin, lambda x: x])(part) for part in parts[::-1]], d)

    def view(self, x, d):
        size = x.shape[d]
        return self.rng.choice(
            [
                lambda: x.transpose(d, -1),
                lambda: x.transpose(d, 0).contiguous(),
                lambda: x.flatten(max(d - 1, 0), d),
                lambda: x.unflatten(d, (math.gcd(size, self.rng.choice([2, 3, 8])), -1)),
                lambda: x.narrow(d, 1, size - 1) - x.narrow(d, 0, size - 1) if size > 1 else x,
                lambda: x[(slice(None),) * d + (slice(None, None, 2),)],
                lambda: x.unfold(d, 2, 1).select(-1, 1) if size > 2 else x,
            ]
        )()

    def pair(self, x, d):
        size = self.rng.choice(SIZES)
        if x.numel() * size > MOST_ELEMENTS or x.dim() > 4:
            return x
        others = self.input([*[1] * d, size, *[self.rng.choice([1, n]) for n in x.shape[d:]]])
        return x.unsqueeze(d) - others

    def reduce(self, x, d):
        dims = sorted({d, self.rng.randrange(x.dim())}) if self.rng.random() < 0.3 else [d]
        kinds = [
            torch.amax,
            torch.amin,
            lambda x, *how: (x * 4).round().clamp(-50, 50).sum(*how) / 64,
        ]
        if self.sums:
            kinds = [torch.mean, torch.mean, torch.logsumexp, lambda x, *how: (1 + x.sin() / 99).prod(dims[0], True)]
            kinds = kinds[: 4 if x.shape[dims[0]] < 100 else 3]  # the roundings of a long product add up
        elif self.dtype.itemsize == 2:
            kinds.pop()
        total = self.rng.choice(kinds)(x, dims, True)
        self.values.append(total)
        return x - total if self.rng.random() < 0.7 or total.numel() < 200 else total.squeeze(dims[-1]).cos()

    def multiply(self, x, d):
        """Along any dimension, so the rows that the cluster has may be either side of the product, or its depth."""
        x = x if self.rng.random() < 0.5 else x.movedim(d, -1)
        width, depth = self.rng.choice([1, 2, 7, 16, 32, 33, 130]), x.shape[-1]
        if x.numel() // depth * width > MOST_ELEMENTS or width * depth > MOST_ELEMENTS:
            return x
        bias = self.input([width]) if self.rng.random() < 0.5 else None
        weight, rows = self.input([width, depth]) / depth, x.reshape(-1, depth)
        return self.rng.choice(
            [
                lambda: F.linear(x, weight, bias),
                lambda: F.linear(x, weight, bias),
                lambda: weight @ rows.T,
                lambda: F.linear(weight, rows, rows.mean(1)),
                lambda: torch.addmm(self.input([len(rows), width]), rows, weight.T, beta=0.5),
                lambda: F.linear(rows, rows[:width].cos()) / depth,
            ]
        )().tanh()

    def __call__(self):
        self.rng, self.taken = random.Random(self.seed), 0
        self.differentiates = self.sums and self.rng.random() < 0.7
        self.values = [self.input(random_shape(self.rng))]
        moves = [self.stencil, self.roll, self.rejoin, self.view, self.pair, self.in_place, self.reduce, self.reduce]
        moves += [self.multiply] * 2 * self.sums
        moves = self.rng.sample(moves, 4) + [self.pointwise] * 3
        for _ in range(self.rng.randrange(3, 14)):
            x = self.values[-1] if self.rng.random() < 0.85 else self.rng.choice(self.values)
            if x.dim():
                self.values.append(self.rng.choice(moves)(x, self.rng.randrange(x.dim())))
        results = [self.values[-1], *(y for y in self.values if self.rng.random() < 0.1)]
        self.values = []
        if not self.differentiates:
            return results
        gradients = torch.autograd.grad(sum(y.sin().sum() for y in results), self.inputs, allow_unused=True)
        return [y.detach() for y in results[1:]] + [g for g in gradients if g is not None]


def make(seed):
    torch.manual_seed(seed)
    sums = seed % 2 == 1
    dtypes = [torch.float32, torch.float64] + ([] if sums else [torch.float32, torch.bfloat16, torch.float16])
    return Program(seed, random.Random(seed).choice(dtypes), sums)


def compare(program, results, expected):
    for result, wanted in zip(results, expected, strict=True):
        closeness = 0 if not program.sums else 3e-5 if program.dtype == torch.float32 else 1e-12
        scale = max(float(wanted.abs().max()), 1) if program.sums else 0
        if program.differentiates:  # a gradient sums thousands of terms, which may cancel
            scale = max(scale, 10)
        message = f"seed {program.seed}: {{}}".format
        torch.testing.assert_close(result, wanted, rtol=0, atol=closeness * scale, equal_nan=True, msg=message)
        assert result.stride() == wanted.stride()


@pytest.fixture(autouse=True)
def fresh_plans():
    torch.compiler.reset()
    yield
    torch.compiler.reset()


def test_the_interpreter_agrees_with_eager_code(monkeypatch, capfd):
    """Without sums, or with ones that are exact, every bit must be the same."""
    monkeypatch.setenv("RUSHLIGHT_JIT", "off")
    monkeypatch.setenv("RUSHLIGHT_DUMP_PASSES", "form_nests")
    dumps = []
    for seed in range(PROGRAMS):
        program = make(seed)
        expected = program()
        compare(program, torch.compile(program.__call__)(), expected)
        dumps.append(capfd.readouterr().err)
    assert sum("= nest" in dump for dump in dumps) > PROGRAMS / 2
    for step in ["once pack", "  pack", " unpack", "multiply", "last unpack", "folds"]:
        assert any(step in dump for dump in dumps), step


def test_built_code_and_threads_change_no_bit(monkeypatch):
    threads = torch.get_num_threads()
    programs = [make(seed) for seed in range(1000, 1000 + PROGRAMS // 10)]
    for program in programs:
        program()

    def run_all(policy, count):
        monkeypatch.setenv("RUSHLIGHT_JIT", policy)
        torch.compiler.reset()
        torch.set_num_threads(count)
        try:
            return [torch.compile(program.__call__)() for program in programs]
        finally:
            torch.set_num_threads(threads)

    torch.testing.assert_close(run_all("sync", 3), run_all("off", 1), rtol=0, atol=0, equal_nan=True)
