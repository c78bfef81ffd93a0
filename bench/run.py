"""Time Rushlight, which this Python must have, beside PyTorch and JAX. Each reading comes from a fresh process."""

import argparse
import dataclasses
import json
import math
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from results import FORMAT_VERSION, REFERENCE, RIVALS, TITLES, Result, figure, summary, times
from stopwatch import Reading

WORKER = str(Path(__file__).with_name("worker.py"))
JAX_WORKER = str(Path(__file__).with_name("worker_jax.py"))
ON_RUSHLIGHT = [sys.executable, "-m", "rushlight", WORKER]
MODES = list(dict.fromkeys(contender.split()[1] for contender in TITLES))
# The other groups are only eager.
GROUP_MODES = {
    "steps": MODES,
    "loops": ["eager", "step", "jit"],
    "formulas": ["eager", "step"],
    "recurrence": ["eager", "step", "jit"],
}
TOLERANCE = 1e-3  # relative, between a contender's result and eager PyTorch's


def ask(command: list[str], timeout: float) -> dict[str, Any]:
    """What a worker prints, or why it failed. It gets default thread counts and an empty Rushlight cache."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    with tempfile.TemporaryDirectory() as cache:
        environment["RUSHLIGHT_CACHE_DIR"] = cache
        try:
            worker = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=timeout)
        except (OSError, subprocess.TimeoutExpired) as error:
            return {"error": str(error) if isinstance(error, OSError) else f"took over {timeout:g} s"}
    if worker.returncode == 0:
        return json.loads(worker.stdout.splitlines()[-1])
    exceptions = re.findall(r"^[\w.]+: .+", worker.stderr, re.MULTILINE)
    return {"error": exceptions[-1] if exceptions else f"exit status {worker.returncode}"}


def commands(contender: str, result: Result, options: argparse.Namespace) -> list[list[str]]:
    library, mode = contender.split()
    job = [result.name, mode, str(options.seconds)]
    if library == "rushlight":
        return [[*ON_RUSHLIGHT, *job]]
    if library == "jax":
        return [[options.jax, JAX_WORKER, result.name, str(options.seconds)]]
    if contender == REFERENCE:
        choices = ["best"]
    elif options.quick:
        choices = ["one" if result.readings.get(REFERENCE, {}).get("threads") == 1 else "default"]
    else:
        choices = ["default", "one"]
    return [[options.torch, WORKER, *job, threads] for threads in choices]


def record(result: Result, contender: str, reading: Reading) -> None:
    """Keep the fastest reading with the longest warm-up. A wrong result, or any failure of ours, is final."""
    wanted, value = result.readings.get(REFERENCE, {}).get("value"), reading.get("value")
    if wanted is not None and value is not None and not math.isclose(value, wanted, rel_tol=TOLERANCE):
        reading = {"error": f"the result is {value:.6g}, and eager PyTorch's is {wanted:.6g}"}
    both = [result.readings.get(contender, reading), reading]
    finished = [each for each in both if "error" not in each]
    if not finished or (contender in RIVALS and len(finished) < 2):
        result.readings[contender] = next(each for each in both if "error" in each)
    else:
        warmup = max(each["warmup_seconds"] for each in finished)
        result.readings[contender] = min(finished, key=lambda each: each["seconds"]) | {"warmup_seconds": warmup}


def contest(name: str, group: str, options: argparse.Namespace) -> Result:
    present = {"rushlight": True, "torch": options.torch, "jax": options.jax}
    modes = [mode for mode in options.modes if mode in GROUP_MODES[group]] if group in GROUP_MODES else ["eager"]
    contenders = [each for each in TITLES if present[each.split()[0]] and each.split()[1] in modes]
    result = Result(name, group, {})
    for contender in contenders * options.rounds:
        for command in commands(contender, result, options):
            record(result, contender, ask(command, options.timeout))
    return result


def print_rows(result: Result) -> None:
    for contender, reading in result.readings.items():
        if "error" in reading:
            outcome = f"fails: {reading['error'][:120]}"
        else:
            outcome = f"{figure(reading['seconds'] * 1e6):>9} us {reading['warmup_seconds']:7.2f} s warm-up"
            outcome += f" {reading['peak_mb']:5.0f} MB"
            outcome += f" {times(result.speedup(contender)):>7}" if contender in RIVALS else ""
        print(f"{result.name:18} {contender:17} {outcome}", flush=True)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{cores} cores of {model[1] if model else platform.machine()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a workload, or a group such as steps or loops")
    parser.add_argument("--torch", metavar="PYTHON", help="an interpreter with PyTorch")
    parser.add_argument("--jax", metavar="PYTHON", help="an interpreter with JAX")
    parser.add_argument("--modes", default=MODES, type=lambda text: text.split(","), help=f"some of {','.join(MODES)}")
    parser.add_argument("--rounds", default=2, type=int, help="turns for each contender, of which the best counts")
    parser.add_argument("--seconds", default=0.5, type=float, help="time spent timing in each turn")
    parser.add_argument("--timeout", default=600, type=float, help="seconds after which a turn has failed")
    parser.add_argument("--quick", action="store_true", help="run Inductor only with the thread count that won eagerly")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the readings, for report.py")
    options = parser.parse_intermixed_args()

    catalogue = ask(ON_RUSHLIGHT, 60)
    if "error" in catalogue:
        sys.exit(f"cannot load the workloads on Rushlight: {catalogue['error']}")
    for given, known in (options.names, [*catalogue, *catalogue.values()]), (options.modes, MODES):
        if strange := [word for word in given if word not in known]:
            parser.error(f"{strange[0]} is none of {', '.join(dict.fromkeys(known))}")
    if min(options.rounds, options.seconds, options.timeout) <= 0:
        parser.error("--rounds, --seconds and --timeout must be positive")

    results = []
    for name, group in catalogue.items():
        if not options.names or name in options.names or group in options.names:
            results.append(contest(name, group, options))
            print_rows(results[-1])
            if options.json:
                saved = {"version": FORMAT_VERSION, "machine": machine(), "results": results}
                options.json.write_text(json.dumps(saved, default=dataclasses.asdict, indent=1))
    print(f"\n{summary(results)}")
    if any("error" in result.readings.get(ours, {}) for result in results for ours in RIVALS):
        sys.exit("Rushlight failed on some workloads")


if __name__ == "__main__":
    main()
