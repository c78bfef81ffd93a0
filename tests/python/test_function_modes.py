"""__torch_function__, of modes and of classes."""

import copy
import inspect
import pickle
import threading

import pytest

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn, overrides
from rushlight.overrides import TorchFunctionMode


class Log(TorchFunctionMode):
    def __init__(self):
        self.calls = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.calls.append((overrides.resolve_name(func) or func.__name__, len(args), sorted(kwargs)))
        return func(*args, **kwargs)


class Foreign:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "source, name, count, keywords",
    [
        ("2 * x", "torch.Tensor.mul", 2, []),
        ("1 - x", "torch.Tensor.__rsub__", 2, []),
        ("x[0]", "torch.Tensor.__getitem__", 2, []),
        ("x.shape", "torch.Tensor.shape.__get__", 1, []),
        ("setattr(x, 'grad', None)", "torch.Tensor.grad.__set__", 2, []),
        ("x.size(dim=0)", "torch.Tensor.size", 1, ["dim"]),
        ("x.to(dtype=torch.int32)", "torch.Tensor.to", 1, ["dtype"]),
        ("x.item()", "torch.Tensor.item", 1, []),
        ("bool(x)", "torch.Tensor.__bool__", 1, []),
        ("len(x)", "torch.Tensor.__len__", 1, []),
        ("repr(x)", "torch.Tensor.__repr__", 1, []),
        ("x.new_tensor([1])", "torch.Tensor.new_tensor", 2, []),
        ("torch.tensor([1])", "torch.tensor", 1, []),
        ("torch.einsum('i->', x)", "torch.einsum", 2, []),
        ("torch.einsum('i,i', [x, x])", "torch.einsum", 3, []),
        ("torch._foreach_add([x], 1)", "_foreach_add", 2, []),
        ("nn.ReLU()(x)", "torch.nn.functional.relu", 1, ["inplace"]),
        ("F.dropout(x, 0.1)", "torch.nn.functional.dropout", 1, ["inplace", "p", "training"]),
        ("nn.init.constant_(x, 1)", "torch.nn.init.constant_", 0, ["tensor", "val"]),
    ],
)
def test_a_mode_sees_each_kind_of_call_once(source, name, count, keywords):
    scope = {**globals(), "x": torch.ones(1)}
    with Log() as log:
        eval(source, scope)
    assert log.calls == [(name, count, keywords)]


def test_modes_come_innermost_first_and_before_classes():
    order = []

    class Named(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            order.append((self, types))
            return func(*args, **kwargs)

    with Named() as outer, Named() as inner:
        assert torch.sin(Foreign()) is torch.sin
    assert order == [(inner, (Foreign,)), (outer, (Foreign,))]
    assert torch._C._len_torch_function_stack() == 0


def test_a_mode_belongs_to_its_thread_and_survives_an_error():
    with Log() as log:
        thread = threading.Thread(target=torch.ones, args=[1])
        thread.start()
        thread.join()
        with pytest.raises(RuntimeError):
            torch.ones(-1)
        torch.zeros(1)
    assert [name for name, _, _ in log.calls] == ["torch.ones", "torch.zeros"]


def test_the_two_switches():
    x = torch.ones(1).as_subclass(Tagged)
    with Log() as log:
        with torch._C.DisableTorchFunctionSubclass():
            assert type(x.sin()) is torch.Tensor
        with torch._C.DisableTorchFunction(), torch._C.DisableTorchFunctionSubclass():
            x.cos()
    assert [name for name, _, _ in log.calls] == ["torch.Tensor.sin"]


def test_a_declined_call_is_an_error_and_a_foreign_operand_keeps_its_turn():
    class Declines(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return NotImplemented

    class Scale:
        def __rmul__(self, other):
            return "mine"

    x = torch.ones(1)
    with Declines():
        assert x * Scale() == "mine"
        with pytest.raises(TypeError, match="no implementation"):
            x.sin()


def test_redispatch_shows_the_calls_inside():
    class Deep(Log):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            self.calls.append(func)
            with self:
                return overrides.redispatch_function(func, types, args, kwargs)

    x = torch.ones(2)
    with Deep() as log:
        F.softmax(x, 0)
    assert log.calls == [F.softmax, torch.softmax]


def test_every_function_of_nn_functional_is_handed_to_a_foreign_class():
    functions = overrides.get_overridable_functions()[F]
    public = {value for name, value in vars(F).items() if inspect.isfunction(value) and name[0] != "_"}
    assert len(public) > 60 and public <= set(functions)
    for function in functions:
        parameters = inspect.signature(function).parameters.values() if function in public else ()
        assert function(*[Foreign() for p in parameters if p.default is p.empty] or [Foreign()]) is function


def test_an_overridable_function_passes_for_the_function():
    assert (F.relu.__name__, list(inspect.signature(F.relu).parameters)) == ("relu", ["input", "inplace"])
    for function in F.relu, F.max_pool2d, torch.t_copy, torch.tensor, torch.Tensor.new_tensor:
        assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function
    assert overrides.is_tensor_method_or_property(torch.Tensor.size)
    assert not overrides.is_tensor_method_or_property(torch.add)


def test_a_users_function_is_made_overridable():
    double = overrides.wrap_torch_function(lambda x: [x])(lambda x: 2 * x)
    assert (double(3), double(Foreign())) == (6, double)


def test_a_subclass_keeps_its_class_and_its_gradient_keeps_its_own():
    x = torch.ones(2).as_subclass(Tagged).requires_grad_()
    F.mse_loss(F.relu(x), torch.zeros(2)).backward()
    assert type(x.new_tensor([1])) is type(copy.deepcopy(x)) is Tagged
    assert type(x.grad) is torch.Tensor and x.grad is x.grad and x.grad.tolist() == [1, 1]


def test_a_parameter_of_a_subclass_is_both():
    layer = nn.Linear(2, 2)
    layer.weight = nn.Parameter(torch.ones(2, 2).as_subclass(Tagged))
    for module in layer, copy.deepcopy(layer), copy.deepcopy(layer).double():
        assert type(module.weight) is Tagged and isinstance(module.weight, nn.Parameter)
        output = module(torch.ones(2, dtype=module.weight.dtype))
        output.sum().backward()
        torch.optim.SGD(module.parameters(), lr=1).step()
        assert type(output) is Tagged and module.weight.tolist() == [[0, 0], [0, 0]]
    assert not isinstance(torch.ones(1).as_subclass(Tagged), nn.Parameter)
