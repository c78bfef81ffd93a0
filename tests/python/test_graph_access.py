"""Gradient edges, what nodes show of their saved values, and autograd.grad inside vmap."""

import gc
import weakref
from collections import OrderedDict

import pytest

import rushlight as torch
import rushlight.nn.functional as F
from rushlight.autograd import grad
from rushlight.autograd.graph import GradientEdge, allow_mutation_on_saved_tensors, get_gradient_edge
from rushlight.func import vmap
from rushlight.testing import assert_close


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


# ---- Edges


def test_an_edge_names_the_value_before_a_write():
    x = leaf(3)
    h = x * 2
    before = get_gradient_edge(h)
    assert before.node is h.grad_fn
    found = grad(h.mul_(5).sum(), [h, before, get_gradient_edge(x)])
    assert [g.tolist() for g in found] == [[1] * 3, [5] * 3, [10] * 3]


def test_backward_in_two_halves_through_an_edge_that_holds_no_values():
    x = leaf(2, 3)
    h = (x * 3).unbind()[1]
    loss, edge, gone = (h * 2).sum(), get_gradient_edge(h), weakref.ref(h)
    del h
    assert gone() is None
    torch.autograd.backward(edge, grad(get_gradient_edge(loss), edge), inputs=get_gradient_edge(x))
    assert x.grad.tolist() == [[0] * 3, [6] * 3]


def test_an_edge_from_next_functions_knows_its_shape():
    x = leaf(2, 3)
    edge = GradientEdge(*x.sin().sum().grad_fn.next_functions[0])
    with pytest.raises(RuntimeError, match=r"gradient 0 is \[3\], but its output is \[2, 3\]"):
        grad(edge, x, torch.ones(3))
    with pytest.raises(RuntimeError, match="scalar outputs"):
        grad(edge, x)
    assert_close(grad(x.sum(), edge, materialize_grads=True)[0], torch.zeros_like(x))
    assert_close(grad(edge, x, torch.ones(4, 2, 3), is_grads_batched=True)[0], x.cos().expand(4, 2, 3))


def test_edges_that_are_refused():
    x = leaf(2)
    node = x.unbind()[0].grad_fn
    with pytest.raises(RuntimeError, match="names output 2 of .*, which has 2"):
        grad(x.sum(), GradientEdge(node, 2))
    with pytest.raises(RuntimeError, match="shape of output 1 .* is not known"):
        grad(GradientEdge(node, 1), x)
    with pytest.raises(RuntimeError, match="does not require gradients"):
        get_gradient_edge(x.detach())


def test_an_edge_inside_func_grad():
    def f(x):
        h = x * 2
        edge = get_gradient_edge(h)
        return grad(h.pow(3).sum(), edge, create_graph=True)[0].sum()

    x = leaf(3)
    assert_close(torch.func.grad(f)(x), 24 * x)


def test_inputs_as_a_dict():
    a, b = leaf(), leaf()
    assert_close(grad(a * b, {"a": a, "b": b}), {"a": b, "b": a})
    assert type(grad(a * b, OrderedDict(a=a))) is OrderedDict
    (a * b).backward(inputs={"a": a})
    assert a.grad == b and b.grad is None


# ---- Saved values


def test_saved_values_by_name():
    a, b, m = leaf(3), leaf(3), leaf(3, 3)
    assert (a * b).grad_fn._saved_self is a and (a * b).grad_fn._saved_other is b
    assert (a**2).grad_fn._saved_self is a and (m.T @ m).grad_fn._saved_mat2 is m
    for scaled in (a * 2, 2 * a):
        assert scaled.grad_fn._saved_self is None and scaled.grad_fn._saved_other == 2
    y = a.exp()
    assert y.grad_fn._saved_result.equal(y) and y.grad_fn._saved_result.grad_fn is y.grad_fn
    total = m.sum(1, keepdim=True).grad_fn
    assert (total._saved_dim, total._saved_keepdim, total._saved_self_sym_sizes) == ((1,), True, (3, 3))
    norm = F.layer_norm(m, [3], a, b).grad_fn
    assert norm._saved_input is m and norm._saved_weight is a
    assert {"_saved_result", "_raw_saved_result"} <= set(dir(y.grad_fn)) and not hasattr(y.grad_fn, "_saved_self")


def test_every_listed_attribute_can_be_read():
    m = leaf(4, 4)
    results = [m.max(0)[0], F.conv1d(m[None], m[..., None]), m[[0]], torch.cat([m, m]), m.svd()[0], m[1:], m.relu()]
    nodes, seen = [t.grad_fn for t in results], 0
    while nodes:
        node = nodes.pop()
        seen += sum(getattr(node, name) is not None for name in dir(node) if "saved_" in name)
        nodes += [next_node for next_node, _ in node.next_functions if next_node]
    assert seen > 20


def test_a_saved_value_is_refused_once_freed_or_overwritten():
    h = leaf(3) * 1
    y = h.sin()
    y.sum().backward()
    with pytest.raises(RuntimeError, match="has freed the saved tensors of SinBackward0"):
        _ = y.grad_fn._saved_self
    y = h.cos()
    h.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        _ = y.grad_fn._saved_self


def test_hooks_on_one_saved_tensor():
    x = leaf(4)
    y = x.sin()
    saved = y.grad_fn._raw_saved_self
    with pytest.raises(ZeroDivisionError):
        saved.register_hooks(lambda t: 1 / 0, lambda t: t)
    saved.register_hooks(lambda t: t.round().tolist(), torch.tensor)
    with pytest.raises(RuntimeError, match="already been set"):
        saved.register_hooks(lambda t: t, lambda t: t)
    assert saved.unpack().equal(x.round())
    (slope,) = grad(y.sum(), x, create_graph=True)
    assert_close((slope, grad(slope.sum(), x)[0]), (x.round().cos(), -x.round().sin()))


def test_a_custom_function_shows_its_saved_tensors():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x, None)
            return x * x

        @staticmethod
        def backward(ctx, g):
            return 2 * g * ctx.saved_tensors[0]

    x = leaf(2)
    y = Square.apply(x)
    assert y.grad_fn.saved_tensors[0] is x and y.grad_fn.saved_tensors[1] is None
    y.grad_fn._raw_saved_tensors[0].register_hooks(lambda t: None, lambda _: torch.ones(2))
    assert grad(y.sum(), x)[0].tolist() == [2, 2]


def test_metadata_lasts_with_its_node_and_is_collected():
    y = leaf(2).sin()
    y.grad_fn.metadata["owner"] = y
    assert y.grad_fn.metadata["owner"] is y
    gone = weakref.ref(y)
    del y
    gc.collect()
    assert gone() is None


def test_saved_tensors_may_be_overwritten_when_allowed():
    x = leaf(3)
    with allow_mutation_on_saved_tensors():
        h = x * 1
        loss = h.sin().sum()
        h.zero_()
        assert_close(grad(loss, x)[0], x.cos())


# ---- autograd.grad inside vmap


def by_loop(f, *batches):
    samples = [f(*(row.clone() for row in rows)) for rows in zip(*batches, strict=True)]
    return tuple(torch.stack(parts) for parts in zip(*samples, strict=True))


W = torch.arange(9.0, dtype=torch.float64).view(3, 3).cos().requires_grad_()


def laplacian(x, y):
    (slope,) = grad((x @ W * y).tanh().sum(), x, create_graph=True)
    return (sum(grad(slope[i], x, create_graph=True)[0][i] for i in range(3)),)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: grad((x * y).sin().sum(), (x, y), create_graph=True),
        lambda x, y: grad((x @ W).sin(), x, y, create_graph=True),
        lambda x, y: grad((x @ W).sin(), x, W[0], create_graph=True),
        lambda x, y: grad([(x @ W).sin().sum(), W.exp().sum()], (W, x), create_graph=True),
        lambda x, y: grad((h := x.exp()).mul(y).sin().sum(), h, create_graph=True),
        lambda x, y: grad((x @ W * y).sin(), x, torch.eye(3), is_grads_batched=True, create_graph=True),
        laplacian,
    ],
    ids="own given shared_given shared_input inner batched laplacian".split(),
)
def test_grad_inside_vmap_is_that_of_each_sample(f):
    x, y = leaf(4, 3), leaf(4, 3)
    for batches in [(x, y), (x, x), (x, x * 2)]:
        results = [vmap(f)(*batches), vmap(f, chunk_size=3)(*batches), by_loop(f, *batches)]
        results.append([t.flatten(0, 1) for t in vmap(vmap(f))(*(t.view(2, 2, 3) for t in batches))])
        results.append(vmap(f, 1)(*(t.T for t in batches)))
        outer = [
            grad(sum(t.sin().sum() for t in r), (x, W), retain_graph=True, materialize_grads=True) for r in results
        ]
        for result, second in zip(results, outer, strict=True):
            assert_close((tuple(result), second), (results[2], outer[2]))


def test_grad_inside_vmap_does_not_count_the_batch_used_as_a_whole():
    x = leaf(4, 3)
    assert_close(vmap(lambda row: grad((row * x.sum()).sum(), row)[0])(x), x.sum().expand(4, 3))


def test_grad_inside_vmap_inside_other_things():
    slopes = vmap(lambda row: grad(row.sin().sum(), row, create_graph=True)[0])
    x = leaf(4, 3)
    assert_close(torch.func.grad(lambda x: slopes(x).sum())(x), -x.sin())
    assert_close(torch.compile(slopes)(x), x.cos())
    assert slopes(x[:0]).shape == (0, 3)
    assert vmap(lambda row: grad((row @ W).sum(), W)[0])(x[:0]).shape == (0, 3, 3)


def test_grad_inside_vmap_speaks_of_one_sample():
    x = leaf(4, 3)
    with pytest.raises(RuntimeError, match=r"output 0 has shape \[3\]"):
        vmap(lambda row: grad(row.sin(), row))(x)
    with pytest.raises(RuntimeError, match="not have been used"):
        vmap(lambda row: grad(W.sum(), row))(x)
    with pytest.raises(RuntimeError, match="does not require grad"):
        vmap(lambda row: grad(row.sum(), row))(x.detach())
