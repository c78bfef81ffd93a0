"""Every op, called with arguments that make no sense, returns or raises. A crash ends the child and names the call."""

import os
import random
import subprocess
import sys

import rushlight as torch


def tensors():
    x = torch.arange(24.0).view(2, 3, 4)
    shapes = [x[0, 0, 0], x[0, 0], x[0], x[0, :, :3].t(), x, x[:0], x[0, :, :0], x[0, 0, :1].expand(3, 3), x[None]]
    dtypes = [
        torch.float32,
        torch.float32,
        torch.float64,
        torch.float16,
        torch.int64,
        torch.int64,
        torch.int8,
        torch.bool,
        torch.complex64,
    ]
    return lambda rng: rng.choice(shapes).remainder(rng.choice([2, 3, 99])).to(rng.choice(dtypes), copy=True)


def argument(rng, name, make):
    integers = [0, 0, 1, 1, -1, 2, 3, -2, 70, -70, 2**62, -(2**63), 2**63 - 1]
    kinds = {
        "tensor": lambda: (t := make(rng)).requires_grad_(t.is_floating_point()) * 1,
        "strided": lambda: (
            make(rng)[..., None].expand(*[-1] * rng.randint(0, 3), 2) if rng.random() < 0.5 else make(rng)
        ),
        "tensors": lambda: [make(rng) for _ in range(rng.randint(0, 3))],
        "int": lambda: rng.choice(integers),
        "ints": lambda: [rng.choice(integers) for _ in range(rng.choice([0, 1, 2, 2, 3, 4, 70]))],
        "other": lambda: rng.choice(
            [None, True, False, 0.5, -1.0, float("nan"), float("inf"), "mean", "reflect", torch.int8]
        ),
    }
    likely = ["tensor"] if name in ("input", "other", "index", "target", "weight") else ["int"] if "dim" in name else []
    return kinds[rng.choice(likely * 12 + list(kinds))]()


def call_everything(rounds):
    owners = (torch._C, torch._C._functional, torch.Tensor)
    ops = [op for owner in owners for op in vars(owner).values() if type(op).__name__ in ("_Function", "_Method")]
    rng, make, returned = random.Random(0), tensors(), 0
    for op in ops * rounds:
        signature = rng.choice(op.__doc__.splitlines()).partition("(")[2].partition("*")[0].strip("), ").split(", ")
        try:
            arguments = [argument(rng, name, make) for name in signature if "=" not in name or rng.random() < 0.5]
            os.pwrite(1, f"{op.__name__}{[getattr(a, 'shape', a) for a in arguments]}"[:999].ljust(999).encode(), 0)
            result = op(*arguments)
            returned += 1
            if isinstance(result, torch.Tensor) and result.requires_grad and result.numel() < 10**6:
                result.sum().backward()
        except (RuntimeError, ValueError, TypeError, IndexError):
            pass
    return returned / (len(ops) * rounds)


def test_no_call_crashes(tmp_path):
    with open(tmp_path / "last", "w+") as last:
        status = subprocess.run([sys.executable, __file__, "100"], stdout=last, timeout=300).returncode
        assert status == 0, last.read().strip()


if __name__ == "__main__":
    sys.exit(call_everything(int(sys.argv[1])) < 0.1)  # it shows nothing if nearly every call is refused
