"""The package functorch."""

import pytest

import rushlight as torch
from rushlight import _functorch_package as functorch, nn


def test_a_functional_model_keeps_ties_and_leaves_the_original_alone():
    model, x = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2)), torch.randn(3, 2)
    model[2].weight = model[0].weight
    call, weights = functorch.make_functional(model)
    model(x).sum().backward()
    found = functorch.grad(lambda weights: call(weights, x).sum())(weights)
    torch.testing.assert_close(found, tuple(p.grad for p in model.parameters()))
    assert not any(p.requires_grad for p in functorch.make_functional(model, True)[1])
    with pytest.raises(ValueError, match="has 3 parameters"):
        call(weights[1:], x)


def test_an_ensemble_with_buffers():
    models, x = [nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)) for _ in range(3)], torch.randn(4, 2)
    with pytest.raises(RuntimeError, match="has buffers"):
        functorch.make_functional(models[0])
    call, weights, buffers = functorch.combine_state_for_ensemble(models)
    found = functorch.vmap(call, (0, 0, None))(weights, buffers, x)
    torch.testing.assert_close(found, torch.stack([model(x) for model in models]))
    torch.testing.assert_close(buffers[0], torch.stack([model[1].running_mean for model in models]))
    assert not list(torch.func.replace_all_batch_norm_modules_(models[0]).buffers())
