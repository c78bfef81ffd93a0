"""What the ops compute, against NumPy."""

import operator
import pickle

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays

import rushlight as torch
import rushlight.nn.functional as F

X = np.random.default_rng(0).uniform(0.1, 0.9, (3, 4, 5))


def check(tensor, expected):
    assert tensor.shape == np.shape(expected)
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    "name",
    "exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan arcsin arccos arctan "
    "sinh cosh tanh arcsinh arctanh square reciprocal negative floor ceil sign isnan isfinite".split(),
)
def test_unary(name):
    check(getattr(torch, name)(torch.tensor(X)), getattr(np, name)(X))


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "float32", "float64"])
@pytest.mark.parametrize(
    "op", [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.lt, operator.eq]
)
def test_arithmetic_with_every_sign(op, dtype):
    a, b = np.array([[-128], [-7], [0], [7], [127]], dtype), np.array([-3, -1, 2, 100], dtype)
    with np.errstate(over="ignore"):
        check(op(torch.tensor(a), torch.tensor(b)), op(a, b))


CASES = {
    "sum": (lambda t: t.sum((0, 2)), X.sum((0, 2))),
    "var": (lambda t: t.var(1, keepdim=True), X.var(1, ddof=1, keepdims=True)),
    "norm": (lambda t: t.norm(3, 1), np.linalg.norm(X, 3, 1)),
    "prod": (lambda t: t.prod(1), X.prod(1)),
    "cumsum": (lambda t: t.cumsum(1), X.cumsum(1)),
    "cumprod": (lambda t: t.cumprod(2), X.cumprod(2)),
    "argmax": (lambda t: t.max(1).indices, X.argmax(1)),
    "sort": (lambda t: t.sort(0).values, np.sort(X, 0)),
    "topk": (lambda t: t.topk(2).values, -np.sort(-X)[..., :2]),
    "logsumexp": (lambda t: (t + 800).logsumexp(1), np.log(np.exp(X).sum(1)) + 800),
    "matmul": (lambda t: t @ t[0].T, X @ X[0].T),
    "cat": (lambda t: torch.cat([t, t[:, :1]], 1), np.concatenate([X, X[:, :1]], 1)),
    "stack": (lambda t: torch.stack(t.unbind(1), -1), X.transpose(0, 2, 1)),
    "tile": (lambda t: t.repeat(2, 1, 1, 3), np.tile(X, (2, 1, 1, 3))),
    "repeat": (lambda t: t.repeat_interleave(2, 1), X.repeat(2, 1)),
    "flip": (lambda t: t.flip(0, 2), X[::-1, :, ::-1]),
    "roll": (lambda t: t.roll(-6, 2), np.roll(X, -6, 2)),
    "triu": (lambda t: t.triu(1), np.triu(X, 1)),
    "diagonal": (lambda t: t.diagonal(-1, 1, 2), X.diagonal(-1, 1, 2)),
    "diff": (lambda t: t.diff(2), np.diff(X, 2)),
    "gather": (lambda t: t.gather(1, t.argsort(1)), np.sort(X, 1)),
    "scatter": (lambda t: t.sort(1).values.scatter(1, t.argsort(1), t.sort(1).values), X),
    "nonzero": (lambda t: (t > 0.5).nonzero(), np.argwhere(X > 0.5)),
    "where": (lambda t: torch.where(t > 0.5, t, -1), np.where(X > 0.5, X, -1)),
    "reflect": (lambda t: F.pad(t, (2, 3), "reflect"), np.pad(X, ((0, 0), (0, 0), (2, 3)), "reflect")),
    "pad": (lambda t: F.pad(t, (1, -1), value=2), np.pad(X[..., :-1], ((0, 0), (0, 0), (1, 0)), constant_values=2)),
    "softplus": (F.softplus, np.log1p(np.exp(X))),
    "mse": (lambda t: F.mse_loss(t, 2 * t), (X**2).mean()),
    "bce": (
        lambda t: F.binary_cross_entropy_with_logits(t.logit(), t),
        -(X * np.log(X) + (1 - X) * np.log(1 - X)).mean(),
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("order", ["C", "F"])
def test_op(name, order):
    function, expected = CASES[name]
    check(function(torch.tensor(np.array(X, order=order))), expected)


@given(st.data(), arrays.array_shapes(min_dims=1, max_dims=4))
def test_indexing_reads_and_writes_as_numpy_does(data, shape):
    basic = arrays.basic_indices(shape, allow_newaxis=True).map(lambda key: key if isinstance(key, tuple) else (key,))
    forward = basic.filter(lambda key: all((item.step or 1) > 0 for item in key if isinstance(item, slice)))
    key = data.draw(forward | arrays.integer_array_indices(shape) | arrays.arrays(bool, shape[:2]))
    array = np.arange(np.prod(shape), dtype=float).reshape(shape)
    tensor = torch.tensor(array)
    check(tensor[key], array[key])
    tensor[key] = -tensor[key]
    array[key] = -array[key]
    check(tensor, array)


@given(arrays.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_dims=7, max_side=3))
def test_broadcasting(shapes):
    a, b = (np.random.default_rng(0).normal(size=shape) for shape in shapes.input_shapes)
    check(torch.tensor(a) - torch.tensor(b), a - b)


def test_promotion():
    byte, half, wide = torch.ones(2, dtype=torch.uint8), torch.ones(2).half(), torch.tensor(1.0, dtype=torch.float64)
    results = [
        byte + 1,
        byte + 1.0,
        byte / 1,
        byte + byte.char(),
        half * wide,
        byte * wide,
        half + half.bfloat16(),
        byte.sum(),
        byte > 0,
    ]
    assert [
        str(t.dtype)[6:] for t in results
    ] == "uint8 float32 float32 int16 float16 float64 float32 int64 bool".split()


def test_half_types_round_after_each_op_but_sum_in_float32():
    assert ((torch.tensor([0.5]).bfloat16() + 256) - 256).item() == 0
    assert torch.ones(5000).half().sum().item() == 5000
    assert torch.full((100,), 60000.0).half().mean().item() == 60000


def test_results_keep_the_input_s_memory_order():
    x = torch.ones(2, 3, 4).permute(2, 0, 1)
    assert {t.stride() for t in (x + 1, x.clone(), x.double(), x.flip(0), torch.zeros_like(x))} == {(1, 12, 4)}
    assert x.contiguous().stride() == x.masked_fill(x > 0, 2).stride() == (6, 3, 1)


def test_out_is_resized_and_returned():
    out = torch.empty(0, dtype=torch.float64)
    assert torch.add(torch.ones(2, 2), 1, out=out) is out
    check(out, np.full((2, 2), 2))


def test_integer_ranges_truncate_their_bounds():
    assert torch.linspace(4.3, -3, 3, dtype=torch.int64).tolist() == [4, 0, -3]
    assert torch.arange(0, -8.000001, -4.0, dtype=torch.int64).tolist() == [0, -4]


def test_printing():
    assert (
        repr(torch.tensor([[1.5, float("nan")], [-20, 0]]))
        == "tensor([[  1.5000,      nan],\n        [-20.0000,   0.0000]])"
    )
    assert repr(torch.arange(2000)) == "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"
    assert repr(torch.tensor([1e-5, 2], requires_grad=True)) == "tensor([1.0000e-05, 2.0000e+00], requires_grad=True)"
    assert repr(torch.ones(0, 2).long()) == "tensor([], size=(0, 2), dtype=torch.int64)"
    torch.set_printoptions(precision=1)
    try:
        assert f"{torch.tensor([0.25, 1])} {torch.tensor(0.5):.2f}" == "tensor([0.2, 1.0]) 0.50"
    finally:
        torch.set_printoptions(profile="default")


def test_a_size_stays_one_through_slices_sums_repeats_and_pickles():
    size = torch.ones(2, 3, 4).shape
    more = (np.int64(5),)
    found = [size[1:], size[::-1], size + more, more + size, size * 2, 0 * size, torch.Size(), torch.Size(range(2))]
    assert found == [(3, 4), (4, 3, 2), (2, 3, 4, 5), (5, 2, 3, 4), (2, 3, 4) * 2, (), (), (0, 1)]
    found += [pickle.loads(pickle.dumps(size, protocol)) for protocol in range(6)]
    assert {type(one) for one in found} == {torch.Size} and {type(item) for one in found for item in one} == {int}
    assert (size[-1], size.numel(), repr(size), hash(size)) == (4, 24, "torch.Size([2, 3, 4])", hash((2, 3, 4)))
    for bad in (lambda: torch.Size([1.5]), lambda: size + list(more), lambda: size * 1.5, lambda: torch.Size(3)):
        with pytest.raises(TypeError):
            bad()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.complex128])
@pytest.mark.parametrize("shape, dim", [((3, 5, 70), 1), ((300, 130), 1), ((2, 3), 0), ((2, 20000), 1)])
def test_cat_of_long_rows(dtype, shape, dim):
    whole = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    parts = [torch.tensor(part.copy()) for part in np.split(whole, [1, 1], dim)]
    np.testing.assert_array_equal(torch.cat(parts, dim), whole)
    np.testing.assert_array_equal(torch.cat([part.conj() for part in parts], dim), whole.conj())
