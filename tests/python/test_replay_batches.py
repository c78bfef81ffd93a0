"""A step replays though its batch is a new object on each call."""

import collections
import copy
import dataclasses
import threading
import types

import pytest

import rushlight as torch

CALLS = 16


@dataclasses.dataclass
class Record:
    x: object
    scale: object
    texts: object


@dataclasses.dataclass(slots=True, frozen=True)
class Slotted:
    x: object
    scale: object
    texts: object


class Encoded(collections.UserDict):
    def __init__(self, x, scale, texts):
        super().__init__(x=x, scale=scale)
        self.texts = texts, threading.Lock()

    def __getattr__(self, name):
        return self.data[name]


class Output(collections.OrderedDict):
    def __init__(self, x, scale, texts):
        super().__init__(x=x)
        self.scale, self.texts = scale, texts

    x = property(lambda self: self["x"])


def batch_of(kind, i, scale=2):
    return kind(x=torch.full((2,), float(i)), scale=scale, texts=[str(i)])


@pytest.mark.parametrize("kind", [Record, Slotted, Encoded, Output, types.SimpleNamespace])
def test_a_new_batch_replays_and_what_is_read_of_it_is_followed(kind):
    @torch.compile
    def compiled(batch):
        if batch.scale:
            return batch.x * batch.scale
        return batch.x + len(batch.texts[0])

    for scale in (2, 3):
        before = compiled._runner.replays
        assert [compiled(batch_of(kind, i, scale))[0] for i in range(CALLS)] == [i * scale for i in range(CALLS)]
        assert compiled._runner.replays > before
    for i in range(CALLS):
        batch = batch_of(kind, i, 0)
        assert compiled(batch)[0] == i + len(batch.texts[0])


def test_nested_batches_and_their_classes_are_followed():
    inner = type("Inner", (Record,), {"bias": 1})
    compiled = torch.compile(lambda batch: batch.x.x + batch.x.bias)
    for i in range(2 * CALLS):
        assert compiled(Record(batch_of(inner, i), 0, i))[0] == i + 1
    assert compiled._runner.replays
    inner.bias = 2
    assert compiled(Record(batch_of(inner, 0), 0, 0))[0] == 2


def test_a_batch_is_changed_and_returned_on_each_call():
    def double(batch):
        batch.x = batch.x * 2

    changes, returns = torch.compile(double), torch.compile(lambda batch: (batch.x + 1, batch))
    for i in range(2 * CALLS):
        batch = batch_of(Record, i)
        changes(batch)
        assert batch.x[0] == 2 * i and returns(batch)[1] is batch


def test_it_may_matter_which_batch_it_is():
    special = batch_of(Record, 0)
    address = id(special)
    for is_special in (lambda batch: batch is special, lambda batch: id(batch) == address):
        compiled = torch.compile(lambda batch, is_special=is_special: batch.x + is_special(batch))
        assert not any(compiled(batch_of(Record, 0))[0] for _ in range(CALLS))
        assert compiled(special)[0] == 1
    compiled = torch.compile(lambda a, b: a.x + (a is b))
    assert not any(compiled(batch_of(Record, 0), batch_of(Record, 0))[0] for _ in range(CALLS))
    assert compiled._runner.replays and compiled(special, special)[0] == 1


# ---- Results


def test_a_list_or_dict_among_the_arguments_is_returned_as_itself():
    compiled = torch.compile(lambda batch, log: ({"batch": batch}, batch["parts"], log, batch["parts"][0] * 2))
    for k in range(CALLS):
        batch, log = {"parts": [torch.tensor(k)]}, []
        held, parts, same, doubled = compiled(batch, log)
        assert held["batch"] is batch and parts is batch["parts"] and same is log and doubled == 2 * k
    assert compiled._runner.replays


def test_a_returned_list_that_was_passed_twice():
    compiled, items = torch.compile(lambda first, second: second), []
    assert all(compiled(items, items) is items for _ in range(CALLS))
    assert compiled([], items) is items


@pytest.mark.parametrize("kind", [Record, types.SimpleNamespace])
def test_a_new_record_is_returned_by_each_replay(kind):
    compiled = torch.compile(lambda x: [kind(x=x + 1, scale=kind(x=x, scale=2, texts=None), texts=["a"])])
    results = [compiled(torch.tensor(k))[0] for k in range(CALLS)]
    for k, result in enumerate(results):
        assert type(result) is kind and result.x == k + 1 and result.scale.x == k and result.texts == ["a"]
        result.texts.append("b")
    assert compiled._runner.replays


def test_results_that_are_more_than_their_parts():
    model = torch.nn.BatchNorm1d(2)
    saving = torch.compile(lambda: model.state_dict())
    twice = torch.compile(lambda x: [Record(x + 1, 1, None)] * 2)
    layout_of = torch.compile(lambda x: x.layout if x.layout is not torch.sparse_coo else None)
    copying = torch.compile(lambda batch: copy.copy(batch))
    for k in range(2 * CALLS):
        assert saving()._metadata == model.state_dict()._metadata
        assert layout_of(torch.ones(1)) is torch.strided
        first, second = twice(torch.ones(1))
        assert first is second and copying(Record(torch.ones(1), 1, [str(k)])).texts == [str(k)]
