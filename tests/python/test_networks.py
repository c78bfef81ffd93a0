"""Whole networks train as they did on PyTorch, however they are run, and export with a free batch size."""

import contextlib
import functools
import inspect
import io
import json

import networks
import pytest

import rushlight as torch
from rushlight import distributions, nn
from rushlight.nn import functional as F

WAYS = {"eager": {"disable": True}, "fullgraph": {"fullgraph": True}, "static": {"static": True}}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", networks.NETWORKS)
def test_losses_are_those_of_pytorch(name, way):
    expected = json.loads(networks.LOSSES.read_text())[name]
    # Spectral normalization leaves a new weight on its module with each call.
    warns = (
        pytest.warns(match="has hooks or a history") if (name, way) == ("dcgan", "static") else contextlib.nullcontext()
    )
    with warns:
        losses = networks.train(name, functools.partial(torch.compile, **WAYS[way]))
    assert losses == pytest.approx(expected, rel=5e-4)


def assert_exports_with_a_free_batch(model, batch):
    count, file = len(inspect.signature(model.forward).parameters), io.BytesIO()
    free = [{0: torch.export.Dim("batch", min=2)}] * count
    torch.export.save(torch.export.export(model, batch(5)[:count], dynamic_shapes=free), file)
    loaded, tensors, results = torch.export.load(io.BytesIO(file.getvalue())).module(), batch(4)[:count], []
    for module in (loaded, model):
        torch.manual_seed(1)
        results.append(module(*tensors))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", networks.NETWORKS)
def test_a_saved_program_takes_another_batch_size(name, training):
    model, batch, _ = networks.NETWORKS[name]()
    assert_exports_with_a_free_batch(model.train(training), batch)


PIECES = {
    "plain_average": lambda net, x: net.norm(x) + net.norm.running_var,
    "typed_constructor": lambda _, x: torch.FloatTensor(x.size()).normal_() + x.new(x.size(0), 1).fill_(2),
    "pdist": lambda _, x: F.pdist(x),
    "gaussian_nll": lambda _, x: F.gaussian_nll_loss(x, x.sin(), x.exp()),
    "shared_scale": lambda _, x: distributions.Normal(x, x[0].exp()).rsample(),
    "shared_categories": lambda _, x: distributions.Categorical(logits=x[:, None].expand(-1, 4, 4)).log_prob(
        torch.arange(4)
    ),
}


@pytest.mark.parametrize("name", PIECES)
def test_no_size_is_pinned_and_no_value_is_read(name):
    def make():
        return networks.module(PIECES[name], norm=nn.BatchNorm1d(4, momentum=None, affine=False))

    assert_exports_with_a_free_batch(make(), lambda n: (torch.randn(n, 4),))
    results = []
    for model in (make(), torch.compile(make(), static=True)):
        torch.manual_seed(1)
        results.append([model(torch.randn(3, 4)) for _ in range(5)])
    torch.testing.assert_close(*results)
