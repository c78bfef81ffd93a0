"""The types, operators and Module methods that every program leans on, each used once."""

import math
import operator

import numpy as np
import pytest

import rushlight as torch
from rushlight import nn

BINARY = "add sub mul truediv floordiv mod pow and_ or_ xor lt le gt ge eq ne matmul".split()


@pytest.mark.parametrize("name", BINARY)
def test_operators_agree_with_numpy(name):
    a, b, apply = np.array([[7, 2], [3, 4]]), np.array([[2, 2], [4, 1]]), getattr(operator, name)
    x, y = torch.tensor(a), torch.tensor(b)
    np.testing.assert_allclose(apply(x, y), apply(a, b))
    if name != "matmul":
        np.testing.assert_allclose(apply(6, y), apply(6, b))
    if name in BINARY[:10]:
        x = x.double() if name == "truediv" else x
        assert getattr(operator, "i" + name.rstrip("_"))(x, y) is x and x.tolist() == apply(a, b).tolist()


def test_python_protocols():
    t = torch.tensor([1, -2])
    assert [list(map(int, value)) for value in (-t, +t, abs(t), ~t)] == [[-1, 2], [1, -2], [1, 2], [-2, 1]]
    assert ("ab"[t[0]], float(t[1]), bool(t[0]), f"{t[1] / 4:.1f}", repr(t)) == (
        "b",
        -2,
        True,
        "-0.5",
        "tensor([ 1, -2])",
    )
    assert -2 in t and 2 not in t and len({t, t, t.clone()}) == len(t) == 2
    assert isinstance(np.float64(2) * t, torch.Tensor) and isinstance(np.abs(t), torch.Tensor)


def test_types_and_constants():
    kinds = torch.BoolTensor, torch.ByteTensor, torch.IntTensor, torch.LongTensor, torch.DoubleTensor
    assert [kind([1]).dtype for kind in kinds] == [torch.bool, torch.uint8, torch.int, torch.long, torch.double]
    assert (torch.cfloat.itemsize, torch.cdouble, torch.iinfo(torch.short).max) == (8, torch.complex128, 32767)
    assert (torch.pi, torch.e, torch.ones(2)[torch.newaxis].shape) == (math.pi, math.e, (1, 2))
    assert torch.__version__.startswith("2.13") and torch.version.__version__ == torch.__version__
    image = torch.ones(1, 2, 3, 3).to(memory_format=torch.channels_last)
    formats = torch.preserve_format, torch.contiguous_format
    assert [image.clone(memory_format=format).stride(1) for format in formats] == [1, 9]
    assert torch.promote_types(torch.int8, torch.uint8) == torch.int16 and torch.result_type(image, 1) == torch.float
    assert torch.is_tensor(image) and image.is_leaf and not (image.is_cuda or image.is_xpu)
    assert (image.ndim, image.ndimension(), image.nelement(), image[0, 1].storage_offset()) == (4, 4, 18, 1)
    assert (image.new(2, 3).shape, image.new_empty(2).shape, image.new_full([1], 5).item()) == ((2, 3), (2,), 5)
    variable = torch.autograd.Variable(image, requires_grad=True)
    assert variable.requires_grad and isinstance(image, torch.autograd.Variable)


def test_global_state():
    threads, state, generator = torch.get_num_threads(), torch.get_rng_state(), torch.Generator().manual_seed(0)
    torch.set_num_threads(3), torch.set_default_dtype(torch.float64)
    now = torch.get_num_threads(), torch.get_default_dtype(), torch.rand(1)
    torch.set_num_threads(threads), torch.set_default_dtype(torch.float32), torch.set_rng_state(state)
    assert now == (3, torch.float64, torch.rand(1, dtype=torch.float64)) and torch.initial_seed() == 0
    assert torch.equal(generator.get_state(), state)


def test_a_module_of_ones_own():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.add_module("layers", nn.ModuleList().extend([nn.Identity()]))
            self.heads = nn.ModuleDict({"a": nn.Linear(2, 2)})
            self.gains, self.named = nn.ParameterList([torch.ones(2)]), nn.ParameterDict({"b": torch.zeros(2)})
            self.register_parameter("absent", None)
            self.register_buffer("count", torch.tensor(0))

        def extra_repr(self):
            return "mine"

        def forward(self, x):
            return self.heads["a"](x) * self.gains[0] + self.named["b"]

    net, x = Net(), torch.ones(2, dtype=torch.float64)
    assert [name for name, _ in net.named_modules()] == ["", "layers", "layers.0", "heads", "heads.a", "gains", "named"]
    assert (len(list(net.children())), [name for name, _ in net.named_buffers()]) == (4, ["count"])
    assert repr(net).startswith("Net(\n  mine\n") and net.cpu().type(torch.float64).count.dtype == torch.float64
    expected = net.get_submodule("heads.a")(x)
    net.compile()
    torch.testing.assert_close(net(x), expected)
