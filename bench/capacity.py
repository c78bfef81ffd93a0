"""How well Rushlight uses the machine, with no peer: python -m rushlight capacity.py [peak] [growth] [sharing] [modes]

Each part prints a table. `peak` needs a C compiler, and `growth` Linux.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import steps
import torch
from parts import Training, Workload, floats, perceptron
from results import figure, table, times
from stopwatch import Program, seconds_per_call
from worker import prepare

import kernels

MODES = ("eager", "step")


def start(*arguments: object) -> "subprocess.Popen[str]":
    """A fresh process that calls one of this file's functions."""
    command = [sys.executable, "-m", "rushlight", __file__, "--child", json.dumps(arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def answer(child: "subprocess.Popen[str]") -> Any:
    return json.loads(child.communicate()[0])


def run_for(program: Program, seconds: float) -> float:
    """The calls that it made in a second."""
    began, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        program()
        calls += 1
    return calls / elapsed


# ---- The fraction of the cores' peak

# The multiply-adds in each workload's matrix products. Backward has two for each forward one, except at the input.
ARITHMETIC: list[tuple[Workload, str, int]] = [
    (kernels.matmul_1024, "eager", 1024**3),
    (steps.digits_mlp, "step", 128 * (2 * 784 * 256 + 3 * (256 * 256 + 256 * 10))),
    (steps.gpt, "step", 3 * 768 * (4 * (12 * 128 * 128 + 65 * 128) + 128 * 65)),
]


def peak() -> str:
    """A shared host's cores change speed, so each reading is set against the peak just before and after it."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        tool, source = f"{folder}/peak", Path(__file__).with_name("peak.c")
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.run([*os.environ.get("CC", "cc").split(), *flags, source, "-o", tool], check=True)

        def ceiling() -> float:
            return float(subprocess.check_output([tool, str(torch.get_num_threads()), "0.1"]))

        for workload, mode, products in ARITHMETIC:
            program = prepare(workload, mode)
            run_for(program, 1)
            pairs, after = [], ceiling()
            for _ in range(15):
                before, rate, after = after, products * run_for(program, 0.2), ceiling()
                pairs.append((rate / max(before, after), rate))
            share, rate = statistics.median_low(pairs)
            rows.append([f"`{workload.__name__}`", figure(2e-9 * rate), figure(2e-9 * rate / share), f"{share:.0%}"])
    return table(["workload", "GFLOP/s", "peak", "fraction"], rows)


# ---- Ten times the work


def peak_kilobytes() -> int:
    """Unlike getrusage's figure, this one is not inherited from the parent."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def grown(mode: str, rows: int, layers: int, turns: int) -> list[float]:
    """CPU seconds for the first three steps and for a later one, and how much they raised the peak of memory."""
    torch.set_num_threads(1)
    model, points = perceptron(torch.nn.Tanh, *[64] * (layers + 1)), floats("points", rows, 64)

    def objective() -> torch.Tensor:
        state = model(points)
        for _ in range(turns):
            state = state * 0.9 + state.sin() * 0.1
        return state.square().mean()

    program = prepare(lambda: Training(model, objective), mode)
    before, began = peak_kilobytes(), time.process_time()
    for _ in range(3):
        program()
    first = time.process_time() - began
    later = seconds_per_call(program, 0.2)
    return [first, later, peak_kilobytes() - before]


def growth() -> str:
    bases = {"batch": (2000, 10, 0), "depth": (128, 100, 0), "op count": (128, 1, 150)}
    rows = []
    for axis, (name, base) in enumerate(bases.items()):
        larger = [10 * size if i == axis else size for i, size in enumerate(base)]
        for mode in MODES:
            small, large = (
                map(min, *(answer(start("grown", mode, *sizes)) for _ in range(3))) for sizes in (base, larger)
            )
            rows.append([name, mode, *(times(b / a) for a, b in zip(small, large, strict=True))])
    return table(["ten times the", "mode", "first three steps", "a later step", "memory"], rows, 2)


# ---- Two processes on the same cores


def trained(name: str, begin_at: float) -> float:
    program = prepare(getattr(steps, name), "eager")
    run_for(program, max(begin_at - time.time(), 0.01))
    return run_for(program, 1)


def sharing() -> str:
    def slowest(name: str, count: int) -> float:
        begin_at = time.time() + 0.8
        return min(map(answer, [start("trained", name, begin_at) for _ in range(count)]))

    rows = [
        [f"`{name}`", f"{statistics.median(slowest(name, 2) / slowest(name, 1) for _ in range(3)):.0%}"]
        for name in ("policy_mlp", "pinn", "digits_mlp", "cnn", "gpt")
    ]
    return table(["two processes of", "speed that the slower keeps"], rows)


# ---- Compiled against our own eager


def turn(program: Program) -> float:
    program()  # brings its memory back into the caches
    return run_for(program, 0.03)


def modes() -> str:
    """The modes take short turns in one process, so that the host's changes of speed fall on all alike."""
    rows = []
    for workload in steps.WORKLOADS:
        programs = [prepare(workload, mode) for mode in MODES]
        for program in programs:
            run_for(program, 0.6)
        rounds = [[turn(program) for program in programs] for _ in range(60)]
        gains = [statistics.median(rates[i] / rates[0] for rates in rounds) for i in range(1, len(MODES))]
        rows.append([f"`{workload.__name__}`", *map(times, gains)])
    return table(["workload", "compiled over eager"], rows)


PARTS: dict[str, Callable[[], str]] = {part.__name__: part for part in (peak, growth, sharing, modes)}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        function, *arguments = json.loads(sys.argv[2])
        print(json.dumps(globals()[function](*arguments)))
    elif set(sys.argv[1:]) - set(PARTS):
        sys.exit(__doc__)
    else:
        for part in sys.argv[1:] or PARTS:
            print(PARTS[part](), end="\n\n", flush=True)
