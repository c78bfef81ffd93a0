"""Real libraries, on whatever `torch` is. Run on PyTorch itself, these tests record what Rushlight must then match."""

import gc
import itertools
import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch

pytest_plugins = ["timing"]

RECORD = Path(__file__).with_name("pytorch.json")


def agrees(name, value, **tolerances):
    value, known = value.tolist() if hasattr(value, "tolist") else value, json.loads(RECORD.read_text())
    if not hasattr(torch, "__rushlight__"):
        lines = (f"{json.dumps(key)}: {json.dumps(item)}" for key, item in sorted({**known, name: value}.items()))
        RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    elif tolerances:
        np.testing.assert_allclose(value, known[name], **tolerances)
    else:
        assert value == known[name]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    gc.freeze()  # or a test would be charged for scanning every library that came before it


def fingerprint(value):
    """The size, the mean magnitude, and a mean whose weights depend on the order. All are far from cancelling."""
    numbers = np.asarray(value.detach().double() if torch.is_tensor(value) else value, np.float64).ravel()
    scale, weights = np.abs(numbers).mean(), np.cos(np.arange(numbers.size))
    return [numbers.size, float(f"{scale:.7g}"), float(f"{3 * scale + (weights * numbers).mean():.7g}")]


@pytest.fixture
def same(request):
    """same(*values) checks tensors, arrays or numbers against PyTorch's."""
    calls = itertools.count()
    return lambda *values, rtol=1e-3: agrees(
        f"{request.node.name} {next(calls)}", [fingerprint(value) for value in values], rtol=rtol, atol=1e-6
    )


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def train(parameters, loss, steps=3, lr=0.01):
    """The losses of a few steps."""
    optimizer, losses = torch.optim.SGD(parameters, lr), []
    for _ in range(steps):
        optimizer.zero_grad()
        losses.append(loss())
        losses[-1].backward()
        optimizer.step()
    return torch.stack(losses)


if torch.__version__.endswith("+cpu"):  # PyPI's torchvision can't load its operators there, and needs these declared
    for name in "nms", "qnms":
        torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
