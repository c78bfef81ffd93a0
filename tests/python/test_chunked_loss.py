"""linear_cross_entropy in chunks."""

import pytest

import rushlight as torch
from rushlight import nn


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("options", [{}, {"batch_chunk_size": 3}, {"chunking_method": None}], ids=str)
def test_chunks_give_the_whole_s_loss_and_gradients(options, soft, reduction):
    x, matrix, bias = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(7, 2), (5, 2), (5,)])
    target = torch.rand(7, 5).double() if soft else torch.tensor([0, 4, -100, 2, 2, 1, 3])
    settings = {"linear_bias": bias, "weight": torch.rand(5).double(), "reduction": reduction, "label_smoothing": 0.1}

    def run(options):
        loss = nn.functional.linear_cross_entropy(x, matrix, target, options=options, **settings)
        return loss, torch.autograd.grad(loss.square().sum(), [x, matrix, bias])

    torch.testing.assert_close(run(nn.LinearCrossEntropyOptions(**options)), run(None))


@pytest.mark.parametrize(
    "options", [{"batch_chunk_size": 0}, {"chunking_method": "aspect_ratio:0"}, {"acc_policy": "x"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        nn.LinearCrossEntropyOptions(**options)
