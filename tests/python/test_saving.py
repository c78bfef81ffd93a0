"""What saving to a path does to the file that is there, and what loading takes."""

import argparse
import io
import json
import os
import pickle
import resource
import struct
import tempfile

import pytest

import rushlight as torch
from rushlight import safetensors

SAVERS = {
    "checkpoint": lambda t, path: torch.save({"t": t}, path),
    "safetensors": lambda t, path: safetensors.save_file({"t": t}, path),
}
as_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")


@pytest.fixture(params=SAVERS)
def save(request):
    return lambda count, path: SAVERS[request.param](torch.ones(count), path)


def count_in(path):
    return len(torch.load(path)["t"])


def test_a_reader_elsewhere_keeps_the_old_file(save, tmp_path):
    save(1, path := tmp_path / "a")
    before = path.stat().st_ino
    path.chmod(0o640)
    save(2, path)
    assert (count_in(path), path.stat().st_mode & 0o777, os.listdir(tmp_path)) == (2, 0o640, ["a"])
    assert path.stat().st_ino != before


def test_an_open_handle_sees_each_save(save, tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path) as file:
        for count in 500, 9000, 2:
            save(count, file.name)
            assert count_in(file.name) == count
            assert os.pread(file.fileno(), 1 << 20, 0) == (tmp_path / file.name).read_bytes()
        assert len(os.listdir(tmp_path)) == 1


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_every_name_of_a_file_sees_a_save(save, tmp_path, link):
    save(1, tmp_path / "a")
    link(tmp_path / "a", tmp_path / "b")
    save(2, tmp_path / "b")
    assert count_in(tmp_path / "a") == count_in(tmp_path / "b") == 2


def test_a_link_to_nothing_is_followed(save, tmp_path):
    (tmp_path / "latest").symlink_to("a")
    save(3, tmp_path / "latest")
    assert (tmp_path / "latest").is_symlink() and count_in(tmp_path / "a") == 3


def test_extended_attributes_are_kept(save, tmp_path):
    save(1, path := tmp_path / "a")
    try:
        os.setxattr(path, "user.note", b"best")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    save(2, path)
    assert (os.getxattr(path, "user.note"), count_in(path)) == (b"best", 2)


@as_root
def test_the_owner_is_kept(save, tmp_path):
    save(1, path := tmp_path / "a")
    os.chown(path, 1234, 4321)
    save(2, path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 4321)


@pytest.fixture
def users_folder():
    """Root may write anything, so it becomes someone else for the test."""
    torch.save(torch.ones(1), stream := io.BytesIO()), torch.load(io.BytesIO(stream.getvalue()))  # imports come first
    me = os.geteuid()
    os.seteuid(me or 65534)
    try:
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            yield folder
    finally:
        os.seteuid(me)


def test_a_write_protected_file_is_left_alone(save, users_folder):
    save(1, path := f"{users_folder}/a")
    os.chmod(path, 0o444)
    with pytest.raises(PermissionError):
        save(2, path)
    assert count_in(path) == 1


def test_a_file_in_a_write_protected_folder_is_written(save, users_folder):
    save(1, path := f"{users_folder}/a")
    os.chmod(users_folder, 0o555)
    save(2, path)
    assert count_in(path) == 2


def test_a_failed_save_leaves_a_linked_file_whole(run, tmp_path):
    torch.save({"t": torch.ones(1)}, tmp_path / "a")
    os.link(tmp_path / "a", tmp_path / "b")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))  # noqa: E731
    assert "too large" in run(
        "rushlight", "-c", "import torch; torch.save(torch.ones(9000), 'a')", status=1, preexec_fn=limit
    )
    assert count_in(tmp_path / "b") == 1 and sorted(os.listdir(tmp_path)) == ["a", "b"]


# ---- Loading


def saved(value):
    torch.save(value, stream := io.BytesIO())
    return stream.getvalue()


def test_the_environment_decides_on_weights_only(monkeypatch):
    data = saved(argparse.Namespace(a=1))
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "yes")
    with pytest.warns(UserWarning, match="any code"):
        assert torch.load(io.BytesIO(data)).a == 1
    with pytest.raises(pickle.UnpicklingError):
        torch.load(io.BytesIO(data), weights_only=True)
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(RuntimeError, match="both set"):
        torch.load(io.BytesIO(data))
    monkeypatch.delenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    with pytest.raises(pickle.UnpicklingError):
        torch.load(io.BytesIO(data), weights_only=False)


def test_checkpoints_in_a_row_are_not_read_out_of_order():
    first, second = saved(torch.zeros(1)), saved(torch.ones(1))
    with pytest.raises(RuntimeError, match="several archives"):
        torch.load(stream := io.BytesIO(first + second))
    stream.seek(len(first))
    assert torch.load(stream) == 1


def test_a_file_need_not_report_its_position_on_seeking():
    class Quiet(io.BytesIO):
        def seek(self, *where):
            super().seek(*where)

    assert torch.load(Quiet(saved([torch.FloatTensor, 2]))) == [torch.FloatTensor, 2]


def test_a_mapped_checkpoint_holds_no_descriptor_and_outlives_a_save(tmp_path):
    torch.save(torch.ones(5000), path := tmp_path / "a")
    before = len(os.listdir("/dev/fd"))
    mapped = torch.load(path, mmap=True)
    assert len(os.listdir("/dev/fd")) == before
    torch.save(mapped[:1] * 2, path)
    assert mapped.sum() == 5000


def test_a_safetensors_file_obeys_map_location(tmp_path):
    safetensors.save_file({"t": torch.ones(2, 3)}, path := tmp_path / "a")
    assert torch.load(path, map_location="meta")["t"].is_meta


def test_safetensors_names_may_hold_nul(tmp_path):
    safetensors.save_file({"a\0b": torch.ones(1), "a": torch.ones(2)}, path := tmp_path / "a", {"k\0": "\0v"})
    tensors, metadata = safetensors.load_file_with_metadata(path)
    assert (len(tensors["a\0b"]), metadata) == (1, {"k\0": "\0v"})
    data = path.read_bytes()
    assert "a\0b" in json.loads(data[8 : 8 + struct.unpack("<Q", data[:8])[0]])


def test_safetensors_has_no_complex128(tmp_path):
    with pytest.raises(ValueError, match="view_as_real"):
        safetensors.save_file({"z": torch.ones(1, dtype=torch.complex128)}, tmp_path / "a")
    assert not os.listdir(tmp_path)
