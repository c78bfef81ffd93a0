"""scan, map and associative_scan against Python's loops: in eager code, under transforms, compiled and exported."""

import itertools

import pytest

import rushlight as torch
from rushlight import func
from rushlight._higher_order_ops import associative_scan, map as map_rows, scan
from rushlight.testing import assert_close


def step(w):
    return lambda h, x: (torch.tanh(h @ w + x), (h * x).sum(-1))


def scanned(xs, w):
    last, ys = scan(step(w), w[0], xs)
    return ys[:, None] + last


def scanned_by_hand(xs, w):
    h, ys = w[0], []
    for x in xs:
        h, y = step(w)(h, x)
        ys.append(y)
    return torch.stack(ys)[:, None] + h


def mapped(xs, w):
    return map_rows(lambda x, scale: map_rows(lambda row: (row * x).cumsum(0).sin() * scale, w), xs, 2)


def mapped_by_hand(xs, w):
    return (w * xs[:, None]).cumsum(2).sin() * 2


def affine(p, q):
    return q[0] @ p[0], q[0] @ p[1] + q[1]


def accumulated(xs, w):
    return associative_scan(affine, (w * xs[:, None].cos(), xs), 0, combine_mode="generic")[1]


def accumulated_by_hand(xs, w):
    return torch.stack([h for _, h in itertools.accumulate(zip(w * xs[:, None].cos(), xs, strict=True), affine)])


each_loop = pytest.mark.parametrize(
    "loop, by_hand", [(scanned, scanned_by_hand), (mapped, mapped_by_hand), (accumulated, accumulated_by_hand)]
)


def inputs(length):
    return [(torch.randn(shape, dtype=torch.float64) / 2).requires_grad_() for shape in [(length, 3), (3, 3)]]


def with_gradients(f, args):
    y = f(*args)
    return y, torch.autograd.grad(y.sin().sum(), args, materialize_grads=True)


@each_loop
def test_values_and_gradients_at_every_length(loop, by_hand):
    for length in range(1, 12):
        args = inputs(length)
        assert_close(with_gradients(loop, args), with_gradients(by_hand, args))


@each_loop
@pytest.mark.parametrize(
    "transform",
    [
        lambda f: func.jacrev(f, (0, 1)),
        lambda f: func.jacfwd(f, (0, 1)),
        lambda f: func.hessian(lambda xs, w: f(xs, w).square().sum(), 1),
        lambda f: lambda xs, w: func.vmap(f, (None, 0))(xs, torch.stack([w, w.T])),
        lambda f: lambda xs, w: func.vmap(func.grad(lambda xs: f(xs, w).sum()), 1)(torch.stack([xs, -xs], 1)),
        lambda f: lambda *args: with_gradients(torch.compile(f, fullgraph=True), args),
    ],
    ids="jacrev jacfwd hessian vmap vmap_of_grad compile".split(),
)
def test_transforms(loop, by_hand, transform):
    args = inputs(6)
    assert_close(transform(loop)(*args), transform(by_hand)(*args))


@each_loop
def test_a_replay_sees_new_data(loop, by_hand):
    static = torch.compile(loop, static=True)
    for _ in range(4):
        args = [t.detach() for t in inputs(5)]
        assert_close(static(*args), by_hand(*args))


class Holder(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, xs, w):
        return self.function(xs, w)


@each_loop
def test_an_exported_loop_takes_any_length(loop, by_hand, tmp_path):
    free = ({0: torch.export.Dim("length", min=1)}, None)
    exported = torch.export.export(Holder(loop), tuple(inputs(4)), dynamic_shapes=free)
    torch.export.save(exported, tmp_path / "program")
    loaded = torch.export.load(tmp_path / "program")
    again = torch.export.export(loaded.module(), tuple(inputs(3)), dynamic_shapes=free)
    for program, length in itertools.product([exported, loaded, again, exported.run_decompositions()], [1, 2, 9]):
        args = inputs(length)
        assert_close(with_gradients(program.module(), args), with_gradients(by_hand, args))


def test_dim_reverse_and_containers():
    x = torch.randn(2, 5, 3)
    expected = x.flip(1).cumsum(1).flip(1)

    def add(carry, item):
        total = carry["total"] + item[0]
        return {"turns": carry["turns"] + 1, "total": total}, {"all": total, "one": item[1].sum(), "none": None}

    init = {"total": torch.zeros(2, 3), "turns": torch.tensor(0)}
    last, ys = scan(add, init, [x, x], dim=-2, reverse=True)
    assert_close(last, {"total": x.sum(1), "turns": torch.tensor(5)})
    assert_close(ys, {"all": expected, "one": x.sum((0, 2)), "none": None})
    assert_close(associative_scan(torch.add, x, -2, reverse=True), expected)
    assert associative_scan(lambda earlier, later: earlier, torch.arange(5), 0, reverse=True).tolist() == [4] * 5


def test_a_list_may_stand_for_a_tuple():
    (a, b), _ = scan(lambda c, x: ([c[1], c[0] + c[1]], x), (torch.tensor(0), torch.tensor(1)), torch.ones(10))
    assert (a, b) == (55, 89)


def test_associative_scan_calls_its_function_a_few_times():
    calls = []
    total = associative_scan(lambda a, b: calls.append(a.shape) or a + b, torch.ones(1000, 2), 0)
    assert total[-1].tolist() == [1000, 1000]
    assert set(calls) == {(2,)} and len(calls) < 20


ZERO, ROWS = torch.zeros(()), torch.ones(3, 2)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: scan(lambda c, x: (c + x, x), ZERO, ROWS), r"carried tensor 0 must stay float32 \[\], .* \[2\]"),
        (lambda: scan(lambda c, x: (c.double(), x), ZERO, ROWS), "returns float64"),
        (lambda: scan(lambda c, x: (c.add_(1), c), ZERO.clone(), ROWS), "writes to its carry"),
        (lambda: scan(lambda c, x: c, ZERO, ROWS), "must return a pair"),
        (lambda: scan(lambda c, x: ((c, c), x), ZERO, ROWS), "the carry must have the same containers"),
        (lambda: scan(lambda c, x: (c, x), 0, ROWS), "init must be tensors, not int"),
        (lambda: scan(lambda c, x: (c, c), ZERO, (ROWS, ROWS.T)), "equally long, but have 3 and 2"),
        (lambda: scan(lambda c, x: (c, c), ZERO, ROWS, dim=2), "dim 2 is out of range"),
        (lambda: map_rows(torch.sin, ROWS[:0]), r"shape \[0, 2\], so no element"),
        (lambda: map_rows(torch.sin, ZERO), "no element"),
        (lambda: map_rows(torch.sin, []), "no tensor to loop over"),
        (lambda: map_rows(torch.nonzero, torch.ones(2, 2).triu()), r"output 0 must stay int64 \[2, 1\]"),
        (lambda: associative_scan(torch.outer, ROWS, 0), r"must stay float32 \[2\]"),
        (lambda: associative_scan(torch.add, ROWS, 0, combine_mode="fast"), "combine_mode"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((RuntimeError, IndexError, ValueError), match=message):
        call()
