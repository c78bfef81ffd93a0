"""Quantized models. tests/c/test_quantized.c checks the kernels."""

import copy
import io
import platform
from pathlib import Path

import pytest
from command import Model, build, check, rushlight, save

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn
from rushlight.ao import ops, quantization
from rushlight.ao.nn import quantized
from rushlight.ao.nn.quantized import dynamic
from rushlight.ao.quantization import quantize_dynamic, quantize_weights
from rushlight.nn.utils import prune
from rushlight.safetensors import load_file, save_file

DATA = Path(__file__).parent / "data"


def error(actual, expected):
    return float((actual - expected).detach().norm() / expected.detach().norm())


def mlp(width=40):
    return nn.Sequential(nn.Linear(width, 50), nn.ReLU(), nn.Sequential(nn.Linear(50, 19, bias=False)))


def decoder():
    layers = dict(words=nn.Embedding(35, 40), mix=nn.Linear(40, 40), head=nn.Linear(40, 35, bias=False))
    model = Model(lambda m, ids: m.head(m.mix(m.words(ids)).tanh()), **layers)
    model.head.weight = model.words.weight
    return model


def everything():
    """Each format, and each op."""
    layers = dict(decoder=quantize_weights(decoder(), 4), lstm=nn.LSTM(35, 9), out=nn.Linear(9, 3))
    return quantize_dynamic(Model(lambda m, ids: m.out(m.lstm(m.decoder(ids))[0]), **layers))


# ---- quantize_dynamic


def test_weights_are_rounded_as_pytorch_rounds_them():
    model = nn.Sequential(nn.Linear(3, 2))
    model[0].weight.data = torch.tensor([[0.26, -0.5, 0.1], [0.003, 0.51, -0.2]])
    weight = quantize_dynamic(model)[0].weight()
    assert weight.int_repr().tolist() == [[65, -125, 25], [1, 127, -50]]
    assert weight.q_scale() == pytest.approx(0.004) and weight.qscheme() == torch.per_tensor_affine
    weight = quantize_dynamic(model, {nn.Linear: quantization.per_channel_dynamic_qconfig})[0].weight()
    assert weight.q_per_channel_scales().tolist() == pytest.approx([0.5 / 127.5, 0.004])
    with pytest.raises(RuntimeError, match="per_channel_affine"):
        weight.q_scale()


@pytest.mark.parametrize("draw", [torch.randn, torch.rand, lambda *shape: torch.randn(shape).exp()])
def test_the_error_is_no_more_than_with_one_range_for_the_whole_input(draw):
    """That is PyTorch's scheme."""
    model, x = nn.Sequential(nn.Linear(200, 100)), draw(16, 200)
    small = quantize_dynamic(model)
    lowest = min(float(x.min()), 0)
    step = (float(x.max()) - lowest) / 127
    rounded = torch.fake_quantize_per_tensor_affine(x, step, round(-lowest / step), 0, 127)
    theirs = F.linear(rounded, small[0].weight().dequantize(), small[0].bias())
    assert 0 < error(small(x), model(x)) <= 1.02 * error(theirs, model(x))
    assert torch.equal(small(x)[3], small(x[3]))


def test_which_layers_are_chosen():
    model = Model(None, net=mlp(), gru=nn.GRU(3, 4), words=nn.Embedding(5, 3), attention=nn.MultiheadAttention(4, 2))

    def chosen(*arguments, **options):
        small = quantize_dynamic(model, *arguments, **options)
        assert model.training and not small.training
        return [name for name, layer in small.named_modules() if "Quantized" in layer._get_name()]

    usual = quantization.default_dynamic_qconfig
    assert chosen() == chosen({""}) == ["net.0", "net.2.0", "gru"]
    assert chosen({nn.GRU, "net.2"}) == ["net.2.0", "gru"]
    assert chosen({nn.Linear: usual, "net.0": None}) == ["net.2.0"]
    assert chosen(mapping={nn.GRU: dynamic.GRU}) == ["gru"]
    assert chosen(dtype=torch.quint8) == chosen(dtype=torch.quint4x2) == ["words"]
    with pytest.raises(ValueError, match="Embedding can be quantized to grouped8"):
        chosen({nn.Embedding})
    with pytest.raises(ValueError, match="not torch.float32"):
        chosen(dtype=torch.float32)
    with pytest.raises(TypeError, match="a set or a dict"):
        chosen(nn.Linear)


def test_in_place_a_shared_layer_stays_shared_and_keeps_its_hooks():
    layer, seen = nn.Linear(4, 4), []
    layer.register_forward_hook(lambda module, inputs, output: seen.append(type(module)))
    model = nn.Sequential(layer, layer)
    assert torch.quantization.quantize_dynamic(model, inplace=True) is model and model[0] is model[1]
    assert not model(torch.ones(4)).requires_grad and seen == [torch.nn.quantized.dynamic.Linear] * 2
    assert not list(model.parameters()) and not hasattr(layer, "qconfig")


def test_a_shared_layer_can_be_chosen_by_its_second_name():
    layer = nn.Linear(4, 4)
    assert type(quantize_dynamic(nn.Sequential(layer, layer), {"1"})[1]) is dynamic.Linear


def test_a_request_that_has_no_effect_is_warned_of():
    for model, spec, dtype, words in [
        (mlp(), {"nope"}, None, "no submodule 'nope'"),
        (nn.Linear(2, 2), None, None, "a lone Linear"),
        (mlp(), {nn.Linear: quantization.default_dynamic_qconfig}, torch.float16, "has no effect"),
    ]:
        with pytest.warns(UserWarning, match=words):
            quantize_dynamic(model, spec, dtype)


def test_backward_hooks_are_kept_and_backward_outlives_the_model():
    layer, seen = nn.Linear(4, 4), []
    layer.register_full_backward_hook(lambda module, inputs, outputs: seen.append(outputs[0]))
    quantize_weights(layer)(torch.ones(4, requires_grad=True)).sum().backward()
    assert [t.tolist() for t in seen] == [[1] * 4]


@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
def test_converting_a_model_leaves_its_packed_weights(dtype):
    small, x = quantize_dynamic(mlp(), dtype=dtype), torch.randn(2, 40, dtype=torch.float64)
    packed, expected = small[0].packed_weight, small(x)
    assert torch.equal(small.type(torch.float64)(x), expected) and expected.dtype == x.dtype
    assert small.bfloat16()[0].packed_weight is packed
    assert small.to("meta", torch.float32)[0].packed_weight.is_meta


def test_a_pruned_layer_stays_as_it_is():
    model = mlp()
    prune.l1_unstructured(model[0], "weight", 0.5)
    for quantize in quantize_dynamic, quantize_weights:
        assert type(quantize(model, inplace=True)[0]) is nn.Linear and model(torch.ones(40)).shape == (19,)
    with pytest.raises(ValueError, match="remove the pruning"):
        dynamic.Linear.from_float(model[0])


def flat(result):
    if isinstance(result, nn.utils.rnn.PackedSequence):
        return [result.data]
    return [t for part in result for t in flat(part)] if isinstance(result, tuple) else [result]


@pytest.mark.parametrize("dtype, most", [(torch.qint8, 0.03), (torch.float16, 0.001)])
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Linear(20, 17),
        lambda: nn.LSTM(20, 17, 2, batch_first=True, bidirectional=True),
        lambda: nn.LSTM(20, 17, proj_size=6),
        lambda: nn.GRU(20, 17, 2, bias=False),
        lambda: nn.LSTMCell(20, 17),
        lambda: nn.GRUCell(20, 17, bias=False),
        lambda: nn.RNNCell(20, 17, nonlinearity="relu"),
    ],
)
def test_each_layer_is_close_to_its_float_form(make, dtype, most):
    layer, x = make(), torch.randn(5, 3, 20)
    small = quantize_dynamic(nn.Sequential(layer), dtype=dtype)[0]
    inputs = [x[0], x[0, 0]]
    if isinstance(layer, nn.RNNBase):
        inputs = [x, x[0], nn.utils.rnn.pack_padded_sequence(x, [2, 5, 4], enforce_sorted=False)]
    for input in inputs:
        for actual, expected in zip(flat(small(input)), flat(layer(input)), strict=True):
            assert 0 < error(actual, expected) < most
    with pytest.raises(RuntimeError, match="20"):
        small(x[0, :, :19])


def test_layers_can_be_made_and_filled_directly():
    source, x = quantize_dynamic(mlp())[0], torch.randn(40)
    layer = dynamic.Linear(40, 50)
    layer.set_weight_bias(source.weight(), source.bias())
    assert torch.equal(layer(x), source(x))
    lstm = dynamic.LSTM(3, 4, bidirectional=True)
    assert lstm.get_weight()["weight_hh_l0_reverse"].shape == (16, 4) and lstm.get_bias()["bias_ih_l0"].shape == (16,)
    assert repr(lstm) == "DynamicQuantizedLSTM(3, 4, bidirectional=True)"


# ---- quantize_weights


@pytest.mark.parametrize("bits, most", [(8, 0.015), (4, 0.1)])
def test_a_tied_head_shares_its_bytes(bits, most):
    model, ids = decoder(), torch.randint(35, (2, 7))
    small = quantize_weights(model, bits)
    assert small.head.packed_weight is small.words.packed_weight and (small.head.bits, small.mix.bits) == (8, bits)
    assert 0 < error(small(ids), model(ids)) < most and type(model.mix) is nn.Linear
    assert torch.equal(small.words(ids), small.head.weight[ids])
    assert quantize_weights(model, bits, embedding_bits=4).head.bits == 4
    assert quantize_weights(nn.Linear(64, 32), bits).packed_weight.nbytes * 8 == 64 * 32 * (bits + 0.5)


def test_a_skipped_layer_keeps_what_is_tied_to_it():
    small = quantize_weights(decoder(), skip=["head"], inplace=True)
    assert small.words.weight is small.head.weight and type(small.mix) is quantized.GroupedLinear
    with pytest.raises(ValueError, match="no submodule 'tail'"):
        quantize_weights(small, skip=["tail"])
    with pytest.raises(ValueError, match="bits must be 8 or 4, not 3"):
        quantize_weights(small, 3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_the_other_float_types(dtype):
    model, ids = decoder(), torch.randint(35, (7,))
    for small in quantize_weights(model).to(dtype), quantize_weights(copy.deepcopy(model).to(dtype)):
        assert small(ids).dtype == dtype and error(small(ids).float(), model(ids)) < 0.03


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_a_bag_is_one_over_the_rounded_table(mode):
    bag, ids = nn.EmbeddingBag(9, 5, mode=mode, padding_idx=2), torch.tensor([[1, 2, 8], [2, 2, 0]])
    small = quantize_weights(bag)
    bag.weight.data = small.weight
    for inputs in (ids,), (ids.flatten(), torch.tensor([0, 1, 1, 5])):
        torch.testing.assert_close(small(*inputs), bag(*inputs))


def test_derivatives_are_those_of_the_rounded_weight():
    layer, x = quantize_weights(nn.Linear(40, 19), 4), torch.randn(2, 3, 40, requires_grad=True)
    seed = torch.randn(2, 3, 19)
    expected = torch.autograd.grad(F.linear(x, layer.weight, layer.bias), (x, layer.bias), seed)
    torch.testing.assert_close(torch.autograd.grad(layer(x), (x, layer.bias), seed), expected)
    for jacobian in torch.func.jacfwd, torch.func.jacrev:
        torch.testing.assert_close(jacobian(layer)(x[0, 0]), layer.weight)
    assert torch.equal(torch.vmap(layer)(x), layer(x))


# ---- The ops


@pytest.mark.parametrize("format", ["int8", "grouped8", "grouped4"])
def test_empty_zero_and_tiny_operands(format):
    def product(x, weight):
        return ops.quantized_linear(x, ops.quantize_weight(weight, format), None, format, *weight.shape)

    for rows, outputs, features in (0, 3, 4), (2, 0, 4), (2, 3, 0):
        assert torch.equal(
            product(torch.ones(rows, features), torch.ones(outputs, features)), torch.zeros(rows, outputs)
        )
    for size in 0, 1e-42:
        tiny, ones = torch.full((2, 5), size * 1.0), torch.ones(2, 5)
        assert not product(tiny, ones).any() and not product(ones, tiny).any()
    torch.testing.assert_close(product(ones * 1e30, ones * 1e-30), torch.full((2, 2), 5.0), rtol=0.02, atol=0)


def test_bad_arguments_are_named():
    x, packed = torch.ones(2, 5), ops.quantize_weight(torch.ones(3, 5), "int8")
    for call, kind, words in [
        (lambda: ops.quantize_weight(x, "int3"), ValueError, "format"),
        (lambda: ops.quantize_weight(x.long(), "int8"), RuntimeError, "floating point"),
        (lambda: ops.quantize_weight(x, "grouped4", x[:, 0]), RuntimeError, "only the format 'int8'"),
        (lambda: ops.quantize_weight(x, "int8", x[0]), RuntimeError, "each of 2 rows"),
        (lambda: ops.quantize_weight(torch.ones(1, 131073), "int8"), ValueError, "131072 features"),
        (lambda: ops.quantized_linear(x, packed, None, "grouped4", 3, 5), RuntimeError, "must be uint8 of shape"),
        (lambda: ops.quantized_linear(x, packed.float(), None, "int8", 3, 5), RuntimeError, "is float32"),
        (lambda: ops.quantized_linear(x, packed, x[0], "int8", 3, 5), RuntimeError, "bias must be 3 floats"),
        (lambda: ops.quantized_linear(x, packed, None, "int8", -3, 5), ValueError, "can't have shape"),
        (lambda: ops.quantized_embedding(torch.tensor([3]), packed, "int8", 3, 5), IndexError, "index 3"),
    ]:
        with pytest.raises(kind, match=words):
            call()


# ---- Files


def test_state_loads_into_a_model_made_on_meta(tmp_path):
    model, ids, file = everything(), torch.randint(35, (4, 2)), io.BytesIO()
    torch.save(model.state_dict(), file)
    save_file(model.state_dict(), tmp_path / "state")
    for state in torch.load(io.BytesIO(file.getvalue())), load_file(tmp_path / "state"):
        with torch.device("meta"):
            other = everything()
        other.load_state_dict(state, assign=True)
        assert torch.equal(other(ids), model(ids))


def test_a_whole_model_is_pickled():
    model, x, file = quantize_dynamic(quantize_weights(mlp(), skip=["0"])), torch.randn(40), io.BytesIO()
    torch.save(model, file)
    assert torch.equal(torch.load(io.BytesIO(file.getvalue()), weights_only=False)(x), model(x))


def test_version_1_still_loads():
    state, model = load_file(DATA / "quantized-v1.safetensors"), everything()
    ids, expected = state.pop("ids"), state.pop("expected")
    model.load_state_dict(state)
    torch.testing.assert_close(model(ids), expected, rtol=0, atol=2e-3)


@pytest.mark.parametrize(
    "key, change, words",
    [
        ("packed_weight_layout", lambda t: t + torch.tensor([1, 0, 0, 0]), "has version 2"),
        ("packed_weight_layout", lambda t: t + torch.tensor([0, 1, 0, 0]), "checkpoint has grouped8"),
        ("packed_weight_layout", lambda t: t - torch.tensor([0, 0, 1, 0]), r"int8 of shape \[49, 40\]"),
        ("packed_weight_layout", lambda t: t[:3], "damaged"),
        ("packed_weight_layout", lambda t: None, "can't be read without"),
        ("packed_weight", lambda t: t[:, :-1], "size mismatch"),
        ("packed_weight", lambda t: t.float(), "must be uint8"),
    ],
)
def test_state_that_does_not_fit_is_refused(key, change, words):
    model, state, x = quantize_dynamic(mlp()), quantize_dynamic(mlp()).state_dict(), torch.randn(40)
    before = model(x)
    state[f"0.{key}"] = change(state[f"0.{key}"])
    with pytest.raises(RuntimeError, match=words):
        model.load_state_dict({name: t for name, t in state.items() if t is not None})
    assert torch.equal(model(x), before)


# ---- Compiled, exported, and from C


def test_compiled_results_are_the_same_and_follow_new_weights():
    model = everything()
    compiled = torch.compile(model, fullgraph=True)
    with torch.no_grad():
        for call in range(6):
            ids = torch.randint(35, (4, 2))
            if call == 4:
                model.load_state_dict(everything().state_dict())
            assert torch.equal(compiled(ids), model(ids))
        with pytest.raises(IndexError, match="index 35"):
            compiled(torch.full_like(ids, 35))


def test_a_program_runs_from_python_the_command_and_emitted_c(tmp_path):
    model, ids = everything().requires_grad_(False), torch.randint(35, (4, 2))
    save(tmp_path, model, ids)
    assert torch.equal(torch.export.load(tmp_path / "model.pt2").module()(ids), model(ids))
    save_file({"inputs_0": ids}, tmp_path / "in")
    rushlight(tmp_path, "run", "model.pt2", "--inputs", "in", "--outputs", "out")
    assert torch.equal(*load_file(tmp_path / "out").values(), model(ids))
    build(tmp_path, compiler=["cc", "-O1", *["-march=native"] * (platform.machine() == "x86_64")])
    check(tmp_path, [ids], [model(ids)])
