"""What libraries build on: pytrees, custom operators, flex_attention and low-level tensor methods."""

import dataclasses
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn.attention import SDPBackend, flex_attention as flex, sdpa_kernel
from rushlight.testing import assert_close
from rushlight.utils import _pytree as pytree


@dataclasses.dataclass
class Pair:
    left: object
    right: object


pytree.register_dataclass(Pair)


def test_pytrees():
    tree = {"a": [1, Pair(2, None), None], "b": namedtuple("Point", "x")(3)}
    leaves, spec = pytree.tree_flatten(tree)
    assert leaves == [1, 2, None, 3] and pytree.tree_unflatten(leaves, spec) == tree and spec.context == ["a", "b"]
    paths = [pytree.keystr(path) for path, _ in pytree.tree_flatten_with_path(tree)[0]]
    assert paths == ["['a'][0]", "['a'][1].left", "['a'][2]", "['b'].x"]
    assert pytree.tree_map_only(int, str, tree)["a"] == ["1", Pair("2", None), None]
    assert pytree.tree_map(max, {"x": 1, "y": [5]}, {"y": [2], "x": 3}) == {"x": 3, "y": [5]}
    with pytest.raises(ValueError, match="differ"):
        pytree.tree_map(max, [1, 2], [1])


def test_a_tree_spec_as_text():
    spec = pytree.tree_structure({"a": [1, (2, None)], 3: OrderedDict(b=Pair(4, None))})
    assert pytree.treespec_loads(pytree.treespec_dumps(spec)) == spec
    with pytest.raises(ValueError, match="no registered class"):
        pytree.treespec_loads('[1, ["elsewhere.Box", null, []]]')


def test_transforms_see_into_a_registered_class():
    pair = Pair(torch.tensor([2.0, 3.0]), torch.tensor(5.0))
    grads = torch.func.grad(lambda p: (p.left * p.right).sum())(pair)
    mapped = torch.vmap(lambda p: Pair(p.left * p.right, p.left), in_dims=(Pair(0, 0),))(
        Pair(pair.left, pair.right.expand(2))
    )
    assert (grads.left.tolist(), grads.right.item(), mapped.left.tolist()) == ([5, 5], 5, [10, 15])


def test_a_custom_operator():
    @torch.library.custom_op("tests::weighted", mutates_args=())
    def weighted(parts: list[torch.Tensor], weights: list[float], *, shift: float = 0.0) -> torch.Tensor:
        return torch.as_tensor(sum(part.numpy() * w for part, w in zip(parts, weights, strict=True)) + shift)

    x, y = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="register_autograd"):
        weighted([x], [1.0]).sum().backward()
    torch.library.register_autograd(
        "tests::weighted",
        lambda ctx, grad: ([grad * w for w in ctx.weights], None),
        setup_context=lambda ctx, inputs, keyword_only_inputs, output: setattr(ctx, "weights", inputs[1]),
    )
    torch.library.register_fake("tests::weighted")(lambda parts, weights, shift: torch.empty_like(parts[0]))
    result = torch.ops.tests.weighted([x, y], [2.0, 3.0], shift=1.0)
    result.sum().backward()
    assert (result.tolist(), x.grad.tolist(), y.grad.tolist()) == ([6, 6], [2, 2], [3, 3])
    assert weighted([x.to("meta")], [1.0]).is_meta and not hasattr(torch.ops.tests, "absent")
    assert torch.vmap(lambda row: weighted([row], [2.0]))(torch.eye(2)).tolist() == [[2, 0], [0, 2]]

    library = torch.library.Library("tests", "FRAGMENT")
    library.define("twice(Tensor x) -> Tensor")
    library.impl("twice", lambda x: 2 * x, "CompositeImplicitAutograd")
    assert torch.ops.tests.twice.default(x).grad_fn.name() == "MulBackward0"


def test_flex_attention_is_attention():
    q, (k, v) = torch.randn(2, 4, 5, 8, requires_grad=True), torch.randn(2, 2, 2, 5, 8)
    slopes, distance = torch.rand(4), torch.arange(5) - torch.arange(5)[:, None]
    mask = flex.create_block_mask(flex.and_masks(lambda b, h, i, j: j < i), None, None, 5, 5)
    found = flex.flex_attention(q, k, v, lambda s, b, h, i, j: s + slopes[h] * (j - i), mask, enable_gqa=True)
    bias = (slopes[:, None, None] * distance).masked_fill(distance >= 0, -torch.inf)
    with sdpa_kernel(SDPBackend.MATH):
        expected = nn.functional.scaled_dot_product_attention(q, k, v, bias, enable_gqa=True)
    assert_close(*((t, torch.autograd.grad(t.square().sum(), q)) for t in (found, expected)))


def test_asarray_shares_unless_it_must_copy():
    array, data = np.ones(2, np.float32), bytearray(8)
    (
        torch.asarray(array).zero_(),
        torch.asarray(data, dtype=torch.uint8).fill_(1),
        torch.asarray(array, copy=True).add_(1),
    )
    assert (array.tolist(), data[0], torch.asarray([1, 2], dtype=torch.int8).itemsize) == ([0, 0], 1, 1)
    askew = torch.UntypedStorage([9, 1, 0, 0, 0])[1:]
    assert torch.asarray(askew, dtype=torch.uint8).view(torch.int32).item() == 1
    assert torch.asarray(np.float32(1), requires_grad=True).requires_grad
    for source in [1.0], array:
        with pytest.raises(ValueError, match="copy"):
            torch.asarray(source, dtype=torch.float64, copy=False)
    with pytest.raises(TypeError, match="Rushlight has no tensors of torch.qint8"):
        torch.ones(1).to(torch.qint8)
    assert (torch.finfo(torch.float8_e4m3fn).max, torch.finfo(torch.float8_e5m2).max) == (448, 57344)


def test_set_and_resize():
    t, other = torch.arange(6.0), torch.empty(0)
    assert other.set_(t.untyped_storage(), 1, (2, 2)).tolist() == [[1, 2], [3, 4]] and other.set_(t).is_set_to(t)
    assert t.resize_(2, 2).tolist() == [[0, 1], [2, 3]] and t.resize_(8)[:6].tolist() == list(range(6))
    assert other.resize_as_(torch.ones(2)).apply_(lambda value: value + 0.5).tolist() == [0.5, 1.5]
    assert other.set_(t.untyped_storage(), 0, (3, 3)).data_ptr() == t.data_ptr() and t.untyped_storage().nbytes() == 36


def test_dirac_and_sparse_initialisers():
    x = torch.randn(1, 4, 5)
    assert_close(nn.functional.conv1d(x, nn.init.dirac_(torch.empty(4, 2, 3), groups=2), padding=1, groups=2), x)
    assert (nn.init.sparse_(torch.empty(10, 3), 0.25) == 0).sum(0).tolist() == [3, 3, 3]


def test_a_hook_on_several_gradients():
    a, b, seen, first = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True), [], []
    c, d = a * 2, a * b
    register = torch.autograd.graph.register_multi_grad_hook
    with register([a, b, c, d], lambda grads: seen.append([g if g is None else g.item() for g in grads])):
        handle = register([a, c], first.append, mode="any")
        c.backward(retain_graph=True)
        torch.autograd.grad(c + d, b, retain_graph=True)
        (c + d).backward(retain_graph=True)
    handle.remove()
    c.backward()
    assert seen == [[2, None, 1, None], [None, 1, None, 1], [3, 1, 1, 1]] and first == [1, 1]
    assert torch.autograd.gradcheck(torch.sin, a.double(), check_grad_dtypes=True)


def test_weights_are_downloaded_once_and_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    torch.save(torch.ones(1), tmp_path / "net-0000.pt")
    url = (tmp_path / "net-0000.pt").as_uri()
    with pytest.raises(RuntimeError, match="invalid hash"):
        torch.hub.load_state_dict_from_url(url, progress=False, check_hash=True)
    assert not list((tmp_path / "home/hub/checkpoints").iterdir())
    assert torch.utils.model_zoo.load_url(url, progress=False) == 1
    (tmp_path / "net-0000.pt").unlink()
    assert torch.hub.load_state_dict_from_url(url) == 1


def test_checks_and_markers():
    torch._check(True), torch._assert(True, ""), torch.get_device_module().synchronize()
    with pytest.raises(ValueError, match="why"):
        torch._check_tensor_all_with(ValueError, torch.tensor([True, False]), lambda: "why")
    assert torch.ao.quantization.QuantStub()(torch.ones(1)) == 1


def test_sync_batch_norm_in_one_process():
    model, x = nn.Sequential(nn.BatchNorm1d(2, eps=0.5)), torch.randn(4, 2)
    expected = model(x)
    assert_close(nn.SyncBatchNorm.convert_sync_batchnorm(model)(x), expected)
    assert type(model[0]) is nn.SyncBatchNorm and model[0].num_batches_tracked == 2
    assert isinstance(torch.compile(model), torch._dynamo.eval_frame.OptimizedModule)


def test_pytrees_that_never_end_or_misbehave():
    endless = []
    endless.append({"again": endless})
    with pytest.raises(RecursionError):
        pytree.tree_flatten(endless)

    class Odd:
        pass

    pytree.register_pytree_node(Odd, lambda odd: ([1],), lambda children, context: Odd())
    with pytest.raises(TypeError, match="children and a context"):
        pytree.tree_flatten([Odd()])

    shrinking = [[1], 2, 3]
    assert pytree.tree_leaves(shrinking, is_leaf=lambda x: x == [1] and shrinking.clear()) == [1, 2, 3]
