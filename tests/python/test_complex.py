"""Complex tensors: values against NumPy, and derivatives against finite differences."""

import copy
import io
import pickle

import numpy as np
import pytest

import rushlight as torch
from rushlight.autograd import gradcheck, gradgradcheck


def normal(*shape):
    return torch.randn(shape, dtype=torch.cdouble)


def assert_near(ours, theirs):
    assert ours.shape == np.shape(theirs)
    np.testing.assert_allclose(ours.detach().numpy(), theirs, rtol=1e-12, atol=1e-13)


def test_from_and_to_python():
    z = torch.tensor([[1, 2.5], [1j, 3 - 4j]])
    assert (z.dtype, z.is_complex(), torch.is_complex(z), z.is_floating_point()) == (torch.cfloat, True, True, False)
    assert z.tolist() == [[1, 2.5], [1j, 3 - 4j]]
    assert z[1, 1].item() == complex(z[1, 1]) == 3 - 4j
    assert bool(z[1, 0]) and not torch.tensor(0j)
    assert torch.full((2,), 2j).tolist() == [2j, 2j]
    assert torch.finfo(torch.cdouble).eps == 2**-52
    with pytest.raises(TypeError):
        torch.tensor([1j], dtype=torch.float32)
    with pytest.raises(RuntimeError, match="overflow"):
        torch.zeros(2).fill_(1j)


def test_exchange():
    array = np.array([1 + 2j, 3j])
    z = torch.from_numpy(array)
    z.imag[0] = 5
    assert z.dtype is torch.complex128 and array[0] == 1 + 5j
    assert z.cfloat().numpy().dtype == np.complex64 and z.cfloat().cdouble().dtype is torch.cdouble
    stored = io.BytesIO()
    torch.save(z, stored)
    stored.seek(0)
    for twin in (pickle.loads(pickle.dumps(z)), copy.deepcopy(z), torch.from_dlpack(z), torch.load(stored)):
        assert twin.tolist() == [1 + 5j, 3j]


def test_printing():
    assert repr(torch.tensor([1 + 2j, -3 - 0.5j])) == "tensor([ 1.+2.0000j, -3.-0.5000j])"
    assert repr(torch.tensor(1j, dtype=torch.cdouble)) == "tensor(0.+1.j, dtype=torch.complex128)"
    z = torch.ones(1, dtype=torch.cfloat, requires_grad=True)
    assert repr(z + z) == "tensor([2.+0.j], grad_fn=<AddBackward0>)"


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        (torch.ones(2), 1j, torch.complex64),
        (torch.ones(2).double(), 1j, torch.complex128),
        (torch.ones(2).long(), 1j, torch.complex64),
        (torch.ones(2), torch.tensor(1j, dtype=torch.cdouble), torch.complex64),
        (torch.ones(2).double(), torch.ones(2).cfloat(), torch.complex128),
        (torch.ones(2).cfloat(), torch.tensor(1.0).double(), torch.complex64),
    ],
)
def test_promotion(a, b, result):
    assert (a + b).dtype is (b * a).dtype is (a / b).dtype is (a**b).dtype is result


UNARY = """
neg abs angle conj exp exp2 expm1 log log2 log10 log1p sqrt reciprocal square sin cos tan sinh cosh tanh arcsin
arccos arctan arcsinh arccosh arctanh real imag sum mean prod trace flipud tril""".split()

# Each works on NumPy's arrays as it does on tensors.
BINARY = [
    lambda m, a, b: a + b[0],
    lambda m, a, b: 2j - a * b,
    lambda m, a, b: a / b + a / 3 + b.real / a,
    lambda m, a, b: a * b.imag,
    lambda m, a, b: a**b + a**3 + a**-0.5 + 2**b,
    lambda m, a, b: a @ b.T,
    lambda m, a, b: a[:1] @ m.concatenate([b.T, b.T], 1),
    lambda m, a, b: m.einsum("ij,kj->ki", a, b.conj()),
    lambda m, a, b: m.where(a.real > 0, a, b),
    lambda m, a, b: m.stack([a, b.real])[:, [1, 0, 1]],
    lambda m, a, b: a.cumsum(1) + b.cumprod(1),
    lambda m, a, b: a.sum(0) + b.mean(1)[0] + m.linalg.norm(a),
]


@pytest.mark.parametrize("name", UNARY)
def test_unary(name):
    z, function = normal(2, 2).requires_grad_(), getattr(torch, name)
    assert_near(function(z), getattr(np, "negative" if name == "neg" else name)(z.detach().numpy()))
    assert gradcheck(function, z, check_forward_ad=True) and gradgradcheck(function, z)


@pytest.mark.parametrize("program", BINARY)
def test_binary(program):
    a, b = normal(2, 3).requires_grad_(), normal(2, 3).requires_grad_()
    assert_near(program(torch, a, b), program(np, a.detach().numpy(), b.detach().numpy()))
    assert gradcheck(lambda a, b: program(torch, a, b), (a, b), check_forward_ad=True)
    batched = torch.vmap(lambda a: program(torch, a, b))(torch.stack([a, 2 * a]))
    assert_near(batched[1], program(torch, 2 * a, b).detach().numpy())


@pytest.mark.parametrize("shape", [(5000,), (3, 37), (70, 1, 3)])
def test_long_and_strided_operands(shape):
    a, b = normal(*shape), normal(2, *shape).transpose(0, -1).contiguous().transpose(0, -1)
    assert_near(a * b / b.conj(), a.numpy() * b.numpy() / b.numpy().conj())
    assert_near(torch.complex(a.real.contiguous(), b.abs()), a.numpy().real + 1j * np.abs(b.numpy()))
    assert_near(a.real.contiguous().cdouble(), a.numpy().real + 0j)


def test_extreme_values():
    z = torch.tensor([3e30 + 4e30j, 3e-30 + 4e-30j, 0j])
    np.testing.assert_allclose(z.abs().numpy(), [5e30, 5e-30, 0], rtol=1e-6)
    np.testing.assert_allclose((z / z)[:2].numpy(), 1, rtol=1e-6)
    assert torch.tensor([complex(-4, 0.0), complex(-4, -0.0)]).sqrt().tolist() == [2j, -2j]
    assert torch.tensor([1e-20j], dtype=torch.cdouble).log1p().item() == pytest.approx(5e-41 + 1e-20j, rel=1e-12, abs=0)
    special = torch.tensor([complex(1, np.inf), complex(np.nan, 0), 1])
    assert [test(special).tolist() for test in (torch.isinf, torch.isnan, torch.isfinite)] == np.eye(3).tolist()


def test_the_gradient_points_uphill():
    z = torch.tensor([3 + 4j, 0j], requires_grad=True)
    z.abs().sum().backward()
    assert torch.allclose(z.grad, torch.tensor([0.6 + 0.8j, 0j]))
    with pytest.raises(RuntimeError, match="real scalar"):
        z.sum().backward()


def test_views_share_memory_and_history():
    pairs = torch.zeros(2, 2)
    z = torch.view_as_complex(pairs)
    z.real, z.imag = torch.tensor([1.0, 2.0]), 3
    assert pairs.tolist() == torch.view_as_real(z).tolist() == [[1, 3], [2, 3]]
    with pytest.raises(RuntimeError, match="stride"):
        torch.view_as_complex(torch.zeros(2, 2).T)

    def written(z, x):
        z = z * 2
        z.imag.mul_(x)
        z[0] += x[1] * 1j
        return z.div_(x + 3)

    assert gradcheck(
        written, (normal(2).requires_grad_(), normal(2).real.clone().requires_grad_()), check_forward_ad=True
    )


def test_rotary_embedding():
    x, angles = torch.randn(2, 5, 8, dtype=torch.float64, requires_grad=True), torch.rand(5, 4, dtype=torch.float64)
    turned = torch.view_as_real(torch.view_as_complex(x.reshape(2, 5, 4, 2)) * torch.polar(angles.new_ones(()), angles))
    even, odd = x[..., ::2], x[..., 1::2]
    by_hand = torch.stack([even * angles.cos() - odd * angles.sin(), even * angles.sin() + odd * angles.cos()], -1)
    assert torch.allclose(turned, by_hand)
    assert torch.allclose(*(torch.autograd.grad(y.sin().sum(), x)[0] for y in (turned, by_hand)))


def test_convolution():
    x, weight, bias = normal(1, 1, 6), normal(1, 1, 3), normal(1)
    expected = np.convolve(x.numpy().ravel(), weight.numpy().ravel()[::-1], "valid") + bias.item()
    assert_near(torch.nn.functional.conv1d(x, weight, bias).flatten(), expected)


@pytest.mark.parametrize("jacobian", [torch.func.jacrev, torch.func.jacfwd])
def test_a_jacobian_needs_real_ends(jacobian):
    x = torch.ones(1)
    assert jacobian(lambda x: (x * 2j).abs())(x).item() == 2
    for function, argument in [(torch.abs, x * 1j), (lambda x: x * 1j, x)]:
        with pytest.raises(RuntimeError, match="must be real"):
            jacobian(function)(argument)


def test_adjoints():
    z = normal(2, 3)
    for adjoint in (z.H, z.mH, z.adjoint(), z.T.conj_physical().resolve_conj()):
        assert_near(adjoint, z.numpy().conj().T)
    assert torch.tensor([-2.0, 0.0, 2.0]).angle().tolist() == [np.float32(np.pi), 0, 0]


def test_normal_numbers_have_unit_variance():
    z = torch.randn(20000, dtype=torch.cfloat)
    assert [z.var().item(), z.real.var().item(), z.std().item()] == pytest.approx([1, 0.5, 1], abs=0.03)


@pytest.mark.parametrize("name", ["relu", "floor", "max", "argmax", "sort", "erf", "logit", "median"])
def test_an_op_that_has_no_meaning_for_them_refuses(name):
    with pytest.raises(NotImplementedError, match=f"{name}: complex"):
        getattr(torch, name)(normal(3))


def test_a_complex_result_does_not_fit_a_real_tensor():
    with pytest.raises(RuntimeError, match="can't be cast"):
        torch.ones(2).mul_(1j)
    with pytest.raises(RuntimeError, match="can't be complex"):
        torch.ones(2).cfloat().nan_to_num(1j)
    assert torch.add(torch.ones(2), 1, out=torch.zeros(2).cfloat()).tolist() == [2, 2]


@pytest.mark.parametrize("static", [False, True])
def test_compiled(static):
    def program(z, x):
        y = torch.cat([(z * 2j + x).exp(), x, torch.zeros(2, dtype=torch.cdouble)])
        y[:2] = y[2:4].conj() - 1j
        return torch.fft.ifft(torch.fft.fft(y, 37) * 3, 8).abs() + y.real.sum()

    compiled = torch.compile(program, static=static)
    for _ in range(7):
        z, x = normal(3), torch.randn(3, dtype=torch.float64)
        assert_near(compiled(z, x), program(z, x).numpy())


F = torch.nn.functional
PLACES = torch.tensor([[0, 0, 1], [0, 1, 1]])
# Each op, and the same through ops that are tested above.
COMPOSED = {
    "corrcoef": (torch.corrcoef, lambda z: (c := z.cov()) / (c.diagonal()[:, None] * c.diagonal()).sqrt()),
    "ldexp": (lambda z: z.ldexp(z.flip(0)), lambda z: z * 2 ** z.flip(0)),
    "float_power": (lambda z: z.float_power(z.flip(0)), lambda z: z ** z.flip(0)),
    "logaddexp": (lambda z: (z[0] + 800).logaddexp(z[1] + 800).sub(800).exp(), lambda z: z.exp().sum(0)),
    "logsumexp": (lambda z: (z + 800).logsumexp(1).sub(800).exp(), lambda z: z.exp().sum(1)),
    "logcumsumexp": (lambda z: (z + 800).logcumsumexp(1).sub(800).exp(), lambda z: z.exp().cumsum(1)),
    "softmax": (lambda z: z.softmax(0, torch.float64), lambda z: z.real.softmax(0)),
    "log_softmax": (lambda z: z.log_softmax(1, torch.float64), lambda z: z.real.log_softmax(1)),
    "rms_norm": (lambda z: F.rms_norm(z, (3,), eps=0.0), lambda z: z / (z * z).mean(1, keepdim=True).sqrt()),
    "silu": (F.silu, lambda z: z / (1 + (-z).exp())),
    "unfold": (lambda z: F.unfold(z[None], 2), lambda z: torch.stack([z[:, :2].flatten(), z[:, 1:].flatten()], 1)),
    "fold": (lambda z: F.fold(z, (1, 4), (1, 2))[0, 0], lambda z: F.pad(z[0], (0, 1)) + F.pad(z[1], (1, 0))),
    "pairwise_distance": (lambda z: F.pairwise_distance(z[0], z[1], eps=0), lambda z: (z[0] - z[1]).abs().norm()),
    "triplet": (lambda z: F.triplet_margin_loss(z[0], z[1], z[0], eps=0), lambda z: (z[0] - z[1]).abs().norm() + 1),
    "scatter add": (lambda z: z.scatter(0, PLACES, z, reduce="add"), lambda z: z.scatter_add(0, PLACES, z)),
    "scatter multiply": (lambda z: z.scatter(0, PLACES, z, reduce="multiply")[0, 0], lambda z: z[0, 0] ** 2 * z[1, 0]),
}


@pytest.mark.parametrize("name", COMPOSED)
def test_ops_that_are_composed_for_complex_inputs(name):
    (ours, theirs), z = COMPOSED[name], normal(2, 3).requires_grad_()
    torch.testing.assert_close(ours(z), theirs(z))
    assert gradcheck(ours, z, atol=1e-4)


@pytest.mark.parametrize("name", ["dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"])
def test_dropout_passes_complex_numbers_when_it_is_not_training(name):
    z = normal(2, 3, 4)
    assert torch.equal(getattr(torch, name)(z, 0.5, False), z)
    with pytest.raises(RuntimeError, match="complex128"):
        getattr(torch, name)(z, 0.5, True)
