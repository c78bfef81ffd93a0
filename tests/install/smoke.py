"""Uses an installed Rushlight: the README's example, and then all that leans on the operating system.

It needs no compiler and no other package. Run it from any folder, on any system.
"""

import multiprocessing
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import threading
from pathlib import Path

import rushlight as torch
from rushlight.utils import data

README = Path(__file__).resolve().parents[2] / "README.md"


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=600).stdout


def the_readme_s_example_learns(folder):
    samples = re.findall(r"```python\n(.*?)```", README.read_text("utf-8"), re.DOTALL)
    sample = next(code for code in samples if "Adam" in code)
    (folder / "sample.py").write_text(sample, "utf-8")
    assert float(run(sys.executable, "-m", "rushlight", folder / "sample.py").split()[-1]) < 1e-2


def lapack_is_found(folder):
    assert torch.allclose(torch.linalg.svdvals(2 * torch.eye(40)), torch.tensor(2.0))


def compiled_code_equals_eager_code(folder):
    def f(x):
        return (x.sin() * x + 1).tanh()

    os.environ.update(RUSHLIGHT_JIT="sync", RUSHLIGHT_CACHE_DIR=os.environ.get("RUSHLIGHT_CACHE_DIR", str(folder)))
    compiled, x = torch.compile(f), torch.randn(300, 300)
    assert all(torch.equal(compiled(x), f(x)) for _ in range(3))


def threads_compute_and_end(folder):
    leaf = torch.ones(300, 300, requires_grad=True)
    threads = [threading.Thread(target=lambda: (leaf * 2).sum().backward()) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert torch.equal(leaf.grad, torch.full_like(leaf, 6))


def files_are_replaced_and_mapped(folder):
    path = folder / "poids é张.pt"
    torch.save(torch.zeros(9), path)
    torch.save(torch.arange(2**33, 2**33 + 5), path)
    mapped = torch.load(path, mmap=True)
    mapped += 1
    assert mapped[0].item() == 2**33 + 1 and torch.load(path)[0].item() == 2**33


def the_command_runs_a_program(folder):
    model, x = torch.nn.Linear(3, 2), torch.randn(4, 3)
    torch.export.save(torch.export.export(model, (x,)), folder / "model.program")
    torch.safetensors.save_file({"input": x}, folder / "in.safetensors")
    inputs, outputs = folder / "in.safetensors", folder / "out.safetensors"
    command = Path(sysconfig.get_path("scripts"), "rushlight")
    run(command, "run", folder / "model.program", "--inputs", inputs, "--outputs", outputs)
    (result,) = torch.safetensors.load_file(outputs).values()
    assert torch.allclose(result, model(x))


def workers_load_large_batches(folder):
    rows = torch.randn(8, 20000)
    loader = data.DataLoader(data.TensorDataset(rows), 2, num_workers=2, multiprocessing_context="spawn")
    assert torch.equal(torch.cat([batch for (batch,) in loader]), rows)


def add_one(t):
    t += 1


def another_process_writes_a_shared_tensor(folder):
    t = torch.zeros(5).share_memory_()
    process = multiprocessing.get_context("spawn").Process(target=add_one, args=(t[2:],))
    process.start()
    process.join()
    assert t.tolist() == [0, 0, 1, 1, 1]


if __name__ == "__main__":
    torch.manual_seed(0)
    for check in (
        the_readme_s_example_learns,
        lapack_is_found,
        compiled_code_equals_eager_code,
        threads_compute_and_end,
        files_are_replaced_and_mapped,
        the_command_runs_a_program,
        workers_load_large_batches,
        another_process_writes_a_shared_tensor,
    ):
        # Windows can't remove a library that is loaded.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            check(Path(folder))
        print("ok", check.__name__, flush=True)
