"""The examples, the README's samples, and the installed C library. They need what `make` builds."""

import os
import re
import shutil

import pytest

TEXT = "Ünïcode first.\nThe quick brown fox jumps over the lazy dog — again.\n" * 20
PYTORCH_LOSSES = [3.7170, 3.7224, 3.7010, 3.6219]  # gpt.py on PyTorch 2.13, with TEXT: three steps, then validation


@pytest.fixture(params=["python", "c"])
def gpt(request, run, root):
    return runner(request.param, run, root)


def runner(language, run, root):
    start = ["rushlight", root / "examples/gpt.py"] if language == "python" else [root / "build/main/gpt"]
    return lambda *arguments, **options: run(*start, "--text", "text", *arguments, **options)


def losses(output):
    return [float(loss) for loss in re.findall(r"loss (\S+)", output)]


@pytest.mark.parametrize("content", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_the_losses_are_pytorch_s(gpt, tmp_path, content):
    (tmp_path / "text").write_bytes(content.encode())
    assert losses(gpt("--steps", 3)) == pytest.approx(PYTORCH_LOSSES, abs=2e-4)


def test_the_compiled_step_has_the_same_losses(run, root, tmp_path):
    (tmp_path / "text").write_text(TEXT)
    output = runner("python", run, root)("--steps", 3, "--compile")
    assert losses(output) == pytest.approx(PYTORCH_LOSSES, abs=2e-4)


@pytest.mark.parametrize("writer, reader", [("python", "c"), ("c", "python")])
def test_each_opens_the_other_s_weights(run, root, tmp_path, writer, reader):
    (tmp_path / "text").write_bytes(TEXT.encode())
    trained = runner(writer, run, root)("--steps", 5, "--save", "weights")
    assert losses(runner(reader, run, root)("--steps", 0, "--load", "weights")) == losses(trained)[-1:]


@pytest.mark.parametrize(
    "content, message",
    [(b"", "too short"), (b"brief", "too short"), (b"\x89PNG" * 999, "not text"), (b"a\0" * 999, "not text")],
    ids=range(4),
)
def test_bad_text(gpt, tmp_path, content, message):
    (tmp_path / "text").write_bytes(content)
    assert re.fullmatch(f"gpt: text is {message}.*\n", gpt(status=1))


def test_missing_and_damaged_files(gpt, tmp_path):
    assert re.fullmatch("gpt: .*No such file.*\n", gpt(status=1))
    (tmp_path / "text").write_bytes(TEXT.encode())
    assert re.fullmatch("gpt: .*text is (damaged|truncated).*\n", gpt("--load", "text", status=1))


def sample(root, language):
    return re.search(f"```{language}\n(.*?)```", (root / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]


def test_the_readme_s_python_sample(run, root):
    assert float(run("rushlight", "-c", sample(root, "python")).split()[-1]) < 0.01


def test_the_readme_s_c_sample_builds_against_the_installed_library(run, root, tmp_path):
    run("cmake", "--install", root / "build/main", "--prefix", "prefix")
    (tmp_path / "sample.c").write_text(sample(root, "c"))
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(sample C)\nfind_package(rushlight 0.1 REQUIRED)\n"
        + "".join(
            f"add_executable({kind} sample.c)\ntarget_link_libraries({kind} rushlight::{kind})\n"
            for kind in ("rushlight", "static")
        )
    )
    run("cmake", "-G", "Ninja", "-B", "out", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix")
    run("cmake", "--build", "out")
    programs = ["out/rushlight", "out/static"]
    if shutil.which("pkg-config"):
        folder = next(tmp_path.glob("prefix/**/pkgconfig"))
        flags = run("pkg-config", "--cflags", "--libs", "rushlight", env={**os.environ, "PKG_CONFIG_PATH": str(folder)})
        run("cc", "-std=c11", "sample.c", "-o", "out/plain", *flags.split(), f"-Wl,-rpath,{folder.parent}")
        programs.append("out/plain")
    assert {run(tmp_path / program) for program in programs} == {"tensor([ 3., 12., 27.])\n"}


def test_newton_finds_the_minimum(run, root):
    assert re.search(r"minimum at tensor\(\[(1\.0*,?\s*){10}\]", run(root / "build/main/newton"))


def test_the_pinn_learns(run, root):
    def error(steps):
        return float(re.search(r"solution: (\S+)", run("rushlight", root / "examples/pinn.py", "--steps", steps))[1])

    assert error(400) < 0.7 * error(0)


def test_the_custom_op_has_its_value_and_gradient(run, root):
    output = run(root / "build/main/custom_op")
    assert "value     tensor([0.5000, 0.7500, 0.8750])\ngradient  tensor([0.8750, 0.7500, 0.5000])" in output
