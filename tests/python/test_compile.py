import copy
import os
import pickle
import random
import re
import stat
import sys
import threading

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.testing import assert_close

F = nn.functional


# ---- What is optimised


def stages(function, *args):
    return [stage for graph in torch.compiler.explain(function)(*args).graphs for stage in graph.stages]


def test_a_chain_and_its_backward_are_one_pass():
    x = torch.randn(1000, requires_grad=True)
    (stage,) = (s for s in stages(lambda: torch.autograd.grad((x * 2 + 1).tanh().square().mean(), x)) if "1000" in s)
    assert stage.endswith("float32 [1000], loads 1, stores 1")


def test_an_outer_product_fuses_into_its_reduction():
    a, b = torch.randn(9, 20, 1), torch.randn(9, 1, 30)
    (stage,) = stages(lambda: (a @ b).flatten(1).pow(2).sum(1))
    assert stage.startswith("add square sum")


@pytest.mark.parametrize("grad", [torch.ones(70, 80), torch.ones(80, 70).t(), torch.ones(80).expand(70, 80)])
def test_backward_copies_no_gradient(grad):
    x = torch.randn(70, 80, requires_grad=True)
    assert not any("copy" in stage for stage in stages(lambda: torch.autograd.grad(x.sin().exp(), x, grad)))


def test_a_layer_s_gradients_are_one_parallel_group_and_the_updates_another():
    """The weight is too small for its update to move up to its gradient."""
    layer, x = nn.Linear(160, 200), torch.randn(384, 160, requires_grad=True)
    optimizer, grad = torch.optim.SGD(layer.parameters()), torch.ones(384, 200)

    def step():
        layer(x).backward(grad)
        optimizer.step()

    text = str(torch.compiler.explain(step)())
    assert re.findall(r"^  (& )?(mm|sum|optimizer_step)", text, re.MULTILINE) == [
        ("& ", "mm"),
        ("& ", "sum"),
        ("", "optimizer_step"),
        ("& ", "optimizer_step"),
    ]


def test_a_flip_breaks_no_graph():
    x = torch.randn(5, 7, requires_grad=True)
    explanation = torch.compiler.explain(lambda: torch.autograd.grad(x.flip(0, 1).cumsum(1).sin().sum(), x))()
    assert explanation.break_reasons == [] and len(explanation.graphs) == 1


def test_indices_and_labels_that_are_computed_inside_break_no_graph():
    text, table, starts = torch.randint(9, (99,)), torch.randn(9, 9, requires_grad=True), torch.tensor([3, 50])

    def step():
        windows = text[starts[:, None] + torch.arange(8)]
        logits = F.embedding(windows[:, :-1], table).sin() + F.embedding(torch.arange(7), table)
        F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten()).backward()

    assert torch.compiler.explain(step)().break_reasons == []


def test_explain_gives_each_break_its_reason_and_line():
    def function(x):
        y = (x + 1).sin()
        if y.sum() > 0:
            torch._dynamo.graph_break()
        return torch.compiler.disable(torch.neg)(y[y > 0] * 2)

    explanation = torch.compiler.explain(function)(torch.ones(3))
    first = function.__code__.co_firstlineno
    found = [(reason, int(location.split()[-1]) - first) for reason, location in explanation.break_reasons]
    assert found == [
        ("item: a tensor's values are needed", 2),
        ("a call of graph_break", 3),
        ("index: a tensor's values are needed", 4),
        ("a call of a disabled function", 4),
    ]
    assert explanation.graphs[0].fused_groups[0].startswith("add sin sum") and "sin_value(" in str(explanation)


# ---- The arguments


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x if x[0] else -x,
        lambda x: x if x.sum().item() / 2 > 0 else -x,
        lambda x: torch.equal(x, x),
        lambda x: torch._dynamo.graph_break(),
        lambda x: torch.compiler.disable(torch.sin)(x),
    ],
)
def test_fullgraph_names_the_line_that_breaks(function):
    with pytest.raises(RuntimeError, match=f'fullgraph.*test_compile.py", line {function.__code__.co_firstlineno}'):
        torch.compile(function, fullgraph=True)(torch.ones(2))
    assert not torch.compiler.is_compiling()


def test_fullgraph_allows_a_value_that_is_only_computed_with():
    scaled, largest = torch.compile(lambda x: (x * x.max().item(), x.max().item()), fullgraph=True)(torch.ones(2) * 3)
    assert scaled.tolist() == [9, 9] and largest == 3


def test_unknown_arguments_are_refused():
    for options in ({"backend": "tvm"}, {"mode": "fastest"}):
        with pytest.raises(RuntimeError, match="must be one of"):
            torch.compile(torch.sin, **options)


def test_a_compiled_module_is_still_the_module():
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    compiled = torch.compile(model, mode="reduce-overhead")
    compiled.eval().note = "kept"
    assert not model.training and not compiled.training and model.note == "kept"
    assert list(compiled.state_dict()) == ["_orig_mod.0.weight", "_orig_mod.0.bias"]
    x = torch.ones(2)
    for twin in (compiled, copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        assert torch.equal(twin(x), model(x))
    model.register_forward_hook(lambda *_: torch.compiler.is_compiling())
    model.compile()
    assert model(x) is True


def test_a_result_too_large_fails_at_its_own_line():
    def function(x):
        with pytest.raises(RuntimeError, match="out of memory"):
            x.expand(2**50) + 1
        return x + 1

    assert torch.compile(function)(torch.ones(1)) == 2


# ---- The second tier and its cache

SCRIPT = """
import sys, time, rushlight as torch
def chain(x, k):
    return ((x * k + 1).tanh() * x).abs().sum(0)
compiled, end = torch.compile(chain), time.monotonic() + float(sys.argv[1])
for rows in (70, 300, 1000):
    x = torch.linspace(-3, 3, rows * 99).view(rows, 99)
    first = compiled(x, rows / 100)
    torch.testing.assert_close(first, chain(x, rows / 100))
while time.monotonic() < end and "loops-" not in open("/proc/self/maps").read():
    compiled(x, 0.5)
assert torch.equal(compiled(x, 10.0), first)
print("loops-" in open("/proc/self/maps").read())
"""


@pytest.fixture
def build(run, tmp_path):
    """Runs the script, and returns whether it loaded generated code, and how many builds there have been."""
    (compiler := tmp_path / "cc").write_text(f'#!/bin/sh\necho >> "{tmp_path}/log"\nexec cc "$@"\n')
    compiler.chmod(0o755), (tmp_path / "log").touch()

    def build(seconds=0, **settings):
        defaults = {"CC": str(compiler), "RUSHLIGHT_JIT": "sync", "RUSHLIGHT_CACHE_DIR": str(tmp_path / "a cache")}
        printed = run(sys.executable, "-c", SCRIPT, seconds, env={**os.environ, **defaults, **settings})
        return printed.split() == ["True"], len((tmp_path / "log").read_text())

    return build


def test_one_build_serves_all_shapes_and_later_processes(build, tmp_path):
    assert [build(RUSHLIGHT_JIT="off"), build(RUSHLIGHT_JIT=""), build(), build()] == [
        (False, 0),
        (False, 0),
        (True, 1),
        (True, 1),
    ]
    (library,) = (tmp_path / "a cache").iterdir()
    assert (stat.S_IMODE(library.parent.stat().st_mode), stat.S_IMODE(library.stat().st_mode)) == (0o700, 0o600)
    for builds, damage in enumerate([lambda data: data[:5000], lambda data: data[:900] + bytes(99) + data[999:]], 2):
        library.write_bytes(damage(library.read_bytes()))
        assert build() == (True, builds)


def test_a_hot_plan_is_built_in_the_background(build):
    assert build(120, RUSHLIGHT_JIT="") == (True, 1)


def test_a_call_never_waits_for_the_compiler(build, tmp_path):
    assert build(3, RUSHLIGHT_JIT="", CC="sleep 1000; cc")[0] is False
    assert not list((tmp_path / "a cache").glob("*"))


@pytest.mark.parametrize("compiler", ["/no/such/compiler", "false", "true", 'echo junk > "$1"; true'])
def test_results_stay_right_with_a_broken_compiler(build, tmp_path, compiler):
    assert build(CC=compiler) == (False, 0) and not list((tmp_path / "a cache").iterdir())


def test_a_cache_that_others_can_write_or_that_cannot_exist_is_not_used(build, tmp_path):
    (shared := tmp_path / "shared").mkdir(), shared.chmod(0o777)
    for folder in (shared, tmp_path / "log" / "below a file"):
        assert build(RUSHLIGHT_CACHE_DIR=str(folder)) == (False, 0)


def test_processes_share_a_cache_that_stays_bounded(build, tmp_path):
    (cache := tmp_path / "a cache").mkdir(0o700)
    for i in range(3):
        with open(cache / f"loops-old{i}.so", "wb") as file:
            file.truncate(30 << 20)
        os.utime(cache / f"loops-old{i}.so", (i, i))
    loaded = []
    threads = [threading.Thread(target=lambda: loaded.append(build()[0])) for _ in range(2)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert loaded == [True, True] and len(list(cache.iterdir())) <= 3 and not (cache / "loops-old0.so").exists()


def test_long_traces_that_part_late_get_their_own_plans():
    def walk(x, turn, length):
        for i in range(length):
            x = x.cos() if i == turn else x.sin() + 1
        return x

    compiled, x = torch.compile(walk), torch.randn(5)
    for turn, length in [(-1, 200), (-1, 200), (150, 200), (-1, 120), (-1, 200), (199, 200), (-1, 260), (150, 200)] * 2:
        assert compiled(x, turn, length).equal(walk(x, turn, length))


def test_a_reset_in_the_middle_of_a_known_trace():
    def walk(x, resets):
        for i in range(200):
            x = x.sin() + 1
            if resets and i == 150:
                torch.compiler.reset()
        return x

    compiled, x = torch.compile(walk), torch.randn(5)
    assert compiled(x, False).equal(walk(x, False)) and compiled(x, True).equal(walk(x, False))


@pytest.mark.parametrize("jit", ["off", "sync"])
@pytest.mark.parametrize("rows, columns", [(7, 5), (40, 33), (300, 70), (9, 600), (3, 5000)])
def test_a_value_that_is_both_kept_and_folded(monkeypatch, jit, rows, columns):
    def both(x, row, column):
        y = x * row + column
        return y, y.sum(0), y.amax(1)

    monkeypatch.setenv("RUSHLIGHT_JIT", jit)
    torch.compiler.reset()
    inputs = [torch.randint(9, shape).float() for shape in ((rows, columns), (columns,), (rows, 1))]
    assert all(map(torch.equal, torch.compile(both)(*inputs), both(*inputs)))


@pytest.mark.parametrize("jit", ["off", "sync"])
@pytest.mark.parametrize("activation", [nn.GELU(), nn.GELU("tanh"), nn.SiLU()])
def test_an_activation_s_slope_joins_its_forward_loop(monkeypatch, jit, activation):
    def pulled_back(x, matrix):
        y = activation(x)
        return y.detach(), *torch.autograd.grad(y, x, y.detach().gt(0).float() @ matrix)

    monkeypatch.setenv("RUSHLIGHT_JIT", jit)
    torch.compiler.reset()
    x, matrix = torch.randn(120, 70, requires_grad=True), torch.randint(9, (70, 70)).float()  # too few rows for a nest
    assert all(map(torch.equal, torch.compile(pulled_back)(x, matrix), pulled_back(x, matrix)))
    assert re.search(r"(gelu|silu) .*\1(_tanh)?_backward", str(torch.compiler.explain(pulled_back)(x, matrix)))


@pytest.mark.parametrize("shape", [(1,), (7,), (33, 1), (5, 1003), (40000,)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("activation", [F.gelu, F.silu])
def test_a_value_and_its_slope_in_one_strip(monkeypatch, activation, dtype, shape):
    def both(x, grad):
        y = activation(x * 3)
        z = activation(x.expand(*shape[:-1], 200) if shape[-1] == 1 else x)
        return y.detach() + 1, z.detach(), *torch.autograd.grad([y, z.sum()], x, [grad, None])

    monkeypatch.setenv("RUSHLIGHT_JIT", "off")
    torch.compiler.reset()
    x, grad = torch.randn(shape, dtype=dtype, requires_grad=True), torch.randn(shape, dtype=dtype)
    actual, expected = torch.compile(both)(x, grad), both(x, grad)
    assert all(map(torch.equal, actual[:2], expected[:2]))
    assert_close(actual[2], expected[2])


@pytest.mark.parametrize(
    "heads_of",
    [
        lambda x: x.unflatten(2, (3, 2, 5)).permute(2, 0, 3, 1, 4).unbind(),
        lambda x: [part.unflatten(2, (2, 5)).transpose(1, 2) for part in x.chunk(3, 2)],
    ],
)
def test_attention_s_gradients_are_made_in_their_final_place(heads_of):
    def pulled_back(x, grad):
        return torch.autograd.grad(F.scaled_dot_product_attention(*heads_of(x)), x, grad)[0]

    x, grad = torch.randn(3, 7, 30, requires_grad=True), torch.randn(3, 2, 7, 5)
    assert torch.compile(pulled_back)(x, grad).equal(pulled_back(x, grad))
    assert "copy" not in str(torch.compiler.explain(pulled_back)(x, grad))


@pytest.mark.parametrize("seed", range(100))
def test_chains_of_copies(seed):
    def shuffled(x):
        choices, kept = random.Random(seed), []
        for _ in range(6):
            dim, order = choices.randrange(x.dim()), choices.sample(range(x.dim()), x.dim())
            match choices.randrange(7):
                case 0:
                    x = x.permute(order).contiguous()
                case 1:
                    x = torch.cat([x, x.narrow(dim, 0, 1) + 1], dim)
                case 2:
                    x = torch.stack([x, x.clone()], dim).flatten(dim, dim + 1)
                case 3:
                    x = x.reshape([x.size(d) for d in order]).clone()
                case 4:
                    x = F.pad(x, [0, 0] * dim + [1, 2])
                case 5:
                    x = x.clone()
                    x.select(dim, -1).fill_(7)
                case _:
                    kept.append(x := x.double().float())
        return x, *kept

    x = torch.randn(2, 3, 4)
    assert all(map(torch.equal, torch.compile(shuffled)(x), shuffled(x)))


@pytest.mark.parametrize("seed", range(int(os.environ.get("RUSHLIGHT_TEST_PROGRAMS", 60))))
def test_random_programs_on_tensors_of_many_tiles(seed):
    """Small whole numbers keep every sum exact, so any difference is a fault in the plan."""
    rows, columns = random.Random(seed).choice([(130, 70), (600, 33), (90, 300), (1100, 17), (3000, 3)])

    def program(*inputs):
        choices, values, kept = random.Random(seed), list(inputs[:2]), []
        steps = [
            lambda a, b: a + b,
            lambda a, b: (a - 1) * b[0],
            lambda a, b: a.maximum(b[:, :1]),
            lambda a, b: a @ inputs[2] + b,
            lambda a, b: b @ (a.T @ b % 3),
            lambda a, b: a - b.sum(0),
            lambda a, b: a + b.amax(1, keepdim=True),
            lambda a, b: torch.cat([a[:, 1:], b[:, :1]], 1),
            lambda a, b: torch.stack([a, b]).permute(1, 0, 2).contiguous().sum(1),
            lambda a, b: a.T.contiguous().T,
            lambda a, b: a.clone().sub_(b).where(a > b, a),
            lambda a, b: (a.to(torch.int16) + b.to(torch.int16)).float(),
        ]
        for _ in range(12):
            value = choices.choice(steps)(choices.choice(values[-3:]), choices.choice(values)) % 5
            values.append(value)
            if choices.random() < 0.3:
                kept.append(choices.choice([value, value.sum(0), value.amax(1), value.sum()]))
        return values[-1], *kept

    inputs = [torch.randint(5, shape).float() for shape in [(rows, columns)] * 2 + [(columns, columns)]]
    assert all(map(torch.equal, torch.compile(program)(*inputs), program(*inputs)))


def test_a_product_of_the_last_step_with_a_batch_of_one():
    h, w = torch.randn(3, 7, 16), torch.randn(16, 5)
    torch.testing.assert_close(torch.compile(lambda h, w: h[:, -1:] @ w[None])(h, w), h[:, -1:] @ w[None])
