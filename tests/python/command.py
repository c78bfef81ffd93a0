"""The `rushlight` command as the tests run it, and the programs that it emits."""

import os
import subprocess
from pathlib import Path

import numpy as np

import rushlight as torch
from rushlight._libraries import lapack_path

ROOT = Path(__file__).resolve().parents[2]
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Werror"]


def built(name):
    return ROOT / "build" / os.environ.get("RUSHLIGHT_TEST_BUILD", "main") / name


def execute(folder, *command, status=0, input=b""):
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}  # Python's sanitizer
    if lapack := lapack_path():
        environment.setdefault("RUSHLIGHT_LAPACK", os.fsdecode(lapack))
    options = dict(cwd=folder, env=environment, capture_output=True, input=input, timeout=300)
    done = subprocess.run(list(map(str, command)), **options)
    assert done.returncode == status, done.stderr.decode()[:5000]
    return done


def rushlight(folder, *arguments, status=0):
    """Returns stdout or, after a failure, stderr."""
    done = execute(folder, built("rushlight"), *arguments, status=status)
    assert not (done.stdout if status else done.stderr)
    return (done.stderr if status else done.stdout).decode()


class Model(torch.nn.Module):
    """A function of some modules or parameters, and then of the inputs."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def save(folder, model, *inputs, dims=None):
    """`dims` has the free sizes of each of a Model's inputs."""
    torch.export.save(torch.export.export(model, inputs, dynamic_shapes=dims and (dims,)), folder / "model.pt2")


def build(folder, *options, compiler=("cc", "-O1")):
    rushlight(folder, "emit-c", "model.pt2", "-o", "model", "--main", *options)
    execute(folder, *compiler, *STRICT, "model.c", "-o", "model", "-lm")


def raw(tensors):
    return b"".join(
        t.detach().clone(memory_format=torch.contiguous_format).flatten().view(torch.uint8).numpy().tobytes()
        for t in tensors
    )


def check(folder, inputs, expected, **tolerances):
    """Feeds the built program all these tensors, and compares all that it writes."""
    written = execute(folder, "./model", input=raw(inputs)).stdout
    assert len(written) == len(raw(expected))
    for position, wanted in enumerate(expected):
        size = wanted.numel() * wanted.element_size()
        got = torch.tensor(np.frombuffer(written[:size], np.uint8)).view(wanted.dtype).view(wanted.shape)
        torch.testing.assert_close(
            got, wanted.detach(), equal_nan=True, msg=f"result {position}: {{}}".format, **tolerances
        )
        written = written[size:]
