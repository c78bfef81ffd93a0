"""The lower-level names that libraries call."""

import copy

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.nn.utils.rnn import pack_padded_sequence
from rushlight.optim import _functional as steps
from rushlight.testing import assert_close
from rushlight.utils._pytree import tree_leaves


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


RECURRENT = [
    ("lstm", "LSTM", {}),
    ("lstm", "LSTM", {"bias": False}),
    ("gru", "GRU", {}),
    ("rnn_tanh", "RNN", {}),
    ("rnn_relu", "RNN", {"nonlinearity": "relu"}),
]


@pytest.mark.parametrize("name, kind, options", [*RECURRENT, ("lstm", "LSTM", {"proj_size": 2})])
def test_recurrent_layers_as_functions(name, kind, options):
    layers = getattr(nn, kind)(3, 4, 2, batch_first=True, bidirectional=True, dropout=0.5, **options).eval()
    x = torch.randn(2, 5, 3)
    state, function = layers(x)[1], getattr(torch._VF, name)
    settings = list(layers.parameters()), layers.bias, 2, 0.5, False, True
    assert_close(list(function(x, state, *settings, True)), tree_leaves(layers(x, state)))
    packed = pack_padded_sequence(x, [5, 2], batch_first=True)
    assert_close(function(packed.data, packed.batch_sizes, state, *settings)[0], layers(packed, state)[0].data)
    with pytest.raises(RuntimeError, match="weights"):
        function(x, state, settings[0][:-1], *settings[1:], True)


@pytest.mark.parametrize("name, kind, options", RECURRENT)
def test_cells_as_functions(name, kind, options):
    cell, x = getattr(nn, f"{kind}Cell")(3, 4, **options), torch.randn(2, 3)
    assert_close(getattr(torch, f"{name}_cell")(x, cell(x), *cell.parameters()), cell(x, cell(x)))


def test_functions_with_aten_s_arguments():
    x, y, index = torch.randn(3, 2), torch.rand(3, 2), torch.tensor([2, 0])
    assert_close(torch.embedding(x, index), x[index])
    assert_close(torch.kl_div(input=x, target=y, reduction=0), F.kl_div(x, y, reduction="none"))
    assert_close(torch._softmax(x, 1, False), x.softmax(1))
    assert_close(torch._weight_norm(x, y[:, :1]), F.normalize(x) * y[:, :1])
    assert_close(torch._cast_Long(3 * x), (3 * x).long())
    image, weight = x[None, None], y[None, None, :2]
    settings = [1, 1], [0, 0], [1, 1], False, [0, 0], 1, False, False, True, True
    assert_close(torch.ops.aten._convolution(image, weight, None, *settings), F.conv2d(image, weight))


@pytest.mark.parametrize("name", ["Adam", "AdamW", "SGD"])
def test_an_optimizer_s_step_as_a_function(name):
    parameter = nn.Parameter(torch.randn(4))
    twin, shared = copy.deepcopy(parameter), dict(lr=0.1, weight_decay=0.2, maximize=False)
    if name == "SGD":
        own = options = dict(momentum=0.9, dampening=0, nesterov=True)
        state = [[None]]
    else:
        own, options = dict(amsgrad=True), dict(amsgrad=True, beta1=0.9, beta2=0.999, eps=1e-8)
        state = [[torch.zeros(4)], [torch.zeros(4)], [torch.zeros(4)], [torch.tensor(0.0)]]
    optimizer, step = getattr(torch.optim, name)([twin], **shared, **own), getattr(steps, name.lower())
    for twin.grad in torch.randn(3, 4):
        optimizer.step()
        with torch.no_grad():
            step([parameter], [twin.grad], *state, **shared, **options, foreach=False)
    assert_close(parameter, twin)
    assert parameter.grad is None
    with pytest.raises(NotImplementedError, match="found_inf"):
        step([parameter], [twin.grad], *state, **shared, **options, found_inf=torch.ones(()))


def test_a_module_has_other_tensors_for_a_block():
    layer, x = nn.Linear(2, 2, bias=False), torch.randn(2)
    before = layer.weight
    with nn.utils.stateless._reparametrize_module(layer, {"weight": torch.eye(2)}):
        assert_close(layer(x), x)
    assert layer.weight is before


def test_a_callback_runs_when_backward_has_finished():
    x, seen = torch.ones((), requires_grad=True), []
    y = 3 * x
    y.register_hook(lambda grad: torch.autograd.Variable._execution_engine.queue_callback(lambda: seen.append(x.grad)))
    y.backward()
    assert seen == [3]


def test_where_takes_a_mask_of_bytes():
    x = torch.ones(3, requires_grad=True)
    torch.where(torch.tensor([0, 1, 2], dtype=torch.uint8), x, 5.0).sum().backward()
    assert x.grad.tolist() == [0, 1, 1]


def test_masked_variance():
    x, mask = torch.tensor([[1.0, 2, 6], [4, torch.inf, 8], [1, 1, 1]]), torch.tensor([[1, 1, 1], [1, 0, 1], [0, 1, 0]])
    assert_close(torch.masked.var(x, 1, mask=mask.bool()), torch.tensor([7, 8, torch.nan]), equal_nan=True)
    assert_close(torch.masked.std(x, 1, False, keepdim=True, mask=mask.bool())[1:], torch.tensor([[2.0], [0]]))


def test_a_generator_s_twin_draws_alike():
    generator = torch.Generator().manual_seed(3)
    twin = generator.clone_state()
    assert_close(torch.rand(3, generator=generator), torch.rand(3, generator=twin))


def test_storages_from_buffers():
    assert torch.ByteStorage._from_buffer(b"ab").tolist() == [97, 98]
    storage = torch.UntypedStorage.from_buffer(b"ab", dtype=torch.uint8)
    assert torch.serialization.default_restore_location(storage, "cpu").tolist() == [97, 98]
    with pytest.raises(ValueError, match="whole number"):
        torch.UntypedStorage.from_buffer(b"abc", "native", dtype=torch.float32)


def test_a_bad_device_lists_the_good_ones():
    with pytest.raises(RuntimeError, match="Expected one of cpu, cuda, .* device type"):
        torch.device("abacus")


def test_the_cpu_s_own_autocast():
    with torch.cpu.amp.autocast():
        assert (torch.ones(1, 1) @ torch.ones(1, 1)).dtype is torch.bfloat16 and torch._C._is_any_autocast_enabled()
    assert not torch._C._is_any_autocast_enabled()


def test_whether_a_profile_is_being_taken():
    with torch.profiler.profile():
        assert torch.autograd._profiler_enabled()
    assert not torch.autograd._profiler_enabled()


def test_the_installation_is_described():
    from rushlight.utils.collect_env import get_pretty_env_info

    assert torch.__version__ in get_pretty_env_info()


def test_the_stack_of_transforms():
    def look(x):
        seen.extend(level.key().name for level in torch._C._functorch.get_interpreter_stack())
        return x

    seen = []
    torch.func.jvp(torch.vmap(torch.func.grad(look)), (torch.ones(2),), (torch.ones(2),))
    assert seen == ["Jvp", "Vmap", "Grad"] and torch._C._functorch.get_interpreter_stack() is None


@pytest.mark.parametrize(
    "name, layer",
    [("conv2d", nn.Conv2d(1, 1, 1)), ("max_pool2d", nn.MaxPool2d(1)), ("adaptive_avg_pool2d", nn.AdaptiveAvgPool2d(1))],
)
def test_a_layer_calls_the_function_that_a_profiler_has_put_in_place(name, layer, monkeypatch):
    compiled, x = torch.compile(layer), torch.ones(1, 1, 2, 2)
    with torch.no_grad():
        for _ in range(4):
            compiled(x)
        monkeypatch.setattr(F, name, lambda x, *settings, **options: x + 1)
        assert_close([layer(x), compiled(x)], [x + 1, x + 1])
