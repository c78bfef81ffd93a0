"""Export finds all of a model's state, and leaves the model as it was."""

import types

import pytest
from command import Model

import rushlight as torch
from rushlight import nn
from rushlight.export import export


def test_a_cache_filled_during_export_is_taken_back():
    def forward(m, x):
        if m.cache is None:
            m.cache = m.layer.weight * 2
        m.calls += 1
        m.seen.append(x)
        m.fresh = x
        return x @ m.cache

    model = Model(forward, layer=nn.Linear(2, 2), cache=None, calls=0, seen=[])
    export(model, (x := torch.ones(2),))
    assert (model.cache, model.calls, model.seen, hasattr(model, "fresh")) == (None, 0, [], False)
    model(x).sum().backward()
    assert model.layer.weight.grad.tolist() == [[2, 2], [2, 2]]


def test_a_result_that_escapes_from_export_does_not_train_in_silence():
    escaped = []
    export(Model(lambda m, x: escaped.append(m.w * x) or x + 1, w=nn.Parameter(torch.ones(2))), (torch.ones(2),))
    with pytest.raises(RuntimeError, match="export"):
        escaped[0].sum().backward()


@pytest.mark.parametrize("reach", [lambda t: t, lambda t: t[1:], torch.Tensor.detach])
def test_a_buffer_is_followed_through_a_plain_object(reach):
    model = Model(lambda m, x: m.helper.part.add_(x).sum() + m.total.sum(), total=nn.Buffer(torch.zeros(2)))
    model.helper = types.SimpleNamespace(part=reach(model.total))
    module, x = export(model, (torch.ones(()),)).module(), torch.ones(())
    assert not model.total.any()
    step = 2 * model.helper.part.numel()
    assert [module(x).item() for _ in range(2)] == [step, 2 * step]


def test_a_tensor_carried_in_a_plain_attribute_is_state():
    def forward(m, x):
        m.total = m.total + x
        return m.total * 1

    model = Model(forward, total=torch.zeros(1))
    module = export(model, (torch.ones(1),)).module()
    assert model.total == 0 and [module(torch.ones(1)).item() for _ in range(3)] == [1, 2, 3]


def test_an_attribute_that_grows_is_reported():
    def forward(m, x):
        m.past = torch.cat([m.past, x])
        return m.past.sum()

    with pytest.raises(RuntimeError, match="past"):
        export(model := Model(forward, past=torch.zeros(1)), (torch.ones(1),))
    assert len(model.past) == 1


def test_the_model_sees_the_examples_strides():
    example = torch.ones(3, 4)[:, ::2]
    assert export(Model(lambda m, x: x * x.stride(1)), (example,)).module()(example).sum() == 12


def test_dynamic_shapes_follow_the_signature():
    class Join(nn.Module):
        def forward(self, a, b):
            return torch.cat([a, b]) * round(a.shape[0] / 2)

    inputs = dict(b=torch.ones(3), a=torch.ones(4))
    module = export(Join(), (), inputs, dynamic_shapes=({0: torch.export.Dim("n")}, None)).module()
    assert module(a=torch.ones(6), b=torch.ones(3)).tolist() == [3] * 9


def test_caches_in_plain_attributes_become_buffers():
    def forward(m, x, at):
        for layer in m.layers:
            layer.keys[at] = x
            layer.values[0].add_(x[0])
        return sum(layer.keys.sum() + layer.values.sum() for layer in m.layers)

    layers = [types.SimpleNamespace(keys=torch.zeros(4, 2), values=torch.zeros(2, 2)) for _ in range(3)]
    program = export(Model(forward, layers=layers), (torch.ones(1, 2), torch.tensor([0])))
    assert not any(layer.keys.any() or layer.values.any() for layer in layers) and not program.state_dict
    module = program.module()
    assert [module(torch.ones(1, 2), torch.tensor([i])).item() for i in range(3)] == [12, 24, 36]


def test_an_input_may_be_converted_with_the_parameters():
    module, x = export(layer := nn.Linear(3, 2), (torch.ones(3),)).module(), torch.randn(3).double()
    with pytest.raises(RuntimeError, match="must be float32"):
        module(x)
    assert torch.equal(module.double()(x), layer.double()(x))
