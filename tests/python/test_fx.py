"""torch.fx: tracing, editing, generated code, copies and passes."""

import collections
import copy
import dataclasses
import inspect
import math
import operator
import pickle
import threading

import pytest

import rushlight as torch
from rushlight import fx, nn
from rushlight.fx.experimental.optimization import fuse
from rushlight.fx.passes.shape_prop import ShapeProp
from rushlight.fx.passes.split_module import split_module
from rushlight.testing import assert_close
from rushlight.utils import _pytree

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Box:
    value: object


@fx.wrap
def upright(x):
    return x if x.sum() > 0 else -x


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2))
        self.gain = nn.Parameter(torch.tensor([2.0, -1.0]))
        self.register_buffer("shift", torch.ones(2))

    def forward(self, x):
        return torch.sin(self.body(x)).mul(self.gain) + self.shift


def steps(module):
    return [(node.op, node.target) for node in module.graph.nodes]


def test_a_traced_module_shares_members_and_has_a_node_for_each_step():
    model, x = Net(), torch.randn(5, 3)
    traced = fx.symbolic_trace(model)
    assert steps(traced) == [
        ("placeholder", "x"),
        *[("call_module", f"body.{i}") for i in range(3)],
        ("call_function", torch.sin),
        ("get_attr", "gain"),
        ("call_method", "mul"),
        ("get_attr", "shift"),
        ("call_function", operator.add),
        ("output", "output"),
    ]
    assert torch.equal(traced(x), model(x)) and traced.gain is model.gain
    assert "sin = torch.sin(body_2);  body_2 = None" in inspect.getsource(traced.forward)


def test_tracing_leaves_modules_as_they_were_even_after_an_error():
    def branch(x):
        return x if x.sum() > 0 else -x

    with pytest.raises(fx.proxy.TraceError, match=r"(?s)control flow.*test_fx.py.*x.sum\(\) > 0"):
        fx.symbolic_trace(branch)
    assert not {"__call__", "__getattr__"} & set(vars(nn.Module))
    assert inspect.isbuiltin(math.sqrt) and not hasattr(upright, "__wrapped__")


def test_another_thread_runs_modules_normally_during_a_trace():
    model, found = Net(), []

    def meanwhile(x):
        thread = threading.Thread(target=lambda: found.append(model(torch.ones(3))))
        thread.start()
        thread.join()
        return x

    fx.symbolic_trace(meanwhile)
    assert torch.equal(found[0], model(torch.ones(3)))


def test_signatures_containers_and_constants_survive():
    def function(x, input=2, *rest, k, **named):
        a, b = x.chunk(2)
        scaled = (-2) ** a[..., :1] * math.sqrt(x.shape[0]) + input + rest[0] + k + named["z"]
        return Pair(scaled, [b.clamp(-math.inf, math.inf).to(torch.device("cpu"), torch.float64)]), Box(upright(b))

    traced, x = fx.symbolic_trace(function), torch.tensor([2.0, -3.0])
    for module in traced, fx.symbolic_trace(traced), pickle.loads(pickle.dumps(traced)):
        (pair, box), (wanted, wanted_box) = (f(x, 3, 4, k=5, z=6) for f in (module, function))
        assert type(pair) is Pair and type(box) is Box
        assert_close((pair, box.value), (wanted, wanted_box.value))


def test_concrete_arguments_are_checked_and_may_hold_inputs():
    def function(x, options):
        return x * options["by"] if options["scale"] else x

    traced = fx.symbolic_trace(function, concrete_args={"options": {"scale": True, "by": fx.PH}})
    assert traced(torch.tensor(2.0), options={"scale": True, "by": 4}) == 8
    with pytest.raises(AssertionError, match="options was True"):
        traced(torch.tensor(2.0), {"scale": False, "by": 4})


def test_text_in_a_graph_is_never_run_as_code():
    text = "a'); raise SystemExit #\n\"b"
    graph = fx.Graph()
    inputs = [graph.placeholder(name) for name in (text, "torch", "getattr", "self")]
    call = graph.call_function(dict, (), {text: graph.get_attr(text), "rest": inputs})
    call.name, call.stack_trace = text, f"line\n{text}"
    graph.output((call, graph.call_function(torch.neg, (inputs[1],)), text))
    module, one = fx.GraphModule({text: 7}, graph), torch.tensor(1)
    assert module(0, one, 2, 3) == ({text: 7, "rest": [0, one, 2, 3]}, -1, text)
    compile(module.print_readable(print_output=False), "readable", "exec")


def test_editing_keeps_users_and_order_consistent():
    traced = fx.symbolic_trace(lambda x: torch.cos(torch.sin(x)))
    x, sin, cos, _ = traced.graph.nodes
    with traced.graph.inserting_after(sin):
        double = traced.graph.call_function(operator.mul, (sin, 2))
    assert sin.replace_all_uses_with(double, lambda user: user is not double) == [cos]
    assert x < sin < double < cos and list(sin.users) == [double]
    with pytest.raises(RuntimeError, match="still used"):
        traced.graph.erase_node(sin)
    with pytest.raises(TypeError, match="can't be changed"):
        cos.kwargs["out"] = x
    double.update_arg(0, x)
    assert traced.graph.eliminate_dead_code() and list(x.users) == [double]
    traced.recompile()
    assert traced(torch.tensor(1.0)) == torch.tensor(2.0).cos()
    double.prepend(cos)
    with pytest.raises(RuntimeError, match="not yet defined"):
        traced.graph.lint()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_long_graph_is_copied_with_its_module(clone):
    class Long(Net):
        def forward(self, x):
            for _ in range(1200):
                x = x + self.gain
            return x

    traced = fx.symbolic_trace(Long())
    traced.favourite = list(traced.graph.nodes)[5]
    twin = clone(traced)
    assert type(twin).__name__ == "Long" and twin.graph.owning_module is twin and twin.gain is not traced.gain
    assert twin.favourite is list(twin.graph.nodes)[5]
    assert twin(torch.zeros(2)).tolist() == [2400, -1200]


def test_nested_arguments_reach_flat_placeholders():
    graph = fx.Graph()
    graph.output([graph.call_function(operator.sub, (graph.placeholder("a"), graph.placeholder("b")))])
    specs = _pytree.tree_structure((([0],), {"by": 0})), _pytree.tree_structure({"left": 0})
    graph.set_codegen(fx.graph._PyTreeCodeGen(fx.graph._PyTreeInfo(["items", "by"], *specs)))
    module = fx.GraphModule({}, graph)
    assert module([5], by=2) == fx.Interpreter(module).run((5,), 2) == {"left": 3}


def test_interpreter_names_the_node_that_failed_and_transformer_rewrites():
    class Cosine(fx.Transformer):
        def call_function(self, target, args, kwargs):
            return super().call_function(torch.cos if target is torch.sin else target, args, kwargs)

    model, x = Net(), torch.randn(5, 3)
    traced = fx.symbolic_trace(model)
    assert_close(Cosine(traced).transform()(x), model.body(x).cos() * model.gain + 1)
    with pytest.raises(RuntimeError) as caught:
        fx.Interpreter(traced).run(torch.ones(5, 7))
    assert "%body_0" in caught.value.__notes__[0]


def test_shapes_are_propagated_and_printed():
    traced = fx.symbolic_trace(Net())
    ShapeProp(traced).propagate(torch.ones(5, 3))
    assert 'body_0: "f32[5, 4]" = ' in traced.print_readable(print_output=False)


def test_replacement_skips_a_match_whose_inside_is_used_and_chains_the_others():
    def function(x):
        shared = torch.sin(x)
        return torch.sin(torch.sin(x).neg()).neg() + shared.neg() * shared

    traced, x = fx.symbolic_trace(function), torch.randn(3)
    assert len(fx.replace_pattern(traced, lambda t: torch.sin(t).neg(), lambda t: torch.sin(t * -torch.ones(3)))) == 2
    traced.graph.lint()
    assert_close(traced(x), function(x))


def test_stages_run_in_the_order_of_their_needs_and_a_cycle_is_refused():
    model, x, moved = Net(), torch.randn(5, 3), {}
    traced = fx.symbolic_trace(model)
    split = split_module(traced, model, lambda node: int(node.op == "call_module"), moved)
    assert [target for op, target in steps(split) if op == "call_module"] == ["submod_1", "submod_0"]
    assert torch.equal(split(x), model(x)) and moved["submod_1.body_2"] == "body.2"
    with pytest.raises(RuntimeError, match="cycle"):
        split_module(traced, model, lambda node: int(node.target is torch.sin))


def test_batch_norm_is_folded_only_into_a_layer_that_is_called_once():
    class Twice(nn.Module):
        def __init__(self):
            super().__init__()
            self.once, self.twice, self.norm = nn.Linear(3, 3), nn.Linear(3, 3), nn.BatchNorm1d(3)

        def forward(self, x):
            return self.twice(self.norm(self.twice(self.norm(self.once(x)))))

    model, x = Twice(), torch.randn(4, 3)
    model(x * 3 + 1)
    fused = fuse(model.eval())
    assert [target for op, target in steps(fused) if op == "call_module"] == ["once", "twice", "norm", "twice"]
    assert_close(fused(x), model(x))
