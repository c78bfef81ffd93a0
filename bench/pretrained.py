"""Time Hugging Face models, unmodified and eager, beside PyTorch and ONNX Runtime. docs/pretrained.md has the method.

python bench/pretrained.py --torch PYTHON [--threads N] [--formats float32 ...] [--models minilm ...]

This Python needs Rushlight and transformers; the other needs PyTorch, transformers, onnx and onnxruntime.
"""

import argparse
import os
import pickle
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from results import figure, table, times
from stopwatch import Program

Readings = dict[str, dict[str, Any]]  # by workload: seconds, result, peak_mb

MODELS = ["minilm", "resnet50", "whisper", "smollm2", "distilgpt2", "bert"]
FORMATS = {"float32": MODELS, "bfloat16": MODELS, "int8": ["minilm", "smollm2"]}
ON_ONNX_RUNTIME = {"float32": ["minilm", "resnet50", "whisper"], "int8": ["minilm"]}
RIVALS = ["PyTorch", "ONNX Runtime"]


def best_of(program: Program, options: argparse.Namespace) -> dict[str, Any]:
    """The result is that of the first call, which is not timed."""
    clock = time.process_time if options.threads == 1 else time.perf_counter
    result = program().float().numpy().copy()
    spent: list[float] = []
    while len(spent) < 2 or sum(spent) < options.seconds:
        start = clock()
        program()
        spent.append(clock() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"seconds": min(spent), "result": result, "peak_mb": peak}


def work(options: argparse.Namespace) -> None:
    import pretrained_models as models

    del sys.path[0]  # this folder's kernels.py would hide a package that transformers looks for
    library, name, form, path = options.work
    is_onnx = library == "ONNX Runtime"
    programs = models.with_onnx_runtime(name, form, Path(path).parent) if is_onnx else models.with_torch(name, form)
    Path(path).write_bytes(pickle.dumps({label: best_of(program, options) for label, program in programs}))


def read(library: str, name: str, form: str, options: argparse.Namespace) -> Readings:
    """From a process of their own."""
    python = [sys.executable, "-m", "rushlight"] if library == "Rushlight" else [options.torch]
    quiet = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error", "PYTHONWARNINGS": "ignore"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "readings")
        arguments = ["--threads", options.threads, "--seconds", options.seconds, "--work", library, name, form, path]
        environment = os.environ | quiet | {"OMP_NUM_THREADS": str(options.threads)}
        subprocess.run([*python, __file__, *map(str, arguments)], env=environment, check=True)
        readings: Readings = pickle.loads(path.read_bytes())
    return readings


def error(found: np.ndarray, exact: np.ndarray) -> str:
    return f"{np.linalg.norm(found - exact) / np.linalg.norm(exact):.0e}"


def rows_of(name: str, options: argparse.Namespace, ratios: dict[tuple[str, str], list[float]]) -> Iterator[list[str]]:
    exact = read("PyTorch", name, "float32", options)
    for form in (form for form in options.formats if name in FORMATS[form]):
        rivals = {"PyTorch": exact if form == "float32" else read("PyTorch", name, form, options)}
        readings = read("Rushlight", name, form, options)
        if name in ON_ONNX_RUNTIME.get(form, []):
            rivals["ONNX Runtime"] = read("ONNX Runtime", name, form, options)
        for label, ours in readings.items():
            speedups = {rival: theirs[label]["seconds"] / ours["seconds"] for rival, theirs in rivals.items()}
            for rival, speedup in speedups.items():
                ratios[form, rival].append(speedup)
            pair = ours, rivals["PyTorch"][label]
            yield [
                f"{name}, {label}",
                form,
                figure(ours["seconds"] * 1e3),
                *(times(speedups.get(rival)) for rival in RIVALS),
                " / ".join(error(reading["result"], exact[label]["result"]) for reading in pair),
                " / ".join(f"{reading['peak_mb']:.0f}" for reading in pair),
            ]


def report(options: argparse.Namespace) -> None:
    ratios: dict[tuple[str, str], list[float]] = defaultdict(list)
    print(table(["workload", "format", "ms", *RIVALS, "error", "peak MB"], [], 2))
    for name in options.models:
        for row in rows_of(name, options, ratios):
            print(f"| {' | '.join(row)} |", flush=True)
    means = [[*key, times(statistics.geometric_mean(found)), times(min(found))] for key, found in ratios.items()]
    print("", table(["format", "against", "geometric mean", "worst"], means, 2), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--torch", metavar="PYTHON")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1, help="to time each workload for")
    parser.add_argument("--work", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not (options.work or options.torch):
        parser.error("--torch must name a Python that has PyTorch")
    (work if options.work else report)(options)


if __name__ == "__main__":
    main()
