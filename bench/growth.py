"""How each op family's memory and time grow, beside PyTorch's.

    python bench/growth.py PYTHON_WITH_TORCH [PATTERN]

Each call runs in a process of its own, on operands of a million elements and of ten million. Its extra memory is the
peak of resident memory during the larger call, less what was resident before. Linux only.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from growth_cases import FAMILIES

SIZES = 10**6, 10**7
MOST_MEMORY, SLACK_MB = 1.5, 8  # of PyTorch's; the slack covers stacks, scratch and the rounding to huge pages
MOST_GROWTH = 40  # ten times the work, and then it no longer fits the caches

OPERANDS = {
    "x": "torch.rand(N)",
    "y": "torch.rand(N)",
    "m": "torch.rand(N // 1000, 1000)",
    "h": "torch.rand(N).bfloat16()",
    "hm": "torch.rand(N // 1000, 1000).bfloat16()",
    "z": "torch.rand(N, dtype=torch.complex64)",
    "u": "torch.randint(256, (N,)).byte()",
    "i": "torch.randint(1000, (N,))",
    "mask": "torch.rand(N) > 0.5",
    "line": "torch.rand(1, 4, N // 4)",
    "image": "torch.rand(N // 40000, 16, 50, 50)",
    "kernel": "torch.rand(16, 16, 3, 3)",
    "volume": "torch.rand(1, 4, N // 10000, 50, 50)",
    "small": "torch.eye(10) + torch.ones(N // 100, 10, 10)",
    "heads": "torch.rand(N // 40000, 4, 200, 50)",
}
HELPERS = """
import torch
import torch.nn.functional as F

def grad(f, *args):
    args = [a.detach().requires_grad_() if torch.is_tensor(a) and a.is_floating_point() else a for a in args]
    f(*args).sum().backward()

def learning(t):
    p = torch.nn.Parameter(t)
    p.grad = t.clone()
    return [p]

def step(optimizer, t):
    optimizer(learning(t)).step()

def clip(t):
    torch.nn.utils.clip_grad_norm_(learning(t), 1)

class Link(torch.autograd.Function):
    forward = staticmethod(lambda ctx, t: t + 1)
    backward = staticmethod(lambda ctx, g: g)

def chain(count):
    t = torch.ones((), requires_grad=True)
    for _ in range(count):
        t = Link.apply(t)
    t.backward()
"""


def cases(pattern: str) -> Iterator[tuple[str, str]]:
    for family, calls in FAMILIES.items():
        for call in map(str.strip, re.split(r" \| |\n", calls.strip())):
            if re.search(pattern, f"{family}: {call}"):
                yield family, call


def megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(field + ":")[2].split()[0]) / 1024


def measure(call: str, scope: dict[str, Any]) -> list[float]:
    """The seconds at each size, and the extra megabytes at the last."""
    code, seconds = compile(call, "call", "eval"), []
    for scope["N"] in SIZES[0], *SIZES:  # the first call loads what it needs
        scope |= {name: eval(make, scope) for name, make in OPERANDS.items() if name in code.co_names}
        if "rushlight" in sys.modules:
            scope["torch"]._C._empty_cache()
        Path("/proc/self/clear_refs").write_text("5")  # which starts the peak afresh
        before, began = megabytes("VmRSS"), time.perf_counter()
        eval(code, scope)
        seconds.append(time.perf_counter() - began)
    return [*seconds[1:], megabytes("VmHWM") - before]


def work(pattern: str) -> None:
    scope: dict[str, Any] = {}
    exec(HELPERS, scope)
    for _, call in cases(pattern):
        if not (child := os.fork()):
            try:
                print(json.dumps([call, measure(call, scope)]), flush=True)
            except Exception as error:
                print(f"{call}: {error!r}", file=sys.stderr)
            os._exit(0)
        os.waitpid(child, 0)


def figures(command: list[str], pattern: str) -> dict[str, list[float]]:
    # With this setting malloc gives a large block back when it is freed, so that it can't hide the next one.
    environment = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "131072"}
    lines = subprocess.check_output([*command, __file__, "--work", pattern], env=environment, text=True)
    return dict(map(json.loads, lines.splitlines()))


def main(peer: str, pattern: str = "") -> int:
    theirs, ours = figures([peer], pattern), figures([sys.executable, "-m", "rushlight"], pattern)
    print(f"{'MB':>6} {'torch':>6} {'ms':>7} {'torch':>7} {'growth':>6}")
    over = 0
    for family, call in cases(pattern):
        (short, long, memory), (_, peer_long, peer_memory) = ours[call], theirs[call]
        is_over = memory > MOST_MEMORY * peer_memory + SLACK_MB or long > MOST_GROWTH * short + 0.02
        over += is_over
        times = f"{1000 * long:7.1f} {1000 * peer_long:7.1f} {long / short:6.1f}"
        print(f"{memory:6.0f} {peer_memory:6.0f} {times} {'!' if is_over else ' '} {family}: {call}")
    print(f"{over} of {len(ours)} calls, marked !, take more memory or time than they should")
    return over > 0


if __name__ == "__main__":
    if sys.argv[1] == "--work":
        work(sys.argv[2])
    else:
        sys.exit(main(*sys.argv[1:]))
