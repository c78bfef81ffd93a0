"""Everyday calls give what PyTorch gave, and no name of the first tier goes untested."""

import re

import calls
import pytest

import rushlight as torch


@pytest.mark.parametrize(("expression", "recorded"), calls.rows().items(), ids=calls.rows())
def test_call_gives_the_recorded_result(expression, recorded):
    kinds, total = calls.summary(torch, expression)
    assert kinds == recorded[0] and total == pytest.approx(recorded[1], rel=1e-10, abs=1e-8)


def test_a_function_sees_what_it_saved_and_what_is_wanted():
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, factor):
            ctx.save_for_backward(factor)
            ctx.mark_non_differentiable(sign := x.sign())
            return x * factor, sign

        @staticmethod
        def backward(ctx, grad, _):
            assert ctx.needs_input_grad == (True, False)
            return grad * ctx.saved_tensors[0], None

    x = torch.tensor(-2.0, requires_grad=True)
    y, sign = Scale.apply(x, torch.tensor(3.0))
    assert torch.autograd.grad(y, x)[0] == 3 and not sign.requires_grad


def test_anomaly_mode_names_the_node_that_made_a_nan():
    x = torch.zeros(1, requires_grad=True)
    with torch.autograd.set_detect_anomaly(True), pytest.raises(RuntimeError, match="SqrtBackward"):
        (x.sqrt() * 0).backward()


def test_a_gpu_setting_is_kept_and_changes_nothing(monkeypatch):
    x = torch.randn(8, 8)
    before = x @ x
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    assert torch.backends.cuda.matmul.allow_tf32 and torch.equal(x @ x, before)


def test_each_name_of_the_first_tier_appears_in_a_test(root):
    listed = root.parent / "shared" / "api" / "tier1.txt"
    if not listed.exists():
        pytest.skip("the list of names is not here")
    text = "".join(path.read_text() for path in [*(root / "tests" / "python").rglob("*.py"), calls.TABLE])
    functions = set(re.findall(r"\b(?:torch|both)\.(\w+)", text)) | set(
        re.findall(r"rushlight(?:\.| import )(\w+)", text)
    )
    methods = set(re.findall(r"(?<!torch)(?<!\bnp)(?<!\bF)(?<!math)(?<!linalg)\.(\w+)", text))
    words = set(re.findall(r"\w+", text))

    def appears(*path):
        return path[-1] in (functions if len(path) == 1 else methods if path[0] == "Tensor" else words)

    names = re.findall(r"^torch\.(\S+)", listed.read_text(), re.MULTILINE)
    assert len(names) > 1000 and [name for name in names if not appears(*name.split("."))] == []
