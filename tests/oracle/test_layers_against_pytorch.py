"""Layers against PyTorch's, at random geometries that cross the kernels' tile sizes: values, strides and gradients."""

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
