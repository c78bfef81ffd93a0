"""make_fx and functionalize. test_dispatch_routes.py runs the ops themselves through both."""

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.func import functionalize
from rushlight.fx.experimental.proxy_tensor import make_fx
from rushlight.testing import assert_close

aten = torch.ops.aten


def calls(module):
    return [node.target.__name__.removesuffix(".default") for node in module.graph.nodes if node.op == "call_function"]


def test_containers_go_in_and_out_and_parameters_stay_live():
    layer = nn.Linear(2, 2)

    def function(batch, scale):
        return {"y": layer(batch["x"]) * scale, "n": 3}

    traced = make_fx(function)({"x": torch.ones(1, 2)}, torch.ones(()))
    nn.init.eye_(layer.weight)
    arguments = {"x": torch.randn(1, 2)}, torch.tensor(2.0)
    assert_close(traced(*arguments), function(*arguments))
    assert len(list(traced.parameters())) == 2


def test_a_detached_alias_and_a_repeated_example_are_told_apart():
    x = torch.ones(2)
    traced = make_fx(lambda a, b: a.detach() * a + b)(x, x)
    a = torch.tensor([2.0, 3.0], requires_grad=True)
    y = traced(a, x)
    assert (y.tolist(), torch.autograd.grad(y.sum(), a)[0].tolist()) == ([5, 10], [2, 3])


def test_a_constant_that_is_written_is_new_in_each_run():
    traced = make_fx(lambda x: torch.tensor([1.0]).add_(x) * torch.tensor(2).item())(torch.ones(1))
    assert [traced(torch.ones(1)).item() for _ in range(2)] == [4, 4]


@pytest.mark.parametrize("mode", ["real", "fake"])
@pytest.mark.parametrize(
    "read", [lambda x: x.sum().item(), lambda x: x[x.argmax()], lambda x: torch.tensor(0.0).add_(x[0]).item()]
)
def test_reading_a_traced_value_is_refused(mode, read):
    with pytest.raises(RuntimeError, match="value"):
        make_fx(read, tracing_mode=mode)(torch.ones(2))


def test_a_sparse_product_is_refused():
    matrix = torch.eye(2).to_sparse()
    with pytest.raises(NotImplementedError, match="sparse"):
        make_fx(lambda x: matrix @ x)(torch.ones(2, 1))


def test_a_decomposition_replaces_its_overload():
    table = {aten.silu.default: lambda x: x * x.sigmoid(), aten.sigmoid.default: lambda x: NotImplemented}
    assert calls(make_fx(nn.functional.silu, table)(torch.ones(2))) == ["sigmoid", "mul.Tensor"]


def test_a_traced_batch_norm_is_differentiated_through_its_statistics():
    def function(x):
        return nn.functional.batch_norm(x, None, None, training=True).sin().sum()

    traced, x = make_fx(function)(torch.randn(4, 2, requires_grad=True)), torch.randn(4, 2)
    assert_close(torch.func.grad(traced)(x), torch.func.grad(function)(x))


@pytest.mark.parametrize("mode", ["real", "fake"])
def test_a_checkpoint_draws_its_dropout_once(mode):
    def function(x):
        dropout = nn.functional.dropout
        y = torch.utils.checkpoint.checkpoint(lambda t: dropout(dropout(t).exp()), x, use_reentrant=False)
        return y, torch.autograd.grad(y.sum(), x)

    x = torch.randn(20, requires_grad=True)
    results = []
    for run in make_fx(function, tracing_mode=mode)(x), function:
        torch.manual_seed(0)
        results.append(run(x))
    assert_close(*results)


def test_a_written_input_gets_one_copy_at_the_end():
    def function(x):
        x[0].add_(1)
        return x.mul_(2)[1]

    traced, x = make_fx(functionalize(function))(torch.zeros(2, 1)), torch.ones(2, 1)
    assert [name for name in calls(traced) if name.partition(".")[0].endswith("_")] == ["copy_"]
    traced(x).neg_()
    assert x.tolist() == [[4], [-2]]


def test_inputs_that_overlap_see_each_others_writes():
    def function(a, b):
        a.add_(1)
        b.mul_(2)
        return a + 0

    x, y = torch.zeros(3), torch.arange(3.0)
    assert make_fx(functionalize(function))(x[:2], x[1:])(y[:2], y[1:]).tolist() == [1, 4]


def test_a_backward_pass_outside_functionalize_uses_the_new_values():
    slope, x = torch.func.grad(functionalize(lambda t: (t * 2).sin_().exp_().sum())), torch.randn(3)
    traced = make_fx(slope)(torch.zeros(3))
    assert_close(traced(x), slope(x))
    assert not any(name.endswith("_") for name in calls(traced))


def test_views_can_be_removed_too():
    traced = make_fx(functionalize(lambda x: x.t()[0] * 2, remove="mutations_and_views"))(torch.ones(2, 2))
    assert calls(traced) == ["t_copy", "select_copy.int", "mul.Tensor"]
    with pytest.raises(RuntimeError, match="remove"):
        functionalize(abs, remove="views")


# ---- Free sizes


def test_a_symbolic_graph_follows_sizes_through_python():
    def function(x, pair):
        rows = (x.shape[0] + 1) // 2
        return {"y": nn.functional.linear(x[:rows], pair[0]).view(-1) / x.shape[1] + pair[1], "rows": rows}

    traced = make_fx(function, tracing_mode="symbolic")(torch.ones(4, 3), (torch.ones(2, 3), 1))
    assert "sym_size.int" in calls(traced) and "linear" not in calls(traced)
    arguments = torch.randn(7, 5), (torch.randn(3, 5), 1)
    assert_close(traced(*arguments), function(*arguments))


@pytest.mark.parametrize(
    "function",
    [
        torch.func.grad(lambda x, w: (x[1:] @ w).sin().mean()),
        torch.func.grad(lambda x, w: nn.functional.avg_pool1d(x, 2).var() * w.sum() + x[:, 0].sum()),
        torch.vmap(lambda row, column: row.flip(0).outer(column).flatten().cos(), (1, 0)),
        lambda x, w: torch.autograd.grad(torch.cat([x.requires_grad_(), x]).exp().mean(0).sum(), x)[0],
    ],
)
def test_a_symbolic_graph_holds_what_transforms_do_for_any_sizes(function):
    traced = make_fx(function, tracing_mode="symbolic")(torch.ones(4, 6), torch.ones(6, 3))
    assert all(node.target.namespace == "aten" for node in traced.graph.nodes if hasattr(node.target, "namespace"))
    for n, k, m in (5, 9, 2), (8, 4, 7):
        x, w = torch.randn(n, k), torch.randn(k, m)
        assert_close(traced(x.clone(), w), function(x, w))


def test_a_size_that_could_not_be_freed_is_checked():
    weight = torch.ones(3)
    traced = make_fx(torch.func.grad(lambda x: (x * weight).mean()), tracing_mode="symbolic")(torch.ones(2, 3))
    assert_close(traced(torch.ones(5, 3)), torch.full((5, 3), 1 / 15))
    with pytest.raises(RuntimeError, match="size 1 of .* must be 3"):
        traced(torch.ones(2, 1))
    with pytest.raises(RuntimeError, match="is 2"):
        make_fx(lambda x: sum(x[i] for i in range(len(x))), tracing_mode="symbolic")(torch.ones(2))(torch.ones(3))
