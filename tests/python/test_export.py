import copy
import io
import json
import math
from collections import namedtuple

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.export import Dim, export
from rushlight.testing import assert_close

F = nn.functional
Pair = namedtuple("Pair", "first second")


class Wrap(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def reloaded(program):
    torch.export.save(program, stream := io.BytesIO())
    return torch.export.load(io.BytesIO(stream.getvalue()))


def routes(model, args, **options):
    program = export(model, args, **options)
    again = export(reloaded(program).module(), args, **options)
    return program.module(), again.module(), reloaded(again.run_decompositions()).module()


def derivatives(function, x):
    x = x.clone().requires_grad_()
    y = function(x)
    (first,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
    return y, first, torch.autograd.grad(first.square().sum(), x, allow_unused=True)


class Cube(torch.autograd.Function):
    """Its backward is not the true one, and uses all that a backward can reach."""

    @staticmethod
    def forward(ctx, x, gain):
        y = x**3
        ctx.save_for_backward(x, y)
        ctx.gain, ctx.mask = gain, x > 0
        return y, x.argmax()

    @staticmethod
    def backward(ctx, grad, unused):
        x, y = ctx.saved_tensors
        return grad * (x + y) * ctx.mask * ctx.gain / x.shape[0] + torch.tensor(0.5), None


class Flip(torch.autograd.Function):
    forward = staticmethod(lambda x: x.clone())
    setup_context = staticmethod(lambda ctx, inputs, output: None)
    backward = staticmethod(lambda ctx, grad: -Flip.apply(grad))
    jvp = staticmethod(lambda ctx, tangent: -tangent)
    generate_vmap_rule = True


def residual(x):
    x = x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(x.tanh().prod(1).sum(), x, create_graph=True)
    return slope + torch.autograd.grad(slope.square().sum(), x, create_graph=True)[0]


def bare_modes(x):
    torch.set_grad_enabled(False)
    frozen = x * 2
    with torch.set_grad_enabled(True):
        live = x * frozen
    still = x + 1
    torch.set_grad_enabled(True)
    return live * still + x


def constants(x):
    total = torch.tensor([1.0, 2.0, 3.0], dtype=x.dtype)
    total += x.sum(0)
    x = x.clone()
    x[0, [0, 2]] = 0.5
    x[-1, 1:] *= 2
    return x * total + math.pi


def sizes(x):
    n = x.shape[0]
    picked = x[: n // 2 + 1].reshape(-1)[n - 1] * torch.arange(n, dtype=x.dtype)[:, None] * n**-0.5
    return picked + x.view(n * 3).new_ones(x.size()) / x.numel() + F.pad(x, (0, 0, 0, n))[n - 1 : -1]


MODELS = {
    "custom": lambda x: Cube.apply(x * 2, 3)[0],
    "custom in its own backward": lambda x: Flip.apply(x.sin()).square(),
    "custom under transforms": lambda x: torch.func.jvp(
        torch.func.grad(lambda t: Flip.apply(t).sin().sum()), (x,), (x,)
    )[1],
    "custom under vmap": lambda x: torch.vmap(torch.func.grad(lambda row: Flip.apply(row).sin().sum()))(x),
    "autograd.grad": residual,
    "func.grad": lambda x: torch.func.grad(lambda t: (t * x).sin().sum())(x),
    "vjp": lambda x: torch.func.vjp(torch.sin, x)[1](x)[0],
    "hessian": lambda x: torch.func.hessian(lambda t: t.sin().prod())(x[0]),
    "vmap in chunks": lambda x: torch.vmap(lambda row: row.outer(row), out_dims=1, chunk_size=2)(x),
    "functional": lambda x: torch.autograd.functional.jacobian(torch.tanh, x[0], create_graph=True),
    "bare modes": bare_modes,
    "constants": constants,
    "sizes": sizes,
    "mask": lambda x: x[x > 0].square().sum() * x[x > 0].numel() + x,
    "item": lambda x: x * (x.max().item() + 1) + x[x.argmax() % 2],
    "cond": lambda x: torch.cond(x.sum() > 0, lambda t: t * x, lambda t: t.cos(), (x.sin(),)),
    "while_loop": lambda x: torch.while_loop(lambda i, t: t.abs().sum() < 40, lambda i, t: (i + 1, t * 1.5), (0, x))[1],
    "checkpoint": lambda x: torch.utils.checkpoint.checkpoint(torch.sin, x * 2, use_reentrant=False),
    "complex and linalg": lambda x: torch.fft.rfft(x * 1j.imag).abs() + torch.linalg.inv(x.T @ x + torch.eye(3))[0, :2],
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_values_and_two_derivatives(name, dynamic):
    shapes = ({0: Dim("rows", min=3)},) if dynamic else None
    for module in routes(Wrap(MODELS[name]), (torch.randn(4, 3).double(),), dynamic_shapes=shapes):
        for rows in (4, 4, 4, 7, 3)[: 5 if dynamic else 3]:
            x = torch.randn(rows, 3).double()
            assert_close(derivatives(module, x), derivatives(MODELS[name], x))


def test_transforms_around_a_program():
    module = export(Wrap(MODELS["custom in its own backward"]), (torch.randn(3),)).module()
    x = torch.randn(5, 3)
    for transform in (lambda f: torch.vmap(torch.func.jacrev(f)), lambda f: torch.vmap(torch.func.jacfwd(f))):
        assert_close(transform(module)(x), transform(MODELS["custom in its own backward"])(x))


def test_a_transformer_with_free_batch_and_length():
    model = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
    shapes = {"src": (Dim("batch"), Dim("length", max=64), None)}
    for module in routes(model, (torch.randn(3, 5, 8),), dynamic_shapes=shapes):
        assert_close(module(x := torch.randn(2, 9, 8)), model(x))


def test_regions_nest_in_the_graph():
    def model(x):
        with torch.no_grad():
            y = x + 1
            with torch.enable_grad():
                return y * x

    program = reloaded(export(Wrap(model), (torch.ones(2),)))
    region = torch.ops.higher_order.wrap_with_set_grad_enabled
    (outer,) = program.graph.find_nodes(op="call_function", target=region)
    (inner,) = program.graph_module.submod_0.graph.find_nodes(op="call_function", target=region)
    assert (outer.args[0], inner.args[0]) == (False, True)
    assert "  @wrap_with_set_grad_enabled(True) {\n    %2 = mul(%1, %0)" in str(program)


def test_state_containers_and_the_signature():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.norm = nn.Linear(2, 2), nn.Linear(2, 2), nn.BatchNorm1d(2)
            self.second.weight = self.first.weight
            self.register_buffer("calls", torch.zeros(()), persistent=False)

        def forward(self, pair, *, options):
            self.calls = self.calls + options["step"]
            return {"y": Pair(self.norm(self.second(self.first(pair.first))), None), "calls": self.calls * pair.second}

    model, arguments = Model(), ((Pair(torch.randn(4, 2), torch.ones(1)),), {"options": {"step": 2}})
    program = reloaded(export(model, *arguments))
    assert set(program.state_dict) == set(model.state_dict()) and model.calls == 0
    assert program.graph_signature.user_inputs == ("pair_first", "pair_second", 2)
    assert '"pair.first" float32' in str(program) and 'output "y.first"' in str(program)
    module, twin = program.module(), copy.deepcopy(program).module()
    for _ in range(2):
        result = module(*arguments[0], **arguments[1])
        assert_close(result, model(*arguments[0], **arguments[1]))
    assert type(result["y"]) is Pair and module.second.weight is module.first.weight and twin.calls == 0
    assert_close(module.state_dict(), model.state_dict())


def test_inputs_are_refused_by_name():
    class Model(nn.Module):
        def forward(self, a, b, scale):
            return a[1:] + b * scale if a.shape[0] < 100 else a

    n = Dim("n", max=5000)
    module = export(
        Model(), (torch.ones(5, 2), torch.ones(4, 2), 2), dynamic_shapes=({0: n + 1}, {0: n}, None)
    ).module()
    assert module(torch.ones(8, 2), scale=2, b=torch.ones(7, 2)).sum() == 42
    for arguments, message in [
        ((torch.ones(5, 2), torch.ones(4, 3), 2), r"'b' has shape \[4, 3\], but dimension 1 must be 2"),
        ((torch.ones(5, 2), torch.ones(5, 2), 2), "'b'.* makes n 5, but input 'a' makes it 4"),
        ((torch.ones(5, 2).long(), torch.ones(4, 2), 2), "'a' must be float32, not int64"),
        ((torch.ones(5, 2), torch.ones(4, 2), 2.0), "'scale' must be 2"),
        ((torch.ones(101, 2), torch.ones(100, 2), 2), r"guard.*a.shape\[0\] < 100.*test_export.py"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            module(*arguments)


OUTSIDE = torch.zeros(3)


@pytest.mark.parametrize(
    "model, message",
    [
        (lambda x: x if x.sum() > 0 else -x, 'torch.cond.*test_export.py", line'),
        (lambda x: x if x.sum().item() > 0 else -x, "torch.cond"),
        (lambda x: x * len(x[x > 0]), "torch.cond"),
        (lambda x: x * float(x[0]), "hand them to Python"),
        (lambda x: torch.from_numpy(x.numpy()), "hand them to Python"),
        (lambda x: OUTSIDE.add_(x), "register it as a buffer"),
        (lambda x: (x.requires_grad_() * 2).register_hook(print), "a hook on a tensor"),
        (lambda x: torch.rand(3, generator=torch.Generator()), "default generator only"),
        (lambda x: torch.cond(x.sum() > 0, lambda: x, lambda: x[1:]), "same shapes"),
        (lambda x: sum(x[i] for i in range(len(x))), "dim 'n'"),
        (lambda x: object(), "no tensor, container or plain value"),
    ],
)
def test_what_export_cannot_follow_is_refused(model, message):
    with pytest.raises(RuntimeError, match=message):
        export(Wrap(model), (torch.ones(3),), dynamic_shapes=({0: Dim("n")},))
    assert torch.is_grad_enabled() and not torch.compiler.is_exporting() and not OUTSIDE.any()


def test_a_backward_that_cannot_be_recorded_fails_only_when_needed():
    class Opaque(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: torch.from_numpy(grad.numpy()))

    y = reloaded(export(Wrap(Opaque.apply), (torch.ones(2),))).module()(torch.ones(2, requires_grad=True))
    with pytest.raises(NotImplementedError, match="backward of Opaque could not be exported"):
        y.sum().backward()


# ---- Files


def test_the_stored_program_of_version_1(root):
    module = torch.export.load(root / "tests/python/data/program-v1.safetensors").module()
    x = torch.tensor([[1.0, -2.0], [0.5, 3.0], [2.0, 1.0]], requires_grad=True)
    result = module(x)
    result["y"].sum().backward()
    assert_close(result["y"], torch.tensor(STORED_Y))
    assert_close(x.grad, torch.tensor(STORED_GRAD))
    assert module.calls == 1


STORED_Y, STORED_GRAD = [3.416667, 13.333333], [[0.0, 0.0], [5.833333, 5.666667], [13.166667, 2.333333]]


def test_damage_is_refused_wherever_it_is(tmp_path):
    torch.export.save(export(nn.Linear(2, 2), (torch.ones(2),)), path := tmp_path / "program", extra_files={"a": "b"})
    whole = path.read_bytes()
    assert torch.export.load(path, extra_files=(extra := {})) and extra == {"a": "b"}
    flipped = [whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :] for i in range(len(whole))]
    for data in flipped + [whole[:i] for i in range(0, len(whole), 7)]:
        path.write_bytes(data)
        with pytest.raises((RuntimeError, ValueError)):
            torch.export.load(path)
    path.write_bytes(whole.replace(b'format":"3"', b'format":"4"'))
    with pytest.raises(RuntimeError, match="version 4, from a newer Rushlight"):
        torch.export.load(path)
    assert (
        "linear(%2, %0, %1)"
        in json.loads(whole[8 : 8 + int.from_bytes(whole[:8], "little")])["__metadata__"]["rushlight.program"]
    )


# ---- Ahead-of-time autograd


@pytest.mark.parametrize("name", ["custom", "autograd.grad", "hessian", "constants", "bare modes", "checkpoint"])
def test_the_two_halves_and_the_joint_give_eagers_gradients(name):
    layer = nn.Linear(3, 3)
    model = nn.Sequential(layer, Wrap(MODELS[name]))
    split = export(model, (torch.randn(4, 3, requires_grad=True),)).ahead_of_time()
    inputs = *layer.parameters(), torch.randn(4, 3, requires_grad=True)
    y = model(inputs[-1])
    grad = torch.randn_like(y)
    expected = y, *torch.autograd.grad(y, inputs, grad)
    assert_close((y := split(inputs[-1]), *torch.autograd.grad(y, inputs, grad)), expected)
    assert_close(split.joint(*inputs, grad), expected)


def test_the_split_is_where_eager_saves():
    split = export(Wrap(lambda x: (x + 1).exp() * 2), (torch.ones(3, requires_grad=True),)).ahead_of_time()
    assert_close(split.forward(torch.zeros(3)), (torch.full((3,), 2 * math.e), torch.full((3,), math.e)))
    assert "exp(" in str(split.forward) and "exp(" not in str(split.backward) and "saved_0" in str(split.backward)


@pytest.mark.parametrize("guess", [True, False])
@pytest.mark.parametrize("format", [torch.channels_last, torch.contiguous_format])
def test_a_wrong_guess_of_strides_costs_one_copy(guess, format):
    x = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last).requires_grad_()
    with torch._functorch.config.patch(guess_tangent_strides_as_outputs=guess):
        split = export(Wrap(torch.sin), (x,)).ahead_of_time()
    grad = torch.randn(2, 3, 4, 5).to(memory_format=format)
    split(x).backward(grad)
    assert torch.equal(x.grad, grad * x.cos())
    assert (split.forward.copies, split.backward.copies) == (0, guess != (format is torch.channels_last))


def test_a_check_on_data_is_made_on_every_run():
    def root_of_sum(x):
        torch._check(x.sum().item() > 0)
        return x.sum().sqrt()

    for program in (original := export(Wrap(root_of_sum), (torch.ones(4),)), reloaded(original)):
        assert program.module()(torch.full((4,), 4.0)) == 4
        with pytest.raises(RuntimeError, match="holds"):
            program.module()(-torch.ones(4))
    with pytest.raises(RuntimeError, match="checked is False"):
        export(Wrap(root_of_sum), (-torch.ones(4),))


def test_a_module_may_hold_an_op():
    class Holder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.activation = torch.nn.functional.gelu

        def forward(self, x):
            return self.activation(x)

    x = torch.arange(3.0)
    assert torch.equal(torch.export.export(Holder(), (x,)).module()(x), Holder()(x))
