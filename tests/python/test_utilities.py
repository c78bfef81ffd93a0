"""Futures, timers, Sobol's sequence, pruning methods, and the inner names that libraries build on."""

import collections
import copy
import io
import threading
import types

import pytest

import rushlight as torch
from rushlight import _tensor_str, nn
from rushlight._functorch import vmap as vmap_steps
from rushlight.futures import Future, collect_all, wait_all
from rushlight.nn.utils import prune
from rushlight.quasirandom import SobolEngine
from rushlight.utils import _pytree as pytree, benchmark
from rushlight.utils._contextlib import _DecoratorContextManager
from rushlight.utils.weak import WeakIdKeyDictionary


def test_futures():
    first, second = Future(), Future()
    doubled, broken = first.then(lambda f: 2 * f.value()), first.then(lambda f: 1 / 0)
    both = collect_all([doubled, second])
    threading.Thread(target=first.set_result, args=(4,)).start()
    assert doubled.wait() == 8 and not both.done()
    second.set_exception(KeyError("lost"))
    for future, error in (both, KeyError), (broken, RuntimeError):
        with pytest.raises(error):
            future.wait()
    assert wait_all([first, doubled]) == [4, 8] and wait_all([]) == []
    with pytest.raises(RuntimeError, match="once"):
        first.set_result(5)


def test_timers():
    clock = [0.0]

    def timer(cost, **labels):
        return benchmark.Timer(f"clock[0] += {cost}", timer=lambda: clock[0], globals={"clock": clock}, **labels)

    threads = torch.get_num_threads()
    results = [timer(0.002, label="t", sub_label="row", description="a").timeit(5)]
    results.append(timer(0.003, label="t", sub_label="row", description="b").blocked_autorange(min_run_time=0.02))
    assert [result.median for result in results] == pytest.approx([0.002, 0.003]) and "2.00 ms" in repr(results[0])
    assert "row  |  2.0  |  3.0" in str(benchmark.Compare(results)) and torch.get_num_threads() == threads
    assert len(timer(0.1).adaptive_autorange().times) == 4


def test_sobol():
    assert SobolEngine(3).draw(5).mul(8).tolist() == [[0, 0, 0], [4, 4, 4], [6, 2, 2], [2, 6, 6], [3, 3, 5]]
    engine = SobolEngine(40, scramble=True, seed=1)
    points = engine.draw_base2(6, dtype=torch.float64)
    assert (points.mul(64).floor().sort(0).values == torch.arange(64)[:, None]).all()
    assert torch.equal(engine.reset().fast_forward(9).draw(3, dtype=torch.float64), points[9:12])
    with pytest.raises(ValueError, match="power of 2"):
        engine.draw_base2(1)


def test_a_pruning_method_sees_what_is_left():
    class EveryOther(prune.BasePruningMethod):
        PRUNING_TYPE = "unstructured"

        def compute_mask(self, t, default_mask):
            return default_mask * (torch.arange(t.numel()) % 2).view(t.shape)

    layer = nn.Linear(4, 2)
    EveryOther.apply(layer, "weight")
    assert len(EveryOther.apply(layer, "weight")) == 2 and layer.weight_mask.tolist() == [[0, 0, 0, 1]] * 2
    with pytest.raises(ValueError, match="count up to 2"):
        prune.l1_unstructured(layer, "bias", 3)
    assert isinstance(layer.bias, nn.Parameter)
    prune.global_unstructured([(layer, "weight"), (layer, "bias")], prune.L1Unstructured, amount=0.5)
    assert layer.weight_mask.sum() + layer.bias_mask.sum() == 2
    assert prune.LnStructured(1, 2, dim=0).prune(torch.tensor([[1.0, 1], [0, 2]])).tolist() == [[0, 0], [0, 2]]


def test_a_model_that_an_earlier_release_pruned_loads(root):
    layer = torch.load(root / "tests/python/data/pruned-v1.pt", weights_only=False)
    assert layer(torch.ones(2)) == 2 and prune.remove(layer, "weight").weight.tolist() == [[0, 2]]


def test_swap_tensors():
    a, b = nn.Parameter(torch.ones(2)), torch.zeros(3, dtype=torch.int64)
    a.note = "first"
    torch.utils.swap_tensors(a, b)
    assert (type(b), b.note, b.requires_grad, type(a), a.tolist()) == (
        nn.Parameter,
        "first",
        True,
        torch.Tensor,
        [0] * 3,
    )
    view = a[1:]
    with pytest.raises(RuntimeError, match="still refers"):
        torch.utils.swap_tensors(view._base, b)


def test_saving_without_data_and_with_a_location(monkeypatch):
    with torch.serialization.skip_data():
        torch.save(torch.ones(2), file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue())).tolist() == [0, 0]
    monkeypatch.setattr(torch.serialization._writing, "packages", [])
    seen = []
    torch.serialization.register_package(1, lambda s: "shelf", lambda s, where: seen.append(where) or s)
    torch.save(torch.ones(2), file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue())).tolist() == [1, 1] and seen == ["shelf"]


def test_a_library_can_replace_the_steps_of_vmap(monkeypatch):
    inner, seen = torch._C._functorch, []
    unwrap = vmap_steps._unwrap_batched
    monkeypatch.setattr(vmap_steps, "_unwrap_batched", lambda *args: seen.append(args[3]) or unwrap(*args))

    def f(row, scale):
        assert inner.is_batchedtensor(row) and inner.maybe_get_level(row) == inner.maybe_current_level()
        assert torch.func.debug_unwrap(row).shape == (3, 2)
        return {"y": torch.vmap(torch.mul, (0, None))(row, scale), "same": scale}

    x = torch.randn(2, 3)
    result = torch.vmap(f, (1, None), 1)(x, torch.tensor([2.0]))
    assert torch.equal(result["y"], 2 * x[..., None]) and result["same"].shape == (1, 3) and seen == [2, 3]
    assert torch.equal(torch.func.grad(lambda x: torch.vmap(torch.square)(x).sum())(x), 2 * x)
    with pytest.raises(RuntimeError, match="not a running vmap"):
        inner._add_batch_dim(x, 0, 1)


def test_a_tree_can_be_walked_by_hand():
    def walk(tree):
        if (kind := pytree._get_node_type(tree)) not in pytree.SUPPORTED_NODES:
            return pytree.LeafSpec()
        children, context = pytree.SUPPORTED_NODES[kind].flatten_fn(tree)
        return pytree.TreeSpec(kind, context, [walk(child) for child in children])

    tree = {"a": [1, (2,)], "b": collections.namedtuple("Pair", "x y")(3, 4)}
    assert walk(tree) == pytree.tree_structure(tree) and isinstance(pytree.tree_structure(1), pytree.LeafSpec)


def test_small_helpers():
    entered = []

    class Counting(_DecoratorContextManager):
        def __enter__(self):
            entered.append(self)

        def __exit__(self, *exception):
            pass

    assert Counting()(abs)(-1) == 1 and len(entered) == 1
    table = WeakIdKeyDictionary({(key := torch.ones(2)): 1})
    assert table[key] == 1 and copy.copy(key) not in table
    del key
    assert not table
    assert _tensor_str._tensor_str(torch.eye(2, dtype=torch.int32), 2) == "[[1, 0],\n   [0, 1]]"
    assert _tensor_str._add_suffixes("T([1]", ["a=1"], 2, False) == "T([1], a=1)"
    assert torch._C._nn._parse_to("cpu", torch.half) == (torch.device("cpu"), torch.half, False, None)
    assert nn.factory_kwargs({"dtype": 1, "factory_kwargs": {"device": 2}}) == {"dtype": 1, "device": 2}


def test_a_mixin_after_module_gets_to_make_the_instance():
    class Configured:
        def __new__(cls, *arguments):
            made = super().__new__(cls)
            made.arguments = arguments
            return made

    class Layer(nn.Linear, Configured):
        pass

    assert Layer(2, 3).arguments == (2, 3) and copy.deepcopy(nn.Linear(2, 3)).out_features == 3


def test_an_op_is_like_a_function(monkeypatch):
    monkeypatch.setattr(nn.functional.gelu, "note", 1, raising=False)
    assert nn.functional.gelu.note == 1
    assert torch.meshgrid.__kwdefaults__ == {"indexing": None} and torch.sin.__kwdefaults__ is None


def test_a_loader_of_another_make_can_be_iterated():
    from rushlight.utils.data import dataloader

    settings = dict(pin_memory=False, timeout=0, drop_last=False, generator=None, _auto_collation=False)
    loader = types.SimpleNamespace(
        dataset=[3, 4], collate_fn=str, _dataset_kind=dataloader._DatasetKind.Iterable, **settings
    )
    assert list(dataloader._SingleProcessDataLoaderIter(loader)) == ["3", "4"]


def test_hub_runs_a_local_folder_and_downloads_no_code(tmp_path, monkeypatch):
    (tmp_path / "owner_name_main").mkdir()
    (tmp_path / "owner_name_main/hubconf.py").write_text("SCALE = 2\ndef twice(x): return SCALE * x")
    monkeypatch.setattr(torch.hub, "_chosen_folder", str(tmp_path))
    assert (
        torch.hub.load("owner/name", "twice", 3)
        == torch.hub.load(tmp_path / "owner_name_main", "twice", x=3, source="local")
        == 6
    )
    with pytest.raises(RuntimeError, match="downloads no code"):
        torch.hub.load("owner/other", "twice")


def test_lists_of_tensors():
    tensors = [torch.ones(2, 2), torch.zeros(3), torch.ones(1, dtype=torch.int32)]
    assert [len(part) for part in torch._utils._take_tensors(tensors, 28)] == [2, 1]
    flat = torch._utils._flatten_dense_tensors(tensors[:2])
    torch.testing.assert_close(torch._utils._unflatten_dense_tensors(flat, tensors[:2]), tensors[:2])
    groups = torch.optim.Optimizer._group_tensors_by_device_and_dtype([tensors, []], True)
    assert [positions for _, positions in groups.values()] == [[0, 1], [2]]
    assert pytree.tree_map(lambda n: n + 1, tensors[0].shape) == torch.Size([3, 3])


def test_fake_quantization():
    x = torch.tensor([[0.26, -9], [0.26, 0.9]], requires_grad=True)
    y = torch.fake_quantize_per_channel_affine(x, torch.tensor([0.5, 0.25]), torch.tensor([1, 0]), 0, 0, 3)
    assert y.tolist() == [[0.5, -0.5], [0.25, 0.75]] and torch.autograd.grad(y.sum(), x)[0].tolist() == [[1, 0], [1, 0]]
