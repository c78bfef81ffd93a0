"""The general ops, against NumPy and the standard library."""

import itertools
import math
import statistics

import numpy as np
import pytest

import rushlight as torch


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def same(actual, expected, tolerance=1e-12):
    assert tuple(actual.shape) == np.shape(expected)
    np.testing.assert_allclose(actual.detach().numpy(), expected, rtol=tolerance, atol=tolerance)


# ---- Products


def test_random_equations_agree_with_numpy():
    rng = np.random.default_rng(0)
    for _ in range(300):
        sizes = dict(zip("abcDE", rng.integers(1, 4, 5), strict=True))
        words = ["".join(rng.choice(list(sizes), rng.integers(0, 4))) for _ in range(rng.integers(1, 5))]
        batches = [(2, 1, 3)[rng.integers(0, 4) :] for _ in words]
        arrays = [rng.standard_normal((*batch, *map(sizes.get, w))) for w, batch in zip(words, batches, strict=True)]
        kept = rng.permutation(sorted(set("".join(words))))[: rng.integers(0, 4)]
        equation = ",".join("..." + w for w in words) + ("->" + "".join(kept) + "..." if rng.random() < 0.7 else "")
        same(torch.einsum(equation, *map(torch.tensor, arrays)), np.einsum(equation, *arrays))


def test_einsum_takes_sublists_and_a_list_of_operands():
    a, b = torch.tensor(normal(2, 3)), torch.tensor(normal(3, 4))
    same(torch.einsum(a, [0, 1], b, [1, ...], [..., 0]), (a @ b).T.numpy())
    same(torch.einsum("ij,jk", [a, b]), (a @ b).numpy())


def test_einsum_avoids_a_product_that_could_not_be_stored():
    v = torch.ones(10**6)
    assert torch.einsum("i,j,i,j", v, v, v, v).item() == pytest.approx(1e12)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij", "fewer than the 2 operands"),
        ("ij,jk,kl", "more than the 2 operands"),
        ("i,jk", "number of dimensions of operand 0"),
        ("ij,j$", "invalid subscript at index 4"),
        ("ii,jk", "repeated for operand 0"),
        ("ij,ik", "does not broadcast"),
        ("ij,jk->x", "does not appear"),
        ("ij,jk->ii", "more than once"),
    ],
)
def test_einsum_says_what_is_wrong(equation, message):
    with pytest.raises(RuntimeError, match=f"einsum: .*{message}"):
        torch.einsum(equation, torch.ones(2, 3), torch.ones(3, 4))


def test_other_products():
    a, b = normal(2, 3, 4), normal(3, 4, 2, seed=1)
    x, y = torch.tensor(a), torch.tensor(b)
    same(torch.tensordot(x, y), np.tensordot(a, b))
    same(torch.tensordot(x, y, ([0, 2], [2, 1])), np.tensordot(a, b, ([0, 2], [2, 1])))
    same(x.kron(y[0]), np.kron(a, b[0]))
    same(x[0].cross(x[1], dim=0), np.cross(a[0], a[1], axis=0))
    same(torch.inner(x, x[0]), np.inner(a, a[0]))


# ---- Sorting, selecting and counting


def awkward_rows():
    rng = np.random.default_rng(0)
    for n in (1, 2, 5, 16, 17, 33, 64, 65, 700, 5000):
        yield rng.standard_normal(n).astype("f")
        yield rng.standard_normal(n) * 10.0 ** rng.integers(-300, 300, n)
        yield rng.integers(-3, 3, n)
        yield rng.integers(-(2**63), 2**63, n) >> rng.integers(0, 64, n)
        yield rng.choice([0.0, -0.0, 1, np.inf, -np.inf, np.nan], n)
        yield np.concatenate([np.arange(n), np.arange(n)[::-1]])  # whose pivots are so bad that a heap takes over


def test_sorting_and_selecting():
    for row in awkward_rows():
        x, ascending, n = torch.tensor(row), np.sort(row), len(row)
        same(x.argsort(stable=True), np.argsort(row, kind="stable"), 0)
        for descending in (False, True):
            expected = ascending[::-1] if descending else ascending
            values, indices = x.sort(descending=descending)
            same(values, expected, 0)
            assert sorted(indices.tolist()) == list(range(n))
            for k in {0, 1, n // 64, n // 2, n}:
                values, indices = x.topk(k, largest=descending)
                same(values, expected[:k], 0)
                assert len(set(indices.tolist())) == k
        same(x.kthvalue(n // 3 + 1).values, ascending[n // 3], 0)
        numbers = ascending[ascending == ascending]
        same(x.median(), ascending[(n - 1) // 2] if len(numbers) == n else np.nan, 0)
        same(x.nanmedian(0).values, numbers[(len(numbers) - 1) // 2] if len(numbers) else np.nan, 0)
        for side in ("left", "right"):
            sought = row[row == row]
            same(
                torch.searchsorted(torch.tensor(ascending), torch.tensor(sought), side=side),
                np.searchsorted(ascending, sought, side),
                0,
            )


def test_ties_come_out_as_in_pytorch():
    zeros = torch.zeros(20)
    assert zeros.argsort().tolist() == [10, *range(19, 10, -1), 0, *range(9, 0, -1)]
    assert zeros.topk(5).indices.tolist() == [12, 14, 13, 15, 11]
    assert torch.zeros(640).topk(5).indices.tolist() == [3, 4, 1, 0, 2]
    assert [zeros.kthvalue(5).indices, zeros.median(0).indices, zeros.mode().indices] == [11, 9, 1]


@pytest.mark.parametrize("how", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantiles(how):
    a, q = normal(4, 9), [0, 0.3, 1]
    a[1, 2] = np.nan
    for ours, theirs in ((torch.Tensor.quantile, np.quantile), (torch.nanquantile, np.nanquantile)):
        same(
            ours(torch.tensor(a), torch.tensor(q, dtype=torch.float64), 1, interpolation=how),
            theirs(a, q, 1, method=how),
        )
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        torch.quantile(torch.tensor(a), 2)


@pytest.mark.parametrize("dim", [None, 0, 1])
def test_unique(dim):
    a = np.random.default_rng(0).integers(0, 2, (40, 5))
    values, inverse, counts = np.unique(a, return_inverse=True, return_counts=True, axis=dim)
    found = torch.unique(torch.tensor(a), return_inverse=True, return_counts=True, dim=dim)
    assert [t.flatten().tolist() for t in found] == [t.flatten().tolist() for t in (values, inverse, counts)]
    same(torch.tensor(a).unique(dim=dim), values)


def test_counting():
    labels, a = np.array([3, 3, 0, 1, 1, 3]), normal(6)
    i, x = torch.tensor(labels), torch.tensor(a)
    assert [t.tolist() for t in i.unique_consecutive(return_counts=True)] == [[3, 0, 1, 3], [2, 1, 2, 1]]
    same(i.bincount(), np.bincount(labels))
    same(torch.bincount(i, x, minlength=6), np.bincount(labels, a, 6))
    same(torch.bucketize(x, torch.tensor([-0.5, 0.11])), np.digitize(a, [-0.5, 0.11]))
    same(torch.isin(i, torch.tensor([1, 7, 0])), np.isin(labels, [1, 7, 0]))
    same(x.histc(4), np.histogram(a, 4)[0])
    same(x.histogram(3, density=True).hist, np.histogram(a, 3, density=True)[0])
    same(torch.histogramdd(x.view(3, 2), [2, 3]).hist, np.histogramdd(a.reshape(3, 2), [2, 3])[0])
    with pytest.raises(RuntimeError, match="non-negative"):
        torch.bincount(-i)


# ---- Statistics and scans


def test_statistics():
    a, b = normal(3, 30), normal(40, 30, seed=1)
    x, y, holed = torch.tensor(a), torch.tensor(b), np.where(a > 1, np.nan, a)
    same(torch.stack(torch.var_mean(x, 1)), [a.var(1, ddof=1), a.mean(1)])
    same(torch.stack(torch.std_mean(x, False)), [a.std(), a.mean()])
    same(torch.tensor(holed).nansum(1), np.nansum(holed, 1))
    same(torch.tensor(holed).nanmean(), np.nanmean(holed))
    same(torch.cov(x, fweights=torch.arange(30), aweights=x[0] ** 2), np.cov(a, fweights=range(30), aweights=a[0] ** 2))
    same(torch.corrcoef(x), np.corrcoef(a))
    for p in (1, 2, 3, np.inf):
        same(torch.cdist(x, y, p), np.linalg.norm(a[:, None] - b, p, axis=-1))
    same(torch.trapezoid(x, dx=2), (a[:, 1:] + a[:, :-1]).sum(1))
    places = np.cumsum(b[0] ** 2)
    same(
        torch.gradient(x, spacing=[torch.tensor(places)], dim=1, edge_order=2)[0],
        np.gradient(a, places, axis=1, edge_order=2),
        1e-9,
    )
    same(x.cummax(1).values, np.maximum.accumulate(a, 1))
    same(x.cummin(0).values, np.minimum.accumulate(a, 0))
    same((x * 900).logcumsumexp(1), np.logaddexp.accumulate(a * 900, 1))


def test_distances_have_no_gradient_at_zero():
    for rows in (3, 30):
        x = torch.ones(rows, 2, requires_grad=True)
        torch.cdist(x, x).sum().backward()
        assert not x.grad.any()


# ---- Indexing and shapes


@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize(
    ("how", "combine"), {"sum": np.sum, "prod": np.prod, "mean": np.mean, "amax": np.max, "amin": np.min}.items()
)
def test_scatter_reduce(how, combine, include_self):
    a, source, rows = normal(3, 20), normal(4, 20, seed=1), np.array([2, 0, 2, 2])
    groups = [[a[r]] * (include_self or r not in rows) + list(source[rows == r]) for r in range(3)]
    index = torch.tensor(rows)[:, None].expand(4, 20)
    for layout in (index, index.contiguous()):
        result = torch.tensor(a).scatter_reduce(0, layout, torch.tensor(source), how, include_self=include_self)
        same(result, [combine(group, 0) for group in groups])


def test_writing_parts():
    a = normal(3, 4)
    x, order = torch.tensor(a), np.argsort(a, 1)
    same(x.take_along_dim(torch.tensor(order), 1), np.take_along_axis(a, order, 1))
    assert torch.ones(3).scatter(0, torch.tensor([1, 1]), 3, reduce="multiply").tolist() == [1, 9, 1]
    assert torch.zeros(3).masked_scatter(torch.tensor([True, False, True]), torch.arange(1.0, 9)).tolist() == [1, 0, 2]
    tall = np.zeros((7, 2))
    np.fill_diagonal(tall, 5, wrap=True)
    same(torch.zeros(7, 2).fill_diagonal_(5, wrap=True), tall)


def test_shapes():
    x = torch.arange(7)
    assert [piece.tolist() for piece in x.tensor_split(3)] == [[0, 1, 2], [3, 4], [5, 6]]
    assert [piece.tolist() for piece in torch.tensor_split(x, [1, 5])] == [[0], [1, 2, 3, 4], [5, 6]]
    assert torch.atleast_1d(x[0]).shape == (1,) and [t.shape for t in torch.atleast_2d(x[0], x)] == [(1, 1), (1, 7)]
    assert torch.block_diag(x[1:3], x[3]).tolist() == [[1, 2, 0], [0, 0, 3]]
    same(torch.cartesian_prod(x[:2], x), list(itertools.product(range(2), range(7))))
    same(torch.combinations(x, 3), list(itertools.combinations(range(7), 3)))
    same(torch.combinations(x, 3, True), list(itertools.combinations_with_replacement(range(7), 3)))
    same(torch.tril_indices(4, 3, -1), np.tril_indices(4, -1, 3))
    same(torch.triu_indices(3, 5, 1), np.triu_indices(3, 1, 5))
    assert torch.broadcast_shapes((3, 1), 4) == (3, 4) and torch.result_type(x, 0.5) is torch.float32
    with pytest.raises(RuntimeError, match="sparse"):
        x.values()


def test_masks_broadcast():
    a = normal(3, 5, 700) > 0
    for b in (a[::-1].copy(), a[0], a[:1, :1], a[:, :1], a[0, :, :1], a[:1, :1, :1]):
        x, y = torch.tensor(a), torch.tensor(b)
        same(torch.stack([x & y, y | x, x ^ y, ~x]), [a & b, a | b, a ^ b, ~a])


def test_asarray_shares_unless_told_not_to():
    a = np.zeros(2)
    shared, copied = torch.asarray(a), torch.asarray(a, copy=True)
    a += 1
    assert shared.tolist() == [1, 1] and copied.tolist() == [0, 0] and torch.asarray(shared) is shared
    with pytest.raises(ValueError, match="without a copy"):
        torch.asarray(a, dtype=torch.int64, copy=False)


def test_foreach():
    xs = [torch.ones(2), torch.ones(3)]
    torch._foreach_add_(xs, xs, alpha=2)
    torch._foreach_mul_(xs, [1, 2])
    assert [norm.item() for norm in torch._foreach_norm(xs, 1)] == [6, 18]
    with pytest.raises(RuntimeError, match="same length"):
        torch._foreach_add_(xs, xs[:1])
    assert not hasattr(torch, "_foreach_nonsense")


# ---- Special functions


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-6), (torch.float64, 4e-15)])
def test_gamma_and_error_functions(dtype, tolerance):
    x = torch.cat([torch.linspace(-9.87, 30, 1999), torch.logspace(-30, 30, 61)]).to(dtype)
    same(torch.special.gammaln(x), [math.lgamma(v) for v in x.tolist()], 2 * tolerance)
    assert torch.tensor([1, 2, 0, -4], dtype=dtype).lgamma().tolist() == [0, 0, math.inf, math.inf]
    n = torch.arange(1, 40, dtype=dtype)
    same(n.digamma(), [math.fsum(1 / k for k in range(1, m)) - np.euler_gamma for m in range(1, 40)], tolerance)
    same(n.polygamma(1), [math.pi**2 / 6 - math.fsum(k**-2 for k in range(1, m)) for m in range(1, 40)], tolerance)
    p = torch.cat(
        [torch.linspace(-1, 1, 999, dtype=dtype)[1:-1], (1 - 0.5 ** torch.arange(1.0, 54).double()).to(dtype)]
    )
    p = p[p < 1]
    exact = [math.copysign(statistics.NormalDist().inv_cdf((1 - abs(v)) / 2), v) / 2**0.5 for v in p.tolist()]
    same(p.erfinv(), exact, tolerance)
    same(torch.special.expit(n - 20), 1 / (1 + np.exp(19 - np.arange(39))), tolerance)


def test_rarer_functions():
    special, x = torch.special, torch.linspace(0.05, 40, 200, dtype=torch.float64)
    a = x.numpy()
    same(x.i0(), np.i0(a))
    wronskian = special.i0e(x) * special.scaled_modified_bessel_k1(x) + special.i1e(
        x
    ) * special.scaled_modified_bessel_k0(x)
    same(wronskian, 1 / a, 1e-14)
    same(special.gammaincc(torch.tensor(3.0), x), np.exp(-a) * (1 + a + a * a / 2), 1e-14)
    same(special.gammainc(torch.tensor(0.5), x), [math.erf(v**0.5) for v in a], 1e-14)
    same(special.zeta(x.new_tensor([2, 4]), 1), [math.pi**2 / 6, math.pi**4 / 90], 1e-15)
    p = torch.cat([x / 41, torch.logspace(-300, -2, 50, dtype=torch.float64)])
    same(special.ndtri(p), [statistics.NormalDist().inv_cdf(v) for v in p.tolist()], 1e-14)
    same(special.log_ndtr(special.ndtri(p)), p.log().numpy(), 1e-14)
    same(special.chebyshev_polynomial_t(x.cos(), 7), np.cos(7 * a))
    same(torch.signal.windows.kaiser(9, beta=3, dtype=torch.float64), np.kaiser(9, 3))
    same(torch.hann_window(8, dtype=torch.float64), np.hanning(9)[:-1])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_nextafter(dtype):
    a = np.array([0, -0.0, 1, -3, np.finfo(dtype).smallest_subnormal, np.inf, np.nan], dtype)
    same(torch.tensor(a)[:, None].nextafter(torch.tensor(a)), np.nextafter(a[:, None], a), 0)


NARROW = [
    (name, dtype)
    for dtype in (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32)
    for name in "add mul maximum minimum bitwise_and bitwise_or bitwise_xor eq ne lt le gt ge".split()
    + ["sub", "bitwise_left_shift", "bitwise_right_shift"] * (dtype != torch.bool)
]


@pytest.mark.parametrize("name, dtype", NARROW)
def test_narrow_integers_wrap_as_int64_would(name, dtype):
    op, spread = getattr(torch, name), 2 if dtype == torch.bool else 2**33
    a, b = torch.randint(spread, (2, 70, 61)).to(dtype)
    b[:40] = torch.randint(-2, 70, (40, 61)).to(dtype)
    b[-1] = a[-1]
    for x, y in (a, b), (a, b[0]), (a[0], b), (a, b[3, 3]), (a[0, 0], b), (a, b[:, :1]), (a.T, b.T):
        found = op(x, y)
        assert found.dtype == (torch.bool if len(name) == 2 else dtype)
        assert found.equal(op(x.long(), y.long()).to(found.dtype)) and found.equal(torch.compile(op)(x, y))
