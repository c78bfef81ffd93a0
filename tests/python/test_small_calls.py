"""What the shortcuts in everyday attribute reads and tiny calls must keep true."""

import copy
import gc
import pickle
import warnings
import weakref

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.utils._python_dispatch import TorchDispatchMode


def test_equal_devices_are_one_object():
    cpu, second = torch.ones(1).device, torch.device("cuda", 1)
    assert cpu is torch.device("cpu") is torch.device(cpu) is torch.device(type="cpu") is copy.deepcopy(cpu)
    assert second is torch.device("cuda:1") is torch.device(1) is pickle.loads(pickle.dumps(second))
    assert second is torch.device(second) is torch.device("cuda", torch.tensor(1))
    assert len({cpu, second, torch.device("cuda"), torch.device("cpu", 0), torch.device("cpu:0")}) == 4
    assert cpu != "cpu" and cpu.index is None and type(second.index) is int


def test_a_device_never_changes():
    with pytest.raises(AttributeError, match="index can't be changed"):
        torch.device("cpu").index = 3
    with pytest.raises(AttributeError, match="type can't be changed"):
        del torch.device("cpu").type
    with pytest.raises(TypeError, match="index must be an int"):
        torch.device("cuda", 1.0)


def test_limits_are_not_shared_between_objects():
    torch.finfo(torch.float32).eps = 1
    assert torch.finfo().eps == torch.finfo(torch.complex64).eps == 2**-23
    assert pickle.loads(pickle.dumps(torch.finfo(torch.complex32))).max == 65504
    for limits, dtype in (torch.finfo, torch.int8), (torch.iinfo, torch.complex64), (torch.iinfo, torch.bool):
        with pytest.raises(TypeError, match="needs"):
            limits(dtype)


def test_promote_types_runs_no_op():
    class Refusing(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            raise AssertionError(func)

    with Refusing():
        assert torch.promote_types(torch.uint8, torch.int8) is torch.int16
        assert torch.promote_types(type1=torch.uint64, type2=torch.half) is torch.half
    with pytest.raises(RuntimeError, match="no common dtype"):
        torch.promote_types(torch.uint64, torch.int8)


def test_a_storage_has_one_object_while_it_is_held():
    x = torch.ones(4)
    storage = x.untyped_storage()
    assert storage is x[1:].untyped_storage() is x.untyped_storage()
    key, watch = storage._cdata, weakref.ref(storage)
    storage.cycle = storage
    del storage
    gc.collect()
    assert watch() is None and key not in torch.UntypedStorage._live
    assert x.untyped_storage().nbytes() == 16


def test_a_missing_name_can_be_added_later(monkeypatch):
    assert not hasattr(torch, "npu") and not hasattr(torch, "npu")
    monkeypatch.setattr(torch, "npu", 1, raising=False)
    assert torch.npu == 1


@pytest.mark.parametrize("where", ["instance", "Module"])
def test_a_replaced_loader_is_called_once(where, monkeypatch):
    layer, calls, plain = nn.Linear(1, 1), [], nn.Module._load_from_state_dict

    def load(module, *arguments):
        calls.append(module)
        plain(module, *arguments)

    if where == "instance":
        layer._load_from_state_dict = lambda *arguments: load(layer, *arguments)
    else:
        monkeypatch.setattr(nn.Module, "_load_from_state_dict", load)
    layer.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.ones(1)})
    assert calls == [layer] and layer.weight.item() == 1


def test_questions_about_dtypes_and_devices_are_replayed():
    def f(x):
        y = x.type(torch.DoubleTensor).to(torch.device("cpu"))
        return y + torch.finfo(torch.promote_types(y.dtype, torch.half)).eps if y.device == x.device else y

    compiled, x = torch.compile(f, static=True), torch.zeros(2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # a call that can't be replayed warns
        assert [compiled(x).tolist() for _ in range(5)] == [[2**-52] * 2] * 5


@pytest.mark.parametrize("count", [0, 1, 2])
def test_a_function_of_tensors_alone_has_its_gradients_counted(count):
    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: (grad * 2,) * count)

    x = torch.ones((), requires_grad=True)
    if count == 1:
        assert torch.autograd.grad(Twice.apply(x), x)[0] == 2
    else:
        with pytest.raises(RuntimeError, match=f"incorrect number of gradients: {count}, not 1"):
            Twice.apply(x).backward()
