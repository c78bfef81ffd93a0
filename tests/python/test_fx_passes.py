"""The tools around torch.fx's graphs."""

import operator

import pytest

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import fx, nn
from rushlight.fx.passes.fake_tensor_prop import FakeTensorProp
from rushlight.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from rushlight.fx.passes.infra.pass_base import PassResult
from rushlight.fx.passes.infra.pass_manager import PassManager, this_before_that_pass_constraint
from rushlight.fx.passes.operator_support import OperatorSupport


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.gain = nn.Linear(2, 2), nn.Parameter(torch.full((2,), 3.0))
        self.register_buffer("shift", torch.ones(2))

    def forward(self, x):
        return F.leaky_relu(self.layer(x) * self.gain, 0.5).clamp(max=float("inf")) + torch.flip(x, [0]) * self.shift


def test_a_folder_holds_a_module_that_works(run, tmp_path):
    traced = fx.symbolic_trace(Net())
    traced.to_folder(tmp_path / "saved", "Saved")
    printed = run("rushlight", "-c", "import torch, saved; print(saved.Saved()(torch.ones(2)).tolist())")
    assert printed.strip() == str(traced(torch.ones(2)).tolist())


def test_arguments_get_their_names():
    traced = fx.symbolic_trace(Net())
    named = {n.name: n.normalized_arguments(traced, normalize_to_only_use_kwargs=True) for n in traced.graph.nodes}
    assert [list(named[name].kwargs) for name in ("layer", "leaky_relu", "flip")] == [
        ["input"],
        ["input", "negative_slope", "inplace"],
        ["input", "dims"],
    ]
    assert named["clamp"] is named["add"] is None


def test_fake_values_are_noted_and_printed():
    traced = fx.symbolic_trace(Net())
    FakeTensorProp(traced).propagate(torch.ones(5, 2))
    assert 'layer: "f32[5, 2][2, 1]cpu"' in traced.print_readable(False, include_stride=True, include_device=True)


def test_partitions_stop_where_they_would_make_a_cycle():
    def function(x, y):
        a = (x + y) * 2
        b = torch.sin(a)
        return (a + b) * (y + 1), b

    traced, args = fx.symbolic_trace(function), torch.randn(2, 3)
    support = OperatorSupport({"_operator.add": None, "_operator.mul": None})
    fused = CapabilityBasedPartitioner(traced, support).partition_and_fuse()
    fused.graph.lint()
    assert [n.target for n in fused.graph.nodes if n.op.startswith("call")] == ["fused_1", torch.sin, "fused_0"]
    torch.testing.assert_close(fused(*args), function(*args), rtol=0, atol=0)


def test_passes_run_in_order_until_nothing_changes():
    def replacing(old, new):
        def replace_one(module):
            nodes = module.graph.find_nodes(op="call_function", target=old)
            for node in nodes[:1]:
                node.target = new
            return PassResult(module, bool(nodes))

        return replace_one

    first, second = replacing(operator.add, operator.mul), replacing(operator.mul, operator.sub)
    manager = PassManager([second, first], [this_before_that_pass_constraint(first, second)], steps=2)
    result = manager(fx.symbolic_trace(lambda x: x + 2 + 3))
    assert result.modified and result.graph_module(10) == 5
    with pytest.raises(TypeError, match="PassResult"):
        PassManager([print])(result.graph_module)


def test_a_buffer_is_indexed_by_a_traced_size(run):
    program = """if True:
        import torch
        table = torch.arange(9.0)[None]
        traced = torch.fx.symbolic_trace(lambda x: x + table[:, : x.size(0)] + table[0][x.argmax()])
        print(traced(torch.tensor([0.0, 5.0])).tolist())"""
    assert run("rushlight", "-c", program).strip() == "[[1.0, 7.0]]"  # in a process that has seen no subclass
