"""Dispatch modes, tensor subclasses with a __torch_dispatch__, fake tensors and the counter of FLOPs."""

import copy
import gc
import io
import pickle
import threading
import weakref

import pytest
from routes import Boxed, Log

import rushlight as torch
from rushlight import nn
from rushlight._subclasses.fake_tensor import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensor,
    FakeTensorMode,
    unset_fake_temporarily,
)
from rushlight.testing import assert_close
from rushlight.utils._mode_utils import no_dispatch
from rushlight.utils._python_dispatch import TorchDispatchMode
from rushlight.utils.flop_counter import FlopCounterMode

aten = torch.ops.aten


def answering(answer):
    class Mode(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            return answer(func, args, kwargs)

    return Mode()


# ---- Modes


def test_a_mode_sees_forward_and_backward_as_aten_calls():
    layer, x = nn.Linear(3, 2), torch.ones(4, 3)
    with Log() as log:
        torch.autograd.grad(layer(x).relu().sum(), layer.weight)
    assert log.names() == ["t", "addmm", "relu", "sum", "ones_like", "expand", "threshold_backward", "t", "mm"]


def test_a_composition_that_aten_has_is_shown_whole():
    x = torch.ones(2, 3)
    with Log() as log:
        x.max(1), x.softmax(0), x.chunk(2), torch.stack([x]), x.T.reshape(-1), x.zero_(), torch.tensor(1).item()
    whole = ["max.dim", "_softmax", "split.Tensor", "stack"]
    assert log.names() == [*whole, "permute", "clone", "view", "zero_", "lift_fresh", "_local_scalar_dense"]


def test_a_subscript_shows_its_mask():
    x, mask = torch.arange(6).view(2, 3), torch.tensor([True, False, True])
    with Log() as log:
        assert x[:, mask].tolist() == [[0, 2], [3, 5]]
    assert log.calls == [(aten.index.Tensor, (x, [None, mask]), {})]


def test_an_outer_mode_sees_the_very_overload_that_an_inner_one_calls():
    x = torch.ones(2)
    with Log() as outer, answering(lambda func, args, kwargs: aten.add.Scalar(args[0], 1, 2)):
        assert (-x).tolist() == [3, 3]
    assert outer.names() == ["add.Scalar"]


def test_a_mode_gets_the_generator_and_the_device():
    generator = torch.Generator()
    with Log() as log:
        made = torch.rand(2, generator=generator), torch.zeros(2, device="meta")
    (_, _, first), (_, _, second) = log.calls
    assert (first["generator"] is generator, second["device"].type, made[1].is_meta) == (True, "meta", True)


def test_a_write_is_counted_once_and_views_keep_their_base():
    x, y = torch.ones(2), torch.ones(2, requires_grad=True).exp()
    with Log():
        x.add_(1).zero_()
        view = y[0]
        view.mul_(2)
    assert (x._version, view._base is y) == (2, True)
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_a_mode_may_return_an_argument_or_the_same_tensor_twice():
    x, kept = torch.ones(2, requires_grad=True), torch.full((2,), 5.0)
    with answering(lambda func, args, kwargs: args[0] if func is aten.neg.default else kept):
        results = -x, x * 2, x * 3
    assert x.is_leaf and [torch.autograd.grad(y.sum(), x)[0][0].item() for y in results] == [-1, 2, 3]


@pytest.mark.parametrize("answer, message", [(torch.ones(5), "shape"), (None, "None"), (3, "must return tensors")])
def test_a_wrong_answer_is_refused(answer, message):
    x = torch.ones(2)
    with answering(lambda *call: answer), pytest.raises((RuntimeError, TypeError), match=message):
        x.sin()
    assert torch._C._len_torch_dispatch_stack() == 0


def test_a_mode_is_its_threads_own_and_can_be_stepped_out_of():
    with Log() as log:
        thread = threading.Thread(target=lambda: torch.ones(2).sin())
        thread.start()
        thread.join()
        with no_dispatch():
            torch.ones(2)
        weight = nn.Parameter(torch.empty(1))
    assert (log.names(), type(weight)) == (["empty.memory_format"], nn.Parameter)


@pytest.mark.parametrize("options", [{}, {"static": True}])
@pytest.mark.filterwarnings("ignore:compile.static=True")
def test_a_mode_sees_every_call_of_a_compiled_function(options):
    compiled, x = torch.compile(lambda t: t.sin() * 2, **options), torch.ones(3)
    for _ in range(4):
        compiled(x)
    with Log() as log:
        results = [compiled(x) for _ in range(4)]
    assert log.names() == ["sin", "mul.Tensor"] * 4
    assert_close(results, [x.sin() * 2] * 4)


# ---- Subclasses


def test_a_write_through_a_wrappers_view_is_differentiated():
    x = Boxed(torch.ones(2, 2)).requires_grad_()
    y = x * 1
    y[1].mul_(Boxed(torch.tensor([2.0, 3.0])))
    y.sum().backward()
    assert x.grad.inner.tolist() == [[1, 1], [2, 3]]


def test_wrappers_go_through_transforms_and_compile():
    def function(t):
        return (t.sin() * t).sum()

    for transformed in torch.func.grad(function), torch.vmap(function), torch.compile(function):
        for x in torch.randn(4, 3, 2):
            assert_close(transformed(Boxed(x)).inner, transformed(x))


def test_a_subclass_may_multiply_by_a_size_of_its_own():
    class Doubling(Boxed):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return args[1] * 2

    anything = torch.Tensor._make_wrapper_subclass(Doubling, (2, 7))
    assert (anything @ torch.ones(3, 1)).tolist() == [[2]] * 3
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        Boxed(torch.ones(2, 7)) @ torch.ones(3, 1)


def test_a_compiled_module_follows_a_weight_that_becomes_a_wrapper():
    layer, x = nn.Linear(2, 2, bias=False).requires_grad_(False), torch.ones(1, 2)
    compiled = torch.compile(layer)
    for _ in range(6):
        compiled(x)
    torch.utils.swap_tensors(layer.weight, Boxed(torch.zeros(2, 2)))
    for value in range(6):
        layer.weight.inner = torch.full((2, 2), float(value))
        assert compiled(x).inner.tolist() == [[2 * value] * 2]


def test_a_large_wrapper_is_not_cut_into_pieces():
    x = torch.ones(1 << 21)
    assert_close(nn.functional.softsign(Boxed(x)).inner, x / 2)


def test_a_wrapped_parameter_is_copied_converted_and_saved():
    layer = nn.Linear(2, 1)
    weight = layer.weight.detach().clone()
    layer.weight = nn.Parameter(Boxed(weight))
    stream = io.BytesIO()
    torch.save(layer, stream)
    stream.seek(0)
    for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), torch.load(stream, weights_only=False):
        twin.load_state_dict(layer.state_dict())
        assert isinstance(twin.weight, nn.Parameter) and twin.weight.requires_grad
        assert_close(twin.double().weight.inner, weight.double())
    assert layer.weight.inner.dtype is torch.float32


def test_a_wrapper_has_no_memory_to_give():
    x = Boxed(torch.ones(2))
    assert x.data_ptr() == 0
    for use in x.numpy, x.tolist, x.share_memory_, lambda: setattr(x, "data", torch.ones(2)):
        with pytest.raises(RuntimeError, match="wrapper"):
            use()
    with no_dispatch(), pytest.raises(RuntimeError, match="no data of its own"):
        x + 1
    with pytest.raises(TypeError, match="__torch_dispatch__"):
        torch.Tensor._make_wrapper_subclass(nn.Parameter, (2,))
    for strides in (1, 1), (-1,):
        with pytest.raises(RuntimeError):
            torch.Tensor._make_wrapper_subclass(Boxed, (2,), strides)


def test_a_wrapper_that_autograd_has_saved_is_freed_without_the_collector():
    gc.disable()
    try:
        y = Boxed(torch.ones(2)).requires_grad_().exp()
        inner = weakref.ref(y.inner)
        del y
        assert inner() is None
    finally:
        gc.enable()


def test_a_subclass_with_memory_of_its_own_may_call_its_base():
    seen = []

    class Watched(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_dispatch__(func, types, args, kwargs)

    assert (torch.ones(2).as_subclass(Watched) * 3).tolist() == [3, 3]
    assert seen == [aten.mul.Tensor]


def test_assigning_a_class_brings_and_takes_its_dispatch():
    class Negated(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return -super().__torch_dispatch__(func, types, args, kwargs)

    x = torch.ones(1)
    x.__class__ = Negated
    assert (x + 1).item() == -2
    x.__class__ = torch.Tensor
    assert ((x + 1).item(), x.__class__, torch.Tensor.__class__) == (2, torch.Tensor, type(torch.Tensor))


# ---- Fake tensors


def test_a_training_step_runs_on_fakes():
    with FakeTensorMode():
        model = nn.Sequential(
            nn.Conv2d(3, 1 << 20, 3), nn.BatchNorm2d(1 << 20), nn.Flatten(), nn.Linear(1 << 20, 1 << 20)
        )
        optimizer = torch.optim.Adam(model.parameters())
        nn.functional.cross_entropy(model(torch.randn(2, 3, 3, 3)), torch.tensor([0, 1])).backward()
        optimizer.step()
        with unset_fake_temporarily():
            assert type(torch.ones(1)) is torch.Tensor
    assert repr(model[3].weight.grad) == "FakeTensor(..., size=(1048576, 1048576))"
    assert type(model[3].weight + 1) is FakeTensor


def test_fakes_share_what_their_tensors_share():
    mode, x = FakeTensorMode(), nn.Parameter(torch.ones(2, 3))
    row = x[1]
    fake, fake_row = mode.from_tensor(x), mode.from_tensor(row)
    assert mode.from_tensor(x) is fake and isinstance(fake, nn.Parameter)
    assert (fake_row.storage_offset(), fake_row.is_leaf, fake_row.requires_grad) == (3, False, True)
    assert fake_row.untyped_storage()._cdata == fake.untyped_storage()._cdata == fake.T.untyped_storage()._cdata


def test_a_fake_knows_only_the_numbers_that_it_was_made_from():
    real = torch.ones(2)
    with FakeTensorMode():
        step = torch.tensor(1.0)
        assert step.add_(2).item() == 3
        with pytest.raises(DataDependentOutputException):
            step.add_(torch.rand(())).item()
        with pytest.raises(DynamicOutputShapeException):
            torch.ones(2).nonzero()
        with pytest.raises(AssertionError, match="real tensor"):
            real + 1


# ---- FLOPs


def test_flops_are_counted_by_module_in_both_passes(capsys):
    model = nn.Sequential(nn.Conv1d(2, 4, 3), nn.ConvTranspose1d(4, 2, 2), nn.Linear(4, 5))
    with FlopCounterMode() as counter:
        model(torch.ones(1, 2, 5)).sum().backward()
    totals = {name: sum(counts.values()) for name, counts in counter.get_flop_counts().items()}
    parts = {"Sequential.0": 2 * 144, "Sequential.1": 3 * 96, "Sequential.2": 3 * 80}
    assert totals == {"Global": 816, "Sequential": 816, **parts}
    assert " Sequential.2                  240.000   29.41%" in capsys.readouterr().out.splitlines()


def test_the_counter_takes_a_formula_of_the_users():
    with FlopCounterMode(display=False, custom_mapping={aten.sin: lambda shape, out_shape: shape.numel()}) as counter:
        torch.ones(2, 3).sin()
    assert counter.get_total_flops() == 6
