"""--install-as-torch, in virtual environments that borrow this one's pip and can reach no index."""

import os
import sys
import venv
import zipfile
from pathlib import Path

import pip
import pytest

import rushlight
from rushlight import _installing

SCRIPT = """
import multiprocessing
from torch.nn.functional import relu
import functorch, torch

def work(x):
    return relu(x).tolist(), hasattr(torch, "__rushlight__")

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(work, [torch.tensor([-1, 4])]), functorch.grad is torch.func.grad)
"""


class Environment:
    def __init__(self, folder, run):
        self.root, self.run, self.wheels = folder / "an env", run, folder / "wheels"
        venv.create(self.root, symlinks=True)
        self.wheels.mkdir()
        (self.packages,) = self.root.glob("lib/*/site-packages")
        for package in pip, rushlight:
            (self.packages / package.__name__).symlink_to(Path(package.__file__).parent)
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "PYTHONPATH"))}
        self.variables.update(XDG_CONFIG_DIRS=str(folder), XDG_CONFIG_HOME=str(folder), HOME=str(folder))

    def python(self, *arguments, status=0):
        return self.run(self.root / "bin/python", *arguments, status=status, env=self.variables)

    def pip_install(self, *arguments, status=0):
        return self.python("-m", "pip", "install", "--no-index", "-f", self.wheels, *arguments, status=status)

    def offer(self, name, version, requires=""):
        info = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(self.wheels / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}/__init__.py", "")
            needs = f"Requires-Dist: {requires}\n" * bool(requires)
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")

    def files(self):
        return {Path(top, name) for top, folders, names in os.walk(self.root) for name in folders + names}


@pytest.fixture
def environment(tmp_path, run):
    return Environment(tmp_path, run)


def test_plain_python_and_pip_take_rushlight_for_torch_until_it_is_undone(environment, tmp_path):
    for name, version, requires in [
        ("torch", "2.13.0", ""),
        ("torch", "2.14.0", ""),
        ("vision", "1", "torch==2.13.0"),
        ("vision", "2", "torch>=2"),
        ("vision", "3", "torch==2.14.0"),
    ]:
        environment.offer(name, version, requires)
    (tmp_path / "own.txt").write_text("vision!=2\n")  # the user's own constraint stays in force
    (tmp_path / "pip").mkdir()
    (tmp_path / "pip/pip.conf").write_text(f"[global]\nconstraint = {tmp_path / 'own.txt'}\n")
    (tmp_path / "program.py").write_text(SCRIPT)
    before = environment.files()

    said = environment.python("-m", "rushlight", "--install-as-torch")
    assert all(name in said for name in ("torch/__init__.py", "dist-info", "pip.conf", "--uninstall-as-torch"))
    assert environment.python("program.py") == "([0, 4], True) True\n"
    said = environment.pip_install("--dry-run", "--upgrade", "--upgrade-strategy=eager", "vision")
    assert "Would install vision-1\n" in said

    environment.python("-m", "rushlight", "--uninstall-as-torch")
    assert environment.files() == before


@pytest.mark.parametrize("file", ["torch-2.13.0.dist-info/METADATA", "torch/__init__.py"])
def test_another_torch_is_refused_and_left_alone(environment, file):
    (environment.packages / file).parent.mkdir()
    (environment.packages / file).write_text("Name: torch\nVersion: 2.13.0\n")
    before = environment.files()
    assert "is installed" in environment.python("-m", "rushlight", "--install-as-torch", status=1)
    assert "not installed as torch" in environment.python("-m", "rushlight", "--uninstall-as-torch")
    assert environment.files() == before


def test_it_needs_a_virtual_environment(monkeypatch):
    monkeypatch.setattr(sys, "prefix", sys.base_prefix)
    with pytest.raises(_installing.Refusal, match="no virtual environment"):
        _installing._Environment()


@pytest.mark.parametrize(
    "text, kept",
    [
        ("", []),
        ("# mine\n[global]\ntimeout = 5", []),
        ("[install]\nno-compile = true\n\n[global]\nconstraint = g.txt\n", []),
        ("[install]\n", []),
        ("[install]\nconstraint = a.txt\n  b.txt\n# why\nuser = no\n", ["a.txt", "b.txt"]),
        ("[install]\nconstraint =\n    a.txt\n", ["a.txt"]),
    ],
)
def test_pips_settings_keep_what_they_had(text, kept):
    url = "file:///an%20env/c.txt"
    changed = _installing._with_constraint(text, url)
    assert sorted(_installing._parsed(changed, Path())["install"]["constraint"].split()) == [*kept, url]
    assert _installing._without_constraint(changed, url) == text
