"""Files that releases have written, and that PyTorch has, open whole. Others are tested with their formats."""

import pickle
from pathlib import Path

import pickled
import pytest

import rushlight as torch
from rushlight import safetensors

DATA = Path(__file__).parent / "data"
PYTORCHS_NUMBERS = [0.0043, 0.9995, -0.6521, -0.575, 0.01, 0.0366, 0.0578, 0.0827, 0.075, 0.0673]


@pytest.mark.parametrize("name", ["objects-v1.pt", "objects-pytorch-2.13.pt"])
def test_pickled_objects(name):
    assert pickled.use(torch.load(DATA / name, weights_only=False)) == PYTORCHS_NUMBERS


def test_objects_are_pickled_by_names_that_pytorch_has(tmp_path):
    torch.save(pickled.make(), path := tmp_path / "objects.pt")
    assert pickled.use(torch.load(path, weights_only=False)) == PYTORCHS_NUMBERS
    ours, theirs = map(torch.serialization.get_unsafe_globals_in_checkpoint, (path, DATA / "objects-pytorch-2.13.pt"))
    assert set(ours) - set(theirs) == {"torch.Generator", "torch.compiler.compile"}


def test_a_generator_with_a_bare_state():
    generator = pickle.loads((DATA / "generator-v1.pickle").read_bytes())
    assert torch.equal(torch.rand(3, generator=generator), torch.rand(3, generator=torch.Generator().manual_seed(3)))
    seed, offset, state = generator.__reduce__()[2]
    assert (seed, offset, state.dtype) == (3, None, torch.uint8)


def test_a_safetensors_file_with_c128():
    assert safetensors.load_file(DATA / "c128.safetensors")["z"].tolist() == [1 + 2j, 3j]


@pytest.mark.parametrize("name", ["program-v1-c128.safetensors", "program-v2.safetensors"])
def test_a_program_with_complex128(name, tmp_path):
    torch.export.save(torch.export.load(DATA / name), again := tmp_path / name)
    assert b"C128" not in again.read_bytes()
    for path in DATA / name, again:
        module = torch.export.load(path).module()
        result = module(torch.tensor([2, 1], dtype=torch.float64))
        result.real.sum().backward()
        assert result.tolist() == [2 - 4j, -3j] and next(module.parameters()).grad.tolist() == [2, 1]


def test_a_program_of_version_3():
    """It has a free integer, origins, named blocks, a loop and a write that is a value."""
    program = torch.export.load(DATA / "program-v3.safetensors")
    assert list(program.graph_signature.buffers_to_mutate.values()) == ["calls"]
    assert torch.ops.aten._softmax.default in [node.target for node in program.graph.nodes]
    x, module = torch.tensor([[1.0, 2.0], [3.0, -1.0], [0.0, 0.0]]), torch.export.unflatten(program)
    for count, each in enumerate([program.module(), module], 1):
        torch.testing.assert_close(each(x, 5), (x * 3).softmax(1).cumsum(1) * 5 + count)
    assert module.layer(x).tolist() == (x * 3).tolist()


def test_spectral_norm_reads_a_state_with_no_right_vector():
    layer = torch.nn.utils.spectral_norm(torch.nn.Linear(3, 2))
    layer(x := torch.randn(3))
    expected, state = layer.eval()(x), {**layer.state_dict(), "weight": layer.weight.detach()}
    del state["weight_v"]
    (other := torch.nn.utils.spectral_norm(torch.nn.Linear(3, 2))).load_state_dict(state)
    torch.testing.assert_close(other.eval()(x), expected)


def test_a_module_that_is_kept_from_compiling_is_pickled():
    copy = pickle.loads(pickle.dumps(torch.compiler.disable(layer := torch.nn.Linear(2, 2))))
    assert torch.equal(copy(torch.ones(2)), layer(torch.ones(2)))
