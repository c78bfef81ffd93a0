"""A small result needs little memory, and memory that is freed goes back."""

import os

import pytest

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
        ("float32", "F.max_pool1d(x.view(8, -1), 512)"),
        ("float32", "F.embedding_bag(torch.zeros(512, 512).long(), x.view(-1, 256))"),
    ],
)
def test_extra_memory(run, dtype, call):
    code = f"x = torch.ones(1 << 25, dtype=torch.{dtype}); before = megabytes('VmHWM'); {call}"
    assert int(run("rushlight", "-c", f"{PRELUDE}{code}; print(megabytes('VmHWM') - before)")) < 24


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
