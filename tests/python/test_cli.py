"""The `rushlight` command, the C example that trains a Program, and the manual's walk through both."""

import os
import re
import sys
from pathlib import Path

import pytest
from command import ROOT, Model, built, execute, rushlight, save

import rushlight as torch
from rushlight import nn
from rushlight.safetensors import load_file, save_file


class Field(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 1)

    def forward(self, x, scale):
        energy = self.layer(x).tanh().sum() * scale
        return energy, torch.autograd.grad(energy, x)[0].T


@pytest.fixture
def field(tmp_path):
    model = Field()
    examples = torch.randn(4, 3, requires_grad=True), torch.tensor(2.0)
    program = torch.export.export(model, examples, dynamic_shapes=({0: torch.export.Dim("n", max=9)}, None))
    torch.export.save(program, tmp_path / "model.pt2")
    return model


RUN = ["run", "model.pt2", "--inputs", "in", "--outputs=out"]


def test_help_and_version(tmp_path):
    assert rushlight(tmp_path, "--version") == "rushlight {}\n".format(
        re.search('RUSH_VERSION "(.*)"', (ROOT / "include/rushlight.h").read_text())[1]
    )
    assert "--train NAME" in rushlight(tmp_path, "emit-c", "--help")


def test_show(tmp_path, field):
    assert re.search(r'"layer.weight".*tanh', rushlight(tmp_path, "show", "model.pt2"), re.DOTALL)
    assert re.fullmatch(r"digraph.*tanh.*}\n", rushlight(tmp_path, "show", "--dot", "model.pt2"), re.DOTALL)


def test_run(tmp_path, field):
    x, scale = torch.randn(7, 3), torch.tensor(3.0)
    save_file({"scale": scale, "x": x}, tmp_path / "in")
    rushlight(tmp_path, *RUN)
    outputs = load_file(tmp_path / "out")
    torch.testing.assert_close([outputs[name] for name in sorted(outputs)], list(field(x.requires_grad_(), scale)))


def test_run_records_no_graph(tmp_path):
    """In grad mode, the write to a leaf that requires grad would be refused."""
    model = Model(lambda m, x: m.total.add_(x) * 2, total=nn.Parameter(torch.ones(2), requires_grad=False))
    program = torch.export.export(model, (torch.ones(2),))
    program.state_dict["total"].requires_grad_()
    torch.export.save(program, tmp_path / "model.pt2")
    assert "requires_grad" in rushlight(tmp_path, "show", "model.pt2")
    save_file({"inputs_0": torch.ones(2)}, tmp_path / "in")
    rushlight(tmp_path, *RUN)
    assert load_file(tmp_path / "out")["output"].tolist() == [4, 4]


@pytest.mark.parametrize(
    "inputs, message",
    [
        ({"x": torch.ones(2, 3)}, "in has no tensor for the input 'scale'"),
        ({"x": torch.ones(2, 3).long(), "scale": torch.ones(())}, "input 'x' must be float32"),
        ({"x": torch.ones(10, 3), "scale": torch.ones(())}, "input 'x' has shape"),
    ],
)
def test_bad_inputs(tmp_path, field, inputs, message):
    save_file(inputs, tmp_path / "in")
    assert message in rushlight(tmp_path, *RUN, status=1)
    assert not (tmp_path / "out").exists()


def test_bad_files(tmp_path, field):
    assert "No such file" in rushlight(tmp_path, "show", "absent", status=1)
    assert "No such file" in rushlight(tmp_path, *RUN, status=1)
    assert "No such file" in rushlight(tmp_path, "emit-c", "model.pt2", "-o", "absent/model", status=1)
    assert "file name" in rushlight(tmp_path, "emit-c", "model.pt2", "-o", 'a"b', status=1)
    (tmp_path / "model.pt2").write_bytes((tmp_path / "model.pt2").read_bytes()[:-5])
    for command in (["show", "model.pt2"], RUN, ["emit-c", "model.pt2", "-o", "out"]):
        assert re.search("truncated|damaged", rushlight(tmp_path, *command, status=1))
    assert os.listdir(tmp_path) == ["model.pt2"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("", "a command is missing"),
        ("script.py", "unknown command"),
        ("show", "needs a FILE"),
        ("show a b", "one FILE"),
        ("show a --main", "no option --main"),
        ("show a --dot=1", "takes no value"),
        ("run a --inputs b", "needs --outputs"),
        ("emit-c a -o", "needs a value"),
        ("emit-c a -o b -o c", "twice"),
        ("emit-c a -o b --train lion", "sgd or adam"),
        ("emit-c a -o b --train sgd --vjp", "together"),
        ("emit-c a -o b --lr 1", "needs --train"),
        ("emit-c a -o b --weights far", "inside or beside"),
        ("emit-c a -o b --seed -1", "must be an integer"),
        ("emit-c a -o b --max-turns 0", "must be an integer"),
        ("emit-c a -o b --dims n", "NAME=SIZE"),
        ("emit-c a -o b --dims n=1:", "NAME=SIZE"),
        ("emit-c a -o b --dims n=1,m=1:9:0", "NAME=SIZE"),
        ("emit-c a -o b --train sgd --lr nan", "positive"),
        ("emit-c a -o b --train sgd --lr 1x", "positive"),
    ],
)
def test_bad_arguments(tmp_path, arguments, message):
    assert message in rushlight(tmp_path, *arguments.split(), status=2).splitlines()[0]


def test_the_library_trains_a_saved_program(tmp_path):
    model, x = Model(lambda m, x: m.layer(x).square().mean(), layer=nn.Linear(3, 2)), torch.randn(5, 3)
    save(tmp_path, model, x)
    save_file({"inputs_0": x}, tmp_path / "batch")
    execute(tmp_path, built("train_program"), "model.pt2", "batch", 10, "trained.pt2")
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(10):
        optimizer.zero_grad()
        model(x).backward()
        optimizer.step()
    torch.testing.assert_close(torch.export.load(tmp_path / "trained.pt2").module()(x), model(x))


def test_the_manual_s_walk(tmp_path, monkeypatch):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/deployment.md").read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "make_model.py").write_text(dict(blocks)["python"])
    (tmp_path / "train.c").write_text(dict(blocks)["c"])
    folders = [built("rushlight").parent, Path(sys.executable).parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    printed = execute(tmp_path, "sh", "-ec", "".join(text for language, text in blocks if language == "sh")).stdout
    assert (
        float(re.search(rb"loss (\S+), last", printed)[1]) < 0.01 < load_file(tmp_path / "loss.safetensors")["output"]
    )
