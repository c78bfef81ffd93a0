"""How much faster examples/gpt.py trains on several single-thread ranks than on one, and an estimate for a cluster.

Run it on an idle machine, with mpiexec on the PATH.
"""

from __future__ import annotations

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

GPT = Path(__file__).resolve().parents[1] / "examples/gpt.py"
TOKENS_PER_STEP = 16 * 64  # on each rank
NETWORKS = {"10 Gb/s Ethernet": (10e9 / 8, 50e-6), "100 Gb/s InfiniBand": (100e9 / 8, 2e-6)}  # bytes/s, latency


def train(ranks: int, steps: int) -> tuple[float, int]:
    """Tokens per second, and the number of parameters."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["mpiexec", "-n", str(ranks), sys.executable, "-m", "rushlight", str(GPT), "--steps", str(steps)]
        output = subprocess.check_output(command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, text=True)
    return float(re.findall(r"(\d+) tokens/s", output)[-1]), int(re.findall(r"(\d+) parameters", output)[0])


def all_reduce_seconds(nodes: int, size: int, bandwidth: float, latency: float) -> float:
    """Recursive halving and then doubling, followed by the few bytes that say which parameters were used."""
    return 2 * (nodes - 1) / nodes * size / bandwidth + 3 * math.log2(nodes) * latency


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    rounds = [(train(1, options.steps), train(options.ranks, options.steps)) for _ in range(options.rounds)]
    alone, together = (statistics.median(speed for speed, _ in side) for side in zip(*rounds, strict=True))
    compute, size = TOKENS_PER_STEP / alone, 4 * rounds[0][0][1]
    overhead = max(options.ranks * TOKENS_PER_STEP / together - compute, 0)
    print(f"1 rank: {alone:.0f} tokens/s. {options.ranks} ranks: {together:.0f} tokens/s, {together / alone:.2f}x")
    print(
        f"A step computes for {compute * 1e3:.1f} ms, and averages {size / 1e6:.2f} MB in {overhead * 1e3:.1f} ms more"
    )
    print("\nEstimated speed-up, with one rank on each node:\n")
    print(f"| nodes | {' | '.join(NETWORKS)} |\n|{'---|' * (1 + len(NETWORKS))}")
    for nodes in 4, 16, 64:
        steps = (compute + overhead + all_reduce_seconds(nodes, size, *network) for network in NETWORKS.values())
        print(f"| {nodes} | {' | '.join(f'{nodes * compute / step:.1f}x' for step in steps)} |")


if __name__ == "__main__":
    main()
