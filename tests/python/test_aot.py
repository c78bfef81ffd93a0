"""Forward and backward graphs for users' compilers."""

import copy

import pytest

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn
from rushlight._dynamo import graph_break
from rushlight._dynamo.testing import AotEagerAndRecordGraphs
from rushlight._functorch import config
from rushlight._functorch.aot_autograd import aot_function, aot_module
from rushlight._functorch.compilers import memory_efficient_fusion, nop
from rushlight._functorch.partitioners import default_partition, min_cut_rematerialization_partition
from rushlight._inductor import pattern_matcher


class Keep(list):
    def __call__(self, gm, inputs):
        self.append((gm, inputs))
        return gm.forward


def ops(gm):
    return [node.target.overloadpacket.__name__ for node in gm.graph.nodes if hasattr(node.target, "overloadpacket")]


def writes_an_input(x, w):
    y = x.exp()
    x.mul_(w)
    return x, y


def writes_without_history(x, w):
    with torch.no_grad():
        w.add_(1)
        x.mul_(2)
    return x * w


def returns_aliases(x, w):
    y = x * w
    return y[1], y, y.detach(), x.t(), w


def mixes_results(x, w):
    return {"largest": (x * w).max(1), "count": 3, "mask": x > 0, "noisy": F.dropout(x) + torch.rand(3)}


def changes_a_layout(x, w):
    return x.t_() * 2


@pytest.mark.parametrize("partition", [default_partition, min_cut_rematerialization_partition])
@pytest.mark.parametrize(
    "function", [writes_an_input, writes_without_history, returns_aliases, mixes_results, changes_a_layout]
)
def test_a_function_means_what_it_does_eagerly(function, partition):
    def outcome(run):
        torch.manual_seed(0)
        leaf, w = torch.randn(3, 3, requires_grad=True), torch.randn(3, requires_grad=True)
        x = leaf.clone()[1:]
        results = [*torch.utils._pytree.tree_leaves(run(x, w)), x, w, torch.rand(1)]
        tensors = [t for t in results if isinstance(t, torch.Tensor)]
        memories = [t.untyped_storage().data_ptr() for t in tensors]
        facts = [(t.requires_grad, t.stride(), memories.index(m)) for t, m in zip(tensors, memories, strict=True)]
        loss = sum(t.square().sum() for t in tensors if t.requires_grad)
        return facts, results, torch.autograd.grad(loss, (leaf, w))

    graphs = Keep()
    found, expected = outcome(aot_function(function, graphs, partition_fn=partition)), outcome(function)
    assert found[0] == expected[0] and not [op for gm, _ in graphs for op in ops(gm) if op.endswith("_")]
    torch.testing.assert_close(found[1:], expected[1:])


def test_a_write_to_inputs_that_share_memory_is_seen_in_both():
    x = torch.ones(2)
    assert aot_function(lambda a, b: a.add_(1) * b, nop)(x, x[:]).tolist() == [4, 4]


def test_the_cut_saves_less_and_computes_more():
    def saved(partition):
        backward = Keep()
        compiled = aot_function(lambda a, b, c: (a + b + c).cos().cos(), nop, backward, partition)
        compiled(*torch.ones(3, 9, requires_grad=True)).sum().backward()
        ((gm, inputs),) = backward
        return len(inputs) - 1, ops(gm).count("cos")

    assert (saved(default_partition), saved(min_cut_rematerialization_partition)) == ((2, 0), (1, 1))


@pytest.mark.parametrize(("guess", "strides"), [(True, (1, 3)), (False, (2, 1))])
def test_tangents_are_strided_as_the_guess_says(guess, strides):
    backward, x = Keep(), torch.ones(2, 3, requires_grad=True)
    with config.patch(guess_tangent_strides_as_outputs=guess):
        aot_function(lambda x: x.t() * 2, nop, backward)(x).sum().backward()
    assert backward[0][1][-1].stride() == strides and x.grad.eq(2).all()


def test_an_unused_result_adds_neither_nan_nor_zeros():
    x, w = torch.zeros(2, requires_grad=True), torch.ones(1, requires_grad=True)
    compiled = aot_function(lambda x, w: (x * 2, x.sqrt() * w), nop)
    compiled(x, w)[0].sum().backward()
    assert (x.grad.tolist(), w.grad) == ([2, 2], None)
    sum(compiled(x + 1, w)).sum().backward()
    assert (x.grad.tolist(), w.grad) == ([4.5, 4.5], 2)


def test_what_would_lose_a_gradient_raises():
    x = torch.ones(2, requires_grad=True)
    (slope,) = torch.autograd.grad(aot_function(torch.sin, nop)(x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="double backward"):
        torch.autograd.grad((slope + x).sum(), x)
    with pytest.raises(RuntimeError, match="must be an argument"):
        aot_function(lambda y: y * x, nop)(torch.ones(2))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda module: aot_module(module, nop),
        memory_efficient_fusion,
        lambda module: torch.compile(module, backend=AotEagerAndRecordGraphs()),
    ],
)
def test_a_module_trains_and_keeps_its_statistics(wrap):
    def train(module):
        torch.manual_seed(1)
        for x in torch.randn(3, 5, 3):
            module(x).square().sum().backward()
        return module.eval()(x), [p.grad for p in module.parameters()], list(module.buffers())

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.ReLU(True), nn.Dropout(), nn.Linear(4, 2))
    torch.testing.assert_close(train(wrap(copy.deepcopy(model))), train(model), rtol=1e-4, atol=1e-4)


def test_modes_and_writes_carry_across_a_break():
    def function(x):
        y = (x * 2).view(2, 1)
        with torch.no_grad():
            frozen = y.sin()
            graph_break()
            frozen = frozen * y
        y.relu_()
        with torch.autocast("cpu"):
            return y @ frozen.T

    backend, x = AotEagerAndRecordGraphs(), torch.tensor([1.0, -2.0], requires_grad=True)
    found, expected = (
        (y, torch.autograd.grad(y.sum(), x)) for y in (torch.compile(function, backend=backend)(x), function(x))
    )
    torch.testing.assert_close(found, expected)
    assert (len(backend.fw_graphs), len(backend.bw_graphs)) == (2, 2)


def test_a_custom_pass_replaces_a_pattern_at_any_size():
    patterns = pattern_matcher.PatternMatcherPass()
    pattern_matcher.register_replacement(
        lambda x, y: (x.flatten() + 1) * y,
        lambda x, y: x.flatten() - y,
        [torch.ones(2, 2), torch.ones(1)],
        pattern_matcher.fwd_only,
        patterns,
    )
    with torch._inductor.config.patch(post_grad_custom_post_pass=patterns.apply):
        compiled = torch.compile(lambda x, y: ((x.flatten() + 1) * y, (x.flatten() + 2) * y))
        replaced, kept = compiled(torch.ones(3, 5), torch.full((15,), 4.0))
    assert (replaced.unique().item(), kept.unique().item()) == (-3, 12)
