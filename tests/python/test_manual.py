"""The manual's samples and links. test_cli.py follows the walk in deployment.md."""

import re

import pytest

A_MODEL = "import torch\nmodel, x = torch.nn.Linear(2, 2), torch.ones(3, 2)\n"


def blocks(root, page, language):
    text = (root / "docs" / page).read_text(encoding="utf-8")
    return [code for kind, code in re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL) if kind == language]


def test_the_compiled_step_learns(run, root):
    sample = blocks(root, "compile.md", "python")[0]
    seeded = "import torch\ntorch.manual_seed(0)\n" + sample
    eager = seeded.replace("@torch.compile\n", "")
    compiled_loss, eager_loss = (float(run("rushlight", "-c", code).split()[-1]) for code in (seeded, eager))
    assert eager != seeded and compiled_loss == pytest.approx(eager_loss, rel=1e-4)


def test_the_samples_of_a_nest_and_a_loop(run, root):
    printed = [run("rushlight", "-c", sample).strip() for sample in blocks(root, "compile.md", "python")[1:]]
    assert printed == ["torch.Size([10000, 3])", "torch.Size([16, 16])"]


def test_the_samples_of_graphs_and_extension(run, root):
    printed = [run("rushlight", "-c", sample) for sample in blocks(root, "graphs.md", "python")]
    assert "torch.tanh(x)" in printed[0] and printed[1].count("fused 1") == 1


def test_the_exported_program_prints_as_shown(run, root):
    samples, (shown,) = blocks(root, "export.md", "python"), blocks(root, "export.md", "")
    assert shown in run("rushlight", "-c", "".join(samples))


@pytest.mark.parametrize(
    ("page", "written"),
    [("python.md", "model.safetensors"), ("switching.md", "trace.json"), ("quantization.md", "small.pt")],
)
def test_a_python_fragment_writes_its_file(run, root, tmp_path, page, written):
    run("rushlight", "-c", A_MODEL + "".join(blocks(root, page, "python")))
    assert (tmp_path / written).stat().st_size > 0


def test_the_c_samples(run, root, tmp_path):
    (program,), (step,) = blocks(root, "compile.md", "c"), blocks(root, "c.md", "c")
    function, _, statement = blocks(root, "differentiation.md", "c")[0].partition("\n\n")
    fragments = f"{step}{function}\nrush_tensor *curve(rush_tensor *x) {{ {statement} return curvature; }}\n"
    (tmp_path / "sample.c").write_text(program + fragments)
    library = root / "build/main"
    run(
        "cc",
        "-std=c11",
        "-Werror",
        "sample.c",
        f"-I{root}/include",
        f"-L{library}",
        "-lrushlight",
        f"-Wl,-rpath,{library}",
    )
    assert run(tmp_path / "a.out").strip() == re.search(r"// (tensor.*)", program)[1]


def test_every_link_leads_somewhere(root):
    pages = [root / "README.md", *root.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
