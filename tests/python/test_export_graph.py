"""An exported Program as an FX graph: reading it, editing it, and unflattening it."""

import copy
import operator
import pickle

import pytest
from command import Model
from test_export import MODELS, Wrap, derivatives, reloaded

import rushlight as torch
from rushlight import nn
from rushlight._higher_order_ops import associative_scan, map as map_rows, scan
from rushlight.export import Dim, export, unflatten
from rushlight.export.graph_signature import InputKind, InputSpec, TensorArgument
from rushlight.testing import assert_close

aten, higher_order = torch.ops.aten, torch.ops.higher_order


def calls(module):
    return [node for node in module.graph.nodes if node.op == "call_function"]


def targets(module):
    return [node.target for node in calls(module)]


def calling(module, target):
    return module.graph.find_nodes(op="call_function", target=target)


def outline(root):
    """The targets of every graph, and each argument that is no node."""
    graphs = [module.graph for module in root.modules() if isinstance(module, torch.fx.GraphModule)]
    return [[(n.target, torch.fx.node.map_arg((n.args, n.kwargs), lambda _: 0)) for n in g.nodes] for g in graphs]


def touched(program):
    """As if a pass had been over it."""
    output = program.graph.output_node()
    output.args = output.args
    return program


def keys(x):
    y, rows = x.clone(), torch.tensor([2, 0])
    y[..., None, 1:] += x[0, 1:]
    y[rows, 1] = x[None, :2, 0]
    y[x > 1] = 0
    y[rows[0], ::2] = 2
    return y + x[rows[:, None], rows].sum() + x[:, torch.tensor([True, False, True])].sum() + x[True].sum(0) + x[...]


GRAPHED = {
    **MODELS,
    "keys": keys,
    "out": lambda x: x * torch.add(x.detach(), 1, out=x.new_empty(0)),
    "map": lambda x: map_rows(lambda row: row.sin() * x[0], x),
    "scan": lambda x: scan(lambda h, row: ((h * row).tanh(), h + x[1]), x[0], x)[1],
    "associative_scan": lambda x: associative_scan(operator.mul, x, 0),
    "data": lambda x: x * x.data,
}


@pytest.mark.parametrize("name", GRAPHED)
def test_a_graph_is_its_program_and_back(name):
    program = export(Wrap(GRAPHED[name]), (torch.randn(4, 3).double(),), dynamic_shapes=({0: Dim("rows", min=3)},))
    assert all("val" in node.meta for node in calls(program) if node.users)
    again = reloaded(touched(program))
    routes = [lambda x: program.graph_module(*program.constants.values(), x)[0], again.module(), unflatten(again)]
    for route, rows in zip(routes * 2, (4, 4, 4, 7, 3, 5), strict=True):
        x = torch.randn(rows, 3).double()
        assert_close(derivatives(route, x), derivatives(GRAPHED[name], x))
    if "custom" not in name:  # those gain outputs for what they keep
        assert [t for t in targets(again) if t is not operator.getitem] == [
            t for t in targets(program) if t is not operator.getitem
        ]


def sizes_of(node):
    return [size if isinstance(size, int) else str(size) for size in node.meta["val"].shape]


def test_labels_name_the_sizes_that_vary():
    def forward(m, x, y, count):
        both = torch.cat([x, y])
        return (
            both,
            x[1:],
            x.flatten(),
            x @ y.T,
            (x @ y.T).flatten(),
            x[:2],
            x[::2],
            x[x > 0],
            x.new_ones(count.item(), 7),
        )

    shapes = [{0: Dim("a", min=3)}, {0: Dim("b")}, None]
    program = export(Model(forward), (torch.randn(4, 3), torch.randn(5, 3), torch.tensor(6)), dynamic_shapes=shapes)
    for each in program, reloaded(program):
        assert list(map(sizes_of, each.graph.output_node().args[0])) == [
            ["a + b", 3], ["a - 1", 3], ["3*a"], ["a", "b"], ["a*b"], [2, 3], ["s0", 3], ["u1"], ["u2", 7]
        ]  # fmt: skip
    value = calls(program)[0].meta["val"]
    assert isinstance(value, torch._subclasses.FakeTensor) and isinstance(value.size(0), torch.SymInt)
    assert (value.dtype, value.device.type, value.shape[0] == 9) == (torch.float32, "cpu", True)
    assert '"f32[a + b, 3]"' in program.graph_module.print_readable(print_output=False)
    assert "test_export_graph.py" in calls(program)[0].stack_trace


def test_labels_tell_apart_sizes_that_are_equal_in_the_example():
    model = Model(lambda m, x, y, n: (y, x + y, torch.ones(n.tolist())))
    program = export(
        model, (torch.ones(4), torch.ones(4), torch.tensor([3, 3])), dynamic_shapes=[[Dim.AUTO]] * 2 + [None]
    )
    assert list(map(sizes_of, program.graph.output_node().args[0])) == [["s1"], ["s0"], ["u0", "u1"]]


def test_a_number_is_never_the_first_operand():
    program = export(Wrap(lambda x: (1 - 2 * x) + 3 / x), (torch.ones(2),))
    assert targets(program)[:4] == [aten.mul.Tensor, aten.rsub.Scalar, aten.scalar_tensor.default, aten.div.Tensor]
    assert touched(program).module()(torch.tensor([1.0, 2.0])).tolist() == [2, -1.5]


def test_the_signature_describes_the_flat_call():
    def forward(m, pair, times):
        return {"y": m.layer(pair[0]) * times + m.shift + m.plain, "n": pair[1].shape[0], "none": None}

    model = Model(forward, layer=nn.Linear(2, 2), shift=nn.Buffer(torch.ones(2), persistent=False), plain=torch.ones(2))
    args = [torch.ones(2), torch.ones(3)], 5
    program = export(model, args, dynamic_shapes=(([None, {0: Dim.AUTO}], None),))
    signature = program.graph_signature
    assert [spec.arg.name for spec in signature.input_specs] == [
        n.name for n in program.graph.find_nodes(op="placeholder")
    ]
    assert (signature.parameters, signature.non_persistent_buffers) == (("layer.weight", "layer.bias"), ("shift",))
    assert signature.user_inputs == ("inputs_0_0", "inputs_0_1", 5)
    assert [type(s.arg).__name__ for s in signature.output_specs] == [
        "TensorArgument",
        "SymIntArgument",
        "ConstantArgument",
    ]
    state = [(program.state_dict | program.constants)[spec.target] for spec in signature.input_specs[:4]]
    flat = program.graph_module(*state, *torch.utils._pytree.tree_leaves(args))
    assert_close(program.call_spec.out_spec.unflatten(flat), model(*args))


# ---- Edits


def test_an_edit_reaches_the_module_the_file_and_the_text():
    program, x = export(nn.Sequential(nn.Linear(3, 3), nn.ReLU()), (torch.ones(3),)), torch.randn(3)
    before, (relu,) = program.module(), calling(program, aten.relu.default)
    with program.graph.inserting_after(relu):
        new = program.graph.call_function(lambda t, gain: t.sin() * gain, (relu.args[0], 3))
    relu.replace_all_uses_with(new)
    program.graph.erase_node(relu)
    expected = nn.functional.linear(x, *program.parameters())
    assert_close([program.module()(x), reloaded(program).module()(x)], [expected.sin() * 3] * 2)
    assert_close(before(x), expected.relu())
    assert "sin" in str(program) and program.graph_signature.user_outputs == (new.name,)


def test_a_pass_may_add_a_parameter():
    program = export(Wrap(torch.sin), (torch.ones(2),))
    x, sin, output = program.graph.nodes
    with program.graph.inserting_before(x):
        gain = program.graph.placeholder("p_gain")
    with program.graph.inserting_before(output):
        output.args = ((program.graph.call_function(aten.mul.Tensor, (sin, gain)),),)
    with pytest.raises(RuntimeError, match="input_specs"):
        program.validate()
    program.graph_signature.input_specs.insert(0, InputSpec(InputKind.PARAMETER, TensorArgument("p_gain"), "gain"))
    program.state_dict["gain"] = nn.Parameter(torch.tensor([2.0, 3.0]))
    module = reloaded(program).module()
    module(torch.ones(2)).sum().backward()
    assert_close(module.gain.grad, torch.ones(2).sin())


def test_a_tensor_of_the_state_can_be_replaced():
    program = export(nn.Linear(1, 1, bias=False), (torch.ones(1),))
    program.state_dict["weight"] = nn.Parameter(torch.tensor([[7.0]]))
    assert program.module()(torch.ones(1)) == 7


def test_a_graph_is_the_same_whatever_has_happened_since_the_export():
    inputs = [torch.ones(3)]
    program = export(Model(lambda m, xs: m.layer(xs[0]), layer=nn.Linear(3, 3)), (inputs,))
    inputs.append(None)
    with torch.autocast("cpu"), torch.inference_mode():
        value, module = calls(program)[0].meta["val"], touched(program).run_decompositions().module()
    assert value.dtype is module([torch.ones(3)]).dtype is torch.float32 and value.requires_grad


def test_a_bad_edit_is_reported_with_its_node():
    program = export(Wrap(lambda x: x.sin() + 1), (torch.ones(3),))
    calls(program)[0].target = aten.mm.default
    with pytest.raises(RuntimeError, match="mat2") as caught:
        program.module()
    assert "test_export_graph.py" in caught.value.__notes__[0]


def test_a_loaded_program_asks_for_inputs_if_it_needs_them():
    def forward(m, n):
        torch._check(n.item() > 50)
        return n + 1

    program = touched(reloaded(export(Model(forward), (torch.tensor(60),))))
    with pytest.raises(RuntimeError, match="set example_inputs"):
        program.module()
    program.example_inputs = (torch.tensor(70),), {}
    assert program.module()(torch.tensor(80)) == 81
    with pytest.raises(RuntimeError, match="holds"):
        program.module()(torch.tensor(8))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_the_module_is_a_graph_module_too(clone):
    model, x = Model(lambda m, x: {"y": m.layer(x).relu() + torch.tensor(1.0)}, layer=nn.Linear(3, 3)), torch.randn(3)
    module = export(model, (x,)).module()
    assert isinstance(module, torch.fx.GraphModule)
    assert_close([clone(module)(x), torch.fx.Interpreter(module).run(x)], [model(x)] * 2)
    calling(module, aten.relu.default)[0].target = aten.tanh.default
    module.recompile()
    for each in module, clone(module), export(module, (x,)).module():
        assert_close(each(x)["y"], model.layer(x).tanh() + 1)
        with pytest.raises(RuntimeError, match="must be 3"):
            each(torch.ones(2, 3)[:, 0])


def test_a_model_that_calls_aten_keeps_its_spelling():
    def model(x):
        return aten._softmax(aten._to_copy(x, dtype=torch.float64), 0, False) + aten.full([1], -float("inf")).exp()

    program = reloaded(export(Wrap(model), (torch.ones(3),)))
    assert targets(program)[:3] == [aten._to_copy.default, aten._softmax.default, aten.full.default]
    assert outline(reloaded(touched(program)).graph_module) == outline(program.graph_module)
    assert_close(program.module()(x := torch.randn(3)), model(x))


# ---- Regions and unflatten


class Teacher(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.act = nn.Linear(3, 3), nn.Tanh()

    def forward(self, x):
        with torch.no_grad():
            target = x.sin()
            with torch.enable_grad():
                live = x * target
        return self.act(self.act(self.layer(live))) * target.sum(0) / x.shape[0]


def school():
    def forward(m, x):
        return m.last(m.teachers[1](m.teachers[0](x)) + x) + m.last(x).sum() + m.shared(x)

    model = Model(forward, teachers=nn.ModuleList([Teacher(), Teacher()]), last=nn.Linear(3, 2), shared=nn.Linear(3, 2))
    model.shared.weight = model.last.weight
    return model


@pytest.mark.parametrize("route", ["direct", "file", "again", "edited"])
def test_unflatten_gives_back_the_tree(route):
    model, x, shapes = school(), torch.randn(5, 3), ({0: Dim("n")},)
    program = export(model, (torch.randn(4, 3),), dynamic_shapes=shapes)
    routes = {"file": reloaded, "again": lambda p: export(p.module(), (x,), dynamic_shapes=shapes), "edited": touched}
    module = unflatten(routes.get(route, lambda p: p)(program))
    assert set(module.state_dict()) == set(model.state_dict()) and module.shared.weight is module.last.weight
    assert_close(derivatives(module, x), derivatives(model, x))
    teacher = module.get_submodule("teachers.1")
    assert_close((teacher(x), module.shared(x)), (model.teachers[1](x), model.shared(x)))

    (region,) = calling(teacher, higher_order.wrap_with_set_grad_enabled)
    body = teacher.get_submodule(region.args[1].target)
    assert region.args[0] is False and targets(body)[:2] == [aten.sin.default, higher_order.wrap_with_set_grad_enabled]

    teacher.act = model.teachers[1].act = nn.ReLU()
    module.last = model.last = nn.Linear(3, 2)
    assert_close([module(x), copy.deepcopy(module)(x), export(module, (x,)).module()(x)], [model(x)] * 3)


def test_calls_that_differ_share_one_module_s_parameters():
    layer = Model(lambda m, x, twice: x * m.gain * 2 if twice else x * m.gain, gain=nn.Parameter(torch.tensor(3.0)))
    module = unflatten(export(Model(lambda m, x: m.layer(m.layer(x, False), True), layer=layer), (torch.ones(()),)))
    module.layer.gain = nn.Parameter(torch.tensor(5.0))
    assert module(torch.ones(())) == 50 and list(module.state_dict()) == ["layer.gain"]


class Block(nn.Module):
    def forward(self, x, unused, *, options):
        return {"scaled": options["shift"].add_(1) + x * options["gain"], "rows": x.shape[0], "same": x}


@pytest.mark.parametrize("route", [reloaded, touched, lambda program: program.run_decompositions({})])
def test_a_preserved_submodule_keeps_its_signature(route):
    def forward(m, x):
        result = m.block(x.sin(), x.cos(), options={"gain": 2, "shift": x * 0})
        return result["scaled"] * result["rows"] + result["same"]

    model, x = Model(forward, block=Block()), torch.randn(5)
    program = export(model, (torch.ones(3),), dynamic_shapes=[[Dim.AUTO]], preserve_module_call_signature=("block",))
    module = unflatten(route(program))
    assert_close(*(m.block(x, x, options={"shift": x + 1, "gain": 2}) for m in (module, model)))
    assert_close(module(x), model(x))
    module.block = Block()
    assert_close(module(x), model(x))


# ---- Custom ops


def test_a_custom_op_is_one_node_whatever_it_returns():
    library = torch.library.Library("graphed", "FRAGMENT")
    library.define("parts(Tensor[] xs, int n, str how) -> (Tensor[], Tensor, Tensor[])")
    library.impl("parts", lambda xs, n, how: ([x * n for x in xs], getattr(xs[0], how)(), [xs[1] + 1]), "CPU")
    library.define("bump(Tensor(a!) x, float by) -> ()")
    library.impl("bump", lambda x, by: x.add_(by) is None or None, "CPU")

    def model(x):
        (a, b), c, (d,) = torch.ops.graphed.parts([x, x * 2], x.shape[0], "neg")
        torch.ops.graphed.bump(a[1:], 0.5)
        return a + b * c + d

    program = reloaded(export(Wrap(model), (torch.ones(3),), dynamic_shapes=[[Dim.AUTO]]))
    (node,) = calling(program, torch.ops.graphed.parts.default)
    assert node.args[2] == "neg" and len(node.meta["val"][0]) == 2
    pure = reloaded(program.run_decompositions())
    assert [node.args[0] for node in calling(pure, higher_order.auto_functionalized)] == [
        torch.ops.graphed.bump.default
    ]
    for each in touched(program), pure, touched(reloaded(pure)):
        assert_close(each.module()(x := torch.randn(5)), model(x))
    library._destroy()
