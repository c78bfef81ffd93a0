"""func, autograd.functional and forward mode. Each op's rules are checked in tests/c/test_gradients.c."""

import pytest
from hypothesis import given, strategies as st

import rushlight as torch
from rushlight import func
from rushlight.autograd import forward_ad, functional

MATRIX = torch.tensor([[0.3, -0.5, 0.2], [0.1, 0.4, -0.6], [0.7, 0.2, 0.1]], dtype=torch.float64)
V = torch.tensor([0.5, -1.0, 0.25], dtype=torch.float64)


def written(x):
    y = x.sin()
    y[1:].mul_(x[:2])
    y[0] = x[2]
    return y


# Each maps a vector of 3 to another.
STEPS = [
    torch.tanh,
    written,
    lambda x: MATRIX @ x,
    lambda x: x * x.roll(1),
    lambda x: x.softmax(0),
    lambda x: x.cumsum(0) / 2,
    lambda x: x[[2, 0, 0]] + V,
    lambda x: x / (1 + x.square().sum()),
    lambda x: torch.stack(x.unbind()[::-1]).cos(),
    lambda x: torch.layer_norm(x, (3,), x, V, 1.0),
    lambda x: x.outer(x).mean(1),
]


def differences(f, x, direction):
    step = 2e-3
    near, far = (f(x + k * step * direction) - f(x - k * step * direction) for k in (1, 2))
    return (8 * near - far) / (12 * step)


def columns(f, x):
    return torch.stack([differences(f, x, direction) for direction in torch.eye(3, dtype=x.dtype)], 1)


def rows(x):
    return torch.stack([x, x * V])


# Each turns such a function into another: by the transform, and by finite differences or a loop.
TRANSFORMS = {
    "grad": (lambda f: func.grad(lambda x: f(x) @ V), lambda f: lambda x: V @ columns(f, x)),
    "vjp": (lambda f: lambda x: func.vjp(f, x)[1](x)[0], lambda f: lambda x: x @ columns(f, x)),
    "jvp": (lambda f: lambda x: func.jvp(f, (x,), (x.cos(),))[1], lambda f: lambda x: differences(f, x, x.cos())),
    "jacrev": (lambda f: lambda x: func.jacrev(f)(x).sum(0), lambda f: lambda x: columns(f, x).sum(0)),
    "jacfwd": (lambda f: lambda x: func.jacfwd(f)(x).diagonal(), lambda f: lambda x: columns(f, x).diagonal()),
    "vmap": (lambda f: lambda x: func.vmap(f, 1)(rows(x).T).prod(0), lambda f: lambda x: f(x) * f(x * V)),
    "closure": (
        lambda f: lambda x: func.grad(lambda y: f(x * y).sum())(V),
        lambda f: lambda x: x * columns(f, x * V).sum(0),
    ),
}


@given(
    st.lists(st.sampled_from(STEPS), min_size=1, max_size=4),
    st.lists(st.sampled_from(sorted(TRANSFORMS)), min_size=1, max_size=3),
    st.sampled_from([torch.no_grad, torch.enable_grad]),
)
def test_nested_transforms_of_random_programs(steps, names, mode):
    def program(x):
        for step in steps:
            x = step(x)
        return x

    transformed = reference = program
    for name in names:
        transformed, reference = TRANSFORMS[name][0](transformed), TRANSFORMS[name][1](reference)
    x = torch.tensor([0.2, -0.4, 0.7], dtype=torch.float64)
    with mode():
        assert transformed(x).tolist() == pytest.approx(reference(x).tolist(), rel=1e-4, abs=1e-4)


def test_vmap_over_containers_with_chunks_and_shared_values():
    def f(pair, scale):
        return {"sum": (pair["a"] + pair["b"]) * scale, "label": "same", "b": pair["b"]}

    mapped = func.vmap(f, ({"b": None, "a": 0}, None), {"sum": 1, "label": None, "b": None}, chunk_size=2)
    result = mapped({"a": MATRIX, "b": V}, 2)
    assert torch.equal(result["sum"], 2 * (MATRIX + V).T) and result["label"] == "same" and torch.equal(result["b"], V)


@pytest.mark.parametrize("chunk_size", [None, 3])
@pytest.mark.parametrize(
    "draw",
    [torch.randn_like, lambda x: torch.rand(20), lambda x: torch.randperm(20), lambda x: torch.dropout(x, 0.5, True)],
)
def test_randomness(draw, chunk_size):
    def distinct(randomness):
        return len(
            set(map(str, func.vmap(draw, randomness=randomness, chunk_size=chunk_size)(torch.ones(4, 20)).tolist()))
        )

    assert (distinct("same"), distinct("different")) == (1, 4)
    with pytest.raises(RuntimeError, match="randomness"):
        distinct("error")


def test_a_batched_0_d_operand_promotes_as_a_0_d_one():
    assert func.vmap(lambda k: k * torch.ones(2))(V).dtype is torch.float32


@pytest.mark.parametrize(
    "misuse, message",
    [
        (lambda x: x[x > 0], "depend on"),
        (lambda x: x.tolist(), "single value"),
        (lambda x: torch.zeros(3).add_(x), "in place"),
        (lambda x: x.sum(1), r"range \[-1, 0\]"),
    ],
)
def test_what_vmap_refuses_leaves_no_level_behind(misuse, message):
    with pytest.raises((RuntimeError, IndexError), match=message):
        func.vmap(misuse)(MATRIX)
    x = V.clone().requires_grad_()
    x.sum().backward()
    assert x.grad.tolist() == [1, 1, 1]


def test_what_escapes_a_transform():
    box = []
    func.vmap(lambda x: box.append(x) or x)(V)
    func.grad(lambda x: box.append(x * 2) or x.sum())(V)
    assert (box[1] + 1).tolist() == [2, -1, 1.5] and not (box[1] + 1).requires_grad
    with pytest.raises(RuntimeError, match="escaped"):
        box[0] + 1


def test_an_ensemble():
    models = [torch.nn.Linear(3, 2).double() for _ in range(3)]
    state = func.stack_module_state(models)
    outputs = func.vmap(lambda state: func.functional_call(models[0], state, V))(state)
    assert torch.allclose(outputs, torch.stack([model(V) for model in models]))
    assert torch.equal(torch.autograd.grad(outputs.sum(), state[0]["weight"])[0], V.expand(3, 2, 3))


def test_linearize_runs_the_function_once():
    calls = []
    output, push = func.linearize(lambda x: calls.append(1) or x.sin(), V)
    assert torch.equal(output, V.sin()) and torch.allclose(push(V), V * V.cos()) and calls == [1]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
def test_functional(mode):
    def energy(x):
        return written(x).square().sum()

    expected = func.hessian(energy)(V)
    with mode():
        for options in {}, {"vectorize": True}, {"vectorize": True, "outer_jacobian_strategy": "forward-mode"}:
            assert torch.allclose(functional.hessian(energy, V, **options), expected)
        assert torch.allclose(functional.hvp(energy, V, V)[1], expected @ V)
        assert torch.allclose(functional.jvp(written, V, V)[1], differences(written, V, V))


def test_dual_tensors_follow_writes_and_backward():
    x = V.clone().requires_grad_()
    with forward_ad.dual_level():
        dual, board = forward_ad.make_dual(x, torch.ones_like(x)), torch.zeros(2, 3, dtype=x.dtype)
        column = board[:, 1]
        board[1] = dual.exp()
        (slope,) = torch.autograd.grad(board.sum(), dual)
        assert forward_ad.unpack_dual(column).tangent.tolist() == [0, V[1].exp().item()]
        assert torch.equal(forward_ad.unpack_dual(slope).tangent, V.exp())
    assert forward_ad.unpack_dual(board).tangent is None


def test_new_tensors_have_every_batch_of_their_model():
    x = torch.arange(24.0).view(2, 4, 3)
    for make in torch.zeros_like, torch.empty_like, lambda v: v.new_ones(3):
        assert func.vmap(func.vmap(lambda v, make=make: make(v).copy_(v)))(x).equal(x)


def test_a_draw_that_the_samples_share_can_be_written_in_place():
    x = torch.arange(6.0).view(3, 2)
    torch.manual_seed(0)
    expected = torch.rand(2) * x
    torch.manual_seed(0)
    assert func.vmap(lambda v: torch.rand_like(v).mul_(v), randomness="same")(x).equal(expected)
