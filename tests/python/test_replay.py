"""A compiled call skips its Python only when that changes nothing."""

import abc
import collections
import contextlib
import contextvars
import copy
import dataclasses
import functools
import gc
import itertools
import operator
import os
import random
import sys
import threading
import time
import types
import warnings
import weakref

import numpy as np
import pytest

import rushlight as torch
from rushlight import nn
from rushlight._higher_order_ops import scan
from rushlight.testing import assert_close

F = nn.functional
CALLS = 8  # enough to come to a replay


def replays(compiled):
    return vars(compiled).get("forward", compiled)._runner.replays


def warmed(function, *args, **kwargs):
    compiled = torch.compile(function)
    for _ in range(CALLS):
        compiled(*args, **kwargs)
    assert replays(compiled), vars(compiled).get("forward", compiled)._runner.obstacle
    return compiled


# ---- What replays


def train(wrap, zero_inside):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(9, 4), nn.Dropout(0.2), nn.BatchNorm1d(4), nn.Linear(4, 3))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=30)

    def step(batch):
        if zero_inside:
            optimizer.zero_grad()
        loss = F.cross_entropy(model(batch["x"]), batch["x"] % 3)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        return {"loss": loss.detach(), "size": len(batch["x"])}

    run, data, results = wrap(step), np.arange(100) * 7 % 9, []
    for i in range(20):
        if not zero_inside:
            optimizer.zero_grad()
        results.append(run({"x": torch.from_numpy(data)[i : i + 8]}))
        schedule.step()
        if i == 9:  # which replaces every state tensor
            optimizer.load_state_dict(optimizer.state_dict())
    versions = [t._version for t in model.state_dict(keep_vars=True).values()]
    return (results, model.state_dict(), [p.grad for p in model.parameters()], versions, torch.rand(1)), run


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("zero_inside", [True, False])
def test_a_step_follows_its_data_schedule_and_random_numbers(zero_inside, static):
    actual, run = train(lambda step: torch.compile(step, static=static), zero_inside)
    assert_close(actual, train(lambda step: step, zero_inside)[0], atol=1e-4, rtol=1e-4)
    assert replays(run) >= 10


def train_with_schedule(wrap, make_schedule, ending):
    torch.manual_seed(0)
    model = nn.Linear(3, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    schedule = make_schedule(optimizer)

    def descend(x):
        optimizer.zero_grad()
        loss = model(x).sin().sum()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        return loss

    def steps_last(x):
        loss = descend(x)
        schedule.step()
        return {"loss": loss.detach()}

    def steps_first(x):
        schedule.step()
        return descend(x).detach()

    def reads_the_rate(x):
        loss = descend(x).detach()
        return schedule.step() or loss * schedule.get_last_lr()[0]

    def reads_it_first(x):
        loss = descend(x * optimizer.param_groups[0]["lr"])
        schedule.step()
        return loss.detach()

    def steps_twice(x):
        loss = descend(x)
        return loss.detach(), tuple(map(type(schedule).step, [schedule, schedule]))

    def steps_and_zeroes(x):
        loss = descend(x)
        schedule.step()
        optimizer.zero_grad(set_to_none=False)
        model.zero_grad()
        return loss

    def steps_two(x):
        loss = descend(x)
        schedule.step()
        other.step()
        return loss

    def steps_the_optimizer_after(x):
        loss = descend(x)
        schedule.step()
        optimizer.step()
        return loss

    def zeroes_in_its_own_way(x):
        loss = descend(x)
        schedule.step()
        custom.zero_grad()
        return loss

    other = SCHEDULES.StepLR(optimizer, 7, 0.5)
    custom = types.SimpleNamespace(zero_grad=lambda: model.bias.data.add_(optimizer.param_groups[0]["lr"]))
    run = wrap(locals()[ending])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of stepping the schedule first
        results = [(run(torch.randn(4, 3)), optimizer.param_groups[0]["lr"]) for _ in range(24)]
    return (results, model.state_dict(), schedule.get_last_lr(), model.bias.grad), run


SCHEDULES = torch.optim.lr_scheduler
LAST_STEPS = ["steps_last", "steps_and_zeroes", "steps_two"]


@pytest.mark.parametrize(
    "ending",
    [
        *LAST_STEPS,
        "steps_first",
        "reads_the_rate",
        "reads_it_first",
        "steps_the_optimizer_after",
        "zeroes_in_its_own_way",
        "steps_twice",
    ],
)
@pytest.mark.parametrize(
    "make_schedule",
    [
        lambda optimizer: SCHEDULES.StepLR(optimizer, 11),
        lambda optimizer: SCHEDULES.OneCycleLR(optimizer, 0.1, total_steps=60),
        lambda optimizer: SCHEDULES.CosineAnnealingWarmRestarts(optimizer, 5),
        lambda optimizer: SCHEDULES.ChainedScheduler([SCHEDULES.LambdaLR(optimizer, lambda step: min(step / 9, 1))]),
    ],
)
def test_a_step_that_ends_by_stepping_its_schedule_replays(make_schedule, ending):
    actual, run = train_with_schedule(torch.compile, make_schedule, ending)
    assert_close(actual, train_with_schedule(lambda step: step, make_schedule, ending)[0])
    assert replays(run) >= 15 or ending not in LAST_STEPS, run._runner.obstacle


def test_a_schedule_s_error_is_caught_where_it_was():
    optimizer = torch.optim.SGD([nn.Parameter(torch.ones(2))], lr=0.1)
    optimizer.step()
    schedule = SCHEDULES.LambdaLR(optimizer, lambda step: 1 / (12 - step))

    @torch.compile
    def step(x):
        try:
            schedule.step()
            return x
        except ZeroDivisionError:
            return -x

    assert [int(step(torch.ones(()))) for _ in range(13)] == [1] * 11 + [-1, 1]


def test_a_schedule_that_writes_a_tensor_does_so_once_a_step():
    def rates(wrap):
        weight = nn.Parameter(torch.ones(2))
        optimizer, weight.grad = torch.optim.SGD([weight], lr=torch.tensor(0.5)), torch.ones(2)
        schedule = SCHEDULES.ExponentialLR(optimizer, 0.5)

        @wrap
        def step():
            optimizer.step()
            schedule.step()

        return [step() or (weight.tolist(), float(schedule.get_last_lr()[0])) for _ in range(12)]

    assert rates(torch.compile) == rates(lambda step: step)


def test_a_module_replays_in_each_of_its_modes():
    model, x = nn.Sequential(nn.BatchNorm1d(3), nn.TransformerEncoderLayer(3, 1, 4, dropout=0)), torch.randn(5, 3)
    twin, compiled = copy.deepcopy(model), torch.compile(model)
    with torch.no_grad():
        for turn in range(60):
            for each in (model, twin):
                each.train(turn // 10 % 2 == 0)
            assert_close(compiled(x + turn), twin(x + turn), atol=1e-4, rtol=1e-4)
    assert replays(compiled) >= 50


@pytest.mark.parametrize("prepare", [torch.Tensor.requires_grad_, lambda x: x.detach().requires_grad_()])
def test_a_step_that_differentiates_by_its_argument(prepare):
    net = nn.Linear(1, 1)

    def step(x):
        net.zero_grad()
        (slope,) = torch.autograd.grad(net(x := prepare(x)).sin().sum(), x, create_graph=True)
        slope.square().sum().backward()
        return net.weight.grad.clone()

    compiled = torch.compile(step)
    for _ in range(CALLS):
        ours = torch.randn(4, 1)
        theirs = ours.clone()
        assert_close((compiled(ours), ours.grad, ours.requires_grad), (step(theirs), theirs.grad, theirs.requires_grad))
    assert replays(compiled)


def test_a_global_hook_sees_a_compiled_module_once():
    model, x, seen = nn.Identity(), torch.ones(1, requires_grad=True), []
    compiled, hooks = torch.compile(model), nn.modules.module
    compiled.register_forward_hook(lambda module, args, result: result * 10)
    with (
        hooks.register_module_forward_pre_hook(lambda module, args: args[0] * 2),
        hooks.register_module_forward_hook(lambda module, args, result: result + 1),
        hooks.register_module_full_backward_hook(lambda module, *grads: seen.append(module)),
    ):
        result = compiled(x)
        result.backward()
    assert result == 30 and seen == [model]


def test_transforms_and_custom_functions_replay():
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return 3 * ctx.saved_tensors[0] ** 2 * grad

    def derivatives(x):
        leaf = x.clone().requires_grad_()
        return torch.func.hessian(lambda x: x.sin().prod())(x), torch.autograd.grad(Cube.apply(leaf).sum(), leaf)

    x = torch.randn(3)
    assert_close(warmed(derivatives, torch.ones(3))(x), derivatives(x))


def test_state_that_a_call_never_names_may_change():
    trainer = types.SimpleNamespace(scale=2, steps=0, log=sys.stderr, verbose=False)

    def step(x):
        if trainer.verbose:
            print(trainer.steps, file=trainer.log)
        return x * trainer.scale

    compiled = torch.compile(step)
    for trainer.steps in range(CALLS):
        compiled(torch.ones(1))
    assert replays(compiled)


def test_results_are_fresh_and_what_came_from_outside_stays_itself():
    total, options = torch.zeros(2), {"k": 1}

    def function(x, k):
        y = torch.tensor([1.0, 2.0]).mul_(x)
        return y, y, total.add_(k), options, x

    compiled = torch.compile(function)
    results = [compiled(torch.tensor(float(i)), 1) for i in range(CALLS)]
    assert [r[0].tolist() for r in results] == [[i, 2 * i] for i in range(CALLS)]
    y, same, held, shared, x = compiled(argument := torch.tensor(0.0), 1)
    assert y is same and y._version == 1 and held is total and shared is options and x is argument
    assert total.tolist() == [9, 9] and total._version == 9 and replays(compiled)


def test_results_keep_their_bases_and_version_counters():
    def views(x):
        whole, hidden = x * 2, x * 3
        return whole, whole[0], hidden[0], hidden.t(), held.detach()

    held, factor = torch.ones(2), torch.ones(2, requires_grad=True)
    whole, row, first, second, alias = warmed(views, torch.ones(2, 2))(torch.ones(2, 2))
    assert row._base is whole and first._base is second._base and first._base.shape == (2, 2)
    whole.mul_(factor), alias.add_(1)
    assert torch.autograd.grad(row.sum(), factor)[0].tolist() == [2, 2] and held._version == 1


def test_a_step_returns_its_loss_with_the_graph_that_backward_has_spent():
    def step(x):
        net.zero_grad()
        loss = (y := net(x).tanh()).mean()
        loss.backward()
        return loss, y

    net, x = nn.Linear(2, 2), torch.randn(3, 2)
    (loss, y), expected = warmed(step, torch.ones(3, 2))(x), step(x)
    assert_close((loss, y), expected)
    assert loss.grad_fn.name() == expected[0].grad_fn.name() and loss.grad_fn.next_functions[0][0] is y.grad_fn
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()


@pytest.mark.parametrize("how", [{"retain_graph": True}, {"create_graph": True}, {}])
def test_a_graph_that_can_still_be_used_is_made_each_time(how):
    def step(x):
        weight.grad = None
        loss = (weight * x).sin().sum() if how else weight.sum()
        loss.backward(**how)
        return None if "create_graph" in how else loss

    weight, compiled = torch.ones(2, requires_grad=True), torch.compile(step)
    for x in torch.randn(CALLS, 2):
        assert_close(*(torch.autograd.grad(f(x) or weight.grad.sum(), weight) for f in (compiled, step)))
    assert not replays(compiled)


class Scale:
    def __init__(self, k):
        self.k = k

    def of(self, x):
        return x * self.k


SCALES = [Scale(k) for k in range(4)]


@pytest.mark.parametrize(
    ("make", "use", "is_a_value"),
    [
        (np.float64, operator.mul, True),
        (np.int32, operator.mul, True),
        (complex, operator.mul, True),
        (range, lambda x, a: x * len(a), True),
        (lambda k: torch.Size([k, 3]), lambda x, a: x.expand(a) * 2, True),
        (lambda k: {[0, 1, 1.0, True][k]: 0}, lambda x, a: x.bool() * next(iter(a)), True),
        (slice, lambda x, a: x[a] * 2, False),
        (lambda k: k << 70, lambda x, a: x * (a >> 70), False),
        (lambda k: frozenset(range(k)), lambda x, a: x * len(a), False),
        (lambda k: functools.partial(torch.mul, other=k), lambda x, a: a(x), False),
        (lambda k: SCALES[k].of, lambda x, a: a(x), False),
    ],
)
def test_an_argument_that_is_made_anew_where_the_last_one_was(make, use, is_a_value):
    compiled, x = torch.compile(lambda x, a: use(x, a)), torch.ones(3)
    for k in [1] * 12 + [2] * 12 + [3] * 12:
        assert_close(compiled(x, make(k)), use(x, make(k)))
    assert replays(compiled) >= 20 or not is_a_value


def test_the_keys_of_dicts_are_followed():
    scale = Scale(2)
    compiled = warmed(lambda table: sum(key.of(x) for key, x in table.items()), {scale: torch.ones(())})
    scale.k = 3
    assert compiled({scale: torch.ones(())}) == 3
    keyed = torch.compile(lambda x: {x: x + 1})
    assert all(keyed(x)[x] == x + 1 for x in torch.arange(CALLS))


def test_a_function_that_knows_its_arguments_by_id():
    tensors = [torch.ones(()) for _ in range(CALLS)]
    special = {id(tensors[-1])}
    compiled = torch.compile(lambda t: t * (id(t) in special))
    assert [compiled(t) for t in tensors] == [0] * (CALLS - 1) + [1]
    warmed(lambda x: sum(x * t for t in tensors if id(t) in special), torch.ones(()))


def test_an_argument_s_history_matters_under_no_grad():
    computed = torch.ones(1, requires_grad=True) * 2
    with torch.no_grad():
        assert warmed(torch.enable_grad()(lambda x: x * 2), torch.ones(1))(computed).requires_grad


def test_an_argument_that_is_also_in_the_closure():
    reference = torch.ones(3)
    for first, later in itertools.permutations([reference, torch.full((3,), 5.0)]):
        compiled = warmed(lambda x: x - reference + 100 * (x is reference), first)
        assert compiled(later)[0] == (100 if later is reference else 4)


def test_a_replay_checks_indices_before_it_writes():
    table, count = torch.arange(3.0), torch.zeros(())
    compiled = warmed(lambda i: (table[i + 1], count.add_(1)), torch.tensor([0]))
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        compiled(torch.tensor([2]))
    assert count == CALLS


def test_a_replay_s_error_names_the_op_that_was_called():
    for first_bad in range(CALLS):
        compiled = torch.compile(lambda a: torch.linalg.inv(a))
        for _ in range(first_bad):
            compiled(torch.eye(2))
        with pytest.raises(torch.linalg.LinAlgError, match="^linalg_inv: the input matrix is singular"):
            compiled(torch.zeros(2, 2))


def test_a_function_that_catches_a_bad_index_goes_on_catching_it():
    def look_up(i):
        try:
            return torch.arange(3.0)[i + 1]
        except IndexError:
            return torch.tensor([-1.0])

    compiled = torch.compile(look_up)
    for first_bad in range(CALLS):
        torch.compiler.reset()
        assert [compiled(torch.tensor([5 * (i == first_bad)])) for i in range(first_bad + 1)][-1] == -1


def test_a_position_that_changes():
    def write(cache, position):
        cache[position] = 1
        cache[position].mul_(position)

    cache, table = torch.zeros(12, 2), torch.arange(12.0)
    writing, reading = torch.compile(write), torch.compile(lambda position: table[position] * 2)
    for position in range(12):
        writing(cache, torch.tensor(position))
        assert reading(torch.tensor(position)) == 2 * position
    assert cache[:, 1].tolist() == list(range(12)) and replays(reading)


def test_a_constant_from_an_array_is_kept():
    compiled = warmed(lambda x: x + torch.tensor(np.arange(5000.0)), torch.ones(5000))
    np.full(5000, -1.0)  # which takes the freed array's place
    assert compiled(torch.ones(5000)).sum() == 5000 * 5001 / 2


def test_threads_share_a_compiled_function():
    compiled, results = torch.compile(lambda x: (x @ x).sum()), {}

    def work(k):
        results[k] = {compiled(torch.full((200, 200), float(k))).item() for _ in range(20)}

    threads = [threading.Thread(target=work, args=(k,)) for k in range(3)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert results == {k: {200**3 * k * k} for k in range(3)}


# ---- Every place where Python can keep a number

FACTOR = 2


class Slotted:
    __slots__ = ("value",)


TABLE = {itertools.count: 0, random.Random.__base__: 0}


class Forwarding:
    def __getattr__(self, name):
        return self.__dict__["_" + name]


def places():
    """Each is a way to read a number, and a way to change it."""
    box, items, table = types.SimpleNamespace(value=2, layer7=2, form="{0.secret}"), [[2]], {"k": (2,)}
    slotted, forwarding, local = Slotted(), Forwarding(), threading.local()
    slotted.value = forwarding._value = local.value = cell = 2
    base = type("Base", (), {"value": 2, "get": lambda self: 2})
    instance, module = type("Derived", (base,), {})(), types.ModuleType("somewhere")
    module.value = 2
    ordered, queue, members = collections.OrderedDict(a=2, b=3), collections.deque([2]), {2}
    variable, array, reference = contextvars.ContextVar("v", default=2), np.array([2.0]), weakref.ref(instance)
    hidden, getter, alias = types.SimpleNamespace(secret=2), operator.attrgetter("secret"), getattr
    cached, bound = functools.lru_cache(lambda: [2]), functools.partial(lambda k: k, k=2)
    settings, name = type("Settings", (), {"values": [2], "inner": types.SimpleNamespace(deep=2)}), "values"
    module.values, deep_getter = [2], operator.attrgetter("inner.deep")
    module.value = vars(module).pop("value")
    shaped, abstract = torch.ones(2), abc.ABCMeta("Abstract", (), {})

    def set_cell():
        nonlocal cell
        cell = 3

    set_cell.values = 2

    def defaulted(k=2):
        return k

    return {
        "attribute": (lambda: box.value, lambda: setattr(box, "value", 3)),
        "computed name": (lambda: getattr(box, f"layer{len(items) + 6}"), lambda: setattr(box, "layer7", 3)),
        "absent attribute": (lambda: getattr(box, "later", 2), lambda: setattr(box, "later", 3)),
        "vars": (lambda: sum(vars(hidden).values()), lambda: setattr(hidden, "secret", 3)),
        "attrgetter": (lambda: getter(hidden), lambda: setattr(hidden, "secret", 3)),
        "alias of getattr": (lambda: alias(hidden, "terces"[::-1]), lambda: setattr(hidden, "secret", 3)),
        "__getattr__": (lambda: forwarding.value, lambda: setattr(forwarding, "_value", 3)),
        "nested list": (lambda: items[0][0], lambda: items[0].__setitem__(0, 3)),
        "dict": (lambda: table["k"][0], lambda: table.update(k=(3,))),
        "order": (lambda: next(iter(ordered.values())), lambda: ordered.move_to_end("a")),
        "deque": (lambda: queue[-1], lambda: queue.append(3)),
        "set": (lambda: max(members), lambda: members.add(3)),
        "slot": (lambda: slotted.value, lambda: setattr(slotted, "value", 3)),
        "cell": (lambda: cell, set_cell),
        "global": (lambda: FACTOR, lambda: globals().update(FACTOR=3)),
        "builtin": (lambda: divmod(5, 2)[0], lambda: globals().update(divmod=lambda *_: (3, 0))),
        "module": (lambda: module.value, lambda: setattr(module, "value", 3)),
        "base class": (lambda: instance.value, lambda: setattr(base, "value", 3)),
        "shadowed method": (lambda: instance.get(), lambda: setattr(instance, "get", lambda: 3)),
        "class": (lambda: instance.value, lambda: setattr(instance, "__class__", type("Other", (base,), {"value": 3}))),
        "weak reference": (lambda: reference().value, lambda: setattr(instance, "value", 3)),
        "default": (defaulted, lambda: setattr(defaulted, "__defaults__", (3,))),
        "code": (defaulted, lambda: setattr(defaulted, "__code__", (lambda k=0: 3).__code__)),
        "partial": (bound, lambda: bound.keywords.update(k=3)),
        "cache": (lambda: cached()[0], lambda: cached().__setitem__(0, 3)),
        "thread": (lambda: local.value, lambda: setattr(local, "value", 3)),
        "context": (variable.get, lambda: variable.set(3)),
        "array": (lambda: float(array[0]), lambda: array.fill(3)),
        "shape": (lambda: len(shaped), lambda: shaped.resize_(3)),
        "tensor's attribute": (lambda: getattr(shaped, "tag", 2), lambda: setattr(shaped, "tag", 3)),
        "function's attribute": (lambda: getattr(defaulted, "tag", 2), lambda: setattr(defaulted, "tag", 3)),
        "cache's attribute": (lambda: getattr(cached, "tag", 2), lambda: setattr(cached, "tag", 3)),
        "format": (lambda: int(str.format("{0.secret}", hidden)), lambda: setattr(hidden, "secret", 3)),
        "format from outside": (lambda: int(box.form.format(hidden)), lambda: setattr(hidden, "secret", 3)),
        "table of classes": (lambda: TABLE.get(float, 2), lambda: TABLE.update({float: 3})),
        "copy": (lambda: copy.deepcopy(hidden).secret, lambda: setattr(hidden, "secret", 3)),
        "size": (lambda: torch.Size([box.value]).numel(), lambda: setattr(box, "value", 3)),
        "module's vars": (lambda: [*vars(module).values()][-1], lambda: setattr(module, "value", 3)),
        "in a class's vars": (lambda: vars(settings)[name][0], lambda: settings.values.insert(0, 3)),
        "in a module's vars": (lambda: vars(module)[name][0], lambda: module.values.insert(0, 3)),
        "function's vars": (lambda: vars(set_cell)[name], lambda: setattr(set_cell, name, 3)),
        "vars with a text": (lambda: vars(hidden)["secret"], lambda: setattr(hidden, "secret", 3)),
        "attrgetter on a class": (lambda: deep_getter(settings), lambda: setattr(settings.inner, "deep", 3)),
        "registered class": (lambda: 2 + isinstance(slotted, abstract), lambda: abstract.register(Slotted)),
        "gradient": (lambda: 2 + (shaped.grad is not None), lambda: setattr(shaped, "grad", torch.ones(2))),
    }


@pytest.mark.parametrize("place", places())
def test_a_change_is_seen(place):
    read, change = places()[place]
    compiled = warmed(lambda x: x * read(), torch.ones(()))
    try:
        assert compiled(torch.ones(())) == 2
        change()
        assert [compiled(torch.ones(())) for _ in range(CALLS)] == [3] * CALLS
    finally:
        globals().pop("divmod", None)
        globals().update(FACTOR=2)
        TABLE.pop(float, None)


def test_a_function_that_is_defined_again_on_other_lines_is_guarded():
    for gap in ("", "\n"):
        scope = {"box": types.SimpleNamespace(value=2)}
        exec(f"def scaled(x):\n{gap}    return x * box.value\n", scope)
        compiled = warmed(scope["scaled"], torch.ones(()))
        scope["box"].value = 3
        assert compiled(torch.ones(())) == 3


def test_a_gradient_from_outside_is_followed():
    weight = nn.Parameter(torch.zeros(2))
    optimizer, weight.grad = torch.optim.SGD([weight], lr=1), (kept := torch.ones(2))
    compiled = warmed(lambda: optimizer.step())
    weight.grad = kept * 100
    compiled()
    assert weight.tolist() == [-CALLS - 100] * 2


def test_a_hook_that_has_been_removed_is_no_obstacle():
    weight = nn.Parameter(torch.ones(()))
    weight.register_hook(torch.neg).remove()
    compiled = warmed(lambda: torch.autograd.grad(weight * 2, weight)[0])
    weight.register_hook(torch.neg)
    assert compiled() == -2


def test_each_turn_of_a_loop_draws_from_its_own_new_generator():
    def draws(xs):
        return scan(lambda h, x: (h + x, torch.rand((), generator=torch.Generator())), torch.zeros(()), xs)[1]

    assert torch.equal(torch.compile(draws)(torch.ones(140)), draws(torch.ones(140)))


# ---- Random changes between calls


class World:
    def __init__(self):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(3, 3), nn.LeakyReLU(), nn.Dropout(0.3), nn.BatchNorm1d(3)).double()
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        self.zeroes, self.kept, self.handles, self.rows, self.factor = True, [], [], 4, 1.0
        self.around = contextlib.nullcontext
        self.schedule, self.clips = None, False

    def step(self, x, factor):
        if self.zeroes:
            self.optimizer.zero_grad()
        loss = self.model(x).sin().mean() * factor
        if loss.requires_grad:
            loss.backward()
        if self.clips:
            nn.utils.clip_grad_norm_(self.model.parameters(), 0.1)
        self.optimizer.step()
        if self.schedule:
            self.schedule.step()
        return loss.detach()

    def change(self, choices):
        p, group = choices.choice(list(self.model.parameters())), self.optimizer.param_groups[0]
        self.kept += [p.data, p.grad]
        choices.choice(
            [
                lambda: self.model.train(not self.model.training),
                lambda: p.requires_grad_(not p.requires_grad),
                lambda: setattr(p, "data", p.data * 0.5),
                lambda: p.data.mul_(0.5),
                lambda: setattr(p, "grad", choices.choice([None, torch.ones_like(p)])),
                lambda: self.optimizer.zero_grad(choices.random() < 0.5),
                lambda: setattr(self, "zeroes", not self.zeroes),
                lambda: group.update(lr=choices.choice([0, 0.0, 0.01, 0.02])),
                lambda: group.update(momentum=choices.choice([0.0, 0.5, 0.9])),
                lambda: group.update(weight_decay=choices.choice([0.0, 0.1]), maximize=choices.random() < 0.5),
                lambda: self.optimizer.state.clear(),
                lambda: p.requires_grad and self.handles.append(p.register_hook(torch.neg)),
                lambda: self.handles.append(self.model[1].register_forward_hook(lambda m, x, y: y * 2)),
                lambda: self.handles and self.handles.pop().remove(),
                lambda: self.model.__setitem__(1, choices.choice([nn.Tanh, nn.ELU])()),
                lambda: setattr(self.model[2], "p", choices.choice([0.0, 0.5])),
                lambda: self.model[3].reset_running_stats(),
                lambda: setattr(self.model[3], "running_mean", torch.ones(3).double()),
                lambda: setattr(self, "rows", choices.choice([4, 5])),
                lambda: setattr(self, "factor", choices.choice([1.0, -1.0])),
                lambda: setattr(self, "around", choices.choice([contextlib.nullcontext, torch.no_grad])),
                lambda: setattr(self, "clips", not self.clips),
                lambda: setattr(self, "schedule", choices.choice([None, SCHEDULES.StepLR(self.optimizer, 4, 0.5)])),
                lambda: torch.manual_seed(choices.randrange(9)),
            ]
        )()


@pytest.mark.parametrize("seed", range(40))
def test_random_changes_between_calls(seed):
    def history(wrap):
        world, choices, losses = World(), random.Random(seed), []
        step = wrap(world.step)
        for _ in range(10):
            for _ in range(choices.choice([1, 3, 9])):
                with world.around():
                    losses.append(step(torch.randn(world.rows, 3).double(), world.factor))
            world.change(choices)
        return losses, world.model.state_dict(), [p.grad for p in world.model.parameters()], world.kept

    assert_close(history(torch.compile), history(lambda step: step))


# ---- What does not replay


@dataclasses.dataclass
class Record:
    value: object


def impure_functions():
    log, counter, state, array = [], itertools.count(), [torch.ones(2)], np.ones(2, np.float32)
    shared = torch.from_numpy(array)

    def changes_an_array(x):
        array[0] = 5
        y = shared + x
        array[0] = 1
        return y

    return [
        (lambda x: log.append(1) or x * len(log), r"it changes `log` \(.*test_replay.py., line \d+\)"),
        (lambda x: state.__setitem__(0, state[0] + x) or state[0] + 1, "it changes `state`"),
        (lambda x: x * next(counter), "`counter`.* into a count"),
        (lambda x: x * random.random(), "`random.random`"),
        (lambda x: x * np.random.rand(), "`np.random.rand"),
        (lambda x: x * (time.time() > 0), "`time.time`"),
        (lambda x: print(end="") or x, "`print`"),
        (lambda x: list(map(print, [])) or x, "`print`"),
        (lambda x: x * x.sum().item(), r"a read of a tensor's value \(.*test_replay.py., line \d+\)"),
        (lambda x: torch.rand(2) + x[x > 0] + torch.rand(2), "a read of a tensor's value"),
        (lambda x: torch._dynamo.graph_break() or x + 1, "a call of graph_break"),
        (lambda x: torch.manual_seed(1) and torch.rand(2), "a generator's state"),
        (lambda x: torch.rand(2, generator=torch.Generator()), "a generator's state"),
        (lambda x: torch.from_numpy(array), "over an array's memory"),
        (lambda x: x * torch.ones(2, requires_grad=True), "returns a tensor that requires grad"),
        (lambda x: x[1:], "returns a view"),
        (lambda x: x.unsqueeze_(0), "shape, strides or storage"),
        (lambda x: setattr(x, "tag", 1) or x + 1, "attributes"),
        (lambda x: x * x._version, "`_version`"),
        (changes_an_array, "could also change as an array"),
    ]


@pytest.mark.parametrize("case", range(len(impure_functions())))
def test_an_obstacle_costs_one_warning_and_no_result(case):
    def history(wrap):
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        function = wrap(impure_functions()[case][0])
        return [function(torch.ones(2)) for _ in range(12)]

    expected = history(lambda f: f)
    with pytest.warns(UserWarning, match=impure_functions()[case][1]) as caught:
        assert_close(history(functools.partial(torch.compile, static=True)), expected)
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_close(history(torch.compile), expected)


def test_new_objects_and_effects_on_arguments_are_made_each_time():
    returning, appending = torch.compile(lambda x: Record(x + 1)), torch.compile(lambda xs: xs.append(xs[0] + 1))
    disabling = torch.compile(lambda: torch.set_grad_enabled(False) and None)
    for i in range(CALLS):
        assert returning(torch.tensor(i)).value == i + 1
        appending(items := [torch.tensor(i)])
        assert items[1] == i + 1
        with torch.enable_grad():
            disabling()
            assert not torch.is_grad_enabled()


def test_only_a_static_function_gives_up_validation_for_a_replay():
    def density(scale):
        return torch.distributions.Normal(0, scale).log_prob(torch.zeros(()))

    plain, static = torch.compile(density), torch.compile(density, static=True)
    for _ in range(CALLS):
        assert_close(plain(torch.ones(())), static(torch.ones(())))
    assert replays(static)
    with pytest.raises(ValueError, match="scale"):
        plain(-torch.ones(()))


def test_a_tracer_and_the_profiler_see_every_call():
    def double(x):
        return x * 2

    compiled, entered, earlier = warmed(double, torch.ones(1)), [], sys.gettrace()
    sys.settrace(lambda frame, *_: entered.append(frame.f_code))
    try:
        compiled(torch.ones(1))
    finally:
        sys.settrace(earlier)
    with torch.profiler.profile() as profile:
        compiled(torch.ones(1))
    assert double.__code__ in entered and "aten::mul" in [event.name for event in profile.events()]


def test_a_function_that_never_settles_is_watched_ever_more_seldom(monkeypatch):
    watch, watches, box = torch._C._watch, [], types.SimpleNamespace()
    monkeypatch.setattr(torch._C, "_watch", lambda *args: watches.append(1) or watch(*args))
    compiled = torch.compile(lambda x: x * box.k)
    for box.k in range(5000):
        compiled(torch.ones(box.k // 3 % 20))
    assert len(watches) < 100


def test_explain_says_whether_and_why():
    log, x = [], torch.ones(1)
    assert "It replays" in str(torch.compiler.explain(warmed(lambda x: x + 1, x))(x))
    assert "`random.random`" in torch.compiler.explain(lambda x: x * random.random())(x).replay_obstacle
    compiled = torch.compile(lambda x: log.append(1))
    for _ in range(CALLS):
        compiled(x)
    assert "It does not replay, since it changes `log`" in str(torch.compiler.explain(compiled)(x))


@pytest.mark.parametrize("make", [float, lambda k: functools.partial(int, k)])
def test_arguments_that_never_come_again_are_an_obstacle(make):
    compiled = torch.compile(lambda x, other: x + 1, static=True)
    with pytest.warns(UserWarning, match="its arguments keep changing") as caught:
        for k in range(40):
            compiled(torch.ones(1), make(k))
    assert len(caught) == 1


def test_gradients_with_a_new_layout_on_each_call_are_an_obstacle():
    weight = nn.Parameter(torch.ones(2))
    compiled = torch.compile(lambda: weight.grad * 2)
    for k in range(1, 21):
        weight.grad = torch.ones(2 * k)[::k]
        compiled()
    assert "`weight.grad`" in torch.compiler.explain(compiled)().replay_obstacle


# ---- Lifetimes


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_during_another_thread_s_watched_call_leaves_the_child_as_usual():
    entered, may_leave, usual = threading.Event(), threading.Event(), getattr
    compiled = torch.compile(lambda: entered.set() or may_leave.wait())
    may_leave.set(), compiled(), entered.clear(), may_leave.clear()
    (thread := threading.Thread(target=compiled)).start()
    entered.wait()
    is_watched = not gc.isenabled()
    if not (child := os.fork()):
        os._exit(not (gc.isenabled() and getattr is usual))
    may_leave.set(), thread.join()
    assert is_watched and os.waitpid(child, 0)[1] == 0


def test_guards_let_go_of_what_has_been_replaced_and_are_collected():
    holder = types.SimpleNamespace(model=nn.Linear(2, 2).requires_grad_(False))
    holder.run = warmed(functools.partial(lambda holder, x: holder.model(x), holder), torch.ones(2))
    first, holder.model = weakref.ref(holder.model.weight), nn.Linear(2, 2).requires_grad_(False)
    for _ in range(CALLS):
        holder.run(torch.ones(2))
    assert first() is None
    second = weakref.ref(holder.model.weight)
    del holder
    gc.collect()
    assert second() is None
