"""Train a small character GPT on a text, evaluate it, save it and sample from it.

This is an ordinary PyTorch script:

    python -m rushlight examples/gpt.py                   # on Rushlight
    mpiexec -n 4 python -m rushlight examples/gpt.py      # on four ranks, each with a batch of its own
    python examples/gpt.py                                # on PyTorch

gpt.c is the same program in C, and each can --load what the other saves.
"""

from __future__ import annotations

import argparse
import codecs
import json
import math
import os
import pickle
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

CONTEXT, WIDTH, HEADS, LAYERS = 64, 128, 4, 3
BATCH, PEAK_LR, WARMUP_STEPS = 16, 3e-3, 50
SHORTEST_TEXT = 10 * (CONTEXT + 1)  # the last tenth is held out, and must fill one context
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.qkv, self.mix = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.norm2, self.up, self.down = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:  # [batch, time, width]
        qkv = self.qkv(self.norm1(x)).unflatten(2, (3, HEADS, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4).unbind(0)  # each [batch, heads, time, width / heads]
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class GPT(nn.Module):
    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary_size, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, vocabulary_size)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:  # [batch, time] -> [batch, time, vocabulary]
        x = self.tokens(ids) + self.positions(torch.arange(ids.size(1)))
        return self.head(self.norm(self.blocks(x)))


def loss_at(model: nn.Module, ids: torch.Tensor, starts: torch.Tensor) -> torch.Tensor:
    """The loss of predicting each next character, in the windows of the text that begin at `starts`."""
    windows = ids[starts[:, None] + torch.arange(CONTEXT + 1)]
    return F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


def learning_rate(step: int, steps: int) -> float:
    return PEAK_LR * min(step / WARMUP_STEPS, 1) * (0.55 + 0.45 * math.cos(math.pi * step / steps))


def show_progress(step: int, steps: int, loss: float, steps_per_second: float) -> None:
    """A terminal gets one line that is redrawn; a log gets twenty lines."""
    live = sys.stdout.isatty()
    if live or step == 1 or step * 20 // steps > (step - 1) * 20 // steps:
        bar, speed = "#" * (30 * step // steps), steps_per_second * RANKS * BATCH * CONTEXT
        line = f"[{bar:<30}] step {step}/{steps}  loss {loss:.4f}  {speed:.0f} tokens/s "
        print(line, end="\r" if live and step < steps else "\n", flush=True)


def train(model: GPT, ids: torch.Tensor, steps: int, checkpoint: Path | None, every: int, compiled: bool) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    run = {"version": 1, "steps": steps, "ranks": RANKS, "text": zlib.crc32(ids.numpy())}
    done = resume(checkpoint, run, model, optimizer) if checkpoint else 0
    trained = nn.parallel.DistributedDataParallel(model) if RANKS > 1 else model

    def train_step(starts: torch.Tensor) -> torch.Tensor:
        loss = loss_at(trained, ids, starts)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    run_step = torch.compile(train_step) if compiled else train_step
    began = time.perf_counter()
    for step in range(done + 1, steps + 1):
        optimizer.param_groups[0]["lr"] = learning_rate(step, steps)
        # All ranks draw the same numbers and each takes its row, so one generator's state resumes them all.
        loss = run_step(torch.randint(len(ids) - CONTEXT, (RANKS, BATCH))[RANK])
        if RANKS > 1:
            dist.all_reduce(loss)
        if RANK == 0:
            show_progress(step, steps, loss.item() / RANKS, (step - done) / (time.perf_counter() - began))
        if RANK == 0 and checkpoint and (step % every == 0 or step == steps):
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "random": torch.get_rng_state()}
            torch.save({"run": run, "step": step, **state}, checkpoint)  # on Rushlight, all of it or nothing


def resume(path: Path, run: dict[str, int], model: GPT, optimizer: torch.optim.Optimizer) -> int:
    """Returns how many steps the checkpoint has done, if there is one. Only rank 0 needs to see the file."""
    try:
        shared = [torch.load(path) if RANK == 0 and path.exists() else None]
        if RANK == 0 and shared[0] is not None and shared[0]["run"] != run:
            raise ValueError(f"it is of the run {shared[0]['run']}, and this is {run}")
    except (ValueError, LookupError, TypeError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise SystemExit(f"gpt: can't resume from {path}: {error}") from None
    if RANKS > 1:
        dist.broadcast_object_list(shared, src=0)
    if (state := shared[0]) is None:
        return 0
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    torch.set_rng_state(state["random"])
    if RANK == 0:
        print(f"resuming from {path} after step {state['step']}", flush=True)
    return state["step"]


@torch.no_grad()
def evaluate(model: GPT, ids: torch.Tensor) -> float:
    """The loss on up to 256 windows, evenly spread."""
    room = len(ids) - CONTEXT
    return loss_at(model, ids, torch.arange(0, room, max(CONTEXT, room // 256 + 1))).item()


@torch.no_grad()
def sample(model: GPT, ids: torch.Tensor, count: int) -> torch.Tensor:
    for _ in range(count):
        logits = model(ids[None, -CONTEXT:])[0, -1]
        ids = torch.cat([ids, torch.multinomial(F.softmax(logits / 0.7, dim=0), 1)])
    return ids


# ---- Files. PyTorch itself can't read or write safetensors, but float32 needs only these few lines.


def save(model: GPT, vocabulary: str, path: Path) -> None:
    header: dict[str, object] = {"__metadata__": {"version": "1", "vocabulary": vocabulary}}
    data = b""
    for name, tensor in model.state_dict().items():
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [len(data), len(data) + tensor.nbytes]}
        data += tensor.numpy().tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        unfinished.write_bytes(len(text).to_bytes(8, "little") + text + data)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def load(path: Path) -> tuple[GPT, str]:
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    try:
        header = json.loads(content[8:start])
        metadata = header.pop("__metadata__")
        if metadata["version"] != "1":
            raise ValueError(f"its version is {metadata['version']}")
        state = {}
        for name, entry in header.items():
            begin, end = entry["data_offsets"]
            state[name] = torch.tensor(np.frombuffer(content[start + begin : start + end], "<f4")).view(entry["shape"])
        model = GPT(len(metadata["vocabulary"]))
        model.load_state_dict(state)
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise SystemExit(f"gpt: {path} is damaged, or is not this model's weights: {error}") from None
    return model, metadata["vocabulary"]


def read_text(path: Path | None) -> str:
    if path is None:
        from pydoc_data.topics import topics

        return "\n".join(topics.values())
    content = path.read_bytes()
    marks = {
        codecs.BOM_UTF32_LE: "utf-32",
        codecs.BOM_UTF32_BE: "utf-32",
        codecs.BOM_UTF16_LE: "utf-16",
        codecs.BOM_UTF16_BE: "utf-16",
    }
    try:
        text = content.decode(next((name for mark, name in marks.items() if content.startswith(mark)), "utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SystemExit(f"gpt: {path} is not text, or is not UTF-8: see byte {error.start}") from None
    if "\0" in text:
        raise SystemExit(f"gpt: {path} is not text: it contains NUL bytes")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if len(text) < SHORTEST_TEXT:
        raise SystemExit(f"gpt: {path} is too short: it has {len(text)} characters, and needs {SHORTEST_TEXT}")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small character GPT, save it and sample from it.")
    parser.add_argument("--steps", type=int, default=1500, metavar="N", help="training steps (default: %(default)s)")
    parser.add_argument("--text", type=Path, metavar="FILE", help="what to learn (default: Python's help topics)")
    parser.add_argument("--load", type=Path, metavar="FILE", help="start from these weights")
    parser.add_argument(
        "--save", type=Path, metavar="FILE", default=Path("gpt.safetensors"), help="default: %(default)s"
    )
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="keep the run here, and resume it if it exists")
    parser.add_argument(
        "--every", type=int, default=100, metavar="N", help="steps per checkpoint (default: %(default)s)"
    )
    parser.add_argument("--compile", action="store_true", help="compile the whole training step")
    options = parser.parse_args()
    if options.steps < 0:
        parser.error(f"--steps can't be negative, but is {options.steps}")
    if options.every < 1:
        parser.error(f"--every must be at least 1, but is {options.every}")
    for path in options.save, options.checkpoint:
        if RANK == 0 and path and (path.is_dir() or not os.access(path.parent, os.W_OK)):
            parser.error(f"can't write {path}")
    if RANKS > 1:
        dist.init_process_group("gloo")

    torch.manual_seed(0)
    text = read_text(options.text)
    vocabulary = "".join(sorted(set(text)))
    model, vocabulary = load(options.load) if options.load else (GPT(len(vocabulary)), vocabulary)
    if unknown := set(text) - set(vocabulary):
        raise SystemExit(f"gpt: the text has a character that {options.load} does not know: {min(unknown)!r}")
    id_of = {character: i for i, character in enumerate(vocabulary)}
    ids = torch.tensor([id_of[character] for character in text])
    held_out = len(ids) // 10
    size = sum(p.numel() for p in model.parameters())
    if RANK == 0:
        print(f"{len(text)} characters of {len(vocabulary)} kinds, {size} parameters")

    train(model, ids[:-held_out], options.steps, options.checkpoint, options.every, options.compile)
    if RANKS > 1:
        dist.destroy_process_group()
    if RANK > 0:
        return
    print(f"validation loss {evaluate(model, ids[-held_out:]):.4f}")
    save(model, vocabulary, options.save)
    print(f"saved {options.save}\n")
    written = "".join(vocabulary[i] for i in sample(model, ids[:1], 400).tolist())
    print(codecs.decode(written.encode(sys.stdout.encoding, "replace"), sys.stdout.encoding))


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        raise SystemExit(f"gpt: {error}") from None
