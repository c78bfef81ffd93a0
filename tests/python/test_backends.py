"""compile with a user's back end."""

import copy
import operator
import threading

import numpy as np
import pytest

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn
from rushlight._dynamo import config, exc, graph_break
from rushlight._dynamo.testing import CompileCounter, EagerAndRecordGraphs
from rushlight.autograd.graph import disable_saved_tensors_hooks
from rushlight.utils.checkpoint import checkpoint


@pytest.fixture
def backend():
    return EagerAndRecordGraphs()


def calls(gm):
    return [node.target for node in gm.graph.nodes if node.op.startswith("call")]


class Double(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: torch.from_numpy(x.detach().numpy() * 2))
    backward = staticmethod(lambda ctx, grad: grad * 2)


def writes_through_views(x):
    y = x * 1
    row = y[0]
    row += 1
    y[1, ::2] = 5
    y.t_()
    return y, row, y.shape, y.stride()


def reseeds(x):
    before = F.dropout(x, 0.5)
    torch.manual_seed(7)
    return before, torch.randn(3, device=x.device), torch.get_rng_state()


def switches_modes(x):
    with torch.no_grad():
        frozen = x.sin()
        with torch.enable_grad():
            live = x.cos()
    with torch.autocast("cpu"):
        half = x @ x.T
    with torch.inference_mode():
        inferred = x + 1
    return frozen, live, half.float(), half.dtype, inferred.is_inference(), frozen.requires_grad


def changes_an_array_through_a_tensor(x):
    array = np.zeros(3, np.float32)
    torch.from_numpy(array).add_(x.detach()[0])
    return array.tolist()


def refills_an_array(x):
    array = np.zeros(3, np.float32)
    scratch, products = torch.from_numpy(array)[1:], []
    for array[:] in 1, 2, 3:
        products.append(x[:, 1:].sin() + scratch)
    array[:] = 4
    return products


PROGRAMS = [
    refills_an_array,
    writes_through_views,
    reseeds,
    switches_modes,
    changes_an_array_through_a_tensor,
    lambda x: (2 - x, 1 / x, -x, x**2, x > 0, x.T.mT, x.to(torch.float64).cpu().type_as(x)),
    lambda x: (x.max(1).values, *x.unbind(), x.sort().indices, [row * 2 for row in x.exp()]),
    lambda x: (x.exp()[x > 0], x.exp().sum().item(), f"{x.sum():.3f}", repr(x.detach() + 1), x.sin().tolist()),
    lambda x: torch.tensor([x.sum().detach(), 1]) + torch.tensor([1, 2]) * np.float32(2),
    lambda x: (x.sin().device, x.sin().is_cpu, len(x.sin()), x.sin().is_leaf, x.sin().grad_fn.name()),
    lambda x: (x.sin().to("meta").device, torch.ones(1, device="meta").is_meta, x.to("cpu:0") + 1),
    lambda x: x.sin()[: (x > 9).sum() + 1],
    lambda x: Double.apply(x.sin()).cos(),
    lambda x: checkpoint(torch.sin, x.exp(), use_reentrant=False) * 2,
    lambda x: torch.vmap(lambda row: row * x.sin()[0])(x.cos()),
    lambda x: torch.autograd.grad(x.sin().sum(), x, create_graph=True)[0] * 2,
    lambda x: (nn.Parameter(x.detach() * 2) + 1, copy.deepcopy(x.detach() + 1), x.sin().as_subclass(nn.Parameter) * 1),
    lambda x: torch.compile(torch.sin)(x) + torch.compiler.disable(torch.cos)(x * 2),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_means_what_it_does_eagerly(program, backend):
    def outcome(function):
        torch.manual_seed(0)
        x = torch.randn(2, 3, requires_grad=True)
        results = torch.utils._pytree.tree_leaves(function(x))
        tensors = [t for t in results if isinstance(t, torch.Tensor)]
        loss = sum(t.sum() for t in tensors if t.requires_grad) + x.sum()
        values = [t.tolist() if isinstance(t, torch.Tensor) else t for t in results]
        return values, [(t.requires_grad, t.stride()) for t in tensors], torch.autograd.grad(loss, x)[0].tolist()

    compiled = torch.compile(program, backend=backend)
    assert outcome(compiled) == outcome(program)
    count = len(backend.graphs)
    assert outcome(compiled) == outcome(program) and len(backend.graphs) == count > 0


def test_a_training_step_with_batch_norm_and_an_optimizer(backend):
    def train(wrap):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(True), nn.Dropout(), nn.Linear(4, 1))
        optimizer = torch.optim.Adam(model.parameters())

        @wrap
        def step(x):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        for x in torch.randn(3, 5, 3):
            step(x)
        return [t.tolist() for t in model.state_dict().values()]

    assert train(torch.compile(backend=backend)) == train(lambda f: f)
    assert len(backend.graphs) == 1


def test_the_graph_shows_the_calls_as_written(backend):
    layer = nn.Linear(2, 2)
    torch.compile(lambda module, x: F.relu(1 + module(x)).sum(0)[0], backend=backend)(layer, torch.ones(3, 2))
    (gm,) = backend.graphs
    assert calls(gm) == [F.linear, operator.add, F.relu, "sum", operator.getitem]
    assert [node.name for node in gm.graph.find_nodes(op="placeholder")] == [
        "l_x_",
        "l_module_weight_",
        "l_module_bias_",
    ]
    (relu,) = gm.graph.find_nodes(op="call_function", target=F.relu)
    assert relu.meta["example_value"].shape == (3, 2) and "test_backends.py" in relu.stack_trace


def test_results_that_the_back_end_keeps_or_hands_back_are_still_right():
    kept = []

    def keeping(gm, inputs):
        return lambda x: (kept.append(gm(x)[0]), (kept[-1], x))[1]

    x = torch.ones(2, requires_grad=True)
    doubled, same = torch.compile(lambda x: (x * 2, x + 0), backend=keeping)(x)
    (doubled + same).sum().backward()
    assert (kept[0].tolist(), doubled.tolist(), same.tolist(), x.grad.tolist()) == ([2, 2], [2, 2], [1, 1], [3, 3])


def test_a_back_end_may_try_its_graph_out():
    def trying(gm, inputs):
        gm(*inputs)
        return gm

    torch.manual_seed(0)
    expected, x = torch.rand(2), torch.zeros(2)
    torch.manual_seed(0)
    torch.compile(lambda x: x.add_(torch.rand(2)), backend=trying)(x)
    assert torch.equal(x, expected)


def test_each_graph_sets_the_modes_that_were_in_force_and_puts_them_back(backend):
    def function(x):
        with torch.no_grad(), disable_saved_tensors_hooks("no"):
            y = x.sin()
            graph_break()
            return y * x

    x = torch.ones(1, requires_grad=True)
    assert not torch.compile(function, backend=backend)(x).requires_grad
    assert [len(calls(gm)) for gm in backend.graphs] == [5, 5]
    assert not backend.graphs[1](x, x)[0].requires_grad and torch.is_grad_enabled()


def test_an_error_comes_at_its_line_after_the_writes_before_it(backend):
    def function(x):
        x += 1
        try:
            x @ torch.ones(3)
        except RuntimeError:
            x += 1
        raise KeyError

    x = torch.zeros(2)
    with pytest.raises(KeyError):
        torch.compile(function, backend=backend)(x)
    assert x.tolist() == [2, 2] and not torch.compiler.is_compiling()


@pytest.mark.parametrize(("dynamic", "counts"), [(False, [1, 2, 3, 3]), (None, [1, 2, 2, 2]), (True, [1, 1, 1, 1])])
def test_sizes_are_left_open_as_dynamic_says(dynamic, counts):
    counter, seen = CompileCounter(), []
    mean = torch.compile(lambda x: x.sum(0) / len(x), backend=counter, dynamic=dynamic)
    for n in 4, 5, 6, 4:
        assert mean(torch.ones(n, 3)).tolist() == [1, 1, 1]
        seen.append(counter.frame_count)
    assert seen == counts


def test_a_marked_dimension_and_a_changing_number_are_left_open():
    counter = CompileCounter()
    scale = torch.compile(lambda x, by: x * by, backend=counter)
    torch._dynamo.mark_dynamic(first := torch.ones(2), 0)
    results = [scale(x, by) for x, by in [(first, 0.0), (torch.ones(3), 0.0), (first, -0.0), (first, 2.5)]]
    assert [str(t[0].item()) for t in results] == ["0.0", "0.0", "-0.0", "2.5"] and counter.frame_count == 2


def test_past_the_limit_graphs_run_without_the_back_end():
    counter = CompileCounter()
    double = torch.compile(lambda x: x * 2, backend=counter, dynamic=False)
    with config.patch(recompile_limit=2), pytest.warns(UserWarning, match="recompile_limit"):
        assert [double(torch.ones(n)).sum() for n in range(1, 6)] == [2, 4, 6, 8, 10]
    assert counter.frame_count == 2
    torch.compiler.reset()
    double(torch.ones(1))
    assert counter.frame_count == 3


@pytest.mark.parametrize("kind", ["inductor", CompileCounter()])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x if x.sum().item() / 2 > 0 else -x,
        lambda x: graph_break(),
        lambda x: torch.compiler.disable(torch.sin)(x),
    ],
)
def test_fullgraph_names_the_line_that_breaks(function, kind):
    with pytest.raises(exc.Unsupported, match=f'test_backends.py", line {function.__code__.co_firstlineno}'):
        torch.compile(function, backend=kind, fullgraph=True)(torch.ones(2))


def test_a_back_ends_failure_is_reported_or_passed_over():
    compiled = torch.compile(lambda x: x + 1, backend=lambda gm, inputs: None)
    with pytest.raises(exc.BackendCompilerFailed, match="(?s)must return a function.*test_backends.py"):
        compiled(torch.ones(1))
    with config.patch(suppress_errors=True), pytest.warns(UserWarning, match="without the back end"):
        assert compiled(torch.ones(1)) == 2
    with pytest.raises(RuntimeError, match="must return 1 tensors"):
        torch.compile(lambda x: x + 1, backend=lambda gm, inputs: lambda x: ())(torch.ones(1))


def test_a_registered_back_end_gets_its_options():
    @torch._dynamo.register_backend(tags=["debug"])
    def with_options(gm, inputs, options):
        return lambda x: [gm(x)[0] * options["gain"]]

    assert torch.compile(torch.neg, backend="with_options", options={"gain": 3})(torch.ones(1)) == -3
    assert "with_options" in set(torch.compiler.list_backends(None)) - set(torch.compiler.list_backends())


def test_a_function_mode_is_heard_once_and_the_graph_holds_what_it_did(backend):
    class Swap(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return func(*args, **kwargs) * 2 if func is torch.exp else func(*args, **kwargs)

    with Swap():
        result = torch.compile(torch.exp, backend=backend)(torch.zeros(1))
    assert result == 2 and calls(backend.graphs[0]) == [torch.exp, operator.mul]


def test_another_thread_is_not_recorded(backend):
    def function(x):
        thread = threading.Thread(target=lambda: found.append(torch.ones(1).sum().item()))
        thread.start()
        thread.join()
        return x + 1

    found = []
    torch.compile(function, backend=backend)(torch.ones(1))
    assert found == [1] and calls(backend.graphs[0]) == [operator.add]


@pytest.mark.parametrize("kind", ["inductor", CompileCounter()])
def test_stances(kind):
    compiled = torch.compile(lambda x: x + torch.compiler.is_compiling(), backend=kind)
    with torch.compiler.set_stance("eager_then_compile"):
        assert [compiled(torch.zeros(1)) for _ in range(2)] == [0, 1]
    assert torch.compiler.set_stance("force_eager")(compiled)(torch.zeros(1)) == 0
    with torch.compiler.set_stance("fail_on_recompile"):
        assert compiled(torch.zeros(1)) == 1
        with pytest.raises(RuntimeError, match="fail_on_recompile"):
            compiled(torch.zeros(2))
    with torch.compiler.set_stance("eager_on_recompile"):
        assert compiled(torch.zeros(2)).sum() == (0 if kind == "inductor" else 2)
    with torch.compiler.set_stance(force_backend=(forced := CompileCounter())):
        compiled(torch.zeros(1))
    assert forced.frame_count == 1
    with pytest.raises(RuntimeError, match="inside a compiled function"):
        torch.compile(torch.compiler.set_stance, backend=kind)("force_eager")
