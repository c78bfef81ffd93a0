"""Ops that make their result in one pass in plain eager code, against their compositions, which compile runs."""

import io
import zlib

import numpy as np
import pytest

import rushlight as torch
from rushlight.testing import assert_close

F = torch.nn.functional
SPECIAL = [float("nan"), float("inf"), -float("inf"), -0.0]


def values(*shape, dtype=torch.float32, special=True):
    x = (torch.randn(shape) * 3).round().to(dtype)
    if special and dtype.is_floating_point:
        x.view(-1)[torch.randint(x.numel(), (4,))] = torch.tensor(SPECIAL, dtype=dtype)
    return x


def check(f, *args, **tolerances):
    actual, expected = f(*args), torch.compile(f)(*args)
    assert_close(actual, expected, equal_nan=True, check_stride=True, **(tolerances or {"rtol": 0, "atol": 0}))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("shape", [(17,), (3, 1, 50), (2, 9001), (5, 7, 3)])
def test_sums_and_replacements(shape, dtype):
    x = values(*shape, dtype=dtype)
    for dim in (None, -1, 0, (-1, 0)[: len(shape)], (-1, -2)[: len(shape)]):
        check(lambda x, dim=dim: (x.nansum(dim), x.nansum(dim, keepdim=True)), x)
        check(lambda x, dim=dim: x.norm(dim=dim), values(*shape, dtype=dtype, special=False), rtol=1e-6, atol=0)
    check(lambda x: (x.nan_to_num(), x.nan_to_num(1.5, 1e300, -2), x.nan_to_num(3), x.clone().nan_to_num_(0.5)), x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
def test_running_extremes(dtype):
    for x in (values(3, 101, dtype=dtype), values(200, dtype=dtype, special=False).sort().values):
        for f in (torch.cummax, torch.cummin):
            across = f(x.reshape(-1, x.shape[-1]).T.repeat(1, 2), 0)  # which goes column by column
            assert_close([t.flatten() for t in f(x, -1)], [t.T.flatten()[: x.numel()] for t in across], equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.uint8])
@pytest.mark.parametrize("limit, minlength", [(1, 0), (9, 0), (9, 12), (200, 3), (200, 5000)])
def test_bincount(dtype, limit, minlength):
    x = torch.randint(limit, (301,), dtype=dtype)[::2]
    assert x.bincount(minlength=minlength).tolist() == np.bincount(x.numpy(), minlength=minlength).tolist()
    with pytest.raises(RuntimeError, match="non-negative"):
        (x.long() - limit).bincount()


def test_copies():
    x = values(2, 19, 17)
    for diagonal in (-30, -18, -1, 0, 3, 16, 17, 1 << 62):
        check(lambda x, diagonal=diagonal: (x.tril(diagonal), x.triu(diagonal), (x > 0).tril(diagonal)), x)
    for channels in (4, 12, 36):
        image = values(2, channels, 6, 4).contiguous(memory_format=torch.channels_last)
        check(lambda x: (F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 2)), image)


def test_kron_of_many_rows():
    a, b = torch.randn(2, 8, 3, dtype=torch.float64), torch.randn(9, 2, dtype=torch.float64)
    assert_close(torch.kron(a, b), torch.from_numpy(np.kron(a.numpy(), b.numpy())))
    assert torch.autograd.gradcheck(torch.kron, (a.requires_grad_(), b.requires_grad_()), fast_mode=True)


@pytest.mark.parametrize("rows", [15, 16, 37, 2100])
def test_reductions_of_pairs(rows):
    x = values(3, rows, 2, special=False)
    assert_close(torch.view_as_real(torch.view_as_complex(x).sum(1)), x.mT.contiguous().sum(-1), rtol=0, atol=0)
    assert_close((x.amax(1), x.long().amin(1)), (x.mT.contiguous().amax(-1), x.long().mT.contiguous().amin(-1)))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int16, torch.int8, torch.uint8])
def test_narrow_division(dtype):
    info = torch.iinfo(dtype)
    edges = torch.tensor([info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 7, info.max - 1, info.max]).to(dtype)
    numbers = torch.cat([edges, torch.randint(info.min, info.max, (30,), dtype=dtype)])
    a, b = torch.cartesian_prod(numbers, numbers[numbers != 0]).T.contiguous()
    for f in (torch.floor_divide, torch.remainder, torch.fmod, lambda a, b: a.div(b, rounding_mode="trunc")):
        assert torch.equal(f(a, b), f(a.long(), b.long()).to(dtype))


def test_floats_as_long_integers():
    x = torch.tensor([-2.9, -0.5, 0.99, 2.0**31 - 128, -(2.0**31)] * 5)
    assert x.long().tolist() == [int(value) for value in x.tolist()]
    assert (x * 4096).long().tolist() == [int(value) for value in (x * 4096).tolist()]


@pytest.mark.parametrize("size", [0, 7, 19199, 19200, 19207, 50000, 1 << 17, 1 << 20, (2 << 20) + 20005])
def test_checksums_are_zlib_s(size, tmp_path):
    data = np.random.default_rng(size).bytes(size)
    assert torch._C._crc32(data, 0x12345678) == zlib.crc32(data, 0x12345678)
    (tmp_path / "data").write_bytes(b"abc" + data)
    with io.FileIO(tmp_path / "data") as file:
        if found := torch._C._read_storage(file.fileno(), 3, size):  # some systems can't
            assert (found[0].numpy().tobytes(), found[1]) == (data, zlib.crc32(data))
        assert torch._C._read_storage(file.fileno(), 3, size + 1) is None
