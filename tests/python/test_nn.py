"""Modules and optimizers."""

import copy

import pytest

import rushlight as torch
from rushlight import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
        self.tied = self.layers[0]
        self.register_buffer("count", torch.zeros(1, dtype=torch.int64))
        self.register_buffer("scratch", torch.zeros(1), persistent=False)

    def forward(self, x):
        return self.layers(x)


def test_members_are_found_once_and_saved_under_each_name():
    net = Net()
    names = [f"layers.{i}.{part}" for i in (0, 2) for part in ("weight", "bias")]
    assert [name for name, _ in net.named_parameters()] == names
    assert list(net.state_dict()) == ["count", *names, "tied.weight", "tied.bias"]


def test_attributes():
    class Proxy(nn.Linear):
        def __getattr__(self, name):
            return 7 if name == "lucky" else super().__getattr__(name)

    layer = Proxy(2, 2)
    layer._parameters["bias"] = replacement = nn.Parameter(torch.ones(2))
    assert (layer.lucky, layer.bias is replacement, hasattr(layer, "absent")) == (7, True, False)
    with pytest.raises(TypeError, match="Parameter"):
        layer.weight = torch.ones(2, 2)


def test_a_refused_state_dict_changes_nothing():
    net = Net()
    before, other = copy.deepcopy(net.state_dict()), Net().state_dict()
    with pytest.raises(RuntimeError, match="size mismatch for tied.bias"):
        net.load_state_dict({**other, "tied.bias": torch.ones(3)})
    assert all(torch.equal(before[key], value) for key, value in net.state_dict().items())


def test_conversion_keeps_parameters_and_integers():
    net = Net()
    weight = net.tied.weight
    net(torch.ones(2)).backward()
    net.double()
    assert net.tied.weight is weight
    assert [t.dtype for t in (weight, weight.grad, net.scratch, net.count)] == [torch.float64] * 3 + [torch.int64]


def test_forward_hooks():
    layer = nn.Identity()
    layer.register_forward_pre_hook(lambda module, args: args[0] + 1)
    with layer.register_forward_hook(lambda module, args, result: result * 10):
        assert layer(1) == 20
    assert layer(1) == 2


def test_containers_and_repr():
    layers = nn.ModuleList([nn.ReLU(), nn.ReLU()]).insert(0, nn.Linear(1, 2, bias=False))
    assert (
        repr(layers) == "ModuleList(\n  (0): Linear(in_features=1, out_features=2, bias=False)\n  (1-2): 2 x ReLU()\n)"
    )
    del layers[0]
    assert [name for name, _ in layers.named_children()] == ["0", "1"]


@pytest.mark.parametrize(
    "make",
    [
        lambda p: torch.optim.SGD(p, 0.05, 0.9),
        lambda p: torch.optim.Adam(p, 0.05, amsgrad=True),
        lambda p: torch.optim.AdamW(p, 0.05),
    ],
)
def test_training_learns_and_resumes_exactly(make):
    x = torch.randn(32, 2)

    def train(net, optimizer, steps):
        for _ in range(steps):
            optimizer.zero_grad()
            loss = nn.MSELoss()(net(x), x[:, :1] - x[:, 1:])
            loss.backward()
            nn.utils.clip_grad_norm_(net.parameters(), 1.0)
            optimizer.step()
        return loss.item()

    net = Net()
    optimizer = make(net.parameters())
    train(net, optimizer, 5)
    twin = copy.deepcopy(net)
    resumed = make(twin.parameters())
    resumed.load_state_dict(optimizer.state_dict())
    assert train(net, optimizer, 150) == train(twin, resumed, 150) < 0.02


def test_a_step_counts_as_a_write():
    w = torch.ones(2, 3).t().requires_grad_()
    loss = (w * w).sum()
    w.grad = torch.arange(6.0).view(3, 2)
    torch.optim.SGD([w], 1.0).step()
    assert w.tolist() == [[1, 0], [-1, -2], [-3, -4]]
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
