"""What a long run meets: many steps, Ctrl-C, fork, and a kill or a full disk during a save.

Each runs in a child, which is this file. RUSHLIGHT_TEST_STEPS sets the length of the runs that watch their memory.
"""

import errno
import os
import resource
import signal
import sys
import threading
import time

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.safetensors import load_file, save_file

STEPS = int(os.environ.get("RUSHLIGHT_TEST_STEPS", 10_000))


def trainer(mode):
    model = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(), nn.Dropout(0.1), nn.Linear(16, 3))
    optimizer = torch.optim.AdamW(model.parameters())
    forward = torch.export.export(model, (torch.ones(4, 8),)).module() if mode == "exported" else model

    def step(x, labels):
        loss = nn.functional.cross_entropy(forward(x), labels)
        optimizer.zero_grad(), forward.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    run = torch.compile(step, static=mode == "static") if mode in ("compiled", "static") else step
    return lambda rows: run(torch.randn(rows, 8), torch.randint(3, (rows,))).item()


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


def stay_flat(mode, sizes):
    step, readings = trainer(mode), []
    for part in (range(2000), range(2000, 2000 + STEPS)):
        for i in part:
            step(4 + i * 7 % int(sizes))
        readings.append((resident_bytes(), sys.getallocatedblocks()))
    assert readings[1][0] - readings[0][0] < 512 << 10 and readings[1][1] - readings[0][1] < 500, readings


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "mode, sizes, jit",
    [(mode, 1, "off") for mode in ("eager", "compiled", "static", "exported")]
    + [("eager", 199, "off"), ("compiled", 199, "off"), ("compiled", 199, "sync"), ("static", 1, "sync")],
)
def test_memory_stays_flat(run, mode, sizes, jit):
    run(sys.executable, __file__, "stay_flat", mode, sizes, env={**os.environ, "RUSHLIGHT_JIT": jit})


def be_interrupted(mode):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    step = trainer(mode)
    step(4)
    for attempt in range(20):
        timer = threading.Timer(0.003 + attempt / 3000, os.kill, (os.getpid(), signal.SIGINT))
        start = time.process_time()
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            while True:
                step(4)
        assert time.process_time() - start < 1
        assert torch.is_grad_enabled() and not torch.compiler.is_compiling()
        assert 0 < step(4) < 10


@pytest.mark.parametrize("mode", ["eager", "compiled", "static", "exported"])
def test_ctrl_c_stops_training_and_leaves_the_modes(run, mode):
    run(sys.executable, __file__, "be_interrupted", mode)


def in_a_fork(function):
    """The child's exit code, or minus its signal."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        signal.alarm(60)
        os._exit(function())
    finally:
        os._exit(99)


def fork_while_busy():
    torch.set_num_threads(3)
    x, step = torch.ones(300, 300), trainer("compiled")

    @torch.compile
    def work():
        return ((x @ x).relu() * 2 + 1).amax().item()

    def keep_busy():
        while True:
            work()

    threading.Thread(target=keep_busy, daemon=True).start()
    for _ in range(10):
        step(4)
        start = time.process_time()
        assert in_a_fork(lambda: int(work() != 601 or not 0 < step(5) < 10)) == 0
        assert time.process_time() - start < 5, "the busy thread starves the one that forks"
    os._exit(0)


def test_the_child_of_a_busy_process_can_compute(run):
    run(sys.executable, __file__, "fork_while_busy")


FORMATS = {
    "checkpoint": (lambda model, path: torch.save(model.state_dict(), path), torch.load),
    "safetensors": (lambda model, path: save_file(model.state_dict(), path), load_file),
    "program": (
        lambda model, path: torch.export.save(torch.export.export(model, (torch.ones(200),)), path),
        lambda path: torch.export.load(path).state_dict,
    ),
}


def fail_to_save(kind):
    """A limit on the size of files stands for a full disk, and with SIGXFSZ's default action for a kill."""
    (save, load), old, new = FORMATS[kind], nn.Linear(200, 200), nn.Linear(200, 200)
    save(old, "file")

    def save_under(limit, action):
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        try:
            save(new, "file")
        except OSError as error:
            return error.errno
        return 0

    for action, outcome in [(signal.SIG_IGN, errno.EFBIG), (signal.SIG_DFL, -signal.SIGXFSZ)]:
        for limit in (0, 100, 80_000, os.path.getsize("file") - 1):
            assert in_a_fork(lambda limit=limit, action=action: save_under(limit, action)) == outcome
            assert torch.equal(load("file")["weight"], old.weight)
            assert action == signal.SIG_DFL or os.listdir() == ["file"]
    save(new, "file")
    assert torch.equal(load("file")["weight"], new.weight)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_full_disk_or_a_kill_leaves_the_earlier_file(run, kind):
    run(sys.executable, __file__, "fail_to_save", kind)


def pass_the_limits():
    def header(text, claimed=None):
        with open("file", "wb") as file:
            file.write((claimed or len(text)).to_bytes(8, "little") + text)
            file.truncate(8 + (claimed or len(text)))
        return load_file("file")

    def program(text):
        save_file({}, "file", metadata={"rushlight.format": "1", "rushlight.program": text, "rushlight.checksum": "0"})
        return torch.export.load("file")

    def nested_regions(depth):
        class Nested(nn.Module):
            def forward(self, x, depth=depth):
                with torch.set_grad_enabled(depth % 2 == 0):
                    return self.forward(x + 1, depth - 1) if depth else x

        return torch.export.export(Nested(), (torch.ones(1),))

    with open("/proc/self/statm") as file:
        cap = int(file.read().split()[0]) * resource.getpagesize() + (64 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for attempt, message in [
        (lambda: torch.ones([1] * 65), "64"),
        (lambda: torch.ones(1 << 40, 1 << 40), "overflow"),
        (lambda: torch.ones(1 << 30), "memory"),
        (lambda: header(b"{", claimed=101 << 20), "header"),
        (lambda: header(b'{"a":{"b":' + b"[" * 100_000), "less nesting"),
        (lambda: program('input %60000000 "x" float32[]\n'), "line 1"),
        (lambda: program("@wrap_with_set_grad_enabled(False) {\n" * 100_000), "fewer blocks"),
        (lambda: nested_regions(150), "100 deep"),
    ]:
        with pytest.raises((RuntimeError, ValueError, MemoryError), match=message):
            attempt()
    assert nested_regions(50).module()(torch.ones(1)).item() == 51


def test_what_is_past_a_limit_is_refused_in_little_memory(run):
    run(sys.executable, __file__, "pass_the_limits")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
