"""A step replays though its batch is a new object on each call."""

import collections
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
