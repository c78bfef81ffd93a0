"""What a program meets when it moves over: probes, mixed precision, the profiler, --check and missing names."""

import gzip
import json
import sys
import threading

import pytest

import rushlight as torch
from rushlight import nn, profiler
from rushlight.testing import assert_close
from rushlight.utils.checkpoint import CheckpointError, checkpoint

# ---- Probes and settings


def test_questions_about_gpus_get_a_no():
    cuda, backends = torch.cuda, torch.backends
    answers = [cuda.is_available(), cuda.device_count(), cuda.is_bf16_supported(), backends.mps.is_available()]
    answers += [torch.accelerator.is_available(), torch.accelerator.current_accelerator(), torch.xpu.is_available()]
    answers += [
        torch.version.cuda,
        torch.version.hip,
        isinstance(torch.ones(1), cuda.FloatTensor),
        cuda.memory_allocated(),
    ]
    answers += [cuda.empty_cache(), cuda.synchronize(), cuda.manual_seed_all(1), torch.mps.empty_cache()]
    assert not any(answers) and torch.ones(2).pin_memory().tolist() == [1, 1]


@pytest.mark.parametrize(
    "code",
    """torch.cuda.set_device(0) torch.cuda.FloatTensor(2) torch.cuda.Stream() torch.ones(1).cuda()
    torch.ones(1).to('mps') torch.ones(1,device=0) nn.Linear(1,1).cuda() torch.set_default_device('cuda')
    torch.cuda.get_device_name() torch.set_default_tensor_type('torch.cuda.FloatTensor')
    torch.set_default_tensor_type(torch.cuda.FloatTensor)""".split(),
)
def test_asking_for_a_gpu_is_a_clear_error(code):
    with pytest.raises((RuntimeError, TypeError), match="CPU only"):
        eval(code)


def test_settings_are_remembered(monkeypatch):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    with cudnn.flags(enabled=False, benchmark=True, deterministic=True, allow_tf32=False):
        assert (cudnn.enabled, cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32) == (False, True, True, False)
    assert cudnn.enabled and not cudnn.benchmark
    for mode, precision, threads, kind in (
        (True, "medium", 3, "torch.DoubleTensor"),
        (False, "highest", 1, torch.FloatTensor),
    ):
        torch.use_deterministic_algorithms(mode), torch.set_float32_matmul_precision(precision)
        torch.set_num_interop_threads(threads), torch.set_default_tensor_type(kind)
        now = torch.are_deterministic_algorithms_enabled(), torch.get_float32_matmul_precision()
        assert (*now, torch.get_num_interop_threads(), torch.ones(1).itemsize) == (
            mode,
            precision,
            threads,
            4 + 4 * mode,
        )
    with pytest.raises(TypeError):
        torch.set_default_tensor_type(torch.LongTensor)


def test_scripted_code_runs_as_python():
    @torch.jit.script
    def double(x: torch.Tensor):
        return x if torch.jit.is_scripting() or torch.jit.is_tracing() or torch.onnx.is_in_onnx_export() else 2 * x

    model = nn.Linear(1, 1)
    assert double(torch.ones(1)) == 2 and torch.jit.script(model)(torch.ones(1)) == model(torch.ones(1))


# ---- Mixed precision


def test_autocast_narrows_products_and_widens_losses():
    model, x, elsewhere = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 3)), torch.randn(2, 4), []
    with torch.autocast("cpu"):
        logits = model(x)
        loss = nn.functional.cross_entropy(logits, torch.tensor([0, 1]))
        assert (logits.dtype, loss.dtype, (x @ x.T).dtype) == (torch.bfloat16, torch.float32, torch.bfloat16)
        assert ((x + x).dtype, (x.double() @ x.double().T).dtype) == (torch.float32, torch.float64)
        with torch.amp.autocast("cpu", enabled=False):
            assert not torch.is_autocast_enabled("cpu") and model(x).dtype == torch.float32
        thread = threading.Thread(target=lambda: elsewhere.append(model(x).dtype))
        thread.start(), thread.join()
    loss.backward()
    assert_close(logits.float(), model(x), rtol=0.05, atol=0.02)
    assert model[0].weight.grad.dtype == elsewhere[0] == torch.float32
    assert torch.autocast("cpu", torch.float16)(model)(x).dtype == torch.float16


def test_autocast_follows_the_arguments_of_some_ops():
    x, half, functional = torch.ones(2, 2), torch.ones(1, 1, 2, 2, dtype=torch.bfloat16), nn.functional
    with torch.autocast("cpu"):
        narrowed = [torch.einsum(equation, x, x) for equation in ("ij,jk->ik", "ij,jk", "ij,ij->")]
        narrowed += [functional.pad(half, (1, 1)), nn.LSTM(2, 2)(x)[0]]
        wide = [torch.einsum(equation, x, x) for equation in ("ij,ij->ij", "ii,jk->jk")]
        wide += [functional.pad(half, (1, 1, 1, 1), "reflect"), nn.GRU(2, 2)(half[0, 0])[0]]
        wide += [functional.grid_sample(half, half, align_corners=False), torch.linalg.det(half)]
    assert [t.dtype for t in narrowed + wide] == [torch.bfloat16] * 5 + [torch.float32] * 6


def test_amp_for_a_gpu_warns_and_does_nothing():
    with pytest.warns(UserWarning, match="disabled"), torch.cuda.amp.autocast():
        assert (torch.eye(2) @ torch.eye(2)).dtype == torch.float32
    with pytest.warns(UserWarning, match="disabled"):
        assert torch.cuda.amp.GradScaler().scale(torch.ones(1)) == 1


def test_code_that_runs_again_in_backward_keeps_its_autocast():
    class Product(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cpu")
        def forward(ctx, x, w):
            ctx.save_for_backward(w)
            return x @ w

        @staticmethod
        @torch.amp.custom_bwd(device_type="cpu")
        def backward(ctx, grad):
            assert ctx.needs_input_grad == (True, False)
            return grad @ ctx.saved_tensors[0].T, None

    x, w = torch.randn(2, 3, requires_grad=True), torch.randn(3, 3)
    with torch.autocast("cpu"):
        results = [x @ w, Product.apply(x, w), checkpoint(torch.mm, x, w, use_reentrant=False)]
    plain, *others = (torch.autograd.grad(result.sum(), x) for result in results)
    assert_close(others, [plain, plain])


def test_checkpoint_notices_a_function_that_changes():
    sizes, x = iter([1, 2] * 2), torch.ones(2, requires_grad=True)
    with pytest.raises(CheckpointError, match="second run"):
        checkpoint(lambda x: x[: next(sizes)].sin().sum(), x, debug=True).backward()
    with pytest.raises(ValueError, match="determinism_check"):
        checkpoint(torch.sin, x, determinism_check="strict")


def test_grad_scaler_skips_bad_steps_and_grows():
    weight, scales = nn.Parameter(torch.ones(1)), []
    optimizer, scaler = torch.optim.SGD([weight], lr=0.25), torch.amp.GradScaler("cpu", 8.0, growth_interval=2)
    for factor in 1, torch.inf, 1, 1:
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        assert weight.grad == factor * scaler.get_scale()
        scaler.unscale_(optimizer)
        with pytest.raises(RuntimeError, match="unscale_"):
            scaler.unscale_(optimizer)
        scaler.step(optimizer), scaler.update()
        scales.append(scaler.get_scale())
    restored = torch.GradScaler("cpu")
    restored.load_state_dict(scaler.state_dict())
    assert (weight.item(), scales, restored.get_scale(), restored.get_growth_interval()) == (0.25, [8, 4, 4, 8], 8, 2)


# ---- The profiler


def test_the_profiler_times_ops_and_backward_nodes(tmp_path):
    x = torch.randn(8, 4, requires_grad=True)
    with profiler.profile(activities=[profiler.ProfilerActivity.CPU], record_shapes=True) as taken:
        with profiler.record_function("step"):
            x.sin().sin().sum().backward()
        with pytest.raises(RuntimeError, match="another"), torch.autograd.profiler.profile():
            pass
    x.tanh()
    totals = {event.key: event for event in taken.key_averages()}
    assert (totals["aten::sin"].count, totals["SinBackward0"].count) == (2, 2) and "aten::tanh" not in totals
    assert sum(event.self_cpu_time_total for event in totals.values()) == pytest.approx(totals["step"].cpu_time_total)
    table = taken.key_averages(group_by_input_shape=True).table(sort_by="cpu_time_total", row_limit=50)
    assert table.splitlines()[3].split()[0] == "step" and "[[8, 4]]" in table
    taken.export_chrome_trace(tmp_path / "trace.json")
    spans = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [span["name"] for span in spans[:2]] == ["step", "aten::sin"] and spans[1]["dur"] <= spans[0]["dur"]


def test_the_profiler_shows_primitives_under_aten_s_names_and_once():
    x = torch.rand(4, 3, requires_grad=True)
    with torch.profiler.profile() as taken:
        hidden = torch.nn.functional.softplus(torch.nn.functional.layer_norm(x, (3,)))
        torch.nn.functional.binary_cross_entropy(hidden.softmax(1), x.detach()).backward()
    counts = {event.key: event.count for event in taken.key_averages()}
    names = "softplus softplus_backward binary_cross_entropy native_layer_norm native_layer_norm_backward _softmax"
    assert {counts[f"aten::{name}"] for name in names.split()} == {1}


def test_a_schedule_records_some_steps(tmp_path):
    plan = profiler.schedule(wait=1, warmup=1, active=2, repeat=2)
    with profiler.profile(
        schedule=plan, on_trace_ready=profiler.tensorboard_trace_handler(tmp_path, use_gzip=True)
    ) as p:
        for _ in range(10):
            torch.zeros(1)
            p.step()
    traces = [json.loads(gzip.decompress(path.read_bytes()))["traceEvents"] for path in sorted(tmp_path.iterdir())]
    steps = [[span["name"][-1] for span in trace if "Step" in span["name"]] for trace in traces]
    assert steps == [["2", "3"], ["6", "7"]]
    with torch.autograd.profiler.profile() as older:
        torch.ones(1).add_(1)
    assert "aten::add_" in older.table(sort_by="self_cpu_time_total")


# ---- Missing names


@pytest.mark.parametrize(
    "name", "absent nn.Absent nn.functional.absent utils.absent cuda.amp.absent Tensor.q_scale".split()
)
def test_a_missing_name_says_so(name):
    with pytest.raises(AttributeError, match=f"Rushlight has no (torch.)?{name}"):
        eval(f"torch.{name}")


def test_a_missing_member_is_neither_found_nor_listed():
    for owner in torch.Tensor, torch.ones(1), nn.Parameter(torch.ones(1)):
        assert not hasattr(owner, "q_scale") and "q_scale" not in dir(owner)
    owner.q_scale = 1
    assert owner.q_scale == 1


def test_install_as_torch(run):
    code = """if True:
        import rushlight, importlib.metadata, importlib.util
        rushlight.install_as_torch(); rushlight.install_as_torch()
        import torch.nn
        print(torch is rushlight, importlib.metadata.version("torch")[:6], importlib.util.find_spec("torch.absent"))
    """
    assert run(sys.executable, "-c", code) == "True 2.13.0 None\n"
    late = "import sys, rushlight; sys.modules['torch'] = sys; rushlight.install_as_torch()"
    assert "already been imported" in run(sys.executable, "-c", late, status=1)


PROGRAM = """\
import numpy, torch as th, torch.absent
from torch.nn import functional as F, Linear, Absent
raise SystemExit(th.nn.Linear(1, 1).weight.anything, th.float32.itemsize, numpy.absent())
F.absent(th.ones(1).q_scale(), {}.values())
"""


def test_check_lists_missing_names_and_runs_nothing(run, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/main.py").write_text(PROGRAM)
    cells = [{"cell_type": "code", "source": [text]} for text in ("%time 1\nimport torch", "torch.gone.deeper")]
    (tmp_path / "app/notes.ipynb").write_text(json.dumps({"cells": cells}))
    assert run("rushlight", "--check", "app", status=1).replace(" Rushlight has no", "").splitlines() == [
        "app/main.py:1: torch.absent",
        "app/main.py:2: torch.nn.Absent",
        "app/main.py:4: Tensor.q_scale, if this is a tensor",
        "app/main.py:4: torch.nn.functional.absent",
        "app/notes.ipynb:cell 2:1: torch.gone",
        "missing names: 5; files checked: 2",
    ]
    (tmp_path / "fine.py").write_text("import torch\ntorch.save(torch.ones(1), 'x')")
    (tmp_path / "broken.py").write_text("def")
    assert "missing names: 0" in run("rushlight", "--check", "fine.py")
    assert run("rushlight", "--check", "broken.py", "absent.py", status=2).count("can't be checked") == 2
