"""cond, while_loop, scan and random ops in emitted C, against eager execution."""

import re

import pytest
from command import Model, build, check, execute, raw, rushlight, save

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn
from rushlight._higher_order_ops import scan

PLAIN = ["cc", "-O0"]


def compare(folder, model, batches, *options, **tolerances):
    save(folder, model, *batches[0])
    build(folder, *options, compiler=PLAIN)
    torch.manual_seed(0)
    expected = [t.clone() for batch in batches for t in model(*(t.clone() for t in batch))]
    check(folder, [t for batch in batches for t in batch], expected, **tolerances)


def compare_training(folder, model, batches, *options):
    save(folder, model, *batches[0])
    build(folder, "--train", "adam", "--lr", 0.05, *options, compiler=PLAIN)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    torch.manual_seed(0)
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        losses.append(model(*batch))
        losses[-1].backward()
        optimizer.step()
    check(folder, [t for batch in batches for t in batch], losses, rtol=1e-4, atol=1e-6)


# ---- Random ops


def draws(m, x):
    p = x.sigmoid()
    torch.rand(3)  # which nothing uses, but the stream moves on
    return (
        *(F.dropout(x, 0.3), F.dropout(x.T, 0.3), F.dropout(x.bfloat16()), F.dropout2d(x.view(1, 5, 7, 1))),
        *(torch.rand(700), torch.randn(3), torch.randn(41), torch.randn(2), torch.randn(20, dtype=torch.float64)),
        *(torch.randn(37, dtype=torch.bfloat16), torch.rand(9, dtype=torch.float16), torch.randn_like(x.T)),
        *(torch.randint(-5, 9, (11,)), torch.randint(2**40, (3,)), torch.randperm(300), torch.bernoulli(p)),
        *(x.clone().uniform_(-2, 3), x.clone().exponential_(2), x.clone().cauchy_(), x.clone().geometric_(0.2)),
        *(
            x.clone().log_normal_(),
            torch.poisson(20 * p),
            torch.distributions.Gamma(3 * p, 2.0, validate_args=False).sample(),
            torch.normal(x, p),
        ),
        *(torch.binomial(x.abs().mul(40).round(), p), F.rrelu(x, training=True)),
        *(torch.multinomial(p, 1), torch.multinomial(p, 3), torch.multinomial(x[0].exp() - 0.01, 9, True)),
    )


def test_each_random_op_draws_the_same_bits(tmp_path):
    compare(tmp_path, Model(draws), [(torch.randn(5, 7),) for _ in range(3)], rtol=0, atol=0)
    for bad in (torch.nan, -9.0):
        assert b"out of range" in execute(tmp_path, "./model", input=raw([torch.full((5, 7), bad)]), status=1).stderr


def test_a_seed_is_manual_seed_s(tmp_path):
    save(tmp_path, Model(lambda m: torch.randint(1000, ())))
    rushlight(tmp_path, "emit-c", "model.pt2", "-o", "die", "--seed", 7)
    (tmp_path / "user.c").write_text(
        """
        #include <stdio.h>
        #include "die.h"
        int main(void) {
            static char workspace[DIE_WORKSPACE_BYTES];
            for (int i = 0; i < 4; i++) {
                int64_t value;
                if (i == 2) die_seed(99);
                if (die_forward(&value, workspace)) return 1;
                printf("%d ", (int)value);
            }
        }"""
    )
    execute(tmp_path, "cc", "user.c", "die.c", "-lm")
    expected = []
    for seed in (7, 99):
        torch.manual_seed(seed)
        expected += torch.randint(1000, (2,)).tolist()
    assert list(map(int, execute(tmp_path, "./a.out").stdout.split())) == expected


def test_training_with_dropout(tmp_path):
    model = Model(lambda m, x: m.layer(x).square()[..., 0].mean(), layer=nn.TransformerEncoderLayer(8, 2, 16, 0.3))
    compare_training(tmp_path, model, [(torch.randn(5, 2, 8),) for _ in range(5)])


# ---- Control flow


def branches(m, x):
    def inner(x):
        return torch.cond(x[0, 0] > 0, lambda: F.dropout(x), lambda: m.layer(x))

    y = torch.cond(x.sum() > 0, inner, torch.cos, (x,))
    a, b = torch.cond(y.sum() > 1, lambda: (y, x.sum(0).expand(3, 3)), lambda: (x + 1, y[0].expand(3, 3)))
    # These differ in layout, which dropout's order of draws shows.
    z = torch.cond(x[1, 1] > 0, lambda: x.T * 2, lambda: x * 3)
    return a + b, F.dropout(z)


def loops(m, x):
    def collatz(n, steps):
        return torch.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

    start = (x[0, 0].abs() * 100).long() + 1
    _, steps = torch.while_loop(lambda n, steps: n != 1, collatz, (start, torch.tensor(0)))

    def turn(i, a, b):
        _, noise = torch.while_loop(lambda k, s: k < i, lambda k, s: (k + 1, s + torch.rand(3)), (i * 0, x[1] * 0))
        return i + 1, b, m.layer(a).tanh() + x[i % 3] + noise

    _, a, b = torch.while_loop(lambda i, a, b: i < steps % 6, turn, (torch.tensor(0), x.T * 1, x.T + 1))
    return steps, a, b


def writes(m, x):
    """A write shows which tensors are one, and happens only on the path that is taken."""
    y = torch.cond(x.sum() > 0, lambda x: x, torch.sin, (x.clone(),))
    twin = x.clone()
    torch.cond(x[0, 0] > 0, lambda: twin, lambda: twin * 1).add_(1)
    torch.cond(x[0, 1] > 0, lambda: m.count.add_(1) * 1, lambda: m.count * 1)
    total = x.abs() + 0.1
    torch.while_loop(lambda t: t.sum() < 1e20, lambda t: (t.mul_(2),), (total,))
    return y, twin, m.count * 1, total


def scans(m, x):
    def turn(h, row):
        h = torch.cond(row.sum() > 0, lambda: m.layer(h + row).tanh(), lambda: h)
        return h, h * 2

    return scan(turn, x[0] * 0, torch.cat([x * k for k in range(-7, 8)]).sin())


@pytest.mark.parametrize("function", [branches, loops, writes, scans])
def test_each_path(tmp_path, function):
    model = Model(function, layer=nn.Linear(3, 3))
    model.register_buffer("count", torch.zeros(()))
    compare(tmp_path, model, [(torch.randn(3, 3),) for _ in range(24)])


def test_training_through_them(tmp_path):
    """Adam leaves a parameter alone, moments and all, when its branch is not taken."""

    def loss(m, x, turns):
        x = torch.cond(x.sum() > 0, m.first, lambda x: F.dropout(m.second(x)), (x,))
        h, hs = scan(lambda h, row: (m.cell(row, h), h.sum()), x[0] * 0, x.repeat(6, 1))
        _, h = torch.while_loop(lambda i, h: i < turns, lambda i, h: (i + 1, m.third(h).sin()), (turns * 0, h))
        return h.square().sum() + hs.mean()

    layers = {name: nn.Linear(3, 3) for name in ("first", "second", "third")}
    batches = [(torch.randn(3, 3), torch.tensor(turns)) for turns in (2, 0, 4, 1, 0, 0, 3, 4, 2, 1)]
    compare_training(tmp_path, Model(loss, cell=nn.RNNCell(3, 3), **layers), batches, "--max-turns", 4)
    assert b"more turns" in execute(tmp_path, "./model", input=raw([batches[0][0], torch.tensor(5)]), status=1).stderr


def test_a_second_derivative_through_cond(tmp_path):
    def slope(m, x):
        y = torch.cond(x.sum() > 0, lambda: (m.w * x).sin(), lambda: (m.w + x) ** 3)
        return torch.autograd.grad(y.sum(), x, create_graph=True)[0].square().sum()

    batches = [(torch.randn(4).requires_grad_(),) for _ in range(8)]
    compare_training(tmp_path, Model(slope, w=nn.Parameter(torch.randn(4))), batches)


def test_a_longer_scan_has_no_more_code(tmp_path):
    def count_stages(length):
        model = Model(lambda m, x: scan(lambda h, row: (m.cell(row, h), h), x[0] * 0, x), cell=nn.GRUCell(4, 4))
        save(tmp_path, model, torch.randn(length, 2, 4))
        rushlight(tmp_path, "emit-c", "model.pt2", "-o", "model")
        return (tmp_path / "model.c").read_text().count("STAGE int")

    assert count_stages(300) <= count_stages(30) + 2 < 25


def test_a_long_scan_is_a_loop_for_any_length(tmp_path):
    def run(m, x):
        def turn(carry, row):
            h = (carry[1] + F.dropout(row.T).T).relu_()
            return (h, carry[0]), (h, carry[0] > 0)

        (last, _), outputs = scan(turn, (x[:, 0] * 0, x[:, 0]), x, dim=1)
        return last, *outputs

    save(tmp_path, Model(run), torch.randn(2, 5, 3), dims=({1: torch.export.Dim("length", min=1, max=150)},))
    build(tmp_path, compiler=PLAIN)
    assert not (tmp_path / "model.weights").exists()  # unrolled, the tables would take megabytes
    inputs = [torch.randn(2, length, 3) for length in (1, 16, 17, 150)]
    torch.manual_seed(0)
    expected = [t for x in inputs for t in run(None, x)]
    check(tmp_path, [t for x in inputs for t in (torch.tensor(x.shape[1]), x)], expected, rtol=0, atol=0)


def test_long_scans_that_write(tmp_path):
    def run(m, x):
        def counts(h, row):
            m.count.add_(row[0])
            return h + m.count, h

        rows, kept = x * 1, x[0] * 1
        scan(lambda h, row: (h + row.mul_(2), h), x[0], rows)
        same, _ = scan(lambda h, row: (h, row), kept, x)
        same += 1
        return rows, kept, *scan(counts, x[0], x), *scan(lambda h, row: (h, m.count.add_(1)), x[0], x)

    model = Model(run)
    model.register_buffer("count", torch.zeros(()))
    compare(tmp_path, model, [(torch.randn(20, 2),) for _ in range(2)])


def test_paths_that_fork_after_loops_agree_on_the_workspace(tmp_path):
    def turn(h, row):
        h = torch.cond(row.sum() > 0, lambda: h * 0.9 + row, lambda: (h - row).tanh())
        _, h = torch.while_loop(lambda i, h: h.abs().sum() > 3, lambda i, h: (i + 1, h * 0.7), (torch.tensor(0), h))
        return h, h.sum()

    def run(m, x):
        before = scan(turn, x[0] * 0, x)
        y = torch.cond(x.sum() > 0, lambda: x.T.contiguous().T, lambda: x * 2)  # their layouts differ
        return *before, y, *scan(lambda h, row: (h + row, h), x[0], x)

    x = torch.randn(20, 18)
    compare(tmp_path, Model(run), [(x,), (-x,)], rtol=1e-4, atol=1e-5)


def test_scans_in_a_row_share_their_workspace(tmp_path):
    def workspace(depth):
        def run(m, x):
            for _ in range(depth):
                x = scan(lambda h, row: (h + row, h), x[0], x.sin())[1]
            return x

        save(tmp_path, Model(run), torch.randn(1000, 16))
        rushlight(tmp_path, "emit-c", "model.pt2", "-o", "model")
        return int(re.search(r"WORKSPACE_BYTES (\d+)", (tmp_path / "model.h").read_text())[1])

    assert workspace(12) < 1.5 * workspace(3)


def test_too_many_paths_are_refused(tmp_path):
    def loss(m, x):
        return scan(lambda h, v: (torch.cond(v > 0, lambda: h * m.w, lambda: h + 1), h), m.w * 1, x)[0]

    save(tmp_path, Model(loss, w=nn.Parameter(torch.tensor(2.0))), torch.randn(13))
    assert "paths" in rushlight(tmp_path, "emit-c", "model.pt2", "-o", "model", "--vjp", status=1)
