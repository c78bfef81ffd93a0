"""Loop nests: what they keep out of memory, how their plans read, and the corners of their arithmetic."""

import re
import textwrap

import pytest

import rushlight as torch
import rushlight.nn.functional as F


@pytest.fixture(params=["off", "sync"])
def plan_of(request, monkeypatch, capfd):
    """Compares a function, compiled for one tier, with eager code. Returns the plan and its arena's bytes."""

    def plan_of(function, *inputs, **tolerance):
        monkeypatch.setenv("RUSHLIGHT_JIT", request.param)
        monkeypatch.setenv("RUSHLIGHT_DUMP_PASSES", "form_nests,arena")
        torch.compiler.reset()
        result = torch.compile(function)(*inputs)
        nodes, stages = capfd.readouterr().err.split("after arena")
        torch.testing.assert_close(result, function(*inputs), equal_nan=True, **tolerance)
        return nodes, int(re.search(r"arena of (\d+)", stages)[1])

    yield plan_of
    torch.compiler.reset()


EXACT = {"rtol": 0, "atol": 0}


def test_the_plan_of_a_sum_over_pairs(plan_of):
    text, arena = plan_of(lambda x: (x[:, None] - x).square().sum(2).exp().sum(1), torch.rand(1024, 3))
    assert arena == 0
    assert text == textwrap.dedent("""\
        after form_nests
          inputs %0
          %5 = nest of 1024 rows, in chunks of 16 and tiles of 16
            once pack [3, 1024] t1 %0
            clear [16] t0
            sweep [rows, 1024] of 10, loads %0 t1, folds t0
            unpack [rows] t0 %5
          results %5
        """)


def test_a_gradient_over_pairs_has_no_large_temporary(plan_of):
    forces = torch.func.grad(lambda x: ((x[:, None] - x).square().sum(2) + 0.1).rsqrt().mean())
    text, arena = plan_of(forces, torch.randn(333, 3, dtype=torch.float64))
    assert text.count("= nest") == 1
    assert arena < 4 * 333 * 3 * 8


def test_what_follows_a_sum_down_the_columns_computes_the_pairs_again(plan_of):
    def balanced(x):
        differences = x[:, None] - x
        return (differences / differences.abs().sum(0)).square().sum(1)

    text, arena = plan_of(balanced, torch.randn(700, dtype=torch.float64))
    assert "= nest" in text
    assert arena < 4 * 700 * 8


@pytest.mark.parametrize("shape", [(91, 101), (8, 1031), (1031, 9), (3, 50, 61)])
def test_a_stencil_reads_its_input_in_place(plan_of, shape):
    def step(u):
        p = F.pad(u, (1, 1, 1, 1), value=0.25)
        return p[..., 2:, 1:-1] + p[..., :-2, 1:-1] + F.pad(u, (0, 2, 0, 0))[..., 2:] - 4 * u.roll((1, -2), (-2, -1))

    dtype = torch.bfloat16 if shape[0] == 8 else torch.float32
    assert plan_of(step, torch.randn(shape, dtype=dtype), **EXACT)[1] == 0


def test_a_small_network_and_its_gradient_are_one_nest(plan_of):
    def loss(weights, x):
        for weight in weights:
            x = F.linear(x, weight).tanh()
        return x.square().mean()

    weights = [torch.randn(shape) / 4 for shape in [(24, 3), (24, 24), (24, 24), (1, 24)]]
    text, arena = plan_of(torch.func.grad(loss), weights, torch.randn(1001, 3))
    assert (text.count("= nest"), text.count("multiply"), text.count("matmul")) == (1, 10, 0)
    assert arena < 1001 * 24 * 4


def test_a_product_along_a_cluster_s_rows_keeps_its_bias(plan_of):
    head = [torch.randn(4, 2048, 7, 7), torch.randn(10, 2048), torch.randn(10)]
    plan_of(lambda x, weight, bias: F.linear(x.mean((2, 3)), weight, bias), *head, rtol=0, atol=1e-4)


def test_a_flat_chain_is_left_to_a_group(plan_of):
    assert "= nest" not in plan_of(lambda x, y: (x.sin() * y + 1).sum(1), torch.rand(100, 300), torch.rand(300))[0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_round_between_ops_as_eager_code_does(plan_of, dtype):
    every_half = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype).float()
    nudges = torch.tensor([1, 1 + 2**-11, 1 + 2**-8, 1 - 2**-12, 1 + 2**-10 + 2**-11, 0.5, 1.5, -3])
    text, arena = plan_of(
        lambda x, by: (x * by).to(dtype).float() * 3, every_half * nudges[:, None], nudges[:, None], **EXACT
    )
    assert "= nest" in text
    assert arena == 0


def test_extremes_keep_nans_and_share_gradients_among_ties(plan_of):
    x = torch.randint(5, (300, 70)).float()
    gradient = torch.func.grad(lambda x: (x * 2).amax(1).sum() + (x + 1).amin(0).sum())
    assert "= nest" in plan_of(gradient, x, **EXACT)[0]
    x[3, 69], x[7], x[299, 0] = torch.nan, -torch.inf, torch.inf
    assert "= nest" in plan_of(lambda x: x - (x * 2).amax(1, keepdim=True) + (x * 3).amin(0), x, **EXACT)[0]


@pytest.mark.parametrize("shape", [(1, 1 << 22), (1 << 19, 8), (1 << 16, 70), (64, 1 << 16), (9, 300_001)])
def test_long_sums_stay_accurate(plan_of, shape):
    """Equal terms are the worst case, since their roundings don't cancel."""

    def totals(x):
        y = F.pad(x, (1, 0))[:, :-1] * 0 + 0.1
        return y.sum(), y.sum(0), y.sum(1)

    assert "= nest" in plan_of(totals, torch.zeros(shape), rtol=2e-5, atol=0)[0]


def test_a_write_to_an_input_waits_for_the_nest_that_reads_it(plan_of):
    def step(x):
        x = x.clone()
        before = x.roll(1, 0) * 2
        x.add_(1)
        return before + x.roll(1, 1)

    assert "= nest" in plan_of(step, torch.randn(100, 100), **EXACT)[0]

    x = torch.randn(100, 100)
    start = x.clone()

    def in_place():
        shifted = x.roll(1, 0)
        x.zero_()
        return shifted + x.roll(1, 1)

    assert torch.equal(torch.compile(in_place)(), start.roll(1, 0))


def test_memory_grows_with_the_points_and_not_with_their_pairs(run, tmp_path):
    (tmp_path / "pairs.py").write_text(
        textwrap.dedent("""
            import resource, torch
            forces = torch.compile(torch.func.grad(lambda x: ((x[:, None] - x).square().sum(2) + 0.1).rsqrt().mean()))
            x = torch.randn(5000, 3)
            before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            assert forces(x).sum(0).abs().max() < 1e-6
            print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
        """)
    )
    assert int(run("rushlight", "pairs.py")) < 60  # megabytes; the distances alone would take 100


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("width", "is_direct"), [(16, True), (48, True), (50, False), (257, True), (1031, True)])
def test_a_sweep_converts_long_runs_of_halves_itself(plan_of, dtype, width, is_direct):
    def rotated(x, scales):
        first, second = x.unbind(1)
        return torch.stack([first * scales - second, (second * scales).exp() + first], 1)

    x = torch.randn(20000 // width, 2, width + 3, dtype=dtype)[..., 3:]
    x[0, 0, :4] = torch.tensor([torch.nan, torch.inf, -0.0, torch.finfo(dtype).smallest_normal / 4])
    text, _ = plan_of(rotated, x, torch.randn(len(x), 1, dtype=dtype), **EXACT)
    assert "= nest" in text
    assert ("unpack" not in text) == is_direct


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_shortened_rounding_loses_no_nan_and_shows_no_other_sign(plan_of, dtype):
    def chains(x, y, wide):
        ones = torch.ones_like(x)
        made = [(-x * y + x.abs()) / y - x, x.square() * y - torch.maximum(x, y), (x.float() * wide).to(dtype) + y]
        return torch.stack([*made, ones.copysign(x - y), ones.copysign(-x), (x * y).relu() * y]).view(torch.int16)

    every_half = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    others = torch.tensor([0, -1.5, torch.inf, -torch.inf, torch.nan, 3e-5, 3e4, 1.01], dtype=dtype)[:, None]
    wide = torch.tensor([-1, 2**31 - 1, 0x7F800001, 0x3F808000] * 2, dtype=torch.int32).view(torch.float32)[:, None]
    if dtype == torch.float16:  # whose NaNs keep a sign, which two NaNs may take from either
        every_half = every_half.nan_to_num(0, torch.inf, -torch.inf)
        others, wide = others.nan_to_num(0, torch.inf, -torch.inf), wide[3::4].repeat(4, 1)
    assert "= nest" in plan_of(chains, every_half.repeat(8, 1), others, wide, **EXACT)[0]


@pytest.mark.parametrize("shape", [(9, 1031), (20, 500), (5, 9, 203)])
def test_a_sweep_with_many_long_stretches(plan_of, shape):
    def loss(x):
        return sum((row * (i + 1)).sin().sum() for i in range(shape[-2]) for row in [x[..., i, :]])

    def joined(x):
        return torch.cat([row.cos() * i for i, row in enumerate(x.unbind(-2)[:9])], -1) * 2 + 1

    assert "= nest" in plan_of(torch.func.grad(loss), torch.randn(shape), **EXACT)[0]
    plan_of(joined, torch.randn(shape), **EXACT)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("dim", [0, 1, None])
def test_a_half_mean_is_summed_and_divided_in_float32(plan_of, dtype, dim):
    """The sums are exact in float32, and too large or too fine for either half type."""

    def centred(x):
        mean = (x * 2).mean(dim, keepdim=True)
        return x - mean, mean

    text, arena = plan_of(centred, torch.randint(100, 128, (301, 333)).to(dtype), **EXACT)
    assert "= nest" in text
    assert arena < 301 * 333


def test_lanes_that_run_down_long_rows_fill_a_vector(plan_of):
    def likelihood(moves, scores):
        state = scores[0]
        for step in scores[1:]:
            state = (state[:, :, None] + moves).logsumexp(1) + step
        return state.logsumexp(1).mean()

    text, _ = plan_of(torch.func.grad(likelihood), torch.randn(23, 23), torch.randn(12, 129, 23))
    assert "sweep [23, 23, rows]" in text
    assert "tiles of 16" in text
