"""python -m rushlight, and what importing the package does."""

import os
import sys

import pytest

SCRIPT = """
import multiprocessing, sys
import torch.nn.functional as F
import torch
from torch.nn.modules.linear import Linear
import rushlight

def work(x):
    return torch.__rushlight__, F.relu(x) * 2

if __name__ == "__main__":
    assert torch is rushlight and Linear is rushlight.nn.Linear and F.__name__ == "rushlight.nn.functional"
    for method in "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(work, [torch.tensor([-1, 4])])[1], sys.argv[1:])
    sys.exit(3)
"""


@pytest.mark.parametrize("way", [["program.py"], ["-m", "program"]])
def test_torch_is_rushlight_in_the_program_and_its_workers(run, tmp_path, way):
    (tmp_path / "program.py").write_text(SCRIPT)
    assert run("rushlight", *way, "--flag", "-m", status=3) == "tensor([0, 8]) ['--flag', '-m']\n" * 2


def test_a_script_finds_its_neighbours_and_not_an_installed_torch(run, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/torch.py").write_text("raise SystemExit('the wrong torch')")
    (tmp_path / "app/helper.py").write_text("import torch\nsize = torch.ones(2).shape")
    (tmp_path / "app/main.py").write_text("import helper\nprint(helper.size, __name__)\nimport torch.absent")
    output = run("rushlight", "app/main.py", status=1)
    assert "torch.Size([2]) __main__" in output and "No module named 'torch.absent'" in output


@pytest.mark.parametrize(
    "arguments, message", [([], "name a script"), (["absent.py"], "absent.py"), (["-m"], "needs"), (["-x"], "-x")]
)
def test_misuse(run, arguments, message):
    assert message in run("rushlight", *arguments, status=2)


def test_importing_loads_nothing_heavy_and_claims_no_other_name(run):
    assert (
        run(sys.executable, "-c", "import sys, rushlight; print({'numpy', 'torch', 'rushlight.nn'} & set(sys.modules))")
        == "set()\n"
    )


def test_the_environment_picks_the_isa_and_threads(run):
    code = "import torch; print(torch.backends.cpu.get_cpu_capability(), torch.get_num_threads())"
    assert (
        run("rushlight", "-c", code, env={**os.environ, "RUSHLIGHT_ISA": "scalar", "OMP_NUM_THREADS": "5"})
        == "SCALAR 5\n"
    )
    assert "RUSHLIGHT_ISA is 'abacus'" in run(
        "rushlight", "-c", code, env={**os.environ, "RUSHLIGHT_ISA": "abacus"}, status=1
    )


def test_torch_has_files_that_tools_can_find_and_run(run):
    code = """if True:
        import importlib.metadata as m, pkgutil, runpy
        assert any(file.locate().name == "__main__.py" for file in m.files("torch"))
        assert not list(m.distributions(path=["elsewhere"]))
        assert b"DataLoader" in pkgutil.get_data("torch.utils.data", "__init__.py")
        print(runpy.run_module("torch.version")["cuda"])
    """
    assert run("rushlight", "-c", code) == "None\n"
