"""Memory and files that are shared with other libraries, and Python's own copying."""

import copy
import gc
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import rushlight as torch
from rushlight.safetensors import load_file, load_file_with_metadata, save_file

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
WAYS = [(torch.from_numpy, torch.Tensor.numpy), (torch.from_dlpack, np.from_dlpack), (torch.as_tensor, np.asarray)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("into, out_of", WAYS)
def test_round_trip_without_a_copy(dtype, into, out_of):
    array = np.zeros((4, 6), dtype)[1:, ::2].T
    tensor = into(array)
    back = out_of(tensor.fill_(1))
    assert (str(tensor.dtype), tensor.stride()) == (f"torch.{dtype}", (2, 6))
    assert array.all() and back.__array_interface__ == array.__array_interface__


@pytest.mark.parametrize("into, out_of", WAYS)
def test_shared_memory_lives_as_long_as_any_user(into, out_of):
    array = np.arange(1000.0)
    alive, tensor = weakref.ref(array), into(array)
    back = out_of(tensor[1:])
    tensor.data = torch.zeros(1, dtype=torch.float64)
    del array, tensor
    gc.collect()
    assert alive() is not None and back[-1] == 999
    del back
    assert alive() is None


@pytest.mark.parametrize("into", [torch.from_numpy, torch.from_dlpack])
def test_read_only_memory_is_never_written(into):
    tensor = into(np.frombuffer(bytes(16), np.float32))
    with pytest.raises(RuntimeError, match="read-only"):
        tensor[1:].add_(1)
    assert (tensor + 1).tolist() == [1] * 4 and not tensor.numpy().flags.writeable


def test_what_cannot_be_shared_can_be_copied():
    array = np.arange(4)[::-1]
    with pytest.raises(ValueError, match="negative stride"):
        torch.from_numpy(array)
    assert torch.tensor(array).tolist() == [3, 2, 1, 0]


def test_a_capsule_is_consumed_once():
    capsule = torch.utils.dlpack.to_dlpack(torch.ones(2).bfloat16())
    assert torch.from_dlpack(capsule).dtype is torch.bfloat16
    with pytest.raises(RuntimeError, match="only once"):
        torch.from_dlpack(capsule)


def test_safetensors_agrees_with_the_reference_library(tmp_path):
    arrays = {dtype: np.arange(6).reshape(2, 3).astype(dtype) for dtype in DTYPES}
    save_file({name: torch.tensor(a.T).t() for name, a in arrays.items()}, tmp_path / "ours", {"é": '"\n'})
    safetensors.numpy.save_file(arrays, tmp_path / "theirs")
    for loaded in safetensors.numpy.load_file(tmp_path / "ours"), load_file(tmp_path / "theirs"):
        assert {name: (np.asarray(a).dtype, a.tolist()) for name, a in loaded.items()} == {
            name: (a.dtype, a.tolist()) for name, a in arrays.items()
        }
    assert load_file_with_metadata(tmp_path / "ours")[1] == {"é": '"\n'}


def test_bad_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        load_file(tmp_path / "absent")
    (tmp_path / "junk").write_bytes(b"not a tensor file")
    with pytest.raises(RuntimeError, match="junk"):
        load_file(tmp_path / "junk")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies(duplicate):
    parameter = torch.nn.Parameter(torch.randn(3, 2).t().bfloat16())
    parameter.note = "kept"
    twin, empty, size, dtype = duplicate([parameter, torch.ones(0, 2), parameter.shape, torch.int8])
    assert (type(twin), twin.note, twin.requires_grad, empty.shape, size, dtype) == (
        type(parameter),
        "kept",
        True,
        (0, 2),
        (2, 3),
        torch.int8,
    )
    assert torch.equal(twin, parameter) and twin.data_ptr() != parameter.data_ptr()


def test_files_of_format_version_1_still_open():
    data = Path(__file__).parent / "data"
    model = pickle.loads((data / "linear-v1.pickle").read_bytes())
    assert model(torch.tensor([1.0, 1.0])).tolist() == [3.5]
    assert {name: t.tolist() for name, t in load_file(data / "linear.safetensors").items()} == {
        "bias": [0.5],
        "weight": [[1, 2]],
    }
