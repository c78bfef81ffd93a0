"""Hooks, custom functions, checkpoints, and the tools for finding faults."""

import contextlib
import gc
import weakref

import pytest

import rushlight as torch
from rushlight import func
from rushlight.autograd import Function, function, grad, gradcheck, gradgradcheck, graph
from rushlight.utils.checkpoint import checkpoint


def leaf():
    return torch.tensor([1.0, 2.0, 3.0], dtype=torch.float64, requires_grad=True)


class Power(Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x, scale, n=3):
        return scale * x**n, "note"

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.n = inputs[2]
        ctx.save_for_backward(*inputs[:2], output[0])
        ctx.save_for_forward(*inputs[:2], output[0])

    @staticmethod
    def backward(ctx, g, _):
        x, scale, y = ctx.saved_tensors
        return g * ctx.n * y / x, g * y / scale, None

    @staticmethod
    def jvp(ctx, dx, dscale, _):
        x, scale, y = ctx.saved_tensors
        return y * (ctx.n * dx / x + dscale / scale), None


def test_a_function_passes_the_checks_and_a_wrong_one_fails():
    class Wrong(Power):
        backward = staticmethod(lambda ctx, g, _: (g, g, None))

    inputs = leaf(), leaf()
    assert gradcheck(Power.apply, inputs, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(Power.apply, inputs, check_fwd_over_rev=True)
    with pytest.raises(RuntimeError, match="Jacobian mismatch"):
        gradcheck(Wrong.apply, inputs)


@pytest.mark.parametrize(
    "transform",
    [
        func.hessian,
        lambda f: func.vmap(func.grad(f), (0, None)),
        lambda f: func.jacrev(func.vmap(f, (0, None)), 1),
        lambda f: func.jacfwd(func.vmap(f)),
    ],
)
def test_a_function_under_transforms(transform):
    found = transform(lambda x, scale: Power.apply(x, scale)[0].sum())(leaf(), leaf())
    assert torch.allclose(found, transform(lambda x, scale: (scale * x**3).sum())(leaf(), leaf()))


def test_a_dirty_view_and_once_differentiable():
    class Double(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        backward = staticmethod(function.once_differentiable(lambda ctx, g: g * 2))

    x = leaf()
    base = x.clone()
    Double.apply(base[1:])
    (slope,) = grad(base.square().sum(), x, create_graph=True)
    assert slope.tolist() == [2, 16, 24]
    with pytest.raises(RuntimeError, match="once_differentiable"):
        grad(slope.sum(), x)


def test_a_hook_may_remove_itself_and_run_backward():
    x, other = leaf(), leaf()
    loss, total = x.sum(), other.sum()
    handle = x.register_hook(lambda g: (handle.remove(), total.backward(), g * 2)[2])
    for _ in range(2):
        loss.backward()
    assert (x.grad.tolist(), other.grad.tolist()) == ([3] * 3, [1] * 3)


def test_a_hook_must_keep_the_shape():
    x = leaf()
    x.register_hook(lambda g: g[:1])
    with pytest.raises(RuntimeError, match="changed a gradient's size"):
        x.sum().backward()


def test_module_hooks():
    layer, seen, x = torch.nn.Tanh(), [], leaf()
    layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 2,))
    layer.register_full_backward_hook(
        lambda module, inputs, outputs: seen.append(outputs[0].tolist()) or (inputs[0] * 5,)
    )
    layer(x * 0 + x - x.detach()).sum().backward()
    assert (seen, x.grad.tolist()) == ([[2] * 3], [10] * 3)


def test_cycles_through_hooks_and_ctx_are_collected():
    class Keeps(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.result = x * 2
            return ctx.result

    def make():
        x = leaf()
        middle = x * 2
        loss = (middle * middle).sum()
        middle.register_hook(lambda g: loss)
        x.register_hook(lambda g: x)
        return [weakref.ref(t) for t in (x, loss, Keeps.apply(leaf()))]

    alive = make()
    gc.collect(), gc.collect()
    assert [ref() for ref in alive] == [None] * 3


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_gives_the_same_gradient_and_random_stream(use_reentrant):
    def results(run):
        torch.manual_seed(1)
        x = leaf()
        run(lambda t: (t * torch.rand_like(t)).sin(), x).sum().backward()
        return x.grad.tolist(), torch.rand(1).item()

    assert results(lambda f, x: checkpoint(f, x, use_reentrant=use_reentrant)) == results(lambda f, x: f(x))


def test_second_derivatives_pass_through_packed_tensors():
    with graph.saved_tensors_hooks(torch.Tensor.tolist, torch.tensor):
        x = leaf()
        (slope,) = grad((x**3).sum(), x, create_graph=True)
    assert grad(slope.sum(), x)[0].tolist() == [6, 12, 18]


def test_an_unpack_hook_must_keep_the_shape():
    with graph.saved_tensors_hooks(lambda t: t, lambda t: t[:1]):
        loss = leaf().softmax(0)[0]
    with pytest.raises(RuntimeError, match="saved shape"):
        loss.backward()


def test_anomaly_mode_names_the_forward_line():
    def forward(x):
        return (x - 1).sqrt()

    with pytest.raises(
        RuntimeError, match=f"SqrtBackward0.*test_hooks.py.*line {forward.__code__.co_firstlineno + 1}$"
    ):
        with torch.autograd.detect_anomaly():
            (forward(leaf()) * 0).sum().backward()


def test_the_graph_as_graphviz_text():
    text = graph.to_dot(leaf().exp().sum())
    assert text.startswith("digraph") and 'label="ExpBackward0\\nsaves 24 bytes"' in text and "float64 [3]" in text


def test_a_checkpoint_enters_one_context_for_each_run():
    entered = []

    @contextlib.contextmanager
    def noting(name):
        entered.append(name)
        yield

    y = checkpoint(torch.sin, leaf(), context_fn=lambda: (noting("first"), noting("again")))
    assert entered == ["first"]
    y.sum().backward()
    assert entered == ["first", "again"]


def test_gradcheck_notices_a_backward_that_varies_or_invents_a_gradient():
    def doubling(error):
        class Double(Function):
            forward = staticmethod(lambda ctx, x: 2 * x)
            backward = staticmethod(lambda ctx, grad: 2 * grad + error(grad))

        return Double.apply

    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    noisy, biased = doubling(lambda grad: 1e-8 * grad * torch.rand_like(grad)), doubling(lambda grad: 1e-8)
    with pytest.raises(RuntimeError, match="not reentrant"):
        gradcheck(noisy, x)
    with pytest.raises(RuntimeError, match="undefined"):
        gradcheck(biased, x)
    assert gradcheck(noisy, x, nondet_tol=1e-7) and gradcheck(biased, x, check_undefined_grad=False)
    assert gradcheck(lambda x: (x.sin(), x.prod()), x, check_forward_ad=True, check_batched_forward_grad=True)


def test_a_checkpointed_function_may_take_derivatives_itself():
    x = leaf()
    checkpoint(lambda x: grad(x.sin().sum(), x, create_graph=True)[0] * x, x).sum().backward()
    assert x.grad.tolist() == pytest.approx((x.cos() - x * x.sin()).tolist())
