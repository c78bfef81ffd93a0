"""The same programs on Rushlight and on PyTorch 2.13, in one process. Needs both; `make test` does not run this."""

import itertools
import random
import warnings

import numpy as np
import pytest

import rushlight

pytorch = pytest.importorskip("torch")
DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]


def describe(value, torch):
    if isinstance(value, torch.Tensor):
        strides = [
            stride for stride, size in zip(value.stride(), value.shape, strict=True) if size > 1 and value.numel()
        ]
        return (
            str(value.dtype),
            tuple(value.shape),
            strides,
            value.requires_grad,
            value.detach().double().numpy().copy(),
        )
    return [describe(item, torch) for item in value] if isinstance(value, (list, tuple)) else value


def outcome(program, torch):
    torch.manual_seed(0)
    try:
        with warnings.catch_warnings(action="ignore"):
            return describe(program(torch), torch)
    except Exception as error:
        return next(
            kind for kind in (IndexError, ValueError, TypeError, RuntimeError, Exception) if isinstance(error, kind)
        )


def assert_alike(ours, theirs):
    if isinstance(theirs, tuple) and isinstance(ours, tuple):
        assert ours[:-1] == theirs[:-1]
        tolerance = {"torch.bfloat16": 2e-2, "torch.float16": 2e-3, "torch.float32": 2e-5}.get(theirs[0], 1e-6)
        np.testing.assert_allclose(ours[-1], theirs[-1], rtol=tolerance, atol=tolerance)
    elif isinstance(theirs, list) and isinstance(ours, list):
        for a, b in zip(ours, theirs, strict=True):
            assert_alike(a, b)
    else:
        assert ours == theirs


def agree(program):
    assert_alike(outcome(program, rushlight), outcome(program, pytorch))


def lines(name):
    with open(__file__.replace("test_against_pytorch.py", name), encoding="utf-8") as file:
        return [line.strip() for line in file if line.strip() and not line.startswith("#")]


@pytest.mark.parametrize("line", lines("programs.txt"))
def test_one_line_program(line):
    def program(torch):
        names = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "np": np}
        names.update(
            x=torch.arange(24.0).view(2, 3, 4),
            m=torch.ones(2, 3),
            w=torch.ones(2, 3, requires_grad=True),
            T=torch.tensor,
        )
        *statements, expression = line.split("; ")
        exec("\n".join(statements), names)
        return eval(expression, names)

    agree(program)


@pytest.mark.parametrize("symbol", ["+", "*", "/", "//", "%", "**", "<", "==", "&", "+="])
def test_promotion(symbol):
    operands = (
        [f"T([3, 1]).to(torch.{d})" for d in DTYPES] + [f"T(2).to(torch.{d})" for d in DTYPES] + ["2", "2.5", "True"]
    )
    for left, right in itertools.product(operands[:-3], operands):

        def program(
            torch, source=f"a = {left}; b = {right}; " + ("a += b; c = a" if symbol == "+=" else f"c = a {symbol} b")
        ):
            exec(source, names := {"torch": torch, "T": torch.tensor})
            return names["c"]

        if outcome(program, pytorch) is not RuntimeError or symbol != "**":  # it has no power for two bools
            agree(program)


def random_key(rng, torch, shape):
    def item(size):
        positions = [rng.randrange(-size, size) for _ in range(2)]
        bounds = [rng.choice([None, rng.randint(-5, 5)]) for _ in range(2)]
        mask = [i < 2 for i in rng.sample(range(size), size)]
        return rng.choice(
            [
                positions[0],
                slice(*bounds, rng.choice([None, 2])),
                slice(None),
                positions,
                torch.tensor(positions)[:, None],
                torch.tensor(mask),
            ]
        )

    key = [item(size) for size in shape[: rng.randint(0, len(shape))]]
    for extra in rng.sample([None, None, True], rng.randint(0, 2)):
        key.insert(rng.randint(0, len(key)), extra)
    return (*key, ...) if rng.random() < 0.3 else tuple(key)


@pytest.mark.parametrize("seed", range(400))
def test_indexing(seed):
    def program(torch):
        x = torch.rand(3, 4, 2, 3, dtype=torch.float64, requires_grad=True)
        key = random_key(random.Random(seed), torch, x.shape)
        picked, written = x[key], x.clone()
        written[key] = 7.0
        return (
            picked,
            written,
            torch.autograd.grad((picked * picked).sum() + (written * written).sum(), x)[0].contiguous(),
        )

    agree(program)


VIEWS = [
    lambda t: t.transpose(0, -1),
    lambda t: t[..., :2],
    lambda t: t[1:],
    lambda t: t.unsqueeze(0),
    lambda t: t[0] if t.ndim > 1 else t,
    lambda t: t.flatten(),
    lambda t: t.detach(),
    lambda t: t * 2,
    lambda t: t.sin(),
    lambda t: t.clone(),
    lambda t: t.expand(2, *t.shape),
    lambda t: t + t.sum(-1, keepdim=True),
]
WRITES = [
    lambda t, s: t.mul_(2),
    lambda t, s: t.add_(s),
    lambda t, s: t.zero_(),
    lambda t, s: t.mul_(s),
    lambda t, s: t.copy_(s),
    lambda t, s: t.tanh_(),
    lambda t, s: t.cos_(),
]


@pytest.mark.parametrize("seed", range(1000))
def test_views_and_writes(seed):
    def program(torch):
        rng = random.Random(seed)
        x = torch.rand(4, 3, 4, dtype=torch.float64, requires_grad=True)
        pool = [x * 1, torch.ones(4, 3, 4, dtype=torch.float64)]
        for _ in range(8):
            t = rng.choice(pool)
            if rng.random() < 0.6:
                pool.append(rng.choice(VIEWS)(t))
            elif 0 not in t.stride():
                t.grad_fn  # noqa: B018  # until this is read, PyTorch may take a view of a newly recorded base for a leaf
                rng.choice(WRITES)(t, rng.choice(pool).mean())
        (first,) = torch.autograd.grad(sum((t * t).sum() for t in pool), x, create_graph=True)
        second = torch.autograd.grad(first.sin().sum() + x.sum(), x)[0]
        return pool, [t._version for t in pool], first.contiguous(), second.contiguous()

    agree(program)


@pytest.mark.parametrize("seed", range(300))
def test_printing(seed):
    def program(torch):
        rng = random.Random(seed)
        shape = [rng.choice([0, 1, 2, 3, 3, 7, 7, 12, 40]) for _ in range(rng.randint(0, 3))]
        t = torch.tensor(
            np.random.default_rng(seed).normal(size=shape) * 10.0 ** rng.randint(-6, 9) + rng.choice([0, 0, 500])
        )
        t = t.round() if rng.random() < 0.3 else t
        dtype = getattr(torch, rng.choice([*DTYPES, "float32", "float32"]))
        t = t.to(dtype) if dtype.is_floating_point else t.long().to(dtype)
        if dtype.is_floating_point and t.numel() > 2 and rng.random() < 0.3:
            t.view(-1)[:2] = torch.tensor([np.nan, -np.inf])
        return repr(t.requires_grad_(dtype.is_floating_point and rng.random() < 0.3))

    agree(program)


@pytest.mark.parametrize(
    "name, options",
    [
        ("SGD", {}),
        ("SGD", dict(momentum=0.9, dampening=0.1, weight_decay=0.1)),
        ("SGD", dict(momentum=0.5, nesterov=True, maximize=True)),
        ("Adam", {}),
        ("Adam", dict(amsgrad=True, weight_decay=0.1, betas=(0.5, 0.6))),
        ("AdamW", dict(maximize=True)),
    ],
)
def test_optimizers(name, options):
    def program(torch):
        model = torch.nn.Sequential(
            torch.nn.Linear(5, 20), torch.nn.Dropout(0.2), torch.nn.LayerNorm(20), torch.nn.Linear(20, 3)
        )
        optimizer = getattr(torch.optim, name)(model.parameters(), lr=0.01, **options)
        for _ in range(10):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(torch.randn(8, 5)), torch.randint(3, (8,))).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        state = optimizer.state_dict()
        return list(model.parameters()), [sorted(entry.items()) for entry in state["state"].values()], repr(optimizer)

    agree(program)
