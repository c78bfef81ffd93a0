"""The pretrained models that pretrained.py times, and what each is asked to do. `torch` is either library."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stopwatch import Program

Programs = Iterator[tuple[str, Program]]

CHECKPOINTS = {
    "minilm": ("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"),
    "resnet50": ("AutoModelForImageClassification", "microsoft/resnet-50"),
    "whisper": ("AutoModel", "openai/whisper-tiny"),
    "smollm2": ("AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "distilgpt2": ("AutoModelForCausalLM", "distilbert/distilgpt2"),
    "bert": ("AutoModel", "google-bert/bert-base-uncased"),
}
ENCODER_INPUTS: dict[str, dict[str, tuple[int, ...]]] = {
    "minilm": {"16 tokens": (1, 16), "128 tokens": (1, 128), "32 x 64 tokens": (32, 64)},
    "resnet50": {"1 image": (1, 3, 224, 224), "4 images": (4, 3, 224, 224)},
    "whisper": {"30 s of sound": (1, 80, 3000)},
}
CONTEXT = 32


def sample(shape: tuple[int, ...]) -> np.ndarray:
    """A matrix is of token ids. NumPy draws them, so that every library gets the same."""
    source = np.random.default_rng(1)
    return source.integers(1000, 20000, shape) if len(shape) == 2 else source.normal(0, 0.5, shape).astype(np.float32)


def load(name: str, form: str) -> Any:
    import transformers

    class_name, checkpoint = CHECKPOINTS[name]
    loader = getattr(transformers, class_name)
    model = loader.from_pretrained(checkpoint, dtype=torch.bfloat16 if form == "bfloat16" else torch.float32).eval()
    if form == "int8":
        torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, dtype=torch.qint8, inplace=True)
    return model.encoder if name == "whisper" else model


def encode(name: str, form: str) -> Programs:
    model = load(name, form)
    for label, shape in ENCODER_INPUTS[name].items():
        x = torch.from_numpy(sample(shape))
        x = x.bfloat16() if form == "bfloat16" and x.is_floating_point() else x
        yield label, partial(lambda x: model(x)[0], x)


def next_token(model: Any, batch: int) -> Program:
    """The cache is cut back after each call, so every call does the same work."""
    context, token = torch.from_numpy(sample((batch, CONTEXT + 1))).split(CONTEXT, 1)
    cache = model(context, logits_to_keep=1).cache

    def program() -> Any:
        logits = model(token, cache=cache).logits
        cache.crop(-1)
        return logits

    return program


def generate(name: str, form: str) -> Programs:
    model, prompt = load(name, form), torch.from_numpy(sample((1, 128)))
    yield "prompt of 128", lambda: model(prompt, logits_to_keep=1).logits
    yield "next token", next_token(model, 1)
    yield "next token of 8", next_token(model, 8)


def fine_tune(name: str, form: str) -> Programs:
    """bfloat16 is autocast, over float32 weights."""
    model, tokens = load(name, "float32"), torch.from_numpy(sample((4, 64)))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    @torch.enable_grad()
    def step() -> Any:
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=form == "bfloat16"):
            features = model(tokens).pooler_output
        torch.nn.functional.cross_entropy(features[:, :2].float(), torch.tensor([0, 1, 0, 1])).backward()
        optimizer.step()
        return features.detach()

    yield "AdamW step, 4 x 64 tokens", step


def with_torch(name: str, form: str) -> Programs:
    torch.set_grad_enabled(False)
    return (encode if name in ENCODER_INPUTS else fine_tune if name == "bert" else generate)(name, form)


def onnx_file(name: str, form: str, folder: Path) -> str:
    """MiniLM has a published copy, quantized too. The others are exported."""
    if name == "minilm":
        from huggingface_hub import hf_hub_download

        return str(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/model{'_quantized' * (form == 'int8')}.onnx"))
    path = str(folder / f"{name}.onnx")
    x = torch.from_numpy(sample(min(ENCODER_INPUTS[name].values())))
    torch.onnx.export(load(name, form), (x,), path, input_names=["input"], dynamic_axes={"input": [0]}, dynamo=False)
    return path


def with_onnx_runtime(name: str, form: str, folder: Path) -> Programs:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(onnx_file(name, form, folder), settings)
    for label, shape in ENCODER_INPUTS[name].items():
        x = sample(shape)
        extras = {"attention_mask": np.ones_like(x), "token_type_ids": np.zeros_like(x)}
        inputs = {port.name: extras.get(port.name, x) for port in session.get_inputs()}
        yield label, partial(lambda inputs: torch.from_numpy(session.run(None, inputs)[0]), inputs)
