"""Numbers that export keeps free: integer inputs, items, and what torch._check says of them."""

import builtins

import pytest
from command import Model
from test_export import reloaded

import rushlight as torch
from rushlight.export import Dim, export

T = torch.tensor


def counting(m, x, start):
    return x + torch.arange(start, start + 3) * start, start - 1


def test_a_free_integer_is_free_in_a_file_and_in_another_program():
    shapes = None, Dim.DYNAMIC
    program = reloaded(export(Model(counting), (torch.zeros(3), 4), dynamic_shapes=shapes))
    assert program.example_inputs[0][1] == 4
    again = export(program.module(), program.example_inputs[0], dynamic_shapes=shapes)
    for module in program.module(), again.module():
        y, before = module(torch.ones(3), -2)
        assert (y.tolist(), before, type(before)) == ([5, 3, 1], -3, int)
    fixed = export(Model(lambda m, x: m.inner(x, 2)[0], inner=program.module()), (torch.zeros(3),))
    assert fixed.module()(torch.ones(3)).tolist() == [5, 7, 9]


def test_a_free_integer_obeys_its_dim():
    n = Dim("n", min=2, max=9)
    module = export(Model(lambda m, x, k: x * k), (torch.ones(3), 6), dynamic_shapes=({0: n}, 2 * n)).module()
    assert module(torch.ones(4), 8).tolist() == [8] * 4
    for k, message in [(7, r"is 7, but it must be 2 \* n"), (6, "makes it 4"), (20, "from 2 to 9"), (8.0, "an int")]:
        with pytest.raises(RuntimeError, match=message):
            module(torch.ones(4), k)


def test_a_free_integer_that_the_model_pins_is_refused():
    with pytest.raises(RuntimeError, match="test_export_numbers.py"):
        export(Model(lambda m, x, k: sum(x for _ in range(k))), (torch.ones(3), 2), dynamic_shapes=(None, Dim.DYNAMIC))


def test_a_free_integer_has_no_ahead_of_time_form():
    program = export(Model(counting), (torch.zeros(3), 4), dynamic_shapes=(None, Dim.DYNAMIC))
    with pytest.raises(NotImplementedError, match="free integer"):
        program.ahead_of_time()


def test_lists_of_items_go_out_and_back_in():
    def forward(m, x, lengths):
        (a, b), (c, _) = lengths.tolist()
        sums = torch.tensor([part.sum() for part in x.split([a, b])])
        return sums, torch.tensor([[c, 0.5], [x.shape[0], a]]), x[[c, 0]], lengths.tolist()

    program = export(Model(forward), (torch.ones(6), T([[2, 4], [1, 0]])), dynamic_shapes=({0: Dim.AUTO}, None))
    args = torch.arange(7.0), T([[6, 1], [5, 9]])
    torch.testing.assert_close(reloaded(program).module()(*args), forward(None, *args))


def test_max_and_min_of_sizes_do_not_branch():
    def forward(m, a, b):
        return torch.ones(max(a.shape[0], b.shape[0], 3), min([a.shape[0], b.shape[0]]))

    plain = builtins.max
    module = export(Model(forward), (torch.ones(5), torch.ones(4)), dynamic_shapes=[[Dim.DYNAMIC]] * 2).module()
    assert [module(torch.ones(a), torch.ones(b)).shape for a, b in [(2, 7), (1, 2)]] == [(7, 2), (3, 1)]
    assert builtins.max is plain


@pytest.mark.parametrize(
    "promise, question, broken",
    [
        (lambda n, x: n >= 4, lambda n, x: n >= 2, 3),
        (lambda n, x: n >= 10, lambda n, x: n // 2 >= 5, 9),
        (lambda n, x: n < 40, lambda n, x: 2 * n + 1 > 80, 40),
        (lambda n, x: n == 12, lambda n, x: len(range(n)), 11),
        (lambda n, x: (n > 0) & (n < 20), lambda n, x: n != 0, 0),
        (lambda n, x: n > x.shape[0], lambda n, x: n > 0, 2),
        (lambda n, x: n * n - n <= 200, lambda n, x: n * n - n <= 200, 20),
    ],
)
def test_a_branch_follows_from_a_check(promise, question, broken):
    def forward(m, count, x, promise=promise):
        n = count.item()
        torch._check(promise(n, x))
        return x + n if question(n, x) else x - n

    args, shapes = (T(12), torch.zeros(3)), (None, {0: Dim.AUTO})
    module = reloaded(export(Model(forward), args, dynamic_shapes=shapes)).module()
    assert torch.equal(module(*args), forward(None, *args))
    with pytest.raises(RuntimeError, match="holds"):
        module(T(broken), torch.zeros(3))
    with pytest.raises(RuntimeError, match="torch.cond.*test_export_numbers.py"):
        export(Model(lambda m, *args: forward(m, *args, lambda n, x: n > -50)), args, dynamic_shapes=shapes)


def test_a_check_says_nothing_of_another_item_or_a_later_value():
    def other(m, a, b):
        torch._check(a.item() > 0)
        return a if b.item() > 0 else b

    def later(m, a, b):
        torch._check(a.item() > 0)
        return a if a.sub_(b).item() > 0 else b

    for forward in other, later:
        with pytest.raises(RuntimeError, match="torch.cond"):
            export(Model(forward), (T(5), T(1)))


def test_questions_that_never_refuse():
    from rushlight.fx.experimental import symbolic_shapes as shapes

    def forward(m, x, count):
        n, size = count.item(), x.shape[0]
        torch._check(n > 2)
        assert [shapes.guard_or_false(q) for q in (n > 1, n > 3, n < 1, size > 1)] == [True, False, False, True]
        assert [shapes.guard_or_true(q) for q in (n > 1, n > 30, n < 1)] == [True, True, False]
        assert [shapes.statically_known_true(q) for q in (size >= 0, size < 9, True)] == [True, False, True]
        assert shapes.has_free_symbols(x) and not shapes.has_free_symbols(count) and not shapes.is_concrete_int(n)
        return torch.sym_ite(n > 4, size, torch.sym_sum([n, 1]))

    module = export(Model(forward), (torch.ones(3), T(5)), dynamic_shapes=([Dim.AUTO], None)).module()
    assert [module(torch.ones(20), T(n)) for n in (3, 9)] == [4, 20]
