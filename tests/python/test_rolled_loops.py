"""Compiled scan, map and while_loop run one plan for their turns, and mean what they do in eager code."""

import random

import numpy as np
import pytest

import rushlight as torch
from rushlight import func, nn
from rushlight._higher_order_ops import map as map_rows, scan, while_loop
from rushlight.testing import assert_close

LONG = 140  # enough to be rolled even in a call that is not replayed


def floats(*shape):
    return (torch.randn(shape, dtype=torch.float64) / 2).requires_grad_()


def count_loops(f, *args):
    """In one call of f, with no graph that holds anything like all the turns."""
    graphs = torch.compiler.explain(f)(*args).graphs
    loops = sum(stage.startswith("loop") for graph in graphs for stage in graph.stages)
    return loops if max(graph.op_count for graph in graphs) < 400 else 0


def with_gradients(f):
    def call(*args):
        ys = f(*args)
        loss = sum(y.sin().sum() for y in ys if y.requires_grad)
        return [y.detach() for y in ys], torch.autograd.grad(loss, args, allow_unused=True)

    return call


def check_replays(f, make_arguments, calls=7):
    compiled = torch.compile(f)
    for _ in range(calls):
        args = make_arguments()
        torch.manual_seed(seed := random.getrandbits(32))
        expected, after = f(*args), torch.rand(())
        torch.manual_seed(seed)
        assert_close(compiled(*args), expected, equal_nan=True)
        assert torch.rand(()) == after
    return compiled._runner


# ---- scan


def recurrence(xs, w):
    return scan(lambda h, x: ((h := torch.tanh(h @ w + x)), h), torch.zeros(3, dtype=w.dtype), xs)


def computed_weights(xs, w):
    twice = (w * 2).T
    return scan(lambda h, x: (torch.sin(twice @ h + w[0] * x), (h * x).sum()), w[1], xs)


def last_carry_only(xs, w):
    return scan(lambda h, x: (torch.tanh(h @ w + x), h.exp()), w[0], xs)[:1]


def outputs_only(xs, w):
    return scan(lambda h, x: (torch.tanh(h @ w + x), h.exp()), w[0], xs)[1:]


def reversed_columns(xs, w):
    return scan(lambda h, x: (h * 0.5 + x.cos(), h[1:] * x[:2]), w[0], xs.T, dim=1, reverse=True)


def delayed(xs, w):
    carry, ys = scan(lambda c, x: ((c[1], x, c[2] * 0.5 + c[0]), c[2]), (w[0], w[1], w[2]), xs)
    return *carry, ys


def handed_on(xs, w):
    (h, same), ys = scan(lambda c, x: (((c[0] @ c[1] + x).tanh(), c[1]), c[1]), (w[0], w), xs)
    assert same is w
    return h, ys


def with_dead_end(xs, w):
    """Nothing reaches the root of zero, whose slope is infinite."""
    (h, _), ys = scan(lambda c, x: (((c[0] + x).sin(), c[1] + (x * 0).sqrt()), x), (w[0], w[1]), xs)
    return h, ys


def with_counter(xs, w):
    def turn(carry, x):
        i, h = carry
        h = (h * w[i % 3] + x).tanh()
        return (i + 1, h), (h > 0, h.argmax(), h.view(torch.int32), h)

    carry, ys = scan(turn, (torch.tensor(0), w[0]), xs)
    return *carry, *ys


def with_writes_inside(xs, w):
    def turn(h, x):
        h = h * torch.tensor([0.5, 0.25, 0.125], dtype=h.dtype)
        h[1:] += x[:2]
        return h.mul_(x.detach()).tanh(), h.sum()

    return scan(turn, w[0], xs)


def with_dropout(xs, w):
    return scan(lambda h, x: (nn.functional.dropout(h @ w + x, 0.3).tanh(), torch.rand(2)), w[0], xs)


def with_forces(xs, w):
    def turn(q, x):
        (force,) = torch.autograd.grad((q @ w).cos().sum(), q, create_graph=True)
        return q * 0.9 + force * x * 0.1, force

    return scan(turn, w[0], xs)


def with_matrices(xs, w):
    return scan(lambda h, x: ((h.T * 0.5 + x).softmax(0), h.diagonal()), w.T, xs)


def with_complex_numbers(xs, w):
    h, ys = scan(lambda h, x: (h * (0.5 + 0.5j) + x, h.abs()), w[0] + 1j, xs)
    return h.real, ys


def mapped(xs, w):
    return map_rows(lambda x: ((w @ x).log_softmax(0), x.prod()), xs)


SCANS = [recurrence, computed_weights, last_carry_only, outputs_only, reversed_columns, delayed, handed_on]
SCANS += [with_dead_end, with_counter, with_writes_inside, with_dropout, with_forces, with_matrices]
SCANS += [with_complex_numbers, mapped]


@pytest.mark.parametrize("loop", SCANS)
def test_a_step_is_rolled_and_replayed(loop):
    step = with_gradients(loop)
    loops = count_loops(step, floats(LONG, 3), floats(3, 3))
    assert loops == 2 or (loops and loop is mapped)
    runner = check_replays(step, lambda: (floats(21, 3), floats(3, 3)), calls=9)
    assert runner.replays or loop is mapped, runner.obstacle


@pytest.mark.parametrize("loop", SCANS)
def test_backward_outside_compile_at_first_and_second_order(loop):
    args = floats(LONG, 3), floats(3, 3)

    def derivatives(f):
        torch.manual_seed(0)
        ys = f(*args)
        loss = sum(y.sin().sum() for y in ys if y.requires_grad)
        plain = torch.autograd.grad(loss, args, retain_graph=True)
        first = torch.autograd.grad(loss, args, create_graph=True)
        second = torch.autograd.grad(sum(g.square().sum() for g in first), args, allow_unused=True)
        return ys, plain, first, second, [(y.stride(), y.requires_grad) for y in ys]

    assert_close(derivatives(torch.compile(loop)), derivatives(loop))


def test_pointwise_turns_keep_their_bits():
    def f(xs):
        return scan(lambda h, x: ((h * 0.9 + x).tanh().bfloat16().float(), h.sin()), xs[0], xs)

    xs = torch.randn(LONG, 19)
    assert count_loops(f, xs) == 1
    assert_close(torch.compile(f)(xs), f(xs), rtol=0, atol=0)


def test_batched_gradients_and_transforms():
    xs, w, seeds = floats(LONG, 3), floats(3, 3), torch.eye(3, dtype=torch.float64)

    def rows(f):
        return torch.autograd.grad(f(xs, w)[0], (xs, w), seeds, is_grads_batched=True)

    assert_close(rows(torch.compile(recurrence)), rows(recurrence))
    slope = func.grad(lambda w: recurrence(xs, w)[1].sum())
    assert_close(torch.compile(slope)(w), slope(w))


def test_a_module_trains():
    def train(wrap):
        torch.manual_seed(0)
        cell, xs = nn.GRUCell(4, 5), torch.randn(30, 2, 4)
        optimizer = torch.optim.SGD(cell.parameters(), 0.1)

        @wrap
        def step():
            optimizer.zero_grad()
            scan(lambda h, x: ((h := cell(x, h)), h), torch.zeros(2, 5), xs)[1].square().mean().backward()
            optimizer.step()

        for _ in range(9):
            step()
        return step, cell.state_dict()

    step, trained = train(torch.compile)
    assert step._runner.replays, step._runner.obstacle
    assert_close(trained, train(lambda f: f)[1])


def test_loops_nest():
    def f(xs):
        def turn(h, x):
            h = scan(lambda h, x: (h * 0.5 + x, None), h, x)[0]
            return while_loop(lambda h: h.abs().sum() > 0.01, lambda h: (h / 2,), (h + 8,))[0], h

        return scan(turn, xs[0, 0], xs)

    assert check_replays(f, lambda: (torch.randn(18, 17, 2),)).replays


def test_an_exported_loop_is_rolled():
    class Model(nn.Module):
        def forward(self, xs, w):
            return recurrence(xs, w)

    args = floats(LONG, 3), floats(3, 3)
    step = with_gradients(torch.export.export(Model(), args).module())
    assert count_loops(step, *args) == 2
    assert_close(torch.compile(step)(*args), with_gradients(recurrence)(*args))


# ---- What keeps the turns apart


def counts(log, w):
    return lambda h, x: (h + x * (log.append(1) or len(log)), h)


def counts_in_a_cell(log, w):
    turns = 0

    def turn(h, x):
        nonlocal turns
        turns += 1
        return h + x * turns, h

    return turn


def draws(log, w):
    random.seed(0)
    return lambda h, x: (h + x * random.random(), h)


def counts_in_an_array(log, w):
    turns = np.zeros(1)
    return lambda h, x: (h + x * float(np.add(turns, 1, out=turns)[0]), h)


def branches(log, w):
    return lambda h, x: (h + x if x[0] > 0 else h * 0.5, h)


def catches(log, w):
    def turn(h, x):
        try:
            return h + x * x[0].item(), h
        except RuntimeError:
            return h * 2, h

    return turn


def writes_outside(log, w):
    total = torch.zeros(3, dtype=w.dtype)
    return lambda h, x: (h * 0.5 + total.add_(x), h)


def has_a_hook(log, w):
    def turn(h, x):
        h = h * 0.5 + x
        h.register_hook(lambda grad: log.append(1))
        return h, h

    return turn


def has_a_function(log, w):
    class Noted(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 0.5)
        backward = staticmethod(lambda ctx, grad: log.append(1) or grad * 0.25)

    return lambda h, x: (Noted.apply(h) + x, h)


@pytest.mark.parametrize(
    "make",
    [
        counts,
        counts_in_a_cell,
        draws,
        counts_in_an_array,
        branches,
        catches,
        writes_outside,
        has_a_hook,
        has_a_function,
    ],
)
def test_turns_that_differ_all_run(make):
    log = []
    step = with_gradients(lambda xs, w: scan(make(log, w), w[0], xs))
    compiled = torch.compile(step)
    for length in [LONG] + [20] * 7:
        args = floats(length, 3), floats(3, 3)
        log.clear()
        expected = step(*args), len(log)
        log.clear()
        assert_close((compiled(*args), len(log)), expected)


def test_errors():
    def look_up(table, indices):
        return scan(lambda h, i: (h + table.index_select(0, i), None), table[:1], indices)[0]

    compiled, table, indices = torch.compile(look_up), torch.ones(4), torch.ones(LONG, 1, dtype=torch.int64)
    bad = indices.clone()
    bad[100] = 9
    for _ in range(8):
        assert compiled(table, indices) == LONG + 1
        with pytest.raises((IndexError, RuntimeError), match="9"):
            compiled(table, bad)

    xs, w = floats(LONG, 3), floats(3, 3)
    loss = torch.compile(recurrence)(xs, w)[1].sum()
    loss.backward(retain_graph=True)
    w.detach().mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


# ---- while_loop


def relax(x, limit, table):
    def body(i, x, table):
        return i + 1, (x * table[i % 3] + 1).cos(), table

    return while_loop(lambda i, x, table: i < limit, body, (0, x, table))[:2]


def test_while_loop_replays_for_any_number_of_turns():
    limits = iter([5, 7, 9, 4, 3, 0, 1, 500, 0, 2])
    runner = check_replays(relax, lambda: (torch.randn(4), torch.tensor(next(limits)), torch.randn(3)), calls=10)
    assert runner.replays == 5, runner.obstacle


def test_a_turn_that_is_not_taken_checks_and_draws_nothing():
    def f(i, table):
        return while_loop(lambda i, s: i < 5, lambda i, s: (i + 1, s + table[i] * torch.rand(())), (i, table[0] * 0))

    starts = iter([0, 0, 1, 0, 0, 5, 9, 4])
    assert check_replays(f, lambda: (torch.tensor(next(starts)), torch.randn(5)), calls=8).replays


@pytest.mark.parametrize("limit", [0, 1, 130, 131, 132, 133, 195, 400])
def test_the_gradients_of_a_while_loop(limit):
    args = floats(4), floats(3)

    def derivatives(f):
        y = f(args[0], torch.tensor(limit), args[1])[1].sin().sum()
        plain = torch.autograd.grad(y, args, retain_graph=True, allow_unused=True)
        first = torch.autograd.grad(y, args[limit > 0], create_graph=True)[0]
        return y, plain, torch.autograd.grad(first.square().sum(), args, allow_unused=True)

    assert_close(derivatives(torch.compile(relax)), derivatives(relax))
    if limit == 400:
        assert torch.compile(relax)(args[0], torch.tensor(limit), args[1])[1].grad_fn.name() == "LoopBackward"


def test_a_while_loop_that_counts_is_never_skipped():
    def f(x, limit):
        turns = 0

        def body(i):
            nonlocal turns
            turns += 1
            return (i + 1,)

        while_loop(lambda i: i < limit, body, (0,))
        return x * turns

    limits = iter([3, 3, 3, 3, 3, 3, 0, 1, 200])
    assert not check_replays(f, lambda: (torch.ones(2), torch.tensor(next(limits))), calls=9).replays
