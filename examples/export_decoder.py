"""Export a Hugging Face decoder with its key-value cache, and have generate.c answer a question with it.

    python -m rushlight examples/export_decoder.py smollm2.program --generate build/main/generate

Python only turns text into token ids and back. The model runs in the C program.
"""

from __future__ import annotations

import argparse
import subprocess
from pathlib import Path
from typing import Any

import torch
import transformers

FORMATS = ("float32", "bfloat16", "8-bit", "4-bit")


class Decoder(torch.nn.Module):
    """Gives the logits that follow `ids`, whose first is at `position`. The cache holds what came before that."""

    def __init__(self, model: Any, context: int) -> None:
        super().__init__()
        self.model = model
        self.cache = transformers.StaticCache(config=model.config, max_cache_len=context)
        if not all(isinstance(layer, transformers.StaticLayer) for layer in self.cache.layers):
            raise ValueError("this example takes only models whose cache holds keys and values")
        # A sliding window's layer counts in a Python int, which export would freeze. The mask does its work too.
        self.cache.layers = [transformers.StaticLayer(context) for _ in self.cache.layers]
        with torch.no_grad():  # a cache gets its memory at its first use
            model(torch.zeros(1, 1, dtype=torch.long), cache=self.cache)
        self.cache.reset()

    def forward(self, ids: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
        for layer in self.cache.layers:
            layer.cumulative_length.copy_(position)
        return self.model(ids, cache=self.cache, logits_to_keep=1).logits[0, 0].float()


def export(name: str, weights: str, context: int, path: Path) -> None:
    dtype = torch.bfloat16 if weights == "bfloat16" else torch.float32
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype).eval()
    if weights.endswith("-bit"):
        torch.ao.quantization.quantize_weights(model, bits=int(weights[0]), inplace=True)
    example = torch.zeros(1, 2, dtype=torch.long), torch.tensor(0)
    shapes = {1: torch.export.Dim("tokens", min=1, max=context)}, None
    torch.export.save(torch.export.export(Decoder(model, context), example, dynamic_shapes=shapes), path)


def answer(args: argparse.Namespace) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    text = args.prompt
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": text}]
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    prompt = tokenizer(text, add_special_tokens=not tokenizer.chat_template).input_ids
    options = ["--tokens", args.tokens, "--top-k", args.top_k, "--stop", tokenizer.eos_token_id]
    print(args.prompt, flush=True)
    ids, shown = [], 0
    with subprocess.Popen(
        list(map(str, [args.generate, args.program, *options, *prompt])), stdout=subprocess.PIPE
    ) as c:
        for line in c.stdout or ():
            ids.append(int(line))
            text = tokenizer.decode(ids, skip_special_tokens=True).rstrip("\ufffd")  # a character may span tokens
            print(text[shown:], end="", flush=True)
            shown = len(text)
    raise SystemExit(c.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path, help="the file to write")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the hub, or a folder")
    parser.add_argument("--weights", choices=FORMATS, default="float32")
    parser.add_argument("--context", type=int, default=1024, help="the tokens that the cache can hold")
    parser.add_argument("--generate", type=Path, help="generate.c, built; without it, nothing is run")
    parser.add_argument("--prompt", default="Why is the sky blue?")
    parser.add_argument("--tokens", type=int, default=128, help="the most to generate")
    parser.add_argument("--top-k", type=int, default=1, help="sample among this many; 1 is greedy")
    args = parser.parse_args()
    export(args.model, args.weights, args.context, args.program)
    if args.generate:
        args.generate = args.generate.resolve()
        answer(args)


if __name__ == "__main__":
    main()
