"""Loading maps a large file, and its tensors still behave as if they had been read."""

import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from command import Model, save

import rushlight as torch
from rushlight.safetensors import load_file, save_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can guard a mapping")
COUNT = 1 << 20


def weights():
    return {"a": torch.arange(COUNT, dtype=torch.float32), "b": torch.full((COUNT,), 2.0), "tiny": torch.ones(3)}


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


def same(tensors, expected):
    return tensors.keys() == expected.keys() and all(torch.equal(tensors[name], expected[name]) for name in tensors)


@pytest.fixture
def path(tmp_path):
    save_file(weights(), tmp_path / "weights")
    return tmp_path / "weights"


def test_a_file_is_mapped_while_a_tensor_of_it_lives(path):
    descriptors = len(os.listdir("/proc/self/fd"))
    kept = load_file(path)["b"]
    assert is_mapped(path) and kept.sum() == 2 * COUNT
    del kept
    assert not is_mapped(path) and len(os.listdir("/proc/self/fd")) == descriptors


def test_writes_reach_neither_the_file_nor_another_load(path):
    first, second, before = load_file(path), load_file(path), path.read_bytes()
    first["a"].neg_()
    first["b"].numpy()[0] = 7
    assert first["a"][5] == -5 and first["b"][:2].tolist() == [7, 2]
    assert same(second, weights()) and path.read_bytes() == before


def test_a_loaded_tensor_can_grow_and_be_shared(path):
    loaded = load_file(path)
    assert loaded["a"].untyped_storage().resizable()
    assert torch.equal(loaded["a"].resize_(2 * COUNT)[:COUNT], weights()["a"])
    assert torch.equal(loaded["b"].share_memory_(), weights()["b"])


def overwrite(path):
    with open(path, "r+b") as file:
        file.write(bytes(path.stat().st_size))


def save_through_a_hard_link(path):
    os.link(path, path.with_name("link"))
    save_file({"other": torch.zeros(2)}, path.with_name("link"))


CHANGES = {
    "overwritten": overwrite,
    "cut": lambda path: os.truncate(path, 100),
    "removed": os.remove,
    "saved over": lambda path: save_file({"other": torch.zeros(2)}, path),
    "saved over in place": save_through_a_hard_link,
    "by another process": lambda path: subprocess.run(["sh", "-c", 'echo gone > "$0"', path], check=True, timeout=30),
}


@pytest.mark.parametrize("change", CHANGES)
def test_nothing_done_to_the_file_changes_its_tensors(path, change):
    loaded, expected = load_file(path), weights()
    array = loaded["b"].numpy()
    array[-1] = expected["b"][-1] = 9
    CHANGES[change](path)
    assert same(loaded, expected) and array[0] == 2


def test_tensors_can_be_saved_over_their_own_file(path):
    loaded, number = load_file(path), path.stat().st_ino
    loaded["b"] += 1
    save_file(loaded, path)
    assert same(load_file(path), loaded) and loaded["b"][0] == 3
    assert path.stat().st_ino != number  # so it was replaced in one step


def test_a_forked_child_keeps_its_tensors_too(path, run):
    code = f"""if True:
        import os, torch
        from rushlight.safetensors import load_file
        kept = load_file({str(path)!r})["b"]
        wait, tell = os.pipe()
        if os.fork() == 0:
            os.read(wait, 1)
            os._exit(int(kept.sum() != {2 * COUNT}))
        del kept
        open({str(path)!r}, "wb").close()
        os.write(tell, b".")
        print("status", os.wait()[1])
    """
    assert "status 0" in run("rushlight", "-c", code)


def test_a_file_that_is_open_for_writing_is_read(path):
    with open(path, "r+b") as file:
        loaded = load_file(path)
        assert not is_mapped(path)
        file.truncate(0)
    assert same(loaded, weights())


def test_many_loads_use_few_descriptors(path):
    descriptors = len(os.listdir("/proc/self/fd"))
    kept = [load_file(path)["a"] for _ in range(66)]
    assert len(os.listdir("/proc/self/fd")) <= descriptors + 64 and kept[0][7] == kept[-1][7] == 7


def test_the_variable_decides(path, monkeypatch):
    for setting, maps in ("never", False), ("guarded", False), ("always", True):
        monkeypatch.setenv("RUSHLIGHT_MAP_FILES", setting)
        with open(path, "r+b" if setting != "never" else "rb"):
            loaded = load_file(path)
        assert is_mapped(path) == maps and same(loaded, weights())
    monkeypatch.setenv("RUSHLIGHT_MAP_FILES", "yes")
    with pytest.raises(ValueError, match="RUSHLIGHT_MAP_FILES must be guarded, always or never, not 'yes'"):
        load_file(path)


def test_data_may_start_at_any_byte(path):
    data = path.read_bytes()
    (length,) = struct.unpack("<Q", data[:8])
    path.write_bytes(struct.pack("<Q", length + 1) + data[8 : 8 + length] + b" " + data[8 + length :])
    loaded, expected = load_file(path), weights()
    assert is_mapped(path) and same(loaded, expected)
    x = torch.randn(3, 1024)
    for use in (lambda w: x @ w, lambda w: x @ w.T, lambda w: w.sum(0), lambda w: w[[5, 2]].double()):
        assert torch.equal(use(loaded["a"].view(1024, 1024)), use(expected["a"].view(1024, 1024)))


@pytest.mark.parametrize(
    "damage, cause", [(lambda data: data[:-1], "truncated"), (lambda data: data + b"\0", "damaged")]
)
def test_a_file_of_the_wrong_size_is_refused(path, damage, cause):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RuntimeError, match=f"is {cause}: its header describes"):
        load_file(path)
    assert not is_mapped(path)


def test_a_program_is_mapped_aligned_and_checked(tmp_path):
    layers = torch.nn.Sequential(torch.nn.Linear(3, 1001), torch.nn.Linear(1001, 512))
    x, path = torch.randn(2, 3), tmp_path / "model.pt2"
    save(tmp_path, Model(lambda m, x: m.layers(x), layers=layers), x)
    program = torch.export.load(path)
    assert is_mapped(path) and program.state_dict["layers.1.weight"].data_ptr() % 64 == 0
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert torch.equal(program.module()(x), layers(x))
    with pytest.raises(RuntimeError, match="damaged: its checksum is wrong"):
        torch.export.load(path)


def test_a_loader_s_slices_of_a_mapped_storage_are_weights_like_any_others(path):
    size = path.stat().st_size
    storage = torch.UntypedStorage.from_file(path, False, size)

    def floats(start, stop):
        return torch.asarray(storage[start:stop], dtype=torch.uint8).view(torch.float32)

    first, askew = floats(1024, 2048), floats(2049, 4097)
    assert not torch._C._is_exposed(first) and not torch._C._is_exposed(askew)
    overlapping = floats(1536, 2048)

    def step():
        first.fill_(4)
        return overlapping + 1

    assert torch.compile(step)().tolist() == [5] * 128
    overwrite(path)
    assert floats(size - 4, size).item() == 1
