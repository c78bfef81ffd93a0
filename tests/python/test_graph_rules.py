"""What the graph must notice: writes, views, hooks and saved tensors. A miss here is a wrong gradient."""

import contextlib
import gc
import weakref

import pytest

import rushlight as torch
from rushlight.autograd import Function, graph
from rushlight.utils.checkpoint import checkpoint


def leaf(*values):
    return torch.tensor(values or (1.0, 2.0, 3.0), requires_grad=True)


class Triple(Function):
    """Its backward is deliberately not its derivative, so that a gradient shows whether it ran."""

    @staticmethod
    def forward(ctx, t):
        ctx.mark_dirty(t)
        return t.mul_(3)

    @staticmethod
    def backward(ctx, grad):
        return grad * 7


class Same(Function):
    forward = staticmethod(lambda ctx, t: t)
    backward = staticmethod(lambda ctx, grad: grad * 7)


@pytest.mark.parametrize("uses, expected", [("base", [1, 7, 7]), ("view", [0, 7, 7]), ("sibling", [1, 7, 0])])
def test_an_in_place_function_on_a_view_is_in_every_alias_history(uses, expected):
    base = (x := leaf()).clone()
    aliases = {"base": base, "sibling": base[:2], "view": Triple.apply(base[1:])}
    aliases[uses].sum().backward()
    assert x.grad.tolist() == expected


def test_what_a_function_hands_back_can_not_be_written_past_its_backward():
    with pytest.raises(RuntimeError, match="custom Function"):
        Same.apply(leaf().clone()).mul_(2)


def test_a_pack_hook_gets_the_tensor_itself():
    layer, seen = torch.nn.Linear(3, 3), []
    with graph.saved_tensors_hooks(lambda t: seen.append(t) or t, lambda t: t):
        (layer.bias * (activation := leaf().exp())).sum().backward()
    assert [t is layer.bias for t in seen if t is not activation] == [True]
    assert torch.equal(layer.bias.grad, activation)


def test_a_pack_hook_may_not_write():
    with graph.saved_tensors_hooks(lambda t: t.zero_(), lambda t: t), pytest.raises(RuntimeError, match="pack hook"):
        leaf().clone().sin()


def test_a_saved_tensor_that_is_detached_in_place_is_refused():
    middle = leaf().clone()
    result = middle.sin()
    middle.detach_()
    with pytest.raises(RuntimeError, match="detached in place"):
        result.sum().backward()


@pytest.mark.parametrize("op", [torch.unique, torch.unique_consecutive, lambda t: torch.histogram(t, 2).hist])
def test_an_op_without_a_derivative_does_not_leave_the_graph_silently(op):
    x = leaf()
    with pytest.raises(RuntimeError, match="unique|histogram"):
        (op(x).sum() + x.sum()).backward()


def test_a_prehook_runs_for_a_node_whose_result_is_an_input_of_backward():
    middle, calls = leaf() * 2, []
    middle.grad_fn.register_prehook(calls.append)
    middle.sum().backward(inputs=[middle])
    assert len(calls) == 1 and middle.grad.tolist() == [1, 1, 1]


def test_a_hook_sees_the_tensor_first_in_a_product_with_a_number():
    (result := 2 * (x := leaf())).grad_fn.register_hook(lambda grads, _: (grads[0] * 5, None))
    result.sum().backward()
    assert result.grad_fn.next_functions[0][0].variable is x and x.grad.tolist() == [10, 10, 10]


def test_a_hook_that_holds_its_node_is_collected():
    def hook(*grads):
        pass

    hook.node = (leaf() * 2).grad_fn
    hook.node.register_hook(hook)
    alive = weakref.ref(hook)
    del hook
    gc.collect()
    assert alive() is None


def test_a_checkpoints_inputs_go_through_the_callers_hooks():
    x, packed = leaf(), []
    with graph.saved_tensors_hooks(lambda t: packed.append(t) or t.detach().clone(), lambda t: t):
        result = checkpoint(torch.sin, x, use_reentrant=False)
    result.sum().backward()
    assert any(t is x for t in packed) and torch.equal(x.grad, x.cos())


@pytest.mark.parametrize("early_stop, endings", [(True, 1), (False, 2)])
def test_a_checkpoint_stops_once_it_has_its_tensors(early_stop, endings):
    ended = []
    checkpoint(
        lambda t: (t.sin(), ended.append(1))[0], leaf(), use_reentrant=False, early_stop=early_stop
    ).sum().backward()
    assert len(ended) == endings


def test_a_checkpoint_notices_a_write_to_what_it_saved():
    with pytest.raises(RuntimeError, match="inplace"):
        checkpoint(lambda t: t.exp().mul_(2).sin(), leaf(), use_reentrant=False).sum().backward()


def test_a_reentrant_checkpoint_does_not_fill_other_leaves_under_grad():
    x, weight = leaf(), leaf()
    with pytest.raises(RuntimeError, match="use_reentrant"):
        torch.autograd.grad(checkpoint(lambda t: t * weight, x, use_reentrant=True).sum(), x)
    assert weight.grad is None


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad, contextlib.nullcontext])
def test_transforms_differentiate_in_any_mode(mode):
    with mode():
        x = torch.tensor([1.0, 2.0])
        assert torch.func.grad(lambda t: (t**3).sum())(x).tolist() == [3, 12]
        assert torch.func.jacrev(lambda t: t * t)(x).diagonal().tolist() == [2, 4]


def test_a_vmap_rule_is_told_of_tensors_in_a_list():
    class Total(Function):
        forward = staticmethod(lambda items: items[0] + items[1])
        setup_context = staticmethod(lambda ctx, inputs, output: None)

        @staticmethod
        def vmap(info, in_dims, items):
            assert in_dims == ([0, None],)
            return items[0] + items[1], 0

    assert torch.vmap(lambda t: Total.apply([t, torch.tensor(1.0)]))(torch.arange(2.0)).tolist() == [1, 2]


@pytest.mark.parametrize("how", ["custom op", "increment_version"])
def test_a_write_from_outside_counts(how):
    @torch.library.custom_op("graph_rules::clear", mutates_args=["t"])
    def clear(t: torch.Tensor) -> None:
        t.numpy()[:] = 0

    result = leaf() * (factor := torch.ones(3))
    clear(factor) if how == "custom op" else graph.increment_version(factor)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        result.sum().backward()
