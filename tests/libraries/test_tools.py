"""Libraries that look inside a model, wrap the tensor API, or add one kind of layer."""

import pytest
import torch
from conftest import train
from torch import nn


def network():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 2)), torch.randn(2, 3, 8, 8)


@pytest.mark.parametrize("backend", ["pytorch", "aten"])
def test_ptflops(backend, same):
    from ptflops import get_model_complexity_info

    same(*get_model_complexity_info(network()[0], (3, 8, 8), False, False, backend=backend))


def test_torch_pruning(same):
    import torch_pruning as tp

    model, x = network()
    importance = tp.importance.MagnitudeImportance()
    tp.pruner.MagnitudePruner(model, x, importance, pruning_ratio=0.5, ignored_layers=[model[-1]]).step()
    same(model[3].weight, model(x))


def test_torchview(same):
    from torchview import draw_graph

    same(len(draw_graph(*network()).edge_list))


def test_array_api_compat(same):
    import array_api_compat.torch as xp

    x = xp.asarray([[1.0, 2], [2, 5]])
    same(xp.linalg.svd(x).S, *xp.unique_counts(x), xp.cumulative_sum(x, axis=0, include_initial=True))
    assert torch.device("cpu") in xp.__array_namespace_info__().devices()


def test_tensorly(same, float64):
    import tensorly as tl
    from tensorly.decomposition import parafac, tensor_train, tucker

    tl.set_backend("pytorch")
    x = torch.randn(4, 5, 6)
    same(*(parts.to_tensor() for parts in (parafac(x, 2, 5), tucker(x, [2, 2, 2], n_iter_max=3), tensor_train(x, 2))))


def test_pytorch_crf(same):
    from torchcrf import CRF

    field, scores, tags = CRF(4), torch.randn(5, 2, 4), torch.randint(4, (5, 2))
    same(train(field.parameters(), lambda: -field(scores, tags)), field.decode(scores))


def test_snntorch(same):
    import snntorch
    from snntorch import spikegen, surrogate

    layer, neuron = nn.Linear(4, 3), snntorch.Leaky(0.9, threshold=0.2, spike_grad=surrogate.fast_sigmoid())
    spikes = spikegen.rate(torch.rand(5, 4), 8)

    def loss():
        neuron.reset_mem()
        return sum(neuron(layer(step))[0].mean() for step in spikes)

    same(train(layer.parameters(), loss), layer.weight)


def test_torcheval(same):
    from torcheval import metrics

    scores, labels = torch.rand(30, 3), torch.randint(3, (30,))
    kinds = metrics.MulticlassAUROC, metrics.MulticlassAUPRC, metrics.MulticlassConfusionMatrix
    same(*(kind(num_classes=3).update(scores, labels).compute() for kind in kinds))


@pytest.mark.parametrize("name", "adamp ademamix lamb prodigy ranger schedulefreesgd sm3 yogi".split())
def test_pytorch_optimizer(name, same):
    from pytorch_optimizer import load_optimizer

    model, x = nn.Linear(4, 3), torch.randn(5, 4)
    optimizer = load_optimizer(name)(model.parameters(), lr=0.1)
    for _ in range(3):
        model(x).sin().sum().backward()
        optimizer.step()
    same(model.weight)
