"""torch.library."""

import io
import itertools
from collections.abc import Sequence

import numpy as np
import pytest

import rushlight as torch
from rushlight import Tensor, library, nn
from rushlight.testing import assert_close
from rushlight.utils._python_dispatch import TorchDispatchMode

NAMESPACES = (f"custom{i}" for i in itertools.count())


@pytest.fixture
def ns():
    torch.manual_seed(0)
    return next(NAMESPACES)


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def define_wave(ns, calls=None):
    @library.custom_op(f"{ns}::wave", mutates_args=())
    def wave(x: Tensor, k: float = 1.0) -> Tensor:
        if calls is not None:
            calls.append(k)
        return torch.as_tensor(np.sin(np.float32(k) * x.numpy()))

    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.k = inputs[1]

    wave.register_fake(lambda x, k: torch.empty_like(x))
    wave.register_autograd(
        lambda ctx, grad: (grad * ctx.k * (ctx.k * ctx.saved_tensors[0]).cos(), None), setup_context=setup_context
    )
    return wave


def define_bump(ns):
    @library.custom_op(f"{ns}::bump", mutates_args=["totals"])
    def bump(by: Tensor, totals: list[Tensor]) -> None:
        for total in totals:
            total.numpy()[...] += by.numpy()

    return bump


def reloaded(program):
    stream = io.BytesIO()
    torch.export.save(program, stream)
    stream.seek(0)
    return torch.export.load(stream)


def test_every_kind_of_argument_and_result_survives_a_file(ns):
    seen = []

    @library.custom_op(f"{ns}::all", mutates_args=())
    def op(
        x: Tensor,
        maybe: list[Tensor | None],
        sizes: Sequence[int] | None,
        scale: float,
        *,
        mode: str = 'a"b',
        dtype: torch.dtype = torch.int8,
        device: torch.device | None = None,
        flag: bool = False,
    ) -> tuple[list[Tensor], Tensor, list[Tensor]]:
        seen.append((maybe[0], sizes, scale, type(scale), mode, dtype, device, flag))
        return [x + 1, x + 2], x.to(dtype), []

    def f(x):
        first, second, third = op(x, [None, x], (1, 2), 3, device="cpu", flag=True)
        return first[1] + second + len(third)

    x = torch.ones(2)
    for run in (f, reloaded(torch.export.export(Call(f), (x,))).module()):
        assert run(x).tolist() == [4, 4]
        assert seen.pop() == (None, [1, 2], 3.0, float, 'a"b', torch.int8, torch.device("cpu"), True)


def test_numbers_come_back_as_numbers_under_transforms(ns):
    @library.custom_op(f"{ns}::counted", mutates_args=())
    def counted(x: Tensor) -> tuple[Tensor, float, int]:
        return x * 2, 0.5, x.numel()

    counted.register_autograd(lambda ctx, grad, *others: grad * 2)

    def f(x):
        y, half, count = counted(x)
        assert (type(half), type(count)) == (float, int)
        return y.sum() * half * count

    assert torch.func.grad(f)(torch.ones(3)).tolist() == [3, 3, 3]


def test_transforms_nest_over_it(ns):
    wave, x = define_wave(ns), torch.randn(3, 2)
    assert_close(torch.vmap(torch.func.grad(lambda t: wave(t, 2.0).sum()))(x), 2 * (2 * x).cos())
    assert_close(torch.func.jacrev(torch.func.jacrev(wave))(x[0, 0]), -x[0, 0].sin())
    assert torch.vmap(wave)(x[:0]).shape == (0, 2)
    with pytest.raises(NotImplementedError, match="jvp"):
        torch.func.jvp(wave, (x,), (x,))


def test_a_vmap_rule_takes_the_whole_batch(ns):
    calls, x = [], torch.randn(3, 5)
    wave = define_wave(ns, calls)
    wave.register_vmap(lambda info, in_dims, x, k: (wave(x.T, k), 1))
    assert_close(torch.vmap(wave)(x), x.sin())
    assert calls == [1.0]


@pytest.mark.parametrize("options", [{"fullgraph": True}, {}], ids=str)
def test_compiled_code_runs_each_call_in_its_place(ns, options):
    calls, total = [], torch.zeros(3)
    wave, bump = define_wave(ns, calls), define_bump(ns)

    @torch.compile(**options)
    def f(x):
        before = total * 1
        bump(wave(x + 1, 2.0) + wave(x + 1, 2.0), [total[1:]])
        return before, total * 1

    expected = torch.zeros(3)
    for x in torch.randn(8, 2):
        before, after = f(x.clone())
        assert_close(before, expected)
        expected[1:] += 2 * (2 * x + 2).sin()
        assert_close(after, expected)
    assert len(calls) == 16


def test_a_kernel_may_read_a_tensor_that_compiled_code_holds(ns):
    table = torch.ones(2)

    @library.custom_op(f"{ns}::looked_up", mutates_args=())
    def looked_up(x: Tensor) -> Tensor:
        return torch.from_numpy(x.numpy() + table.numpy())

    looked_up.register_fake(torch.empty_like)
    f = torch.compile(lambda x: looked_up(x * table))
    assert [f(torch.full((2,), float(i))).tolist() for i in range(8)] == [[i + 1] * 2 for i in range(8)]


def test_compiled_code_does_not_depend_on_the_fake(ns):
    wave, x = define_wave(ns), torch.ones(2)
    wave.register_fake(lambda x, k: x.new_empty(1))
    compiled = torch.compile(wave, static=True)
    with pytest.warns(match="it calls a custom op"):
        assert all(compiled(x).equal(wave(x)) for _ in range(8))


def test_compiled_code_needs_no_fake(ns):
    op = library.custom_op(f"{ns}::op", lambda x: x[x > 0], mutates_args=(), schema="(Tensor x) -> Tensor")
    compiled = torch.compile(lambda x: op(x + 1) * 2)
    assert all(compiled(x).equal((x + 1)[x > -1] * 2) for x in torch.randn(9, 5))


def test_a_write_gives_no_stale_gradient(ns):
    bump, x = define_bump(ns), torch.ones(2, requires_grad=True)
    y, cache = x * 2, torch.zeros(2)
    bump(x, [y, cache])
    assert (y.tolist(), cache.requires_grad) == ([3, 3], False)
    with pytest.raises(RuntimeError, match="bump has no derivative"):
        y.sum().backward()
    with pytest.raises(RuntimeError, match="writes to an argument"):
        bump.register_autograd(lambda ctx: None)
    totals = torch.zeros(3, 2)
    torch.vmap(lambda row: (bump(cache, [row]), row)[1])(totals)
    assert totals.tolist() == [[1, 1]] * 3


def test_a_program_names_the_op_and_takes_free_sizes(ns):
    @library.custom_op(f"{ns}::above", mutates_args=())
    def above(x: Tensor, limit: int) -> Tensor:
        return torch.from_numpy(x.numpy()[x.numpy() > limit])

    above.register_fake(lambda x, limit: x.new_empty(library.get_ctx().new_dynamic_size()))

    def f(x):
        found = above(x, x.shape[0])
        return found * found.shape[0]

    program = torch.export.export(Call(f), (torch.ones(3),), dynamic_shapes=({0: torch.export.Dim("n")},))
    assert reloaded(program).module()(torch.tensor([9.0, 4.0, 5.0, 0.0])).tolist() == [18, 10]
    with pytest.raises(RuntimeError, match="depends on values"):
        above(torch.ones(3, device="meta"), 1)


def test_a_library_has_overloads_keys_and_an_end(ns):
    lib, x = library.Library(ns, "DEF"), torch.ones(2, requires_grad=True)
    lib.define("grow(Tensor x) -> Tensor")
    lib.define("grow.by(Tensor x, int n) -> Tensor")
    lib.define("grow_(Tensor(a!) x) -> Tensor(a!)")
    ops = getattr(torch.ops, ns)
    with pytest.raises(NotImplementedError, match="no kernel"):
        ops.grow(x)
    lib.impl("grow", lambda x: x * 2, "CPU")
    lib.impl("grow", lambda x: x * 0, "CUDA")
    lib.impl("grow.by", lambda x, n: x * n)
    lib.impl("grow_", lambda x: x.add_(1), "CPU")
    assert torch.autograd.grad((ops.grow(x) + ops.grow(x, 5)).sum(), x)[0].tolist() == [7, 7]
    y = torch.ones(1)
    assert ops.grow_(y) is y and y.item() == 2

    class Steep(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            with torch._C._AutoDispatchBelowAutograd():
                return ops.grow(x)

        backward = staticmethod(lambda ctx, grad: grad * 10)

    lib.impl("grow", Steep.apply, "Autograd")
    assert torch.autograd.grad(ops.grow(x).sum(), x)[0].tolist() == [10, 10]
    with pytest.raises(RuntimeError, match="already defined"):
        lib.define("grow(Tensor x) -> Tensor")
    lib._destroy()
    assert not hasattr(ops, "grow")


def test_autocast_rule(ns):
    @library.custom_op(f"{ns}::square", mutates_args=())
    def square(x: Tensor) -> Tensor:
        return x @ x

    with torch.autocast("cpu"):
        assert square(torch.eye(2)).dtype is torch.bfloat16
        square.register_autocast("cpu", torch.float16)
        assert square(torch.eye(2)).dtype is torch.float16


def test_wrong_results_are_refused(ns):
    results = iter([None, 3, torch.ones(1)])
    op = library.custom_op(f"{ns}::op", lambda x: next(results, x), mutates_args=(), schema="(Tensor x) -> Tensor")
    for found in ("NoneType", "int"):
        with pytest.raises(RuntimeError, match=f"returned {found}"):
            op(torch.ones(1))
    op(torch.ones(1))
    with pytest.raises(RuntimeError, match="alias"):
        op(torch.ones(1))


def test_inferred_schemas():
    def f(x: "Tensor", y: Tensor | None, n: int = 1, d: torch.dtype = torch.float32, *, s: str = "a") -> tuple[Tensor]:
        pass

    expected = 'f(Tensor x, Tensor(a1!)? y, SymInt n=1, ScalarType d=float32, *, str s="a") -> ((Tensor))'
    assert library.infer_schema(f, mutates_args=["y"], op_name="f") == expected
    for bad, mutated in [(lambda x: x, ()), (f, ["n"]), (f, ["z"]), (f, "x")]:
        with pytest.raises(ValueError, match="infer_schema"):
            library.infer_schema(bad, mutates_args=mutated)


def test_opcheck_finds_each_kind_of_fault(ns):
    x = torch.randn(2, 3, requires_grad=True)
    assert set(library.opcheck(define_wave(ns), (x, 2.0)).values()) == {"SUCCESS"}
    assert set(library.opcheck(define_bump(ns), (x.detach(), [x.detach()])).values()) == {"SUCCESS"}
    lib = library.Library(ns, "FRAGMENT")
    lib.define("view(Tensor x) -> Tensor")
    lib.impl("view", lambda x: x.T, "CPU")
    library.register_fake(f"{ns}::view", lambda x: x.new_empty(3, 2))
    outcomes = library.opcheck(getattr(torch.ops, ns).view, (x,), raise_exception=False)
    assert "alias" in str(outcomes["test_schema"]) and "strides" in str(outcomes["test_faketensor"])
    assert "no derivative" in str(outcomes["test_autograd_registration"])


def test_a_mode_sees_one_call_and_may_have_a_rule_for_it(ns):
    class Logging(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func.name())
            return func(*args, **kwargs)

    @library.custom_op(f"{ns}::halves", mutates_args=())
    def halves(x: Tensor) -> list[Tensor]:
        return [part.clone() for part in x.chunk(2)]

    seen, x = [], torch.arange(2.0)
    with Logging():
        assert len(halves(x)) == 2
    assert seen == [f"{ns}::halves"]
    halves.register_torch_dispatch(Logging, lambda mode, func, types, args, kwargs: func(*args)[:1])
    with Logging():
        assert len(halves(x)) == 1
