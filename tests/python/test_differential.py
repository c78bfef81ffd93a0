"""Random programs give the same values, gradients, strides, aliasing and versions, however they are run."""

import os
import random

import command
import numpy as np
import pytest
from programs import Program
from test_export_graph import touched

import rushlight as torch

COUNT = int(os.environ.get("RUSHLIGHT_TEST_PROGRAMS", 150))


@pytest.mark.parametrize("seed", range(COUNT))
def test_compiled(seed, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_JIT", "sync" if seed % 15 == 0 else "off")
    program = Program(seed)
    for turn in range(2):
        program.check(torch.compile(program.function), turn)


@pytest.mark.parametrize(
    "skipped",
    ["lower", "cse", "dce", "elide_copies", "fuse", "join_updates", "parallelize", "speculate", "keep_launches", "all"],
)
def test_compiled_without_a_pass(skipped, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_SKIP_PASSES", skipped)
    monkeypatch.setenv("RUSHLIGHT_OVERLAP", "sync")
    monkeypatch.setenv("RUSHLIGHT_JIT", "off")
    torch.compiler.reset()
    try:
        for seed in random.Random(skipped).sample(range(10 * COUNT), COUNT // 5):
            program = Program(seed)
            for turn in range(2):
                program.check(torch.compile(program.function), turn)
    finally:
        torch.compiler.reset()


@pytest.mark.parametrize("seed", range(COUNT // 3))
def test_replayed(seed):
    program = Program(seed, pure=True)
    plain = program.function
    program.function = lambda *inputs: [t.detach() for t in plain(*inputs)]
    compiled = torch.compile(program.function)
    for turn in range(8):
        program.check(compiled, turn)


class Holder(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x0, x1, x2):
        return self.function(x0, x1, x2)


@pytest.mark.parametrize("seed", range(COUNT))
def test_exported(seed, tmp_path):
    """And then exported again, remade from its graph, reloaded and compiled, in any order."""
    program = Program(seed, pure=True)
    exported = torch.export.export(Holder(program.function), program.inputs(9))
    program.check(exported.module())

    def reload(exported):
        torch.export.save(exported, tmp_path / "program")
        return torch.export.load(tmp_path / "program")

    routes = [lambda e: torch.export.export(e.module(), program.inputs(9)), touched, reload]
    for route in random.Random(seed).sample(routes, 3):
        exported = route(exported)
        program.check(exported.module(), 1)
    program.check(torch.compile(exported.module(), fullgraph=True))


@pytest.mark.parametrize("seed", range(COUNT // 3))
def test_decomposed(seed):
    """Without writes it has other versions, strides and aliases, and backward works where a write would stop it."""
    program = Program(seed, pure=True)
    exported = torch.export.export(Holder(program.function), program.inputs(9))
    module = exported.run_decompositions({} if seed % 3 else None).module()

    def outcome(function):
        torch.manual_seed(0)
        inputs = program.inputs()
        tensors = [*inputs, *function(*inputs), torch.rand(1)]
        try:
            return *tensors, *torch.autograd.grad(sum(t.sin().sum() for t in tensors), inputs[0])
        except RuntimeError:
            assert function is not module or len(expected) == len(tensors), program.source
            return tensors

    expected = outcome(program.function)
    for actual, wanted in zip(outcome(module), expected, strict=False):
        bound = (1e-4 if program.exact else 1e-9) * max(1, np.abs(wanted.nan_to_num().tolist()).max(initial=0))
        torch.testing.assert_close(actual, wanted, rtol=0, atol=bound, equal_nan=True, msg=program.source)


@pytest.mark.parametrize("seed", range(COUNT // 10))
def test_emitted(seed, tmp_path):
    program = Program(seed, pure=True, emittable=True)
    inputs = [t.detach() for t in program.inputs()]
    command.save(tmp_path, Holder(program.function), *inputs)
    command.build(tmp_path, compiler=("cc", "-O0"))
    torch.manual_seed(0)
    expected = program.function(*(t.clone() for t in inputs))
    command.check(tmp_path, inputs, expected, rtol=1e-5, atol=1e-5)
