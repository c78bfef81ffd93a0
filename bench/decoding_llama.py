"""For decoding.py: times llama.cpp on a model of SmolLM2-135M's shape. Its weights are noise, which is no slower.

    python decoding_llama.py FOLDER FORMAT THREADS ROUNDS PROMPT NEW_TOKENS

It prints the best seconds for the prompt and for the new tokens, and the bytes of the model.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import gguf
import llama_cpp
import numpy as np

SETTINGS = {
    "vocab_size": 49152,
    "context_length": 512,
    "embedding_length": 576,
    "feed_forward_length": 1536,
    "block_count": 30,
    "head_count": 9,
    "head_count_kv": 3,
    "layer_norm_rms_eps": 1e-5,
    "tokenizer_model": "none",
}


def shapes() -> Iterator[tuple[str, list[int]]]:
    yield from (("token_embd", [49152, 576]), ("output_norm", [576]))
    rows = {"attn_q": 576, "attn_k": 192, "attn_v": 192, "attn_output": 576, "ffn_gate": 1536, "ffn_up": 1536}
    for block in range(30):
        yield from ((f"blk.{block}.{name}", [576]) for name in ("attn_norm", "ffn_norm"))
        yield from ((f"blk.{block}.{name}", [count, 576]) for name, count in rows.items())
        yield f"blk.{block}.ffn_down", [576, 1536]


def model_in(folder: Path, kind: str) -> Path:
    path = folder / f"{kind}.gguf"
    if path.exists():
        return path
    if kind == "F32":
        writer, noise = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
        for name, value in SETTINGS.items():
            getattr(writer, f"add_{name}")(value)
        for name, shape in shapes():
            writer.add_tensor(f"{name}.weight", (noise.random(shape, np.float32) - 0.5) / 10)
        for step in (
            writer.write_header_to_file,
            writer.write_kv_data_to_file,
            writer.write_tensors_to_file,
            writer.close,
        ):
            step()
        return path
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if llama_cpp.llama_model_quantize(bytes(model_in(folder, "F32")), bytes(path), options):
        raise SystemExit(f"llama.cpp could not make {path}")
    return path


def main(folder: str, kind: str, *counts: str) -> None:
    threads, rounds, prompt, new_tokens = map(int, counts)
    path = model_in(Path(folder), kind)
    model = llama_cpp.Llama(str(path), n_threads=threads, n_threads_batch=threads, verbose=False)
    clock = time.process_time if threads == 1 else time.perf_counter

    def seconds(*calls: list[int]) -> float:
        start = clock()
        for ids in calls:
            model.eval(ids)
        return clock() - start

    ids, readings = list(range(1000, 1000 + prompt + new_tokens)), []
    for _ in range(rounds):
        model.reset()
        readings.append((seconds(ids[:prompt]), seconds(*([token] for token in ids[prompt:]))))
    print(*np.min(readings, axis=0), path.stat().st_size)


if __name__ == "__main__":
    main(*sys.argv[1:])
