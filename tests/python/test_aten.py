"""torch.ops.aten, and the spelling of our calls in its terms."""

import aten_calls
import pytest

import rushlight as torch
from rushlight._aten import ours, spell

aten = torch.ops.aten


@pytest.mark.parametrize("call, recorded", aten_calls.rows().items(), ids=list(aten_calls.rows()))
def test_an_overload_gives_what_it_gives_in_pytorch(call, recorded):
    assert aten_calls.result(torch, call) == recorded


def test_every_operator_can_be_made_and_the_core_set_is_whole():
    overloads = [overload for name in aten for overload in getattr(aten, name).op_overloads()]
    assert sum(torch.Tag.core in overload.tags for overload in overloads) == 192  # and atan2.out
    assert all(getattr(torch.ops.rushlight, name).default for name in ours.C_NAMES)


def test_forms_are_derived_from_one_schema():
    assert str(aten.sin.default._schema) == "aten::sin(Tensor self) -> Tensor"
    assert str(aten.sin_.default._schema) == "aten::sin_(Tensor(a!) self) -> Tensor(a!)"
    assert str(aten.sin.out._schema) == "aten::sin.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)"
    assert str(aten.t_copy.default._schema) == "aten::t_copy(Tensor self) -> Tensor"
    assert aten.normal_.default._pure_form is aten.normal_functional.default
    assert torch.Tag.pointwise in aten.sin.default.tags


def test_our_calls_are_spelled_with_atens_arguments():
    x, i = torch.ones(2, 3), torch.zeros(2, dtype=torch.int64)
    assert spell("add", [x, 2, None]) == (aten.add.Tensor, (x, 2), {})
    assert spell("eq", [x, 2], in_place=True) == (aten.eq_.Scalar, (x, 2), {})
    assert spell("sum", [x, None, False, None]) == (aten.sum.default, (x,), {})
    assert spell("any", [x, [1], True]) == (aten.any.dim, (x, 1, True), {})
    assert spell("mse_loss", [x, x, "sum"]) == (aten.mse_loss.default, (x, x, 2), {})
    assert spell("embedding", [i, x, None]) == (aten.embedding.default, (x, i), {})
    assert spell("softsign", [x]) == (torch.ops.rushlight.softsign.default, (x,), {})


def test_an_argument_that_we_lack_is_refused():
    with pytest.raises(NotImplementedError, match="path"):
        aten.einsum("i,i", [torch.ones(1)] * 2, path=[0, 1])
    with pytest.raises(ValueError, match="reduction"):
        aten.mse_loss(torch.ones(1), torch.ones(1), 3)


def test_a_private_kernel_takes_only_calls_that_the_library_has_made():
    with pytest.raises(RuntimeError, match="private kernel"):
        torch.ops.rushlight.prim_mm(torch.ones(1), torch.ones(2, 5))


def test_a_primitive_s_results_leave_those_of_its_namesake_alone(run):
    code = """
import torch
from torch.utils._python_dispatch import TorchDispatchMode
class Passing(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))
with Passing():
    torch.linalg.pinv(torch.eye(2, requires_grad=True))
assert torch.linalg.svd(torch.eye(2)).S.tolist() == [1, 1] and len(torch.linalg.svd(torch.eye(2))) == 3
"""
    run("rushlight", "-c", code)
