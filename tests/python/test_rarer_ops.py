"""Ops that few programs use, against their definitions."""

import math

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.testing import assert_close


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("hermitian", [False, True])
def test_ldl(dtype, hermitian):
    a, b = torch.randn(2, 6, 6, dtype=dtype).tril(-1), torch.randn(3, 1, 6, 2, dtype=dtype)
    a = a + (a.mH if hermitian else a.mT)
    factors, pivots = torch.linalg.ldl_factor(a, hermitian=hermitian)
    assert (pivots < 0).any() and not factors.triu(1).any()
    assert_close(a @ torch.linalg.ldl_solve(factors, pivots, b, hermitian=hermitian), b.expand(3, 2, 6, 2))


@pytest.mark.parametrize("pivots", [[0, 1], [3, 1], [1, -1], [-1, -2], [-3, -3]])
def test_ldl_refuses_bad_pivots(pivots):
    with pytest.raises(RuntimeError, match="pivot"):
        torch.linalg.ldl_solve(torch.eye(2), torch.tensor(pivots), torch.ones(2, 1))


def test_airy():
    x = torch.tensor([-30, -9.1, -8.9, -1, 0, 0.99, 1.01, 5, 40], dtype=torch.float64)
    h, f = 1e-4, torch.special.airy_ai
    assert_close((f(x + h) - 2 * f(x) + f(x - h)) / h**2, x * f(x), rtol=1e-4, atol=1e-7)
    known = {1: 0.13529241631288141, 10: 1.1047532552898687e-10, -10: 0.04024123848644319, -5: 0.35076100902411433}
    assert f(torch.tensor(list(known), dtype=torch.float64)).tolist() == pytest.approx(list(known.values()), rel=1e-12)


@pytest.mark.parametrize("layer", [nn.FractionalMaxPool2d, nn.FractionalMaxPool3d])
def test_fractional_pooling(layer):
    axes = layer._axes
    x = torch.randn(2, 3, *[8] * axes)
    values, places = layer(2, output_ratio=0.7, return_indices=True)(x)
    assert values.shape == (2, 3, *[5] * axes)
    assert torch.equal(x.flatten(2).gather(2, places.flatten(2)), values.flatten(2))
    assert torch.equal(layer(2, 4)(x[0]), getattr(F, f"max_pool{axes}d")(x[0], 2))
    with pytest.raises(RuntimeError, match="don't fit"):
        layer(2, 8)(x)


def test_grouped_products():
    a, b, ends = torch.randn(6, 4), torch.randn(3, 4, 2), torch.tensor([2, 2, 5], dtype=torch.int32)
    expected = torch.cat([a[:2] @ b[0], a[2:5] @ b[2], torch.zeros(1, 2)])
    assert_close(F.grouped_mm(a, b, offs=ends), expected)
    assert_close(F.grouped_mm(b.mT, a.T, offs=ends), expected.T)
    assert_close(F.grouped_mm(a.T, a, offs=ends), torch.stack([part.T @ part for part in (a[:2], a[:0], a[2:5])]))
    with pytest.raises(RuntimeError, match="offs must rise"):
        F.grouped_mm(a, b, offs=ends.flip(0))


@pytest.mark.parametrize("largest", [True, False])
def test_lobpcg(largest):
    a, b = (m @ m.mT + 30 * torch.eye(30) for m in torch.randn(2, 2, 30, 30, dtype=torch.float64))
    values, vectors = torch.lobpcg(a, 3, b, largest=largest)
    assert_close(a @ vectors, b @ vectors * values[:, None], rtol=0, atol=1e-5)
    assert_close(values, torch.linalg.eigvals(b.inverse() @ a).real.topk(3, largest=largest).values)
    steps = []
    torch.lobpcg(a[0], niter=2, tracker=lambda state: steps.append(state.ivars["istep"]))
    assert steps == [0, 1, 2]
    value, vector = torch.lobpcg(leaf := a[0].requires_grad_(), largest=largest)
    assert_close(torch.autograd.grad(value, leaf)[0], vector @ vector.T)


def test_windows_of_a_storage():
    x = torch.arange(8.0)[2:].view(2, 3).T
    assert x.as_strided_scatter(torch.zeros(2), (2,), (4,), 3).tolist() == [[2, 5], [0, 6], [4, 0]]
    assert x.dim_order() == (1, 0) and x.as_strided_((2,), (5,), 1) is x and x.tolist() == [1, 6]
    assert torch.empty_permuted((2, 3, 4), (2, 0, 1)).stride() == (3, 1, 6)
    with pytest.raises(RuntimeError, match="several orders"):
        torch.empty(2, 1, 3).dim_order(ambiguity_check=True)


def test_old_spellings(tmp_path):
    x, w = torch.randn(5, 2, 3), torch.randn(2, 3, 4)
    assert_close(torch.conv_tbc(x, w, torch.ones(4)), x[:-1] @ w[0] + x[1:] @ w[1] + 1)
    assert_close(torch.chain_matmul(x[0], w[0], w[1].T), x[0] @ w[0] @ w[1].T)
    assert torch.range(1, 2, 0.5).tolist() == [1, 1.5, 2] and torch.range(3, 0, -2, dtype=torch.int64).tolist() == [
        3,
        1,
    ]
    assert torch.equal(torch.slice_copy(x, -1, 1, None), x[..., 1:])
    assert [torch.typename(v) for v in (x, 1, nn.ReLU())] == [
        "torch.FloatTensor",
        "int",
        "torch.nn.modules.activation.ReLU",
    ]
    torch.from_file(tmp_path / "numbers", True, 3).fill_(math.pi)
    assert_close(torch.from_file(tmp_path / "numbers", size=2), torch.full((2,), math.pi))


def test_linear_cross_entropy():
    loss, x, target = (
        nn.LinearCrossEntropyLoss(4, 3, out_features=(2,), bias=True),
        torch.randn(5, 4),
        torch.randint(3, (5, 2)),
    )
    assert_close(loss(x, target), F.cross_entropy(loss.linear(x).view(5, 3, 2), target))
