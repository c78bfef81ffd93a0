"""Ops that are built from others round once, overflow no sooner than their result, and lay it out as PyTorch does."""

import math

import pytest

import rushlight as torch
import rushlight.nn.functional as F


def half(*values):
    return torch.tensor(values, dtype=torch.float16)


@pytest.mark.parametrize(
    "compute, expected",
    [
        (lambda: torch.addcmul(half(0), half(300), half(300), value=0.01), 900),
        (lambda: half(0).addcdiv_(half(300), half(0.001953125), value=0.01), 1536),
        (lambda: torch.addmm(half(0), half([300]), half([300]), alpha=0.01), 900),
        (lambda: torch.baddbmm(half(0), half([[300]]), half([[300]]), alpha=0.01), 900),
        (lambda: torch.addmv(half(0), half([300]), half(300), alpha=0.01), 900),
        (lambda: torch.einsum("i->", torch.full((3,), 200, dtype=torch.uint8)), 600),
        (lambda: torch.add(torch.tensor(False), torch.tensor(True), alpha=True), True),
    ],
)
def test_an_intermediate_does_not_overflow(compute, expected):
    result = compute().item()
    assert result == expected and isinstance(result, bool) == isinstance(expected, bool)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_mish_and_its_gradient_are_rounded_once(dtype):
    narrow = torch.linspace(-6, 6, 101).to(dtype).requires_grad_()
    wide = narrow.detach().float().requires_grad_()
    for x in narrow, wide:
        F.mish(x).sum().backward()
    assert torch.equal(F.mish(narrow), F.mish(wide).to(dtype)) and torch.equal(narrow.grad, wide.grad.to(dtype))


def test_addcdiv_of_integers_is_refused():
    with pytest.raises(RuntimeError, match="addcdiv"):
        torch.addcdiv(*[torch.tensor([3])] * 3)


@pytest.mark.parametrize("width", [2, 100])
def test_softmax_underflows_gradually(width):
    logits = torch.full((width,), -95.0).index_fill(0, torch.tensor(0), 0)
    assert logits.softmax(0)[1].item() == pytest.approx(math.exp(-95), rel=1e-2, abs=0)


@pytest.mark.parametrize("future", [1e6, math.inf])
def test_a_convolution_mixes_only_what_its_taps_reach(future):
    weight, image = torch.randn(32, 32, 3, 3), torch.randn(4, 32, 16, 16)
    masked = future != math.inf  # a masked tap makes NaN of an infinity
    weight[:, :, 2] *= not masked
    changed = image.clone()
    changed[:, :, 9:] = future
    before, after = (F.conv2d(x, weight, padding=1)[:, :, : 8 + masked] for x in (image, changed))
    torch.testing.assert_close(after, before, rtol=0, atol=0 if masked else 1e-3)


def test_layer_norm_over_many_features():
    x = torch.randn(1 << 21) + 100
    torch.testing.assert_close(F.layer_norm(x, x.shape), F.layer_norm(x.double(), x.shape).float(), rtol=0, atol=1e-4)


LAST = torch.channels_last


@pytest.mark.parametrize(
    "compute, strides",
    [
        (lambda x: F.pad(x.contiguous(memory_format=LAST), (1, 0)), (72, 1, 18, 3)),
        (lambda x: torch.cat([x.contiguous(memory_format=LAST)] * 2), (60, 1, 15, 3)),
        (lambda x: x.mT.tril(), (60, 20, 4, 1)),
        (lambda x: torch.neg(x.mT, out=torch.empty(0)), (60, 20, 1, 5)),
        (lambda x: torch.empty(0).resize_as_(x.mT, memory_format=torch.preserve_format), (60, 20, 4, 1)),
        (lambda x: x.permute(0, 2, 3, 1)[torch.tensor([1, 0])], (60, 5, 1, 20)),
    ],
)
def test_strides(compute, strides):
    assert compute(torch.ones(2, 3, 4, 5)).stride() == strides


# ---- Where PyTorch's way of computing shows in its results. The numbers are those of 2.13.


def test_rrelu_draws_only_for_what_leaks():
    result = F.rrelu(torch.tensor([1.0, -1, 2, -2]), training=True).tolist() + torch.rand(1).tolist()
    assert result == pytest.approx([1, -0.3271, 2, -0.5449, 0.3074], abs=1e-4)
    same = torch.vmap(lambda x: F.rrelu(x, training=True), randomness="same")(-torch.ones(2, 3))
    assert torch.equal(*same) and len(same.unique()) == 3


def test_the_gradient_of_one_dirichlet_sample():
    concentration = torch.tensor([2, 0.5, 7], requires_grad=True)
    torch.distributions.Dirichlet(concentration).rsample()[0].backward()
    assert concentration.grad.tolist() == pytest.approx([0.0973, -0.002, -0.0396], abs=2e-4)


def test_an_image_of_bytes_is_rounded_after_each_axis():
    resized = F.interpolate(torch.randint(256, (1, 1, 5, 7), dtype=torch.uint8), (3, 4), mode="bicubic", antialias=True)
    assert resized.flatten().tolist() == [93, 119, 141, 155, 104, 131, 108, 146, 67, 90, 124, 170]


@pytest.mark.parametrize(
    "padding, grad, zeroed", [([0, 0, 1], False, True), ([0, 0, 1], True, False), ([1, 0, 1], False, False)]
)
def test_an_encoder_gives_zeros_for_trailing_padding_in_inference(padding, grad, zeroed):
    encoder = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()
    with torch.set_grad_enabled(grad):
        result = encoder(torch.randn(1, 3, 4), src_key_padding_mask=torch.tensor([padding]).bool())
    assert result[0].any(1).tolist() == [True, True, not zeroed]
