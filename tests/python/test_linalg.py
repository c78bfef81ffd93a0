"""torch.linalg, against NumPy and against what each factorization promises."""

import os
import sys

import numpy as np
import pytest

import rushlight as torch
from rushlight import linalg
from rushlight.autograd import gradcheck

# Our own kernels, unrolled and not; and LAPACK, from the pool and from one thread.
ORDERS = [1, 2, 3, 4, 7, 32, 40, 70]
SHAPES = [(1, 1), (3, 3), (5, 2), (2, 5), (40, 35), (35, 70), (0, 3), (3, 0)]


@pytest.fixture(params=[torch.float32, torch.float64, torch.complex64, torch.complex128], ids=str)
def dtype(request):
    return request.param


def regular(n, dtype=torch.float64):
    """Two well-conditioned matrices, whose LU must exchange rows."""
    return (torch.randn(2, n, n, dtype=dtype) / (4 * n**0.5) + torch.eye(n))[:, torch.randperm(n)]


def near(ours, theirs):
    theirs = np.asarray(theirs)
    tolerance = 1e-4 if ours.dtype.to_real() is torch.float32 else 1e-11
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours.detach().numpy(), theirs, rtol=0, atol=tolerance * np.abs(theirs).max(initial=1))


def orthonormal(q):
    near(q.mH @ q, torch.eye(q.shape[-1]).expand(*q.shape[:-2], -1, -1))


@pytest.mark.parametrize("n", ORDERS)
def test_solving(n, dtype):
    a, b = regular(n, dtype), torch.randn(3, 1, n, 11, dtype=dtype)
    near(linalg.solve(a, b), np.linalg.solve(a.numpy(), b.numpy()))
    near(linalg.solve(a, b[0, 0, :, 0]), np.linalg.solve(a.numpy(), b[0, 0, :, :1].numpy())[..., 0])
    near(linalg.solve(a, b.mT, left=False) @ a, b.mT.expand(3, 2, -1, -1))
    for inverse in (linalg.inv(a), a.inverse(), torch.inverse(a), linalg.inv_ex(a).inverse, linalg.matrix_power(a, -1)):
        near(inverse, np.linalg.inv(a.numpy()))
    factors, pivots = linalg.lu_factor(a)
    near(torch.lu_solve(b, *torch.lu(a)), linalg.solve(a, b))
    near(linalg.lu_solve(factors, pivots, b, adjoint=True), linalg.solve(a.mH, b))


@pytest.mark.parametrize("n", ORDERS)
def test_determinants(n, dtype):
    a = regular(n, dtype)
    for determinant in (linalg.det(a), a.det(), torch.det(a)):
        near(determinant, np.linalg.det(a.numpy()))
    near(linalg.slogdet(a).sign, np.linalg.slogdet(a.numpy())[0])
    near(torch.slogdet(a).logabsdet, np.linalg.slogdet(a.numpy())[1])
    near(torch.logdet(a @ a.mH).real, 2 * a.slogdet().logabsdet)
    assert (-torch.eye(3)).logdet().isnan()


@pytest.mark.parametrize("n", ORDERS)
def test_triangles_and_cholesky(n, dtype):
    a, b = regular(n, dtype), torch.randn(n, 9, dtype=dtype)
    a = a @ a.mH
    lower, junk = linalg.cholesky(a), torch.full((n, n), torch.nan).triu(1)
    near(lower, np.linalg.cholesky(a.numpy()))
    near(linalg.cholesky(a + junk.T, upper=True), lower.mH)
    near(torch.cholesky_solve(b, lower + junk), linalg.solve(a, b[None]))
    near(torch.cholesky_inverse(lower.mH, upper=True), linalg.inv(a))
    spaced = torch.stack([lower + junk] * 2, -1)[..., 0]
    for t, upper in [(lower + junk, False), ((lower + junk).contiguous(), False), (spaced, False), (spaced.mT, True)]:
        clean = t.triu() if upper else t.tril()
        near(clean @ linalg.solve_triangular(t, b, upper=upper), b.expand(2, -1, -1))
        near(linalg.solve_triangular(t, b.T[:1], upper=upper, left=False) @ clean, b.T[:1].expand(2, -1, -1))
    near((lower.tril(-1) + torch.eye(n)) @ linalg.solve_triangular(lower, b, upper=False, unitriangular=True), [b, b])


@pytest.mark.parametrize("shape", SHAPES)
def test_qr_and_lu(shape, dtype):
    a = torch.randn(2, *shape, dtype=dtype)
    for q, r in (linalg.qr(a), linalg.qr(a, "complete")):
        orthonormal(q)
        near(q @ r.triu(), a)
        near(r, r.triu())
    assert linalg.qr(a, "complete").Q.shape == (2, shape[0], shape[0])
    near(linalg.qr(a * 1e30).R / 1e30, np.linalg.qr(a.numpy(), "r"))
    near(linalg.qr(a, "r").R, torch.qr(a).R)
    packed, tau = torch.geqrf(a)
    near(linalg.householder_product(packed[..., : min(shape)], tau), linalg.qr(a).Q)
    near(torch.ormqr(packed, tau, a, transpose=True), linalg.qr(a, "complete").R)
    p, lower, upper = linalg.lu(a)
    near(p @ lower @ upper, a)


@pytest.mark.parametrize("shape", SHAPES)
def test_svd_and_what_rests_on_it(shape, dtype):
    a, k = torch.randn(2, *shape, dtype=dtype), min(shape)
    for u, s, vh in (linalg.svd(a), linalg.svd(a, full_matrices=False)):
        orthonormal(u)
        orthonormal(vh.mH)
        near(u[..., :k] * s[:, None] @ vh[:, :k], a)
    near(linalg.svdvals(a), np.linalg.svd(a.numpy(), compute_uv=False))
    near(linalg.pinv(a), np.linalg.pinv(a.numpy()))
    b = torch.randn(2, shape[0], 3, dtype=dtype)
    near(linalg.lstsq(a, b).solution, np.linalg.pinv(a.numpy()) @ b.numpy())
    assert linalg.matrix_rank(torch.cat([a, a], -1)).tolist() == [k, k]


@pytest.mark.parametrize("shape", [(20, 9), (9, 20)])
def test_low_rank_approximations(shape, dtype):
    a = torch.randn(shape[0], 3, dtype=dtype) @ torch.randn(3, shape[1], dtype=dtype)
    u, s, v = torch.svd_lowrank(a, 4)
    near(u * s @ v.mH, a)
    near(torch.pca_lowrank(a, 3)[1], linalg.svdvals(a - a.mean(0))[:3])


def test_least_squares_reports():
    a, b = torch.randn(6, 3).double(), torch.randn(6, 2).double()
    for ours, theirs in zip(linalg.lstsq(a, b, driver="gelsd"), np.linalg.lstsq(a, b, rcond=None), strict=True):
        near(ours, theirs)
    assert linalg.lstsq(a, b).residuals.shape == (0,)
    near(linalg.lstsq(torch.ones(3, 2), torch.ones(3)).solution, [0.5, 0.5])


@pytest.mark.parametrize("n", [0, 1, 3, 30, 70])
def test_eigenvalues(n, dtype):
    a = torch.randn(2, n, n, dtype=dtype)
    values, vectors = linalg.eig(a)
    near(a.to(vectors.dtype) @ vectors, vectors * values[:, None])
    near(linalg.vector_norm(vectors, dim=1), torch.ones(2, n))
    near(linalg.eigvals(a).abs().sort().values, np.sort(np.abs(np.linalg.eigvals(a.numpy()))))
    h = a + a.mH
    found = linalg.eigh(h + torch.full((n, n), torch.nan).tril(-1), "U")
    orthonormal(found.eigenvectors)
    near(h @ found.eigenvectors, found.eigenvectors * found.eigenvalues[:, None])
    near(linalg.eigvalsh(h.tril()), np.linalg.eigvalsh(h.numpy()))


def test_matrix_exp(dtype):
    a = torch.randn(4, 5, 5, dtype=dtype)
    a = (a + a.mH) * torch.tensor([0, 1e-3, 0.3, 4])[:, None, None]
    values, vectors = linalg.eigh(a)
    for ours, theirs in zip(linalg.matrix_exp(a), vectors * values.exp()[:, None] @ vectors.mH, strict=True):
        near(ours, theirs)
    near(torch.tensor([[0, 9.0], [0, 0]], dtype=dtype).matrix_exp(), [[1, 9], [0, 1]])
    assert torch.full((2, 2), torch.inf, dtype=dtype).matrix_exp().isnan().all()


@pytest.mark.parametrize("order", [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf])
def test_matrix_norms(order, dtype):
    a = torch.randn(3, 2, 4, dtype=dtype)
    near(linalg.norm(a, order, (2, 0), keepdim=True), np.linalg.norm(a.numpy(), order, (2, 0), True))
    near(linalg.matrix_norm(a, order or "fro"), np.linalg.norm(a.numpy(), order, (1, 2)))
    a = regular(3, dtype)
    near(linalg.cond(a, order), np.linalg.cond(a.numpy(), order).real)


@pytest.mark.parametrize("order", [0, 1, 2, 3.5, -1, np.inf, -np.inf])
def test_vector_norms(order, dtype):
    x = torch.randn(2, 5, dtype=dtype)
    near(linalg.vector_norm(x, order), np.linalg.norm(x.numpy().ravel(), order))
    near(linalg.norm(x, order, 1), np.linalg.norm(x.numpy(), order, 1))


def test_products(dtype):
    x, y = torch.randn(2, 4, 3, dtype=dtype)
    for product in (linalg.cross(x, y), torch.cross(x, y), x.cross(y)):
        near(product, np.cross(x.numpy(), y.numpy()))
    near(linalg.vecdot(x, y), (x.numpy().conj() * y.numpy()).sum(1))
    near(linalg.multi_dot([x[0], y.T, x, y.T]), x[0] @ y.T @ x @ y.T)
    near(linalg.matrix_power(x[:3], 5), np.linalg.matrix_power(x[:3].numpy(), 5))
    near(linalg.vander(x[0], N=4), np.vander(x[0].numpy(), 4, increasing=True))
    a = regular(6, dtype)[0].reshape(2, 3, 3, 2)
    near(linalg.tensorinv(a), np.linalg.tensorinv(a.numpy()))
    near(linalg.tensorsolve(a, x[:2]), np.linalg.tensorsolve(a.numpy(), x[:2].numpy()))


def test_the_determinant_has_a_gradient_at_a_singular_matrix():
    a = torch.tensor([[1.0, 2.0], [2.0, 4.0]], dtype=torch.float64, requires_grad=True)
    near(torch.autograd.grad(a.det(), a)[0], [[4, -2], [-2, 1]])


def test_derivatives_through_lapack_sized_matrices():
    a, b = regular(34)[0], torch.randn(34, 2, dtype=torch.float64)
    step = torch.randn(34, 34, dtype=torch.float64)

    def program(t):
        m = a + t * step
        return (
            linalg.solve(m, b),
            linalg.slogdet(m)[1],
            torch.cholesky_solve(b, linalg.cholesky(m @ m.T)),
            linalg.lu(m)[2],
        )

    assert gradcheck(program, torch.zeros((), dtype=torch.float64, requires_grad=True), check_forward_ad=True)


def test_a_loss_that_depends_on_an_arbitrary_phase_is_refused():
    a = torch.randn(3, 3, dtype=torch.cdouble, requires_grad=True)
    with pytest.raises(RuntimeError, match="phase"):
        linalg.svd(a).U.imag.sum().backward()


SINGULAR = torch.stack([torch.eye(3), torch.ones(3, 3)])


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (linalg.inv, SINGULAR, "batch element 1.*singular"),
        (lambda a: linalg.solve(a, a), SINGULAR, "singular"),
        (linalg.cholesky, SINGULAR, "batch element 1.*not positive-definite.*order 2"),
        (linalg.cholesky, torch.full((40, 40), torch.nan), "not positive-definite"),
        (torch.vmap(linalg.cholesky), SINGULAR, "not positive-definite"),
        (torch.compile(lambda a: linalg.cholesky(a * 4)), SINGULAR, "not positive-definite"),
        (torch.cholesky_inverse, torch.zeros(2, 2), "singular"),
        *[(f, SINGULAR / 0, "non-finite") for f in (linalg.svd, linalg.eigh, linalg.eig, linalg.pinv)],
    ],
)
def test_failures_are_raised_at_the_call(function, argument, message):
    with pytest.raises(linalg.LinAlgError, match=message):
        function(argument)


def test_several_results_can_go_to_out():
    a, out = torch.randn(3, 2), (torch.empty(0), torch.empty(2, 2))
    found = linalg.qr(a, out=out)
    assert found.Q is out[0] and found.R is out[1]
    near(out[0] @ out[1], a)
    with pytest.raises(TypeError, match="each result"):
        linalg.qr(a, out=out[:1])
    with pytest.raises(RuntimeError, match="linalg_qr: out= does not support"):
        linalg.qr(a.requires_grad_(), out=out)


def test_the_ex_forms_report_instead():
    assert linalg.inv_ex(SINGULAR).info.tolist() == linalg.cholesky_ex(SINGULAR).info.tolist() == [0, 2]
    assert linalg.solve_ex(SINGULAR, SINGULAR).info.tolist() == linalg.lu_factor_ex(SINGULAR).info.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: linalg.inv(a[:2]), "square"),
        (lambda a: linalg.det(a.long()), "floating point or complex"),
        (lambda a: linalg.svd(a.half()), "float16"),
        (lambda a: linalg.qr(a[0]), "at least 2 dimensions"),
        (lambda a: linalg.solve(a, a[:2]), "incompatible shapes"),
        (lambda a: linalg.solve(a, a.double()), "same dtype"),
        (lambda a: linalg.matrix_norm(a, 3), "order 3"),
        (lambda a: linalg.lu_solve(a, torch.tensor([1, 2, 9]).int(), a), "pivots must be from 1 to 3"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(torch.eye(3))


@pytest.mark.parametrize("static", [False, True])
def test_compiled(static):
    def program(a):
        definite = a @ a.mT
        parts = linalg.cholesky(definite), linalg.inv(a), linalg.qr(a).R, a.matrix_exp(), linalg.pinv(a)
        return sum(parts) * (linalg.eigvalsh(definite) + a.det()[:, None] + linalg.eigvals(a).abs())[:, None]

    compiled = torch.compile(program, static=static)
    for _ in range(4):
        a = regular(5)
        near(compiled(a), program(a))


def test_lapack_loads_on_first_use_and_its_absence_is_explained(run):
    program = "import rushlight as t; print(t.linalg.inv(t.eye(2)).sum().item()); t.linalg.svd(t.eye(2))"
    printed = run(sys.executable, "-c", program, status=1, env={**os.environ, "RUSHLIGHT_LAPACK": "/absent.so"})
    assert printed.startswith("2.0") and "/absent.so" in printed
