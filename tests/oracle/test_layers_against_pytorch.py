"""Layers against PyTorch's, at random geometries that cross the kernels' tile sizes: values, strides and gradients."""

import importlib
import random
import warnings

import numpy as np
import pytest

import rushlight

torch = pytest.importorskip("torch")


def image(library, array, channels_last):
    t = library.tensor(array)
    if channels_last and t.ndim in (4, 5):
        t = t.to(memory_format=library.channels_last if t.ndim == 4 else library.channels_last_3d)
    return t.requires_grad_()


def flat(value):
    return (
        [t for item in value for t in flat(item)] if isinstance(value, tuple | list) else [value] * (value is not None)
    )


def with_gradients(library, results, leaves):
    rng = np.random.default_rng(1)
    smooth = [r for r in results if r.requires_grad]
    weights = [library.tensor(rng.standard_normal(tuple(r.shape))).to(r.dtype) for r in smooth]
    return [*results, *library.autograd.grad(smooth, leaves, weights, materialize_grads=True)]


def assert_same(ours, theirs, context, tolerance=1e-9):
    assert len(ours) == len(theirs), context
    for i, (got, want) in enumerate(zip(ours, theirs, strict=True)):
        got, want = got.detach().numpy(), want.detach().numpy()
        assert (got.shape, got.dtype) == (want.shape, want.dtype), (context, i)
        scale = np.abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, err_msg=f"{context}, result {i}")


def compare(name, shapes, *args, last=False, dtype=np.float64, **kwargs):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape).astype(dtype) for shape in shapes]

    def run(library):
        leaves = [image(library, array, last) for array in arrays]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = flat(getattr(library.nn.functional, name)(*leaves, *args, **kwargs))
        return with_gradients(library, results, leaves)

    context = (name, shapes, args, kwargs, last, dtype)
    try:
        theirs = run(torch)
    except (RuntimeError, ValueError) as error:
        with pytest.raises(type(error)):
            run(rushlight)
            pytest.fail(f"{context}: {error}")
        return
    ours = run(rushlight)
    assert_same(ours, theirs, context, 1e-9 if dtype == np.float64 else 3e-5)
    if ours[0].ndim == 4 and min(*ours[0].shape[1:], *shapes[0][1:]) > 1:
        assert ours[0].is_contiguous() == theirs[0].is_contiguous(), context


def options(r):
    return {"last": r.random() < 0.4, "dtype": r.choice([np.float32, np.float64])}


@pytest.mark.parametrize("seed", range(400))
def test_convolution(seed):
    r = random.Random(seed)
    axes, transposed = r.choice([1, 2, 2, 2, 3]), r.random() < 0.4
    groups, inputs, outputs = r.choice(
        [
            (1, r.randint(1, 45), r.randint(1, 40)),
            (r.randint(2, 3), r.randint(1, 9), r.randint(1, 20)),
            (r.randint(2, 20), r.randint(1, 3), r.randint(1, 3)),
        ]
    )
    size = [r.randint(1, (300, 20, 7)[axes - 1]) for _ in range(axes)]
    window, stride, dilation = (
        [r.choice(choices) for _ in size] for choices in ([1, 2, 3, 3, 4], [1, 1, 2, 3], [1, 1, 2, 3])
    )
    settings = {"stride": stride, "dilation": dilation, "padding": [r.randint(0, 3) for _ in size], "groups": groups}
    weight = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    if transposed:
        settings["padding"] = [min(margin, (n - 1) // 2) for margin, n in zip(settings["padding"], size, strict=True)]
        settings["output_padding"] = [r.randrange(step) for step in stride]
    elif r.random() < 0.2:
        settings.update(stride=1, padding="same")
    shapes = [(r.randint(1, 5), groups * inputs, *size), (*weight, *window), (groups * outputs,)]
    compare(f"conv{'_transpose' * transposed}{axes}d", shapes[: r.randint(2, 3)], **settings, **options(r))


@pytest.mark.parametrize("seed", range(150))
def test_convolution_shortcuts(seed):
    r = random.Random(seed)
    many, few, size = r.randint(16, 150), r.randint(1, 4), [r.randint(5, 15), r.randint(5, 15)]
    inputs, outputs, groups = r.choice([(many, r.randint(16, 150), 1), (many, few, 1), (few, many, 1), (1, 1, many)])
    window, stride = (
        ([r.choice([1, 3])] * 2, 1)
        if min(inputs, outputs) > 4
        else ([r.randint(1, 5), r.randint(1, 5)], r.randint(1, 2))
    )
    name, weight = r.choice([("conv2d", (outputs * groups, inputs)), ("conv_transpose2d", (inputs * groups, outputs))])
    shapes = [(r.randint(1, 9), inputs * groups, *size), (*weight, *window), (outputs * groups,)]
    compare(name, shapes, stride, [r.randint(0, 2) % n for n in window], groups=groups, **options(r))


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("window", [1, 3])
def test_convolution_with_strides_that_collide_in_the_cache(window, last):
    compare("conv2d", [(3, 256, 16, 16), (256, 256, window, window)], padding=window // 2, last=last, dtype=np.float32)


@pytest.mark.parametrize("seed", range(200))
def test_pooling(seed):
    r = random.Random(seed)
    axes = r.choice([1, 2, 2, 3])
    shape = (r.randint(1, 3), r.randint(1, 19), *(r.randint(4, 12) for _ in range(axes)))
    window, stride = ([r.randint(1, 4) for _ in range(axes)] for _ in range(2))
    padding, ceil = [r.randint(0, size // 2) for size in window], r.random() < 0.5
    size = [r.randint(1, 14) for _ in range(axes)]
    compare(f"max_pool{axes}d", [shape], window, stride, padding, r.randint(1, 2), ceil, True, **options(r))
    compare(f"avg_pool{axes}d", [shape], window, stride, padding, ceil, r.random() < 0.5, **options(r))
    compare(f"adaptive_max_pool{axes}d", [shape], size, True, **options(r))
    compare(f"adaptive_avg_pool{axes}d", [shape], size, **options(r))


@pytest.mark.parametrize("seed", range(400))
def test_interpolation(seed):
    r = random.Random(seed)
    axes = r.choice([1, 2, 2, 2, 3])
    mode = r.choice(
        [
            "nearest",
            "nearest-exact",
            "area",
            *[["linear"], ["bilinear", "bicubic"] * 2 + ["lanczos"], ["trilinear"]][axes - 1],
        ]
    )
    settings = {"mode": mode, "antialias": axes == 2 and mode[0] in "bl" and r.random() < 0.5}
    if mode[0] not in "na":
        settings["align_corners"] = r.random() < 0.3
    if r.random() < 0.5:
        settings["size"] = [r.randint(1 + settings["antialias"], 20) for _ in range(axes)]  # its filter is wrong at 1
    else:
        settings["scale_factor"] = [r.choice([0.5, 0.7, 1.0, 1.5, 1.7, 2.0, 3.0]) for _ in range(axes)]
    compare("interpolate", [(2, r.randint(1, 9), *(r.randint(2, 12) for _ in range(axes)))], **settings, **options(r))


@pytest.mark.parametrize("seed", range(150))
def test_grid_sample(seed):
    r = random.Random(seed)
    axes = r.choice([2, 2, 3])
    sizes = [[r.randint(1, 7) for _ in range(axes)] for _ in range(2)]
    mode = r.choice(["bilinear", "nearest", "bicubic"][: 5 - axes])
    settings = mode, r.choice(["zeros", "border", "reflection"]), r.random() < 0.5
    compare(
        "grid_sample", [(2, 3, *sizes[0]), (2, *sizes[1], axes)], *settings, dtype=r.choice([np.float32, np.float64])
    )
    compare("affine_grid", [(2, axes, axes + 1)], (2, 3, *sizes[0]), settings[2])


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_borders(mode, last):
    for shape, amounts in [
        ((2, 3, 11), (3, 0)),
        ((2, 9, 5, 12), (2, 1, 0, 4)),
        ((3, 4, 5), (1, 1, 2, 2)),
        ((1, 2, 3, 4, 5), (1, 2, 3, 0, 2, 1)),
    ]:
        compare("pad", [shape], amounts, mode, last=last)


# Each is a module and the arguments of its call. R(...) is a random tensor.
MODULES = """
nn.Conv1d(4, 6, 4, padding='same', dilation=3, padding_mode='circular'); R(2, 4, 9)
nn.Conv2d(4, 6, (3, 2), 2, 1, groups=2, bias=False, padding_mode='reflect'); R(4, 7, 6)
nn.Conv3d(2, 3, 2, padding='valid'); R(2, 2, 3, 4, 3)
nn.ConvTranspose1d(4, 2, 3, 2, 1, 1); R(2, 4, 5)
nn.ConvTranspose2d(4, 2, 3, 2, 1); R(2, 4, 5, 5), (10, 9)
nn.BatchNorm1d(19, momentum=None); R(700, 19) + 100
nn.BatchNorm2d(5, bias=False); R(9, 5, 30, 31) + 100
nn.BatchNorm2d(11); R(9, 11, 10, 7).to(memory_format=torch.channels_last)
nn.BatchNorm2d(5).eval(); R(2, 5, 3, 3)
nn.BatchNorm3d(2, affine=False, track_running_stats=False).eval(); R(2, 2, 3, 3, 2)
nn.InstanceNorm1d(3, affine=True, track_running_stats=True); R(2, 3, 7)
nn.InstanceNorm2d(3); R(3, 4, 5)
nn.GroupNorm(3, 12); R(2, 12, 5, 3).to(memory_format=torch.channels_last)
nn.GroupNorm(2, 6); R(4, 6)
nn.LocalResponseNorm(4, 0.1); R(2, 6, 3, 3)
nn.MaxPool1d(3, 2, return_indices=True); R(2, 3, 9)
nn.MaxUnpool2d(2); nn.functional.max_pool2d(R(2, 3, 4, 4), 2, return_indices=True)
nn.AvgPool1d(2); R(2, 3, 9)
nn.AvgPool2d(3, divisor_override=2); R(2, 3, 9, 9)
nn.LPPool2d(2, 2); R(2, 3, 4, 4).relu()
nn.AdaptiveAvgPool2d((None, 2)); R(2, 3, 5, 7)
nn.AdaptiveMaxPool2d(3); R(2, 3, 5, 7)
nn.Upsample(scale_factor=2, mode='bilinear'); R(2, 3, 4, 4)
nn.UpsamplingBilinear2d((5, 6)); R(2, 3, 4, 4)
nn.ZeroPad2d((1, 2, 0, -1)); R(2, 3, 4, 4)
nn.ConstantPad1d(2, 1.5); R(2, 3, 4)
nn.ReflectionPad2d(2); R(2, 3, 4, 4)
nn.Unfold((2, 3), 2, 1, (1, 2)); R(2, 3, 7, 18)
nn.Fold((4, 5), 2, padding=1); R(2, 8, 30)
nn.PixelShuffle(2); R(2, 8, 3, 2)
nn.ChannelShuffle(2); R(2, 8, 3, 2)
nn.PReLU(3); R(2, 3, 4)
nn.CELU(0.5); R(5)
nn.Threshold(0.1, 3.0); R(9)
nn.Softshrink(); R(9)
nn.Softmin(1); R(2, 3)
nn.Softmax2d(); R(2, 3, 2, 2)
nn.RReLU().eval(); R(9)
nn.Dropout1d(); R(6, 4)
nn.Dropout2d(0.3); R(3, 6, 2, 2)
nn.AlphaDropout(0.3); R(3, 6)
nn.FeatureAlphaDropout(0.3); R(3, 6, 2)
nn.Bilinear(3, 4, 5); R(2, 2, 3), R(2, 2, 4)
nn.CosineSimilarity(); R(4, 3), R(1, 3)
nn.PairwiseDistance(3); R(4, 3), R(4, 3)
nn.Embedding(5, 3, 1, 1.0, scale_grad_by_freq=True); torch.tensor([[0, 1, 4], [4, 4, 2]])
nn.EmbeddingBag(5, 3); torch.tensor([[0, 1, 4], [4, 4, 2]])
nn.EmbeddingBag(5, 3, mode='max', padding_idx=2); torch.tensor([0, 1, 4, 2, 3]), torch.tensor([0, 0, 3, 4])
nn.EmbeddingBag(5, 3, mode='sum', include_last_offset=True); torch.tensor([0, 1, 4]), torch.tensor([0, 1, 3]), R(3)
nn.RNN(5, 19, 2, 'relu', False, True); R(3, 4, 5)
nn.RNN(5, 7, bidirectional=True); R(4, 5), R(2, 7)
nn.GRU(5, 37, 3, dropout=0.3, bidirectional=True); R(6, 53, 5), R(6, 53, 37)
nn.LSTM(5, 21, 2, batch_first=True); R(7, 4, 5), (R(2, 7, 21), R(2, 7, 21))
nn.LSTM(5, 300); R(3, 2, 5)
nn.LSTM(5, 8, 2, bidirectional=True, proj_size=3); R(4, 2, 5)
nn.LSTM(3, 9, 2, bidirectional=True); rnn.pack_padded_sequence(R(6, 4, 3), [2, 5, 1, 3], enforce_sorted=False), (R(4, 4, 9), R(4, 4, 9))
nn.GRU(3, 9); rnn.pack_sequence([R(4, 3), R(4, 3), R(1, 3)])
nn.RNNCell(4, 5, nonlinearity='relu'); R(4)
nn.GRUCell(4, 35); R(2, 4), R(2, 35)
nn.LSTMCell(4, 18, False); R(60, 4), (R(60, 18), R(60, 18))
nn.MultiheadAttention(8, 2, 0.2); [R(5, 3, 8)] * 3
nn.MultiheadAttention(8, 2, kdim=3, vdim=5, add_bias_kv=True, add_zero_attn=True); R(4, 8), R(3, 3), R(3, 5), torch.tensor([False, True, False]), True, R(2, 4, 3), False
nn.MultiheadAttention(8, 4, bias=False, batch_first=True); R(2, 4, 8), R(2, 3, 8), R(2, 3, 8), R(2, 3), False, R(4, 3)
nn.TransformerEncoderLayer(8, 2, 16, 0.1, 'gelu', batch_first=True, norm_first=True); R(2, 5, 8), nn.Transformer.generate_square_subsequent_mask(5), None, True
nn.Transformer(8, 2, 2, 2, 16); R(5, 2, 8), R(4, 2, 8), None, nn.Transformer.generate_square_subsequent_mask(4), None, R(2, 5) > 1
nn.CTCLoss(1, 'none', True); R(9, 3, 4).log_softmax(2), torch.tensor([0, 2, 2, 3, 3, 3]), (9, 3, 4), (3, 3, 0)
nn.CTCLoss(); R(30, 5).log_softmax(1), torch.tensor([1, 2, 2, 4, 1, 3]), torch.tensor(30), torch.tensor(6)
nn.MultiMarginLoss(2, 0.5, torch.ones(3)); R(2, 3), torch.tensor([2, 0])
nn.TripletMarginWithDistanceLoss(swap=True); R(4, 3), R(4, 3), R(4, 3)
nn.GaussianNLLLoss(full=True); R(4, 3), R(4, 3), 0.5
nn.PoissonNLLLoss(full=True); R(9), R(9).exp().detach()
nn.utils.weight_norm(nn.Conv1d(3, 4, 2)); R(2, 3, 5)
nn.utils.weight_norm(nn.LSTM(3, 4), 'weight_hh_l0', None); R(2, 3, 3)
nn.utils.spectral_norm(nn.ConvTranspose2d(3, 4, 2), n_power_iterations=2); R(2, 3, 2, 2)
nn.utils.remove_spectral_norm(nn.utils.spectral_norm(nn.Linear(3, 4))); R(2, 3)
nn.utils.parametrizations.weight_norm(nn.Linear(3, 4), dim=1); R(2, 3)
nn.utils.parametrizations.spectral_norm(nn.Conv2d(3, 4, 2)); R(2, 3, 2, 2)
nn.utils.parametrizations.orthogonal(nn.Linear(3, 3)); R(2, 3)
nn.utils.parametrizations.orthogonal(nn.Linear(5, 3)); R(2, 5)
nn.utils.parametrizations.orthogonal(nn.Linear(2, 4), 'weight', 'cayley'); R(2, 2)
nn.utils.parametrizations.orthogonal(nn.Linear(2, 4), use_trivialization=False); R(2, 2)
prune.ln_structured(prune.l1_unstructured(nn.Conv1d(3, 4, 2), 'weight', 0.3), 'weight', 1, 2, 1); R(2, 3, 4)
prune.random_unstructured(nn.Linear(3, 4), 'weight', 5); R(2, 3)
nn.AdaptiveLogSoftmaxWithLoss(16, 9, [2, 5]); R(4, 16), torch.tensor([1, 8, 2, 5])
nn.utils.fuse_conv_bn_eval(nn.Conv2d(3, 4, 2).eval(), nn.BatchNorm2d(4).eval()); R(2, 3, 2, 2)
nn.Identity(); rnn.pad_packed_sequence(rnn.pack_sequence([R(2, 3), R(4, 3)], False), True, 2.0, 5),
nn.Identity(); rnn.pad_sequence([R(2, 3), R(4, 3)], padding_value=1.0, padding_side='left')
nn.Identity(); nn.functional.gumbel_softmax(R(4, 5), 0.5, True)
nn.Identity(); nn.init.dirac_(torch.empty(4, 3, 3, 2), 2) + nn.init.sparse_(torch.empty(3, 2), 0.5) * R(1)
""".strip().splitlines()  # noqa: E501


@pytest.mark.parametrize("line", MODULES)
def test_modules(line):
    """From one seed: the same text, state, results and gradients."""

    def run(library):
        leaves, rng = [], np.random.default_rng(0)

        def draw(*shape):
            leaves.append(image(library, rng.standard_normal(shape), False))
            return leaves[-1]

        library.manual_seed(0)
        library.set_default_dtype(library.float64)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                names = {"torch": library, "nn": library.nn, "rnn": library.nn.utils.rnn, "R": draw}
                names["prune"] = importlib.import_module(f"{library.__name__}.nn.utils.prune")
                module, args = (eval(part, names) for part in line.split("; "))
                results = flat(module(args) if hasattr(args, "data") else module(*args))
        finally:
            library.set_default_dtype(library.float32)
        state = module.state_dict()
        learning = [p for p in module.parameters() if p.requires_grad]
        return repr(module), list(state), [*with_gradients(library, results, leaves + learning), *state.values()]

    ours, theirs = run(rushlight), run(torch)
    assert ours[:2] == theirs[:2]
    assert_same(ours[2], theirs[2], line)


def test_a_pytorch_layer_without_parameters_takes_our_tensors():
    x = rushlight.randn(1, 4, 4)
    assert torch.nn.MaxPool2d(2)(x).equal(rushlight.nn.functional.max_pool2d(x, 2))
