"""torch.ops.torchvision. The expected numbers are torchvision's."""

import pytest

import rushlight as torch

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
    with pytest.raises(NotImplementedError, match="deform_conv2d"):
        ops.deform_conv2d(IMAGES)
