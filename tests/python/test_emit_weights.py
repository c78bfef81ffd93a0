"""The weights file of emitted C."""

import shutil
from pathlib import Path

import pytest
from command import STRICT, Model, build, check, execute, rushlight, save

import rushlight as torch
from rushlight import nn

STORED = Path(__file__).parent / "data/emitted-v1.weights"


def scaling(*values):
    return Model(lambda m, x: x * m.w, w=nn.Parameter(torch.tensor(values)))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    save(folder, scaling(1.0, 2.0, 3.0), torch.ones(3))
    build(folder, "--weights", "beside", compiler=["cc"])
    return folder


def test_a_large_model_has_its_weights_beside_it(tmp_path):
    model = Model(
        lambda m, x: m.last(m.first(x).relu()).square().mean(), first=nn.Linear(600, 500), last=nn.Linear(500, 1)
    )
    x = torch.randn(3, 600)
    save(tmp_path, model, x)
    build(tmp_path, "--train", "sgd", "--lr", 0.01, compiler=["cc"])
    assert (tmp_path / "model.c").stat().st_size < 400_000 < 1_200_000 < (tmp_path / "model.weights").stat().st_size
    before = model(x)
    before.backward()
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    check(tmp_path, [x, x], [before, model(x)], rtol=1e-3, atol=1e-6)


def test_a_small_one_is_one_file(tmp_path):
    save(tmp_path, scaling(1.0), torch.ones(1))
    rushlight(tmp_path, "emit-c", "model.pt2", "-o", "model")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.c", "model.h", "model.pt2"]


@pytest.mark.parametrize("rows", [1, 8, 40])
def test_bfloat16_weights_stay_narrow(tmp_path, rows):
    model = Model(lambda m, x: m.layer(x), layer=nn.Linear(600, 300).bfloat16())
    x = torch.randn(rows, 600).bfloat16()
    save(tmp_path, model, x)
    build(tmp_path, "--weights", "beside", compiler=["cc"])
    assert (tmp_path / "model.weights").stat().st_size < 2 * 601 * 300 + 256
    check(tmp_path, [x], [model(x)])


def test_a_file_of_version_1_with_other_values(built, tmp_path):
    shutil.copy(built / "model", tmp_path)
    shutil.copy(STORED, tmp_path / "model.weights")
    check(tmp_path, [torch.ones(3)], [torch.tensor([4.0, 5.0, 6.0])])
    assert execute(tmp_path.parent, tmp_path / "model").stderr == b""  # it looks beside itself


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def with_version(data, version):
    """A whole header again: the last word is a checksum of the header with that word as 0."""

    def stir(state, word):
        state = (state + word + 1) * 0x9E3779B97F4A7C15 % 2**64
        return state ^ state >> 29

    start = data[:8] + version.to_bytes(8, "little") + data[16:56]
    total = 0
    for at in range(0, 64, 8):
        total = stir(total, stir(0, int.from_bytes(start[at : at + 8], "little")))
    return start + total.to_bytes(8, "little") + data[64:]


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (lambda data: b"", "cut short"),
        (lambda data: data[:30], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\n", "bytes after its end"),
        (lambda data: b"version https://git-lfs" + data, "not a Rushlight weights file"),
        (lambda data: flipped(data, 17), "damaged"),
        (lambda data: flipped(data, 70), "damaged"),
        (lambda data: flipped(data, len(data) - 1), "damaged"),
        (lambda data: with_version(data, 2), "newer format"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(built, tmp_path, spoil, cause):
    (tmp_path / "bad").write_bytes(spoil((built / "model.weights").read_bytes()))
    message = execute(tmp_path, built / "model", "bad", status=1).stderr.decode()
    assert message.startswith("bad: ") and cause in message


def test_a_missing_file_and_another_model_s(built, tmp_path):
    assert b"can't be opened" in execute(tmp_path, built / "model", "absent", status=1).stderr
    assert b"can't be opened or read" in execute(tmp_path, built / "model", ".", status=1).stderr
    save(tmp_path, scaling(1.0, 2.0), torch.ones(2))
    rushlight(tmp_path, "emit-c", "model.pt2", "-o", "other", "--weights", "beside")
    assert b"another model" in execute(tmp_path, built / "model", "other.weights", status=1).stderr


def test_loading_from_c(tmp_path):
    """The model's names and the file's stay text."""
    model = Model(lambda m, x: x * sum(m.parameters()))
    model.register_parameter('w */ "\\\n#error', nn.Parameter(torch.tensor([1.0, 2, 3])))
    save(tmp_path, model, torch.ones(3))
    rushlight(tmp_path, "emit-c", "model.pt2", "-o", "net%s é", "--weights", "beside")
    (tmp_path / "user.c").write_text(
        """
        #include <stdio.h>
        #include "net%s é.h"
        static float run(void) {
            static char room[NET_S____WORKSPACE_BYTES];
            float y[3];
            const int status = net_s____forward((float[]){1, 1, 1}, y, room);
            return status ? -status : y[2];
        }
        int main(void) {
            static _Alignas(16) char file[256];
            printf("%g ", run());
            printf("%d ", net_s____load("absent"));
            printf("%g ", run());
            const size_t bytes = fread(file, 1, sizeof file, fopen("net%s é.weights", "rb"));
            net_s____unload();
            if (rename("net%s é.weights", "moved")) return 1;
            printf("%g ", run());
            printf("%s; ", net_s____message(net_s____attach(file, bytes - 1)));
            printf("%d ", net_s____attach(file, bytes));
            printf("%g", run());
        }"""
    )
    execute(tmp_path, "cc", *STRICT, "user.c", "net%s é.c", "-lm")
    assert execute(tmp_path, "./a.out").stdout == b"3 4 3 -4 the weights file is cut short; 0 3"
