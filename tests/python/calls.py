"""Evaluates the expressions of data/calls.txt. Run by a Python that has PyTorch, it records their results there.

`both.name(...)` calls the function of that name, then the method.
"""

import json
from pathlib import Path

import numpy as np

TABLE = Path(__file__).parent / "data" / "calls.txt"
ARROW = "  -> "


def inputs(torch, batch=3):
    rng = np.random.default_rng(0)
    shapes = {"x": (batch, 4), "y": (batch, 4), "s": (batch, 2, 4), "image": (batch, 2, 4, 4), "m": (4, 4), "v": (4,)}
    arrays = {name: rng.standard_normal(shape) for name, shape in shapes.items()}
    arrays.update(i=rng.integers(0, 4, (batch, 4)), j=rng.integers(0, 4, (batch, 4)), k=np.array([3, 1]))
    arrays.update(p=rng.uniform(0.1, 0.9, (batch, 4)), z=arrays["x"] + 1j * arrays["y"])
    return {name: torch.tensor(array) for name, array in arrays.items()}


def descend(optimizer, weight):
    def closure():
        optimizer.zero_grad()
        loss = (weight.requires_grad_() - 1).cosh().sum()
        loss.backward()
        return loss

    return [optimizer.step(closure) for _ in range(7)][-1]


def evaluate(torch, expression, tensors):
    class Both:
        def __getattr__(self, name):
            return lambda t, *a, **k: (getattr(torch, name)(t, *a, **k), getattr(t, name)(*a, **k))

    names = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "both": Both(), "descend": descend}
    return eval(expression, names | tensors)


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


def summary(torch, expression):
    """The types and shapes of the results, and a weighted sum of their numbers and of what the inputs then hold."""
    before, tensors = torch.get_default_dtype(), inputs(torch)
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    try:
        results = leaves(evaluate(torch, expression, tensors))
    finally:
        torch.set_default_dtype(before)
    kinds = [f"{str(r.dtype)[6:]}{list(r.shape)}" if torch.is_tensor(r) else type(r).__name__ for r in results]
    values = [r.tolist() if torch.is_tensor(r) else r or 0 for r in (*results, *tensors.values())]
    numbers = np.concatenate([np.ravel(list(v.encode()) if isinstance(v, str) else v) for v in values])
    total = (numbers.real + 3 * numbers.imag) @ (2 + np.cos(np.arange(len(numbers))))
    return " ".join(dict.fromkeys(kinds)), float(f"{total:.12g}")


def rows():
    lines = [line.split(ARROW) for line in TABLE.read_text().splitlines() if line and not line.startswith("#")]
    return {expression: json.loads(recorded) for expression, recorded in lines}


if __name__ == "__main__":
    import torch

    assert not hasattr(torch, "__rushlight__"), "the results must come from PyTorch"
    lines = [line.split(ARROW)[0] for line in TABLE.read_text().splitlines()]
    lines = [line + ARROW + json.dumps(summary(torch, line)) if line[:1] not in "#" else line for line in lines]
    TABLE.write_text("\n".join(lines) + "\n")
