"""A small result needs little memory, and memory that is freed goes back."""

import os

import pytest

import rushlight as torch

pytestmark = pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer has its own allocator")

PRELUDE = """
import time, torch, torch.nn.functional as F
def megabytes(field):
    return next(int(line.split()[1]) >> 10 for line in open("/proc/self/status") if line.startswith(field))
"""


@pytest.mark.parametrize(
    "dtype, call",
    [
        ("uint8", "x.max()"),
        ("uint8", "x.view(-1, 1024).amin(0)"),
        ("bool", "x.any()"),
        ("int16", "x.argmax()"),
        ("bfloat16", "x.sum()"),
        ("float32", "x.histc(10)"),
        ("float32", "x.view(-1, 1024).triu_()"),
        ("float32", "x.view(-1, 64).scatter_(1, torch.arange(64).expand(1 << 17, 64), 2.0)"),
        ("uint8", "x[: 1 << 21].argsort()"),
        ("float32", "F.max_pool1d(x.view(8, -1), 512)"),
        ("float32", "F.embedding_bag(torch.zeros(512, 512).long(), x.view(-1, 256))"),
    ],
)
def test_extra_memory(run, monkeypatch, dtype, call):
    # The checked build caches no blocks, and glibc's heap would leave a hole for each aligned one that is freed.
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", "131072")
    code = f"x = torch.ones(1 << 25, dtype=torch.{dtype}); before = megabytes('VmHWM'); {call}"
    assert int(run("rushlight", "-c", f"{PRELUDE}{code}; print(megabytes('VmHWM') - before)")) < 24


@pytest.mark.parametrize("layer", [torch.nn.LSTM, torch.nn.GRU])
def test_inference_in_pieces_gives_what_training_gives(layer):
    torch.manual_seed(0)
    model, x = layer(2, 16, bidirectional=True), torch.rand(351, 64, 2)
    with torch.no_grad():
        inferred = model(x)
    torch.testing.assert_close(inferred, model(x), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8])
@pytest.mark.parametrize("descending", [False, True])
def test_bytes_sort_as_wider_integers_do(dtype, descending):
    torch.manual_seed(0)
    x = torch.randint(256, (3, 700)).to(dtype)
    assert x.argsort(descending=descending, stable=True).equal(x.long().argsort(descending=descending, stable=True))


def test_a_triangle_in_place_counts_as_a_write():
    y = torch.zeros(20, 20, requires_grad=True).exp()
    assert y.detach().triu_(1).equal(torch.ones(20, 20).triu(1))
    with pytest.raises(RuntimeError, match="modified"):
        y.sum().backward()


def test_freed_memory_goes_back(run):
    code = "before = megabytes('VmRSS'); [torch.ones(1 << 24) for _ in range(10)]; print(megabytes('VmRSS') - before)"
    assert int(run("rushlight", "-c", PRELUDE + code)) < 200  # of 640


@pytest.mark.parametrize("zipped", [True, False])
def test_a_dropped_checkpoint_does_not_wait_for_the_collector(run, tmp_path, zipped):
    code = f"""
import gc
gc.disable()
torch.save(torch.ones(1 << 22), {str(tmp_path / "w.pt")!r}, _use_new_zipfile_serialization={zipped})
before = megabytes("VmRSS")
for _ in range(20):
    torch.load({str(tmp_path / "w.pt")!r})
print(megabytes("VmRSS") - before)
"""
    assert int(run("rushlight", "-c", PRELUDE + code)) < 100  # of 320


def test_a_compiled_step_that_runs_out_of_memory_loses_no_weight(run):
    code = """
import resource
model = torch.nn.Linear(2, 1)
optimizer, before = torch.optim.SGD(model.parameters(), lr=0.5), model.bias.item()
@torch.compile
def step(size):
    optimizer.zero_grad()
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    return torch.ones(size) * 2
step(1)
resource.setrlimit(resource.RLIMIT_AS, ((megabytes("VmSize") + 500) << 20, resource.RLIM_INFINITY))
try:
    step(1 << 30)
except (RuntimeError, MemoryError):
    step(1)
    print(round(before - model.bias.item(), 3))
"""
    assert run("rushlight", "-c", PRELUDE + code) == "1.5\n"
