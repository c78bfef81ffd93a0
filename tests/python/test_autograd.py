"""The engine and the grad modes, from Python. The derivative of each op is checked in tests/c/test_gradients.c."""

import gc
import threading
import weakref

import pytest

import rushlight as torch
from rushlight.ao import ops
from rushlight.autograd import grad


def leaf():
    return torch.tensor([1.0, 2.0, 3.0], requires_grad=True)


def test_numbers_are_saved_for_backward():
    x = leaf()
    (x * 0.5 / 4).clamp(max=0.3).sum().backward()
    assert x.grad.tolist() == [0.125, 0.125, 0]


def test_options():
    x, idle = leaf(), leaf()
    middle = x * 2
    middle.retain_grad()
    loss = (middle * middle).sum()
    loss.backward(inputs=[middle], retain_graph=True)
    assert (middle.grad.tolist(), x.grad) == ([4, 8, 12], None)
    assert grad(loss, [x, idle], allow_unused=True, retain_graph=True)[1] is None
    assert [g.tolist() for g in grad(loss, [x, idle], materialize_grads=True)] == [[8, 16, 24], [0, 0, 0]]
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_a_gradient_has_its_leaf_s_layout_and_its_own_memory():
    a, b, cotangent = torch.ones(3, 2).t().requires_grad_(), torch.ones(2, 3, requires_grad=True), torch.ones(2, 3)
    for _ in range(2):
        (a + b).backward(cotangent)
    assert (a.grad.stride(), b.grad.stride()) == ((1, 2), (3, 1))
    assert [t.sum().item() for t in (a.grad, b.grad, cotangent)] == [12, 12, 6]


def test_a_write_to_a_view_reaches_its_base_and_siblings():
    x, board = leaf(), torch.zeros(2, 3)
    column = board[:, 1]
    board[1] = x * x
    board[1, :2].mul_(10)
    assert grad(column.sum(), x, retain_graph=True)[0].tolist() == [0, 40, 0]
    assert grad(board.sum(), x)[0].tolist() == [20, 40, 6]


def test_a_view_that_is_a_leaf_keeps_its_gradient_after_an_update():
    x = torch.ones(2, 3).t().requires_grad_()
    row = x[0]
    with torch.no_grad():
        x.mul_(2)
    (row * row).sum().backward()
    assert x.grad.tolist() == [[4, 4], [0, 0], [0, 0]]


def test_overwriting_with_random_numbers_leaves_a_zero_gradient():
    x = leaf()
    (x * 2).normal_().sum().backward()
    assert x.grad.tolist() == [0, 0, 0]


def test_a_position_filled_twice_counts_once():
    value = torch.tensor(2.0, requires_grad=True)
    assert grad(torch.ones(3).index_fill(0, torch.tensor([1, 1]), value).sum(), value)[0].item() == 1


def test_the_graph_can_be_walked():
    x = leaf()
    y = x.exp() + 1
    (inner, _), (constant, _) = y.grad_fn.next_functions
    assert (type(y.grad_fn).__name__, inner.name(), constant) == ("AddBackward0", "ExpBackward0", None)
    assert inner.next_functions[0][0].variable is x and y.grad_fn is y.grad_fn


def test_an_object_lasts_as_long_as_its_tensor_and_no_longer():
    x = leaf()
    x.grad = torch.zeros(3)
    x.grad.owner = x
    gc.collect()
    assert x.grad.owner is x
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None


def test_long_chains_are_freed_without_recursion():
    x = y = leaf()
    head = tail = torch.ones(1)
    for _ in range(100_000):
        y = y + x
        tail.grad = torch.ones(1)
        tail = tail.grad
    y.sum().backward()
    del y, head
    assert x.grad.tolist() == [100_001] * 3


def test_a_node_keeps_its_own_copy_of_a_text_argument():
    x, weight = torch.ones(4, requires_grad=True), ops.quantize_weight(torch.eye(4), "grouped8")
    y = ops.quantized_linear(x, weight, None, "".join(["grouped", "8"]), 4, 4)
    _in_its_memory = ["".join(["nothing", "8"]) for _ in range(100)]
    assert grad(y.sum(), x)[0].tolist() == [1] * 4


def test_threads_accumulate_into_one_leaf():
    w = torch.ones(300, 300, requires_grad=True)
    threads = [threading.Thread(target=lambda: [(w @ w).sum().backward() for _ in range(10)]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert w.grad.eq(30 * 600).all()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.set_grad_enabled(False)])
def test_a_mode_holds_only_inside_its_block_or_generator(mode):
    @mode()
    def flags():
        while True:
            yield (leaf() * 2).requires_grad

    inside = flags()
    assert (next(inside), torch.is_grad_enabled(), next(inside)) == (False, True, False)
    with pytest.raises(KeyError), mode():
        raise KeyError
    assert torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
