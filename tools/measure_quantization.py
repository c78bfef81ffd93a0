"""Measure what quantization costs in quality: SmolLM2's perplexity, and the agreement of MiniLM's embeddings.

    python -m rushlight tools/measure_quantization.py [--text FILE] [--tokens N]

It needs transformers, and downloads the two models. Under PyTorch it measures quantize_dynamic alone. The default text
is the prose of Python's language reference, from pydoc_data.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from torch.ao import quantization

DECODER, ENCODER = "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"
CONTEXT, SENTENCES = 256, 128


def reference_prose() -> str:
    paragraphs = (paragraph for name in sorted(topics) for paragraph in topics[name].split("\n\n"))
    prose = (" ".join(paragraph.split()) for paragraph in paragraphs if len(paragraph) > 300 and paragraph[0].isalpha())
    return "\n".join(dict.fromkeys(prose))


def forms(model: Any) -> Iterator[tuple[str, Any]]:
    yield "float32", model
    yield "`quantize_dynamic`", quantization.quantize_dynamic(model, {torch.nn.Linear})
    per_channel = {torch.nn.Linear: quantization.per_channel_dynamic_qconfig}
    yield "`quantize_dynamic`, per channel", quantization.quantize_dynamic(model, per_channel)
    if hasattr(quantization, "quantize_weights"):
        for bits in 8, 4:
            yield f"`quantize_weights`, {bits} bits", quantization.quantize_weights(model, bits)


def report_decoder(text: str, count: int) -> None:
    ids = transformers.AutoTokenizer.from_pretrained(DECODER)(text[: 8 * count], return_tensors="pt").input_ids[0]
    windows = ids[: min(count, len(ids)) // CONTEXT * CONTEXT].view(-1, CONTEXT)
    print("| SmolLM2 | perplexity | same next token |\n|---|--:|--:|")
    reference = None
    for name, model in forms(transformers.LlamaForCausalLM.from_pretrained(DECODER, dtype=torch.float32).eval()):
        losses, choices = [], []
        for window in windows:
            logits = model(window[None]).logits[0]
            losses.append(torch.nn.functional.cross_entropy(logits[:-1], window[1:]))
            choices.append(logits.argmax(1))
        reference = torch.cat(choices) if reference is None else reference
        same = (torch.cat(choices) == reference).float().mean()
        print(f"| {name} | {torch.stack(losses).mean().exp():.2f} | {same:.1%} |", flush=True)


def report_encoder(text: str) -> None:
    sentences = re.split(r"(?<=\.)\s+", text)[:SENTENCES]
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    inputs = [tokenizer(sentence, truncation=True, return_tensors="pt") for sentence in sentences]
    print("\n| MiniLM | mean cosine | least cosine |\n|---|--:|--:|")
    reference = None
    for name, model in forms(transformers.BertModel.from_pretrained(ENCODER, dtype=torch.float32).eval()):
        embeddings = torch.cat([model(**one)[0].mean(1) for one in inputs])
        reference = embeddings if reference is None else reference
        cosines = torch.nn.functional.cosine_similarity(embeddings, reference)
        print(f"| {name} | {cosines.mean():.4f} | {cosines.min():.4f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--text", type=Path)
    parser.add_argument("--tokens", type=int, default=2048, help=f"for the perplexity, in windows of {CONTEXT}")
    args = parser.parse_args()
    text = args.text.read_text(encoding="utf-8") if args.text else reference_prose()
    with torch.no_grad():
        report_decoder(text, max(args.tokens, CONTEXT))
        report_encoder(text)


if __name__ == "__main__":
    main()
