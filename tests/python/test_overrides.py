"""Methods that libraries override are called where PyTorch calls them."""

import inspect

import pytest

import rushlight as torch
from rushlight import nn


def spying(base, name, calls):
    def method(self, *args, **kwargs):
        calls.append(args[0] if args else None)
        return getattr(base, name)(self, *args, **kwargs)

    return type("Spy", (base,), {name: method})


def test_a_modules_own_getattr_serves_its_members():
    class Positive(nn.Linear):
        def __getattr__(self, name):
            value = super().__getattr__(name)
            return value.abs() + 1 if name == "weight" and "ready" in self.__dict__ else value

    layer = Positive(1, 1, bias=False)
    layer.ready = True
    assert layer(torch.ones(1)) == layer._parameters["weight"].abs() + 1


def test_a_getattr_that_is_added_to_a_class_later_is_asked():
    class Later(nn.Linear):
        pass

    (layer := Later(1, 1))(torch.ones(1))
    Later.__getattr__ = lambda self, name: name
    assert layer.weight == "weight"


@pytest.mark.parametrize(
    "method, value",
    [("register_parameter", nn.Parameter(torch.ones(1))), ("register_buffer", nn.Buffer(torch.ones(1)))],
)
def test_assignment_registers(method, value):
    spying(nn.Module, method, calls := [])().member = value
    assert calls == ["member"]


def test_a_call_goes_through_call_impl():
    assert spying(nn.Identity, "_call_impl", calls := [])()(5) == 5 and calls == [5]


@pytest.mark.parametrize(
    "base, method, contents, count",
    [
        (nn.ModuleDict, "update", None, 0),
        (nn.ModuleDict, "__setitem__", {"a": nn.ReLU()}, 1),
        (nn.ModuleList, "add_module", [nn.ReLU()] * 2, 2),
        (nn.ParameterList, "append", [torch.ones(1)], 1),
        (nn.ParameterDict, "__setitem__", {"a": torch.ones(1)}, 1),
    ],
)
def test_containers_fill_themselves_through_their_methods(base, method, contents, count):
    spying(base, method, calls := [])(contents)
    assert len(calls) == count


def test_a_global_hook_may_replace_a_parameter():
    with nn.modules.module.register_module_parameter_registration_hook(lambda m, name, p: nn.Parameter(p * 0 + 4)):
        (module := nn.Module()).w = nn.Parameter(torch.ones(1))
    assert module.w == 4


def test_an_optimizer_adds_its_groups_through_add_param_group():
    spying(torch.optim.SGD, "add_param_group", calls := [])([{"params": [torch.ones(1)]} for _ in range(2)])
    assert len(calls) == 2


def test_a_transform_can_also_be_a_module():
    class Shift(torch.distributions.Transform, nn.Module):
        def __init__(self):
            super().__init__()
            self.by = nn.Parameter(torch.ones(1))

        def _call(self, x):
            return x + self.by

    assert Shift()(torch.ones(1)) == 2 and len(list(Shift().parameters())) == 1


def test_a_module_has_a_signature():
    assert list(inspect.signature(nn.ReLU()).parameters) == ["args", "kwargs"]
