"""torch.jit: modules with flags of their own, and their files."""

import copy
import io
import pickle
from typing import Dict, List, Optional, Tuple  # noqa: UP035

import pytest

import rushlight as torch
from rushlight import jit, nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout())
        self.gain = jit.Attribute(2.0, float)

    def forward(self, x):
        return self.body(x) * getattr(self.gain, "value", self.gain)


@jit.script
def halve(x):
    return x / 2


@pytest.fixture
def net():
    torch.manual_seed(0)
    return Net()


def seeded(function, *args, **kwargs):
    torch.manual_seed(1)
    return function(*args, **kwargs).tolist()


def reloaded(module, **options):
    stream = io.BytesIO()
    with pytest.warns(UserWarning, match="not TorchScript"):
        jit.save(module, stream, **options)
    stream.seek(0)
    return jit.load(stream, **options)


def test_a_scripted_module_shares_tensors_and_not_flags(net):
    scripted, x = jit.script(net).eval(), torch.randn(5, 3)
    assert isinstance(scripted, jit.ScriptModule) and jit.script(scripted) is scripted
    assert (scripted.gain, scripted.original_name) == (2.0, "Net") and "self.body(x)" in scripted.code
    assert all(module.training for module in net.modules()) and not scripted.body[2].training
    assert all(a is b for a, b in zip(net.parameters(), scripted.parameters(), strict=True))
    assert scripted(x).tolist() == net.eval()(x).tolist()


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("clone", [lambda m: m, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_traced_module_keeps_its_mode(net, training, clone):
    x = torch.randn(5, 3)
    traced = clone(jit.trace(net.train(training), x)).train(not training)
    assert isinstance(traced, jit.ScriptModule) and (traced.training, net.training) == (not training, training)
    assert seeded(traced, x) == seeded(net, x) and seeded(traced.body[2], x) == seeded(net.body[2], x)


def test_a_scripted_graph_module_is_copied():
    scripted = jit.script(torch.fx.symbolic_trace(nn.Sequential(nn.Linear(1, 1))))
    for twin in copy.deepcopy(scripted), pickle.loads(pickle.dumps(scripted)):
        assert isinstance(twin, jit.ScriptModule) and twin(torch.ones(1)) == scripted(torch.ones(1))


def test_a_traced_module_is_saved_for_any_batch(net):
    files, x = {"labels": "cat\ndog"}, torch.randn(6, 3)
    loaded = reloaded(jit.trace(net.eval(), x[:1]), _extra_files=files)
    assert files == {"labels": b"cat\ndog"} and list(loaded.state_dict()) == list(net.state_dict())
    assert seeded(loaded.train(), x=x) == seeded(net, x)
    loaded(x).sum().backward()
    assert all(parameter.grad is not None for parameter in loaded.parameters())


@pytest.mark.parametrize("is_called", [False, True])
def test_a_scripted_module_is_saved_in_both_modes(net, is_called):
    scripted, x = jit.script(net), torch.randn(6, 3)
    if is_called:
        scripted(x[:4])
    loaded = reloaded(copy.deepcopy(reloaded(scripted)))
    assert loaded.training and seeded(loaded, x) == seeded(net, x)
    assert seeded(loaded.eval(), x) == seeded(net.eval(), x)


def test_a_mode_that_could_not_be_saved_raises():
    class Auxiliary(nn.Module):
        def forward(self, x):
            return (x * 2, x * 3) if self.training else x * 2

    loaded = reloaded(jit.script(Auxiliary().eval(), example_inputs=[(torch.ones(2),)]))
    assert loaded(torch.ones(1)) == 2
    with pytest.raises(RuntimeError, match="only with training=False"):
        loaded.train()(torch.ones(1))


def test_functions():
    assert isinstance(halve, jit.ScriptFunction) and pickle.loads(pickle.dumps(halve)) is halve
    assert halve(torch.ones(2)).tolist() == reloaded(halve)(torch.ones(2)).tolist() == [0.5, 0.5]
    assert reloaded(jit.trace(lambda a, b: a - b, (torch.ones(2), torch.ones(2))))(torch.ones(1), torch.zeros(1)) == 1
    assert jit.wait(jit.fork(halve, 3)) == 1.5


def test_what_cannot_be_saved_or_loaded_is_explained(tmp_path):
    with pytest.raises(RuntimeError, match="call the scripted code once"):
        jit.script(nn.ReLU()).save(tmp_path / "model.pt")
    with pytest.raises(RuntimeError, match="test_jit.py"):
        jit.trace(lambda x: x if x.sum() > 0 else -x, torch.ones(1)).save(tmp_path / "model.pt")
    torch.save({}, tmp_path / "archive.pt")
    with pytest.raises(RuntimeError, match="not TorchScript"):
        jit.load(tmp_path / "archive.pt")


def test_freezing_takes_a_copy(net):
    with pytest.raises(RuntimeError, match="eval"):
        jit.freeze(jit.script(net))
    frozen, x = jit.optimize_for_inference(jit.script(net)), torch.randn(2, 3)
    expected = net.eval()(x).tolist()
    nn.init.zeros_(net.body[0].weight)
    assert frozen(x).tolist() == expected and not frozen(x).requires_grad


def test_isinstance_looks_inside():
    kind = Dict[str, Tuple[int, Optional[List[float]]]]  # noqa: UP006, UP007, UP045
    assert jit.isinstance({"a": (1, None), "b": (2, [0.5])}, kind) and not jit.isinstance({"a": (1, ["x"])}, kind)


def test_code_and_graph_give_way_to_the_modules_own(net):
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.code, self.graph = nn.Tanh(), 3

        def forward(self, x):
            return self.code(x) + self.graph

    assert jit.script(Encoder())(torch.zeros(1)) == 3
    assert "linear" in str(jit.trace(net.eval(), torch.ones(2, 3)).graph)


def test_a_file_of_version_1_loads(root):
    files = {"note": ""}
    loaded = jit.load(root / "tests/python/data/jit_version_1.safetensors", _extra_files=files)
    assert loaded.training and files == {"note": b"kept"} and loaded.eval()(torch.ones(3, 2)).tolist() == [[4]] * 3
