"""Convolution, pooling, norms, recurrences and attention: against their definitions, and under transforms."""

import copy
import math
import pickle

import pytest

import rushlight as torch
from rushlight import func, nn
from rushlight.nn import functional as F
from rushlight.nn.utils import parametrizations, parametrize, prune, rnn
from rushlight.testing import assert_close


@pytest.fixture(autouse=True)
def seeded_doubles():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def windows(x, axes, size, step):
    for dim in range(2, 2 + axes):
        x = x.unfold(dim, size, step)
    return x.flatten(-axes)


@pytest.mark.parametrize(("kind", "axes"), [(nn.Conv1d, 1), (nn.Conv2d, 2), (nn.Conv3d, 3)])
@pytest.mark.parametrize("mode", ["zeros", "reflect", "circular"])
def test_convolution_weighs_each_window(kind, axes, mode):
    layer, x = kind(2, 3, 3, 2, 1, padding_mode=mode), torch.randn(2, 2, *[5] * axes)
    padded = F.pad(x, [1] * 2 * axes, mode.replace("zeros", "constant"))
    expected = torch.einsum("nc...t,oct->n...o", windows(padded, axes, 3, 2), layer.weight.flatten(2)) + layer.bias
    assert_close(layer(x), expected.movedim(-1, 1))
    assert_close(layer(x[0]), layer(x)[0])


def test_complex_convolution():
    layer, x = nn.Conv1d(2, 3, 4, dtype=torch.complex128), torch.randn(2, 4, dtype=torch.complex128)
    assert_close(layer(x)[:, 0], (layer.weight * x).sum((1, 2)) + layer.bias)


def test_same_padding_puts_the_odd_one_last():
    assert F.conv1d(torch.tensor([[1, 2, 3]]), torch.tensor([[[1, 10]]]), padding="same").tolist() == [[21, 32, 3]]


@pytest.mark.parametrize(("kind", "conv"), [(nn.ConvTranspose1d, F.conv1d), (nn.ConvTranspose2d, F.conv2d)])
def test_transposed_convolution_is_the_adjoint(kind, conv):
    layer = kind(4, 6, 3, 2, 1, groups=2, bias=False)
    x = torch.randn(2, 6, *[8] * (layer.weight.ndim - 2))
    y = conv(x, layer.weight, None, 2, 1, 1, 2)
    assert_close((layer(y, x.shape) * x).sum(), (y * y).sum())


def test_convolution_gradients_as_functions():
    x, w, grad = torch.randn(2, 3, 5, 5), torch.randn(4, 3, 3, 3), torch.randn(2, 4, 3, 3)
    assert_close(nn.grad.conv2d_input(x.shape, w, grad), F.conv_transpose2d(grad, w))
    assert_close(nn.grad.conv2d_weight(x, w.shape, grad).flatten(1), (grad.flatten(2) @ F.unfold(x, 3).mT).sum(0))


def test_pooling():
    line, image = torch.randn(2, 3, 8), torch.randn(2, 3, 6, 6)
    assert_close(nn.MaxPool1d(3, 2)(line), windows(line, 1, 3, 2).amax(-1))
    assert_close(nn.MaxPool2d(2)(image), windows(image, 2, 2, 2).amax(-1))
    assert_close(nn.AvgPool1d(3, 2)(line), windows(line, 1, 3, 2).mean(-1))
    assert_close(nn.AvgPool2d(3, 1)(image), windows(image, 2, 3, 1).mean(-1))
    assert_close(nn.AdaptiveAvgPool1d(4)(line), F.avg_pool1d(line, 2))
    assert_close(nn.AdaptiveAvgPool2d((None, 1))(image), image.mean(3, True))
    values, indices = F.max_pool1d(torch.tensor([[1, 1, math.nan, 5, -math.inf, -math.inf]]), 2, return_indices=True)
    assert indices.tolist() == [[0, 2, 4]] and values.isnan().tolist() == [[False, True, False]]
    assert nn.MaxUnpool1d(2)(torch.ones(1, 3), indices).tolist() == [[1, 0, 1, 0, 1, 0]]


def test_resampling_and_padding():
    x = torch.tensor([[[[0.0, 4.0]]]])
    assert nn.Upsample(scale_factor=2)(x).tolist() == [[[[0, 0, 4, 4]] * 2]]
    assert F.interpolate(x, (1, 4), mode="bilinear").flatten().tolist() == [0, 1, 3, 4]
    with pytest.warns(UserWarning, match="deprecated"):
        assert F.upsample_nearest(x, (1, 3)).flatten().tolist() == [0, 0, 4]
    assert nn.ZeroPad2d((0, 1, 0, 0))(x).flatten().tolist() == [0, 4, 0]
    assert nn.ReflectionPad2d((1, 1, 0, 0))(x).flatten().tolist() == [4, 0, 4, 0]
    image = torch.randn(1, 4, 4, 6)
    mirror = F.affine_grid(torch.tensor([[[-1.0, 0, 0], [0, 1, 0]]]), image.shape, False)
    assert_close(F.grid_sample(image, mirror, align_corners=False), image.flip(3))
    assert_close(nn.Fold((4, 6), 2, stride=2)(nn.Unfold(2, stride=2)(image)), image)
    assert_close(nn.PixelUnshuffle(2)(nn.PixelShuffle(2)(image)), image)


def standardised(x, dims):
    return (x - x.mean(dims, True)) / (x.var(dims, False, True) + 1e-5).sqrt()


@pytest.mark.parametrize(("kind", "axes"), [(nn.BatchNorm1d, 0), (nn.BatchNorm2d, 2), (nn.BatchNorm3d, 3)])
def test_batch_norm_keeps_running_statistics(kind, axes):
    layer, x, dims = kind(3), 1e4 + torch.randn(5, 3, *[2] * axes), [0, *range(2, 2 + axes)]
    assert_close(layer(x), standardised(x, dims))
    assert_close(layer.running_mean, 0.1 * x.mean(dims))
    assert_close(layer.running_var, 0.9 + 0.1 * x.var(dims))
    assert layer.num_batches_tracked == 1
    frozen = layer.eval()(x)
    assert_close(frozen.movedim(1, -1), (x.movedim(1, -1) - layer.running_mean) / (layer.running_var + 1e-5).sqrt())
    layer.train()(x)
    frozen.sum().backward()  # which must not mind the update in between


def test_batch_norm_loads_a_state_without_a_count():
    layer = nn.BatchNorm2d(2)
    state = {key: value + 1 for key, value in layer.state_dict().items() if key != "num_batches_tracked"}
    assert layer.load_state_dict(state) == ([], []) and layer.running_var.tolist() == [2, 2]


def test_group_and_instance_norm():
    x = torch.randn(2, 6, 3, 3)
    assert_close(nn.InstanceNorm2d(6)(x), standardised(x, (2, 3)))
    assert_close(nn.GroupNorm(2, 6)(x), standardised(x.view(2, 2, -1), 2).view_as(x))
    assert_close(F.group_norm(x, 6), F.instance_norm(x))


def discriminator():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.PReLU(4), nn.MaxPool2d(2),
        nn.Conv2d(4, 4, 2, groups=4), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 1),
    )  # fmt: skip


def test_per_sample_gradients_match_a_loop():
    net, x = discriminator(), torch.randn(3, 2, 6, 6)
    parameters = dict(net.named_parameters())
    gradient = func.grad(lambda p, sample: func.functional_call(net, p, sample[None]).sum())
    batched = func.vmap(gradient, (None, 0))(parameters, x)
    for i, sample in enumerate(x):
        assert_close({name: grads[i] for name, grads in batched.items()}, gradient(parameters, sample))


def test_a_gradient_penalty_is_differentiable():
    net, x = discriminator(), torch.randn(2, 2, 6, 6, requires_grad=True)

    def penalty(weight):
        (slope,) = torch.autograd.grad(func.functional_call(net, {"0.weight": weight}, x).sum(), x, create_graph=True)
        return (slope.flatten(1).norm(dim=1) - 1).square().mean()

    assert torch.autograd.gradcheck(penalty, net[0].weight)


def test_a_compiled_step_matches_eager():
    eager, x = nn.Sequential(nn.BatchNorm2d(2), discriminator()), torch.randn(3, 2, 6, 6)
    twin = copy.deepcopy(eager)
    for net in eager, torch.compile(twin):
        for _ in range(3):
            net(x).sum().backward()
    assert_close(twin.state_dict(), eager.state_dict())
    assert_close([p.grad for p in twin.parameters()], [p.grad for p in eager.parameters()])


def test_cells_follow_their_equations():
    x, h, c = torch.randn(2, 3), torch.randn(2, 4), torch.randn(2, 4)

    def terms(cell):
        return F.linear(x, cell.weight_ih, cell.bias_ih), F.linear(h, cell.weight_hh, cell.bias_hh)

    assert_close((cell := nn.RNNCell(3, 4))(x, h), sum(terms(cell)).tanh())
    i, f, g, o = sum(terms(cell := nn.LSTMCell(3, 4))).chunk(4, 1)
    memory = f.sigmoid() * c + i.sigmoid() * g.tanh()
    assert_close(cell(x, (h, c)), (o.sigmoid() * memory.tanh(), memory))
    cell = nn.GRUCell(3, 4)
    (xr, xz, xn), (hr, hz, hn) = (t.chunk(3, 1) for t in terms(cell))
    assert_close(cell(x, h), torch.lerp((xn + (xr + hr).sigmoid() * hn).tanh(), h, (xz + hz).sigmoid()))


@pytest.mark.parametrize(("kind", "cell_kind"), [(nn.RNN, nn.RNNCell), (nn.GRU, nn.GRUCell), (nn.LSTM, nn.LSTMCell)])
def test_a_layer_is_its_cell_over_time(kind, cell_kind):
    layer, cell, x, state = kind(3, 4, batch_first=True), cell_kind(3, 4), torch.randn(2, 5, 3), None
    cell.load_state_dict({key.removesuffix("_l0"): value for key, value in layer.state_dict().items()})
    layer.flatten_parameters()
    output = layer(x)[0]
    for t in range(5):
        state = cell(x[:, t], state)
        assert_close(output[:, t], state[0] if kind is nn.LSTM else state)
    output.relu_().sum().backward()  # the output is the program's to change


@pytest.mark.parametrize("proj_size", [0, 2])
def test_packed_sequences_match_each_sequence_alone(proj_size):
    layer, sequences = nn.LSTM(3, 4, 2, bidirectional=True, proj_size=proj_size), [torch.randn(n, 3) for n in (2, 5, 3)]
    packed = rnn.pack_padded_sequence(rnn.pad_sequence(sequences), [2, 5, 3], enforce_sorted=False)
    assert isinstance(packed, rnn.PackedSequence) and packed.batch_sizes.tolist() == [3, 3, 2, 1, 1]
    output, (h, c) = layer(packed)
    padded, lengths = rnn.pad_packed_sequence(output)
    for i, sequence in enumerate(sequences):
        assert_close((padded[: lengths[i], i], (h[:, i], c[:, i])), layer(sequence))
    assert not padded[2:, 0].any()


def test_attention_hides_masked_keys():
    layer, query, memory = nn.MultiheadAttention(8, 2), torch.randn(3, 2, 8), torch.randn(4, 2, 8)
    assert isinstance(layer.out_proj, nn.modules.linear.NonDynamicallyQuantizableLinear)
    hidden = torch.tensor([[False, False, False, True]] * 2)
    output, weights = layer(query, memory, memory, hidden)
    assert_close(weights.sum(2), torch.ones(2, 3))
    assert_close(output, layer(query, memory[:3], memory[:3], need_weights=False)[0])


def test_a_causal_transformer_ignores_the_future():
    model = nn.Transformer(8, 2, 1, 2, 16, batch_first=True).eval()
    parts = model.encoder, model.encoder.layers[0], model.decoder, model.decoder.layers[0]
    assert list(map(type, parts)) == [
        nn.TransformerEncoder,
        nn.TransformerEncoderLayer,
        nn.TransformerDecoder,
        nn.TransformerDecoderLayer,
    ]
    source, target, mask = torch.randn(2, 5, 8), torch.randn(2, 4, 8), model.generate_square_subsequent_mask(4)
    output = model(source, target, tgt_mask=mask)
    assert_close(output[:, :2], model(source, target[:, :2], tgt_mask=mask[:2, :2]))
    assert_close(output, model(source, target, tgt_mask=mask, tgt_is_causal=True))


def test_small_layers():
    x = torch.tensor([-4.0, -1.5, 0.0, 1.5, 4.0])
    assert nn.Hardsigmoid()(x).tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert nn.Hardswish()(x).tolist() == [0, -0.375, 0, 1.125, 4]
    assert nn.PReLU()(x).tolist() == [-1, -0.375, 0, 1.5, 4]
    assert_close(F.cosine_similarity(x, -3 * x, 0), torch.tensor(-1.0))
    assert sorted(F.gumbel_softmax(x, hard=True).round().tolist()) == [0, 0, 0, 0, 1]
    assert set(nn.Dropout2d()(torch.ones(4, 8, 2, 2)).sum((2, 3)).flatten().tolist()) == {0, 8}


def test_embedding_options():
    table = nn.Embedding(4, 3, max_norm=0.1, scale_grad_by_freq=True)
    table(torch.tensor([1, 1, 2])).sum().backward()
    assert table.weight.grad[:, 0].tolist() == [0, 1, 1, 0]
    assert (table.weight.norm(dim=1) <= 0.1).tolist() == [False, True, True, False]
    bags = nn.EmbeddingBag.from_pretrained(torch.arange(4.0)[:, None], padding_idx=2)
    assert bags(torch.tensor([1, 3, 2, 3]), torch.tensor([0, 3, 3])).flatten().tolist() == [2, 0, 3]


def test_ctc_sums_over_alignments():
    p = torch.rand(2, 2).softmax(1)
    paths = p[0, 1] * p[1, 1] + p[0, 0] * p[1, 1] + p[0, 1] * p[1, 0]
    assert_close(nn.CTCLoss()(p.log(), torch.tensor([1]), (2,), (1,)), -paths.log())
    assert F.ctc_loss(p.log(), torch.tensor([1, 1]), (2,), (2,)) == math.inf


def test_adaptive_softmax_is_a_distribution():
    layer, x, target = nn.AdaptiveLogSoftmaxWithLoss(16, 9, [2, 5]), torch.randn(4, 16), torch.tensor([1, 8, 2, 5])
    assert_close(layer.log_prob(x).exp().sum(1), torch.ones(4))
    assert_close(layer(x, target).loss, F.nll_loss(layer.log_prob(x), target))


def test_parameters_as_a_vector():
    layer = nn.Linear(2, 1)
    nn.utils.vector_to_parameters(torch.arange(3.0), layer.parameters())
    assert layer.bias.tolist() == [2] and nn.utils.parameters_to_vector(layer.parameters()).tolist() == [0, 1, 2]


@pytest.mark.parametrize("style", [nn.utils, parametrizations])
def test_weight_and_spectral_norm(style):
    layer, x = nn.Linear(3, 4), torch.randn(2, 3)
    before = layer(x)
    assert_close(style.weight_norm(layer)(x), before)
    assert [p.shape for p in layer.parameters()] == [(4,), (4, 1), (4, 3)]
    layer = style.spectral_norm(nn.Linear(3, 4), n_power_iterations=100)
    (layer(x) + layer(x)).sum().backward()
    assert_close(torch.linalg.matrix_norm(layer.weight, 2), torch.tensor(1.0))


def test_parametrizations_come_and_go():
    layer = nn.Linear(2, 2)
    original = layer.weight
    twin = copy.deepcopy(parametrize.register_parametrization(layer, "weight", nn.Softplus()))
    assert layer.parametrizations.weight.original is original and (layer.weight > 0).all()
    with parametrize.cached():
        assert layer.weight is layer.weight
    parametrize.remove_parametrizations(layer, "weight")
    assert type(layer) is nn.Linear and layer.weight is original
    assert_close(original, twin.weight)


def test_an_orthogonal_weight_stays_so():
    layer = parametrizations.orthogonal(nn.Linear(5, 3))
    layer(torch.randn(2, 5)).sum().backward()
    torch.optim.SGD(layer.parameters(), 0.1).step()
    assert_close(layer.weight @ layer.weight.T, torch.eye(3))


def test_pruning_accumulates():
    layer = nn.Linear(4, 2)
    nn.utils.vector_to_parameters(torch.arange(1.0, 11.0), layer.parameters())
    prune.l1_unstructured(prune.l1_unstructured(layer, "weight", 2), "weight", 0.5)
    assert prune.is_pruned(layer) and layer.weight.tolist() == [[0, 0, 0, 0], [0, 6, 7, 8]]
    prune.remove(prune.ln_structured(layer, "weight", 1, 2, 1), "weight")
    assert layer.state_dict()["weight"].tolist() == [[0, 0, 0, 0], [0, 0, 7, 8]]


def test_lazy_layers_become_ordinary_ones():
    lazy = nn.Sequential(nn.LazyConv2d(4, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(2))
    loaded, weight, x = copy.deepcopy(lazy), lazy[0].weight, torch.randn(2, 3, 4, 4)
    torch.manual_seed(1)
    output = lazy(x)
    torch.manual_seed(1)
    plain = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 2))
    assert repr(lazy) == repr(plain) and lazy[0].weight is weight
    assert_close(output, plain(x))
    loaded.load_state_dict(plain.state_dict())
    assert_close(loaded(x), output)


def test_layers_pickle():
    layers = nn.ModuleList([discriminator(), nn.GRU(2, 3), nn.TransformerEncoderLayer(4, 2, 4)])
    twin = pickle.loads(pickle.dumps(layers))
    assert repr(twin) == repr(layers)
    assert_close(twin.state_dict(), layers.state_dict())


@pytest.mark.parametrize(
    ("call", "kind", "fragment"),
    [
        (lambda x: nn.Conv2d(2, 4, 3)(x), RuntimeError, "to have 2 channels"),
        (lambda x: nn.Conv2d(3, 4, 5)(x), RuntimeError, "too small for the kernel"),
        (lambda x: nn.Conv2d(3, 4, 3)(x.float()), RuntimeError, "same dtype"),
        (lambda x: F.conv2d(x, x, stride=0), RuntimeError, "stride must be at least 1"),
        (lambda x: F.max_pool2d(x, 2, padding=2), RuntimeError, "at most half"),
        (lambda x: nn.BatchNorm2d(2)(x), RuntimeError, "should contain 3 elements"),
        (lambda x: nn.BatchNorm1d(3)(x[:1, :, 0, 0]), ValueError, "more than 1 value per channel"),
        (lambda x: F.interpolate(x, 3, mode="linear"), NotImplementedError, "needs a 3D input"),
        (lambda x: nn.LSTM(5, 2)(x[0]), RuntimeError, "input_size"),
        (lambda x: nn.GRU(4, 2)(x[0], x[0]), RuntimeError, "Expected hidden size"),
        (lambda x: rnn.pack_padded_sequence(x[0], [1, 2, 1, 1]), RuntimeError, "sorted"),
        (lambda x: F.ctc_loss(x[0], torch.full((4, 1), 9), [3] * 4, [1] * 4), RuntimeError, "out of bounds"),
    ],
)
def test_mistakes_are_named(call, kind, fragment):
    with pytest.raises(kind, match=fragment):
        call(torch.randn(2, 3, 4, 4))


@pytest.mark.parametrize("shape", [(70,), (3, 70), (3, 4, 70)])
@pytest.mark.parametrize("dtype", [torch.float64, torch.int64])
def test_stencils_on_long_rows(shape, dtype):
    axes = len(shape)
    conv, back = getattr(F, f"conv{axes}d"), getattr(F, f"conv_transpose{axes}d")
    x, w = torch.randint(9, (2, 2, *shape), dtype=dtype), torch.randint(9, (2, 2, *[3] * axes), dtype=dtype)
    bias = torch.tensor([5, -7], dtype=dtype)
    terms = windows(F.pad(x, [1] * 2 * axes), axes, 3, 1).double()
    expected = torch.einsum("nc...t,oct->n...o", terms, w.flatten(2).double()) + bias
    assert conv(x, w, bias, padding=1).double().equal(expected.movedim(-1, 1))
    assert back(x, w.transpose(0, 1).flip(list(range(2, 2 + axes))), bias, padding=1).equal(conv(x, w, bias, padding=1))


def test_a_recurrent_layer_takes_another_dtype_only_under_autocast():
    layer, x = nn.GRU(2, 3).float(), torch.ones(1, 2, dtype=torch.bfloat16)
    with pytest.raises(ValueError, match="bfloat16"):
        layer(x)
    with torch.autocast("cpu"):
        assert layer(x)[0].shape == (1, 3)
