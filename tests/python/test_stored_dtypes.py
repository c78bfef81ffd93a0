"""The dtypes that are for storage: unsigned integers, float8 and complex32."""

import io
import math
import pickle

import numpy as np
import pytest

import rushlight as torch

FLOAT8 = [getattr(torch, f"float8_{name}") for name in "e4m3fn e5m2 e4m3fnuz e5m2fnuz e8m0fnu".split()]
UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
every_dtype = pytest.mark.parametrize("dtype", [*FLOAT8, *UNSIGNED, torch.complex32], ids=str)
VALUES = [[1, 2, 4], [8, 16, 1]]
USES = (
    """
x.T.contiguous(); torch.cat([x, x], 1); x[[1, 0], 1:]; x.flip(1); x.repeat(2, 1); x.where(x == 1, x[0]); x[:1] * x[:1]
x.clone().fill_(2); x.clone().index_put_((torch.tensor([0]),), x[1]); x.new_ones(2); x.gather(1, torch.tensor([[2]]))
torch.mul(x[0], 2, out=x.new_empty(0)); x.clone().mul_(x[0, 1])
""".strip()
    .replace("\n", "; ")
    .split("; ")
)


@pytest.mark.parametrize("dtype", FLOAT8, ids=str)
def test_float8_codes_round_trip_and_round_to_nearest(dtype):
    codes = torch.arange(256, dtype=torch.uint8)
    values = codes.view(dtype).float()
    known = ~values.isnan()
    assert torch.equal(values[known].to(dtype).view(torch.uint8), codes[known])
    finite = values[values.isfinite()].unique()
    assert (finite[0], finite[-1]) == (torch.finfo(dtype).min, torch.finfo(dtype).max)
    for share, nearest in (0.4, finite[1:-1]), (0.6, finite[2:]):
        assert torch.equal(finite[1:-1].lerp(finite[2:], share).to(dtype).float(), nearest)
    assert math.isnan(torch.tensor(math.nan).to(dtype).item())


def test_float8_overflow_and_ties():
    x = torch.tensor([1e9, -math.inf, 1.0625, 1.1875])
    assert x.to(torch.float8_e4m3fn).tolist() == [448, -448, 1, 1.25]
    assert x.to(torch.float8_e5m2).tolist()[:2] == [math.inf, -math.inf]


@pytest.mark.parametrize("dtype", UNSIGNED, ids=str)
def test_the_whole_unsigned_range(dtype):
    top = torch.iinfo(dtype).max
    t = torch.tensor([top, 3], dtype=dtype)
    assert t.tolist() == t.numpy().tolist() == [top, 3] and t[0].item() == top and str(top) in repr(t)
    assert t.double().tolist() == [float(top), 3] and (t / 2)[0].item() == pytest.approx(top / 2)
    assert (t * 2).tolist() == [top - 1, 6] and (t == t.flip(0)).tolist() == [False, False]
    assert torch.from_numpy(t.numpy()).dtype is torch.tensor(t.numpy()).dtype is dtype
    assert torch.arange(5)[np.array([3], t.numpy().dtype)].tolist() == [3]
    if dtype is torch.uint64:
        with pytest.raises(NotImplementedError, match="uint64"):
            t.sort()
    else:
        assert t.sort().values.tolist() == [3, top] and t.sum() == top + 3 and t.argmax().dtype is torch.int64


@every_dtype
@pytest.mark.parametrize("use", USES)
def test_ops_keep_the_dtype_and_the_values(dtype, use):
    def run(x):
        return eval(use, {"torch": torch, "x": x})

    x, expected = torch.tensor(VALUES, dtype=dtype), run(torch.tensor(VALUES)).tolist()
    for result in run(x), torch.compile(run)(x):
        assert result.dtype is dtype and result.tolist() == expected


@every_dtype
def test_files_and_exchange(dtype, tmp_path):
    x = torch.tensor(VALUES).to(dtype).T
    torch.save(x, file := io.BytesIO())
    copies = [torch.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(x)), torch.from_dlpack(x)]
    if dtype is not torch.complex32:
        torch.safetensors.save_file({"x": x}, tmp_path / "x")
        copies.append(torch.safetensors.load_file(tmp_path / "x")["x"])
    assert all(copy.dtype is dtype and copy.T.tolist() == VALUES for copy in copies) and str(dtype) in repr(x)


def test_gradients_transforms_and_export_pass_through():
    class Rounded(torch.nn.Module):
        def forward(self, x):
            return x.to(torch.float8_e5m2).flip(0).float() * 2

    x = torch.tensor([[1.1, 3.9]], requires_grad=True)
    assert torch.autograd.grad(Rounded()(x).sum(), x)[0].tolist() == [[2, 2]]
    assert torch.vmap(Rounded())(x).tolist() == [[8, 2]]
    assert torch.export.export(Rounded(), (x,)).module()(x).tolist() == [[2, 8]]


def test_complex32():
    z = torch.view_as_complex(torch.tensor([[1.0, 2], [3, -4]]).half())
    assert z.dtype is torch.chalf and z.conj().tolist() == [1 - 2j, 3 + 4j] and "3.-4.j" in repr(z)
    assert (z * z).tolist() == [-3 + 4j, -7 - 24j] and z.abs().dtype is z.imag.dtype is torch.float16
    assert torch.complex(z.real, z.conj().imag).tolist() == [1 - 2j, 3 + 4j]
    assert (z + torch.ones(2)).dtype is torch.complex64 and z.cdouble().chalf()[1].item() == 3 - 4j


def test_float16_with_a_complex_operand_keeps_its_precision():
    x = torch.tensor([1.5, 2]).half()
    assert torch.promote_types(torch.half, torch.chalf) is torch.promote_types(torch.chalf, torch.half) is torch.chalf
    assert torch.promote_types(torch.bfloat16, torch.chalf) is (x.bfloat16() * 1j).dtype is torch.complex64
    for z in 2j, torch.tensor(2j), torch.tensor(2j).cdouble(), torch.tensor([2j]).chalf():
        assert torch.result_type(x, z) is (x * z).dtype is (z - x).dtype is torch.chalf
        assert (x * z).tolist() == [3j, 4j] and (z - x).tolist() == [2j - 1.5, 2j - 2]
    assert (x * torch.tensor([2j])).dtype is torch.complex64


@every_dtype
def test_the_result_type_of_a_dtype_with_itself(dtype):
    x = torch.tensor(VALUES).to(dtype)
    assert torch.result_type(x, x) is torch.result_type(x, x[0, 0]) is torch.result_type(x, 1) is dtype


def test_hash_tensor_is_the_exclusive_or_of_wide_bits():
    assert torch.tensor([1, 2, -7]).hash_tensor().item() == (1 ^ 2 ^ -7) % 2**64
    assert torch.tensor([1.5], dtype=torch.half).hash_tensor().item() == 0x3FF8 << 48
    assert torch.arange(10).view(2, 5).hash_tensor(1, keepdim=True).tolist() == [[4], [5]]
    with pytest.raises(IndexError, match="no elements"):
        torch.ones(0, 2).hash_tensor(0)
