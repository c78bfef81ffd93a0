import collections
import copy
import io
import os
import pickle
import random
import zipfile
from pathlib import Path

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.testing import assert_close

DATA = Path(__file__).parent / "data"
FORMATS = pytest.mark.parametrize("zipped", [True, False])


class Settings:
    rate = 0.5


class Tagged(torch.Tensor):
    pass


def dumps(value, zipped=True, **options):
    stream = io.BytesIO()
    torch.save(value, stream, _use_new_zipfile_serialization=zipped, **options)
    return stream.getvalue()


def loads(blob, **options):
    return torch.load(io.BytesIO(blob), **options)


def with_pickle(code, **records):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in {"data.pkl": code, "version": b"3\n", **records}.items():
            archive.writestr(f"a/{name}", data)
    return stream.getvalue()


@pytest.mark.parametrize("name", ["pytorch-2.13.pt", "pytorch-2.13-legacy.pt"])
def test_files_written_by_pytorch_open(name):
    state = torch.load(DATA / name)
    assert (state["grid"].tolist(), state["column"].tolist(), state["step"]) == ([[0, 1, 2], [3, 4, 5]], [1, 4], 7)
    assert (type(state["weight"]), state["weight"].dtype) == (nn.Parameter, torch.bfloat16)
    state["column"].zero_()
    assert state["grid"].tolist() == [[0, 0, 2], [3, 0, 5]]


@FORMATS
@pytest.mark.parametrize("protocol", [2, 5])
def test_round_trip(zipped, protocol):
    grid = torch.arange(24.0).view(2, 3, 4)
    noted = nn.Parameter(torch.ones(2))
    noted.note = {"a": 1}
    tensors = [grid, grid.permute(2, 0, 1)[1:], grid.view(torch.int32), torch.ones(0, 3), torch.tensor(True), noted]
    tensors += [torch.ones(3).expand(2, 3), torch.arange(300_000), (noted * 2).half()]
    plain = [grid.shape, torch.int8, grid.device, grid.layout, b"\xff", b"", {1}, 1j, collections.Counter("aab")]
    twins, others = loads(dumps([tensors, plain], zipped, pickle_protocol=protocol))
    assert_close(twins, tensors, check_stride=True)
    assert others == plain and type(others[0]) is torch.Size
    assert (type(twins[5]), twins[5].note, twins[-1].requires_grad) == (nn.Parameter, {"a": 1}, True)
    twins[0].zero_()
    assert not twins[1].any() and not twins[2].any()


def test_files_use_pytorchs_names_and_aligned_records():
    blob = dumps([nn.Sequential(nn.Linear(2, 2)), torch.tanh, nn.functional.gelu, torch.full([5], 1234.5)])
    assert b"rushlight" not in blob and blob.index(torch.full([5], 1234.5).numpy().tobytes()) % 64 == 0
    model, *functions, _ = loads(blob, weights_only=False)
    assert model(torch.ones(2)).shape == (2,) and functions == [torch.tanh, nn.functional.gelu]


def test_weights_only_admits_only_safe_globals():
    blob = dumps([Settings(), torch.Tensor._make_subclass(Tagged, torch.ones(1))])
    names = [f"{__name__}.Settings", f"{__name__}.Tagged"]
    assert torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(blob)) == names
    with torch.serialization.safe_globals([Settings, Tagged]):
        assert [type(value) for value in loads(blob)] == [Settings, Tagged]
    with pytest.raises(pickle.UnpicklingError, match="Settings"):
        loads(blob)
    torch.serialization.add_safe_globals([Settings, (Tagged, names[1])])
    assert loads(blob)[0].rate == 0.5 and len(torch.serialization.get_safe_globals()) == 2
    torch.serialization.clear_safe_globals()


@FORMATS
def test_weights_only_runs_no_code(zipped, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        loads(dumps(MakesFolder(), zipped))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("target", [b"torch\nTensor", b"torch\nfloat32", b"torch._utils\n_rebuild_parameter"])
def test_weights_only_changes_no_global(target):
    with pytest.raises(pickle.UnpicklingError, match="changes"):
        loads(with_pickle(b"\x80\x02c" + target + b"\nN}X\x01\0\0\0xK\x01s\x86b."))


def test_a_tensor_must_fit_its_storage():
    code = zipfile.ZipFile(io.BytesIO(dumps(torch.ones(7)))).read("archive/data.pkl")
    with pytest.raises(RuntimeError, match="doesn't fit"):
        loads(with_pickle(code.replace(b"K\x07\x85", b"K\x08\x85"), **{"data/0": bytes(28)}))
    with pytest.raises(RuntimeError, match="24 bytes, not 28"):
        loads(with_pickle(code, **{"data/0": bytes(24)}))


@FORMATS
def test_truncated_files_are_refused(zipped):
    blob = dumps({"weight": torch.arange(30.0)}, zipped)
    for size in range(1, len(blob), 7):
        with pytest.raises((RuntimeError, pickle.UnpicklingError)):
            loads(blob[:size])
    with pytest.raises(EOFError):
        loads(b"")


def test_damage_never_gives_wrong_numbers():
    blob, chance = dumps({"weight": torch.arange(30.0)}), random.Random(0)
    for position in range(len(blob)):
        damaged = bytearray(blob)
        damaged[position] ^= 1 << chance.randrange(8)
        try:
            assert_close(loads(damaged), {"weight": torch.arange(30.0)})
        except RuntimeError as error:
            assert "load: " in str(error)


@pytest.mark.parametrize("size", [8191, 8192, 18_791, 300_001])
def test_checksums_are_those_of_zip(size):
    data = torch.randint(256, [size], dtype=torch.uint8)
    assert zipfile.ZipFile(io.BytesIO(blob := dumps(data))).testzip() is None and torch.equal(loads(blob), data)


def test_records_beyond_the_old_zip_limit(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    blob = dumps(torch.full([50], 1234.5))
    assert loads(blob).tolist() == [1234.5] * 50 and blob.index(torch.tensor(1234.5).numpy().tobytes()) % 64 == 0


def test_saving_is_atomic(tmp_path, monkeypatch):
    path = tmp_path / "model.pt"
    torch.save(torch.ones(2), path)

    def interrupt(tensor):
        raise KeyboardInterrupt

    monkeypatch.setattr(torch._C, "_to_bytes", interrupt)
    with pytest.raises(KeyboardInterrupt):
        torch.save(torch.zeros(2), path)
    assert os.listdir(tmp_path) == ["model.pt"] and torch.load(path).tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="does not exist"):
        torch.save(1, tmp_path / "absent" / "model.pt")


def test_map_location_and_mmap(tmp_path):
    code = zipfile.ZipFile(io.BytesIO(dumps(torch.ones(1)))).read("archive/data.pkl")
    blob = with_pickle(code.replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0"), **{"data/0": bytes(4)})
    with pytest.raises(RuntimeError, match="map_location"):
        loads(blob)
    for where in ("cpu", torch.device("cpu"), {"cuda:0": "cpu"}, lambda storage, saved_on: storage):
        assert loads(blob, map_location=where).tolist() == [0]
    with pytest.raises(RuntimeError, match="CPU only"):
        loads(dumps(torch.ones(1)), map_location="cuda")
    torch.save(torch.ones(3), tmp_path / "x")
    assert torch.load(tmp_path / "x", mmap=True).add_(1).tolist() == [2, 2, 2]
    assert torch.load(tmp_path / "x").tolist() == [1, 1, 1]


def test_storages(tmp_path):
    t = torch.tensor([1, 2, 3], dtype=torch.int16)
    storage = t[1:].untyped_storage()
    assert (storage.nbytes(), storage.data_ptr(), storage.tolist()) == (6, t.data_ptr(), [1, 0, 2, 0, 3, 0])
    assert isinstance(t.storage(), torch.ShortStorage) and not isinstance(t.storage(), torch.LongStorage)
    storage[2:4].fill_(0)
    assert t.tolist() == list(pickle.loads(pickle.dumps(t.storage()))) == [1, 0, 3]
    assert torch.FloatStorage([1, 2]).element_size() == 4 and torch.DoubleStorage(3).nbytes() == 24
    (tmp_path / "x").write_bytes(b"abc")
    assert bytes(torch.UntypedStorage.from_file(tmp_path / "x", nbytes=2)) == b"ab"


def test_deepcopy_keeps_sharing_and_pickle_keeps_strides():
    grid = torch.arange(6.0).view(2, 3)
    for whole, row in (copy.deepcopy([grid, grid[1]]), copy.deepcopy([grid[1], grid])[::-1]):
        row.zero_()
        assert whole.tolist() == [[0, 1, 2], [0, 0, 0]] and grid.sum() == 15
    assert_close(pickle.loads(pickle.dumps(grid.t())), grid.t(), check_stride=True)
    assert_close(pickle.loads((DATA / "transposed-v2.pickle").read_bytes()), grid.t(), check_stride=True)


def test_assert_close():
    ones = torch.ones(2, 2)
    assert_close({"a": [ones, 1.0, None]}, {"a": (ones + 1e-6, 1.0 + 1e-8, None)})
    assert_close(ones, ones.double(), check_dtype=False)
    assert_close(ones * torch.nan, ones * torch.nan, equal_nan=True)
    assert_close(ones.numpy(), ones.numpy())
    for other, words in [
        (ones + torch.eye(2).flip(0) * torch.tensor([1.0, 0.5]), r"2 / 4(.|\n)*index \(1, 0\)"),
        (ones.double(), "dtype"),
        (ones[0], "shape"),
        (ones * torch.nan, "not close"),
    ]:
        with pytest.raises(AssertionError, match=words):
            assert_close([ones], [other])
    with pytest.raises(AssertionError, match="not equal"):
        assert_close(torch.tensor([2**60]), torch.tensor([2**60 + 1]))
    with pytest.raises(TypeError):
        assert_close(ones, 1.0)
    with pytest.raises(ValueError):
        assert_close(ones, ones, rtol=1)
    made = torch.testing.make_tensor(4, 5, dtype=torch.int8, device="cpu", low=1, high=3, noncontiguous=True)
    assert set(made.flatten().tolist()) == {1, 2} and not made.is_contiguous()
