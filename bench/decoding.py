"""Time SmolLM2-135M from C in each format of its weights, beside llama.cpp, and print a table.

    python bench/decoding.py [FORMAT ...] [--threads N] [--llama PYTHON]

A figure is the best of some rounds, in CPU time with one thread and in wall time with more.

Run `make` first. This Python needs Rushlight and transformers. The one that --llama names needs gguf, and
llama-cpp-python as pip builds it for this machine: a generic build is several times slower on quantized weights.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROMPT, NEW_TOKENS, CONTEXT = 128, 64, 512  # the first two are decode.c's, and the last is llama.cpp's default
RIVAL_FORMATS = {"float32": "F32", "bfloat16": "BF16", "8-bit": "Q8_0", "4-bit": "Q4_0"}


def numbers_from(*command: object) -> list[float]:
    done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True)
    return list(map(float, done.stdout.split()))


def build_timer(build: Path, folder: Path) -> Path:
    sources = [f"-I{HERE.parent / 'include'}", HERE / "decode.c", build / "librushlight.a"]
    numbers_from(
        *os.environ.get("CC", "cc").split(), "-O2", *sources, "-o", folder / "decode", "-lm", "-ldl", "-pthread"
    )
    return folder / "decode"


def export(weights: str, path: Path) -> None:
    script = HERE.parent / "examples" / "export_decoder.py"
    numbers_from(sys.executable, "-m", "rushlight", script, path, "--weights", weights, "--context", CONTEXT)


def weight_bytes(path: Path) -> int:
    """What each new token must read at least: the file, less its text and its cache."""
    from rushlight.safetensors import load_file

    return sum(t.nbytes for name, t in load_file(path).items() if not name.startswith("cache."))


def cells(prompt_seconds: float, new_seconds: float, size: float, bandwidth: float) -> list[str]:
    rate = NEW_TOKENS / new_seconds
    return [f"{size / 1e6:.0f}", f"{PROMPT / prompt_seconds:.0f}", f"{rate:.1f}", f"{rate * size / bandwidth:.0%}"]


def compare(args: argparse.Namespace, folder: Path) -> None:
    timer = build_timer(args.build, folder)
    bandwidths: list[float] = []  # a shared host's changes, so it is read beside each format, and the best counts
    readings: dict[tuple[str, str], list[float]] = {}
    for weights in args.formats or RIVAL_FORMATS:
        program = folder / f"{weights}.program"
        if not program.exists():
            export(weights, program)
        bandwidths += numbers_from(timer, "-", args.threads, args.rounds)
        readings[weights, "Rushlight"] = [
            *numbers_from(timer, program, args.threads, args.rounds),
            weight_bytes(program),
        ]
        if args.llama:
            work = RIVAL_FORMATS[weights], args.threads, args.rounds, PROMPT, NEW_TOKENS
            readings[weights, "llama.cpp"] = numbers_from(args.llama, HERE / "decoding_llama.py", folder, *work)
    print(f"With {args.threads} thread(s), memory gives {max(bandwidths) / 1e9:.1f} GB/s.\n")
    print("| weights | library | MB | prompt, tokens/s | new tokens/s | of the bandwidth |\n|---|---|--:|--:|--:|--:|")
    for names, (prompt, new, size) in readings.items():
        print("|", " | ".join([*names, *cells(prompt, new, size, max(bandwidths))]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("formats", nargs="*", metavar="FORMAT", help=f"any of {', '.join(RIVAL_FORMATS)}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="a figure is the best of this many")
    parser.add_argument("--llama", metavar="PYTHON", help="a Python that has llama.cpp")
    parser.add_argument("--build", type=Path, default=HERE.parent / "build" / "main", help="has librushlight.a")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the models there, and use those it has")
    args = parser.parse_args()
    if unknown := set(args.formats) - set(RIVAL_FORMATS):
        parser.error(f"no such format: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        compare(args, folder)


if __name__ == "__main__":
    main()
