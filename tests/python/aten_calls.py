"""Evaluates the calls of data/aten_calls.txt. Run by a Python that has PyTorch, it records their results there."""

import json
from pathlib import Path

import numpy as np

TABLE = Path(__file__).parent / "data" / "aten_calls.txt"
ARROW = "  -> "


def names(torch):
    rng = np.random.default_rng(0)

    def uniform(*shape):
        return torch.tensor(rng.uniform(-1, 1, shape))

    shapes = {
        "x": (3, 4),
        "y": (3, 4),
        "v": (4,),
        "m": (4, 4),
        "im": (2, 4, 5, 6),
        "w": (6, 2, 2, 3),
        "q": (2, 2, 3, 4),
    }
    found = {name: uniform(*shape) for name, shape in shapes.items()}
    found.update(p=found["x"].abs(), i=torch.tensor([[0, 1, 3, 2]] * 3), k=torch.tensor([2, 0]))
    return found | {"torch": torch, "aten": torch.ops.aten, "R": uniform}


def summary(torch, value):
    """A tensor becomes its dtype, its shape and a weighted sum."""
    if isinstance(value, (list, tuple)):
        return [summary(torch, item) for item in value]
    if not torch.is_tensor(value):
        return value
    numbers = np.ravel(value.detach().to(torch.complex128).numpy())
    total = (numbers.real + 3 * numbers.imag) @ (2 + np.cos(np.arange(len(numbers))))
    return f"{str(value.dtype)[6:]}{list(value.shape)} {total:.5g}"


def result(torch, call):
    torch.manual_seed(0)
    return summary(torch, eval(call, names(torch)))


def rows():
    lines = [line.split(ARROW) for line in TABLE.read_text().splitlines()[1:]]
    return {call: json.loads(recorded) for call, recorded in lines}


if __name__ == "__main__":
    import torch

    assert not hasattr(torch, "__rushlight__"), "the results must come from PyTorch"
    comment, *calls = [line.split(ARROW)[0] for line in TABLE.read_text().splitlines()]
    TABLE.write_text("\n".join([comment, *(call + ARROW + json.dumps(result(torch, call)) for call in calls)]) + "\n")
