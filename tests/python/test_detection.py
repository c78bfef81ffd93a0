"""torch.ops.torchvision. The numbers that are written out are torchvision's."""

import itertools

import pytest

import rushlight as torch
from rushlight.nn import functional as F

ops = torch.ops.torchvision
IMAGES = (torch.arange(60.0).view(2, 1, 5, 6) * 1.7).sin()
REGIONS = torch.tensor([[1, 0.6, 1.2, 9.1, 6.4], [0, -5, -4, 3, 20], [0, 30, 30, 31, 31]])


def rounded(t):
    return [round(x, 3) for x in t.flatten().tolist()]


@pytest.mark.parametrize("channels", [1, 37])
@pytest.mark.parametrize(
    "samples, aligned, expected",
    [(0, True, [-0.033, 0.022, 0.016, -0.036, 0.0, 0.0]), (2, False, [-0.071, 0.066, 0.182, 0.0, 0.0, 0.0])],
)
def test_roi_align(channels, samples, aligned, expected):
    x = IMAGES.repeat(1, channels, 1, 1).requires_grad_()
    y = ops.roi_align(x, REGIONS, 0.5, 2, 1, samples, aligned)
    assert rounded(y[:, -1]) == expected
    torch.testing.assert_close((torch.autograd.grad(y.sum(), x)[0] * x).sum(), y.sum())  # as it is linear


def test_roi_pool():
    y, argmax = ops.roi_pool(IMAGES, REGIONS, 0.5, 2, 1)
    assert (rounded(y), argmax.flatten().tolist()) == ([0.981, 0.999, 1.0, 0.216, 0.0, 0.0], [8, 19, 12, 26, -1, -1])


def test_nms_agrees_with_a_loop():
    torch.manual_seed(0)
    corners, scores = torch.rand(61, 2), torch.rand(61)
    boxes, kept = torch.cat([corners, corners + 0.5], dim=1), []
    for i in scores.argsort(descending=True).tolist():
        shared = (0.5 - (corners[kept] - corners[i]).abs()).clamp(min=0).prod(1)
        kept += [i] * bool((shared / (0.5 - shared) <= 0.3).all())
    assert ops.nms(boxes, scores, 0.3).tolist() == kept
    assert ops.nms(boxes[:0], scores[:0], 0.3).tolist() == []


def test_bad_regions_are_refused_and_huge_ones_are_quick():
    for region, message in [([2, 0, 0, 1, 1], "image 2"), ([0, 0, 0, torch.inf, 1], "finite"), ([0, 0], "shape")]:
        with pytest.raises(RuntimeError, match=message):
            ops.roi_align(IMAGES, torch.tensor([region], dtype=torch.float32), 1.0, 2, 2, 0, False)
    assert ops.roi_align(IMAGES, torch.tensor([[0, -1e8, -1e8, 1e30, 1e8]]), 1.0, 2, 2, 0, False).abs().max() < 1e-6


def test_only_torchvision_s_library_loads():
    torch.ops.load_library("site-packages/torchvision/_C.so")
    with pytest.raises(OSError, match="extension"):
        torch.ops.load_library("site-packages/torchvision/image.so")


def deformed_by_sampling(x, weight, offset, mask, bias, stride, padding, dilation, groups):
    """A 1 x 1 convolution for each tap, of the image as grid_sample reads it. There are two offset groups."""
    rows, columns = torch.meshgrid(
        *(torch.arange(n) * s for n, s in zip(mask.shape[2:], stride, strict=True)), indexing="ij"
    )
    offset, mask, total = offset.unflatten(1, (2, *weight.shape[2:], 2)), mask.unflatten(1, (2, *weight.shape[2:])), 0
    for i, j in itertools.product(*map(range, weight.shape[2:])):
        down = offset[:, :, i, j, 0] + rows + i * dilation[0] - padding[0]
        across = offset[:, :, i, j, 1] + columns + j * dilation[1] - padding[1]
        grid = torch.stack([across / (x.shape[3] - 1), down / (x.shape[2] - 1)], -1) * 2 - 1
        parts = [
            F.grid_sample(x.chunk(2, 1)[g], grid[:, g], align_corners=True) * mask[:, g, i, j, None] for g in (0, 1)
        ]
        total = total + F.conv2d(torch.cat(parts, 1), weight[:, :, i, j, None, None], groups=groups)
    return total + bias[:, None, None]


def test_deform_conv2d():
    torch.manual_seed(0)
    shapes = (2, 6, 5, 4), (3, 2, 3, 2), (2, 24, 3, 2), (2, 12, 3, 2), (3,)
    x, weight, offset, mask, bias = inputs = [(3 * torch.randn(s).double()).requires_grad_() for s in shapes]
    settings = 2, 1, 1, 0, 1, 2, 3, 2
    found, expected = (
        ops.deform_conv2d(*inputs, *settings, True),
        deformed_by_sampling(*inputs, (2, 1), (1, 0), (1, 2), 3),
    )
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), inputs) for y in (found, expected)))
    plain = ops.deform_conv2d(x, weight, 0 * offset, mask[:, 0], bias, *settings, False)
    torch.testing.assert_close(plain, F.conv2d(x, weight, bias, (2, 1), (1, 0), (1, 2), 3))
    assert ops.deform_conv2d(x[:0], weight, offset[:0], mask[:0], bias, *settings, True).shape == (0, 3, 3, 2)
    assert ops.deform_conv2d(x, weight, offset * torch.nan, mask, bias, *settings, True).isnan().all()
    with pytest.raises(RuntimeError, match=r"the offset has shape \[2, 23, 3, 2\]"):
        ops.deform_conv2d(x, weight, offset[:, 1:], mask, bias, *settings, True)
