"""torch.fft and the short-time transform, against NumPy in double precision."""

import numpy as np
import pytest

import rushlight as torch
from rushlight.autograd import gradcheck, gradgradcheck

# Every kind of butterfly; then lengths that go to NumPy, for a large prime factor and for size.
LENGTHS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 25, 30, 31, 49, 64, 77, 100, 256, 360, 1001, 4096, 37, 74, 8192]
TAKES_REAL = ("rfft", "ihfft")


def signal(name, shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype if name.startswith(TAKES_REAL) else dtype.to_complex())


def assert_near(ours, theirs, tolerance=1e-13):
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours.numpy(), theirs, rtol=0, atol=tolerance * np.abs(theirs).max(initial=1))


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-6), (torch.float64, 1e-14)])
def test_every_length_and_layout(name, dtype, tolerance):
    for n in LENGTHS:
        size = n // 2 + 1 if name in ("irfft", "hfft") else n
        rows = signal(name, (19, size), dtype)
        wide = rows.to(torch.promote_types(rows.dtype, torch.float64)).numpy()
        expected = getattr(np.fft, name)(wide, n)
        transform = getattr(torch.fft, name)
        assert_near(transform(rows, n), expected, tolerance)
        assert_near(transform(rows.T.contiguous(), n, 0), expected.T, tolerance)
        assert_near(transform(torch.stack([rows, rows], -1)[..., 1], n), expected, tolerance)
        assert_near(transform(rows[3], n), expected[3], tolerance)


@pytest.mark.parametrize("norm", [None, "backward", "ortho", "forward"])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_several_dimensions_cut_and_padded(name, norm):
    x = signal(name, (3, 6, 5))
    assert_near(getattr(torch.fft, name)(x, 37, 1, norm), getattr(np.fft, name)(x.numpy(), 37, 1, norm))
    assert_near(getattr(torch.fft, name + "2")(x, norm=norm), getattr(np.fft, name + "2")(x.numpy(), norm=norm))
    for s, dim in [(None, None), ((4, 7), (2, 0)), ((2,), (1,))]:
        assert_near(
            getattr(torch.fft, name + "n")(x, s, dim, norm), getattr(np.fft, name + "n")(x.numpy(), s, dim, norm)
        )


def test_hermitian_transforms_invert_each_other():
    x = torch.randn(3, 4, 5, dtype=torch.float64)
    assert_near(torch.fft.ihfft2(x), np.fft.ifft2(x.numpy())[..., :3])
    assert_near(torch.fft.hfft2(torch.fft.ihfft2(x), (4, 5)), x.numpy())
    assert_near(torch.fft.hfftn(torch.fft.ihfftn(x), x.shape), x.numpy())


def test_a_line_does_not_depend_on_its_batch():
    x = torch.randn(20, 48)
    x[7, 3] = torch.nan
    together = torch.fft.rfft(x)
    assert torch.equal(together[6], torch.fft.rfft(x[6]))
    assert together.isnan().any(1).nonzero().tolist() == [[7]]


def test_dtypes():
    assert torch.fft.fft(torch.arange(4)).tolist() == [6, -2 + 2j, -2, -2 - 2j]
    assert torch.fft.fft(torch.arange(4)).dtype is torch.complex64
    assert torch.fft.irfft(torch.ones(3, dtype=torch.float64)).dtype is torch.float64
    assert torch.fft.fft(torch.zeros(0, 3)).shape == (0, 3)


@pytest.mark.parametrize("n", [4, 5])
def test_frequencies(n):
    assert_near(torch.fft.fftfreq(n, 0.1), np.fft.fftfreq(n, 0.1), 1e-7)
    assert_near(torch.fft.rfftfreq(n, dtype=torch.float64), np.fft.rfftfreq(n))
    x = torch.randn(n, 3)
    assert_near(torch.fft.fftshift(x), np.fft.fftshift(x.numpy()))
    assert_near(torch.fft.ifftshift(x, 0), np.fft.ifftshift(x.numpy(), 0))


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize("n", [4, 5, 37])
def test_derivatives(name, n):
    x = signal(name, (2, 3)).requires_grad_()
    assert gradcheck(lambda x: getattr(torch.fft, name)(x, n), x, check_forward_ad=True)
    assert gradgradcheck(lambda x: getattr(torch.fft, name)(x, n) ** 2, x[0, :2].detach().requires_grad_())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: torch.fft.fft(x, 0), "number of data points"),
        (lambda x: torch.fft.fft(x, norm="unit"), "norm"),
        (lambda x: torch.fft.rfft(x * 1j), "real input"),
        (lambda x: torch.fft.fft(x.half()), "float16"),
        (lambda x: torch.fft.fftn(x, (2,), (0, 1)), "same length"),
        (lambda x: torch.fft.fftn(x, dim=(0, 0)), "dimension|dim"),
        (lambda x: torch.stft(x, 4), "return_complex"),
        (lambda x: torch.stft(x, 4, window=x[0, :3], return_complex=True), "win_length"),
        (lambda x: torch.istft(x[:3] * 1j, 4, 4, window=torch.zeros(4)), "add up to zero"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(torch.ones(4, 8))


def test_stft_is_the_transform_of_each_frame_and_istft_undoes_it():
    x, window = torch.randn(2, 100, dtype=torch.float64), torch.hann_window(16, dtype=torch.float64)
    spectra = torch.stft(x, 16, 5, window=window, return_complex=True)
    padded = np.pad(x.numpy(), [(0, 0), (8, 8)], "reflect")
    frames = np.stack([padded[:, at : at + 16] * window.numpy() for at in range(0, 101, 5)], -1)
    assert_near(spectra, np.fft.rfft(frames, axis=1))
    assert_near(torch.istft(spectra, 16, 5, window=window, length=100), x.numpy())


def test_a_fourier_neural_operator_learns_to_differentiate():
    weight = torch.nn.Parameter(torch.randn(5, dtype=torch.cfloat) * 0.1)
    optimizer = torch.optim.Adam([weight], lr=0.2)
    grid, modes = torch.arange(32) * (2 * torch.pi / 32), torch.arange(5.0)[:, None]
    for _ in range(200):
        phases = modes * grid + torch.rand(16, 5, 1) * 2 * torch.pi
        spectrum = torch.zeros(16, 17, dtype=torch.cfloat)
        spectrum[:, :5] = torch.einsum("bk,k->bk", torch.fft.rfft(phases.sin().sum(1))[:, :5], weight)
        optimizer.zero_grad()
        (torch.fft.irfft(spectrum) - (modes * phases.cos()).sum(1)).square().mean().backward()
        optimizer.step()
    assert torch.allclose(weight[1:], 1j * modes[1:, 0], atol=1e-2)
