"""Linear algebra, complex tensors and transforms beside PyTorch 2.13: values, gradients, tangents and printing."""

import numpy as np
import pytest

import rushlight

pytorch = pytest.importorskip("torch")

# a is 3x3, tall is 5x3, and both have a batch of 2. Signs and phases of vectors are arbitrary, so they are removed.
PROGRAMS = """
L.cholesky(a @ a.mH)
L.solve(a, tall.mT), L.solve(a, tall, left=False), L.inv(a)
L.solve_triangular(a, tall, upper=True, left=False, unitriangular=True)
L.det(a), *L.slogdet(a)
*L.lu(tall)[1:], *L.lu(tall.mT)[1:]
*L.qr(tall), *L.qr(tall.mT)
[t.abs() for t in L.eigh(a + a.mH)]
[t.abs() for t in (*L.svd(tall, False), *L.svd(tall.mT, False))]
(lambda w, v: (v * w.exp()[:, None]) @ L.inv(v))(*L.eig(a))
L.pinv(tall), L.pinv(tall.mT), L.lstsq(tall, tall.flip(1), driver="gelsd").solution
L.matrix_exp(3 * a), L.matrix_power(a, -3), L.cond(a), L.matrix_norm(tall, "nuc")
F.fftn(tall, (3, 37)), F.irfft2(tall, (4, 5), norm="ortho"), F.hfft(tall, dim=1), F.ihfft2(a.real)
torch.stft(tall.flatten(1), 6, 2, window=a[0, :2].real.flatten(), return_complex=True)
(a * tall[:, :1] / a.mT).exp(), (a + 2) ** a, a.sgn(), a.angle(), a.var(1)
""".strip().splitlines()


def derivatives(torch, program, arrays):
    def function(a, tall):
        results = eval(f"({program})", {"torch": torch, "L": torch.linalg, "F": torch.fft, "a": a, "tall": tall})
        return tuple(results) if isinstance(results, (tuple, list)) else (results,)

    inputs = tuple(torch.tensor(array) for array in arrays)
    values, tangents = torch.func.jvp(function, inputs, tuple(t.sin() for t in inputs))
    grads = torch.func.grad(lambda *x: sum(t.cos().abs().sum() for t in function(*x)), (0, 1))(*inputs)
    return [t.resolve_conj().numpy() for t in (*values, *tangents, *grads)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("imaginary", [0, 1j])
@pytest.mark.parametrize("program", PROGRAMS)
def test_values_and_derivatives(program, imaginary):
    rng = np.random.default_rng(0)
    arrays = [(rng.normal(size=shape) + imaginary * rng.normal(size=shape)) / 2 for shape in [(2, 3, 3), (2, 5, 3)]]
    if "** a" in program and not imaginary:
        pytest.skip("these are about complex numbers")
    for ours, theirs in zip(
        derivatives(rushlight, program, arrays), derivatives(pytorch, program, arrays), strict=True
    ):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9 * np.abs(theirs).max(initial=1))


@pytest.mark.parametrize("shape", [(), (3,), (2, 9), (40, 40), (0,)])
@pytest.mark.parametrize("scale", [1, 1e6, 1e-6])
def test_printing(shape, scale):
    real, imag = np.random.default_rng(0).normal(size=(2, *shape))
    for array in (real * scale + 1j * imag, np.round(real * 10) + 1j * imag * scale):
        array = np.asarray(array, np.complex64)
        assert repr(rushlight.tensor(array)) == repr(pytorch.tensor(array))


@pytest.mark.parametrize("draw", ["rand", "randn"])
def test_random_numbers(draw):
    def sample(torch):
        torch.manual_seed(1)
        return np.concatenate([getattr(torch, draw)(n, dtype=torch.cfloat).numpy() for n in (3, 20)])

    np.testing.assert_allclose(sample(rushlight), sample(pytorch), atol=1e-6)
