"""Each pass of the compiler: the plan as text before and after it, and its numbers against eager code's."""

import re
import textwrap

import pytest

import rushlight as torch


@pytest.fixture
def check(monkeypatch, capfd):
    def check(function, shapes, expected):
        expected = textwrap.dedent(expected).lstrip()
        inputs = [torch.randn(shape) for shape in shapes]
        copies = [t.clone() for t in inputs]
        monkeypatch.setenv("RUSHLIGHT_DUMP_PASSES", ",".join(re.findall(r"^after (\w+)", expected, re.MULTILINE)))
        torch.compiler.reset()
        result = torch.compile(function)(*inputs)
        assert capfd.readouterr().err == expected
        torch.testing.assert_close((result, inputs), (function(*copies), copies))

    yield check
    torch.compiler.reset()


def test_lower_spells_cat_as_copies_and_mean_as_a_sum(check):
    expected = """
        after decode
          inputs %0
          %1[4, 3] = cat(%0[2, 3], %0[2, 3])
          %2[3] = mean(%1[4, 3]) dim=[0]
          results %2
        after lower
          inputs %0
          %1[2, 3] = pointwise clone(%0[2, 3])
          %1+24[2, 3] = pointwise clone(%0[2, 3])
          %2[3] = reduction sum(%1[4, 3]) dim=[0]
          %2[3] = pointwise true_divide(%2[3], 4)
          results %2
    """
    check(lambda x: torch.cat([x, x]).mean(0), [(2, 3)], expected)


def test_cse_shares_a_repeat_and_reads_a_fill_as_its_number(check):
    expected = """
        after lower
          inputs %0
          %1[4] = pointwise sin(%0[4])
          %2[4] = pointwise sin(%0[4])
          %3[4] = pointwise mul(%1[4], %2[4])
          %4[4] = pointwise clone(0)
          %5[4] = pointwise add(%3[4], %4[4])
          results %5
        after cse
          inputs %0
          %1[4] = pointwise sin(%0[4])
          %3[4] = pointwise mul(%1[4], %1[4])
          %4[4] = pointwise clone(0)
          %5[4] = pointwise add(%3[4], 0)
          results %5
    """
    check(lambda x: x.sin() * x.sin() + torch.zeros(4), [4], expected)


def test_cse_does_not_look_past_a_write(check):
    expected = """
        after cse
          inputs %0
          %1[4] = pointwise sin(%0[4])
          %0[4] = pointwise neg(%0[4])
          %2[4] = pointwise sin(%0[4])
          %3[4] = pointwise mul(%1[4], %2[4])
          results %3
    """
    check(lambda x: x.sin() * x.neg_().sin(), [4], expected)


def test_dce_drops_what_nothing_reads(check):
    expected = """
        after cse
          inputs %0
          %1[4] = pointwise cos(%0[4])
          %2[4] = pointwise sin(%0[4])
          results %2
        after dce
          inputs %0
          %2[4] = pointwise sin(%0[4])
          results %2
    """
    check(lambda x: (x.cos(), x.sin())[1], [4], expected)


def test_elide_copies_makes_a_value_where_its_copy_would_go(check):
    expected = """
        after dce
          inputs %0
          %1[4] = pointwise clone(%0[4])
          %2[4] = pointwise clone(%1[4])
          %2+16[4] = pointwise clone(%0[4])
          results %2
        after elide_copies
          inputs %0
          %2[4] = pointwise clone(%0[4])
          %2+16[4] = pointwise clone(%0[4])
          results %2
    """
    check(lambda x: torch.cat([x.clone(), x]), [4], expected)


def test_fuse_ends_a_group_at_a_reduction_and_only_its_result_is_stored(check):
    expected = """
        after elide_copies
          inputs %0
          %1[4] = pointwise sin(%0[4])
          %2[4] = pointwise mul(%1[4], $0)
          %3[] = reduction sum(%2[4])
          %4[4] = pointwise add(%3[], %0[4])
          results %4
        after build_groups
          inputs %0
          stage 0, loads %0, stores %3
            %1[4] = pointwise sin(%0[4])
            %2[4] = pointwise mul(%1[4], $0)
            %3[] = reduction sum(%2[4])
          stage 1, loads %0, stores %4
            %4[4] = pointwise add(%3[], %0[4])
          results %4
    """
    check(lambda x: (x.sin() * 2).sum() + x, [4], expected)


def test_a_product_takes_an_epilogue_and_then_shares_its_memory(check):
    expected = """
        after fuse
          inputs %0 %1
          stage 0
            %2[128, 64] = matmul mm(%0[128, 8], %1[8, 64])
            %3[128, 64] = pointwise relu(%2[128, 64])
          results %3
        after build_groups
          inputs %0 %1
          stage 0, loads %3, stores %3
            %3[128, 64] = matmul mm(%0[128, 8], %1[8, 64])
            %3[128, 64] = pointwise relu(%2[128, 64])
          results %3
    """
    check(lambda a, b: (a @ b).relu(), [(128, 8), (8, 64)], expected)


@pytest.mark.parametrize("activation, joins", [(torch.nn.Tanh(), True), (torch.nn.Softmax(1), False)])
def test_a_large_update_joins_its_gradient_unless_a_driver_may_fail_between(monkeypatch, capfd, activation, joins):
    def train(wrap):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(8, 256), activation, torch.nn.Linear(256, 128))
        optimizer, x = torch.optim.SGD(model.parameters(), lr=0.1), torch.randn(4, 8)

        def step():
            optimizer.zero_grad()
            model(x).square().sum().backward()
            optimizer.step()

        wrap(step)()
        return list(model.parameters())

    monkeypatch.setenv("RUSHLIGHT_DUMP_PASSES", "join_updates")
    torch.compiler.reset()
    torch.testing.assert_close(train(torch.compile), train(lambda step: step))
    plan = capfd.readouterr().err
    assert (plan.index("[128, 256] = optimizer_step") < plan.rindex("_backward(")) == joins


def test_parallelize_joins_large_independent_stages(check):
    expected = """
        after build_groups
          inputs %0 %2
          stage 0, loads %0, stores %1
            %1[131072] = pointwise sin(%0[131072])
          stage 1, loads %2, stores %3
            %3[262144] = pointwise cos(%2[262144])
          results %1 %3
        after parallelize
          inputs %0 %2
          stage 0, loads %0, stores %1, in parallel with the next 1
            %1[131072] = pointwise sin(%0[131072])
          stage 1, loads %2, stores %3
            %3[262144] = pointwise cos(%2[262144])
          results %1 %3
    """
    check(lambda a, b: (a.sin(), b.cos()), [1 << 17, 1 << 18], expected)


def test_a_write_to_an_input_never_runs_early_and_a_dead_temporary_gives_up_its_place(check):
    expected = """
        after arena
          inputs %0
          stage 0, may start after call 1
            %1[4] = cumsum(%0[4]) dim=0
          stage 1, may start after call 2
            %2[4] = cumsum(%1[4]) dim=0
          stage 2, may start after call 3
            %3[4] = cumsum(%2[4]) dim=0
          stage 3, loads %0 %3, stores %0
            %0[4] = pointwise add(%0[4], %3[4])
          results
          arena of 128 bytes, %1 at 0, %2 at 64, %3 at 0
    """
    check(lambda x: x.add_(x.cumsum(0).cumsum(0).cumsum(0)), [4], expected)


def test_a_pass_that_is_off_changes_nothing(check, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_SKIP_PASSES", "dce,fuse")
    expected = """
        after fuse
          inputs %0
          stage 0
            %1[4] = pointwise cos(%0[4])
          stage 1
            %2[4] = pointwise sin(%0[4])
          results %2
    """
    check(lambda x: (x.cos(), x.sin())[1], [4], expected)


@pytest.mark.parametrize("name", ["arena", "fusion"])
def test_a_pass_that_is_required_or_unknown_is_refused(name, monkeypatch):
    x = torch.ones(3)
    monkeypatch.setenv("RUSHLIGHT_SKIP_PASSES", name)
    torch.compiler.reset()
    with pytest.raises(ValueError, match=f"can't name '{name}'; it takes choose_layouts, lower, cse, "):
        torch.compile(torch.Tensor.neg_)(x)
    monkeypatch.delenv("RUSHLIGHT_SKIP_PASSES")
    assert x.tolist() == [-1, -1, -1]


def test_keep_launches_lists_the_kernels_of_a_driver_that_makes_no_copy(check):
    expected = """
        after keep_launches
          inputs %0
          stage 0, may start after call 1
            %1[3, 4] = _softmax(%0[3, 4]by[1, 3]) log=False
          stage 1, may start after call 2
            %2[4, 3] = cumsum(%0[4, 3]) dim=1 launches scan
          results %1 %2
          arena of 0 bytes
    """
    check(lambda x: (x.T.softmax(1), x.cumsum(1)), [(4, 3)], expected)


def test_kept_launches_name_a_bad_value_and_survive_a_change_of_threads():
    take = torch.compile(lambda x, index: x.index_select(0, index).cumsum(1), static=True)
    x, threads = torch.randn(5, 3), torch.get_num_threads()
    try:
        for count in (2, 2, 2, 1, 3):
            torch.set_num_threads(count)
            index = torch.randint(5, (4,))
            assert torch.equal(take(x, index), x[index].cumsum(1))
            with pytest.raises(IndexError, match="17"):
                take(x, torch.tensor([0, 1, 17, 2]))
    finally:
        torch.set_num_threads(threads)
