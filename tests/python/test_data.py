import collections
import multiprocessing
import os
import random
import signal
import socket
import threading
import time

import numpy as np
import pytest

import rushlight as torch
from rushlight.utils import data
from rushlight.utils.data._utils.parcel import Parcel, memory_file, receive

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
Pair = collections.namedtuple("Pair", "x y")


class Calls(data.Dataset):
    def __init__(self, function, length=8):
        self.function, self.length = function, length

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.length


class Stream(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        return iter(range(5) if info is None else range(10 * info.id, 10 * info.id + 1 + 4 * info.id))


def flat(loader):
    return [batch.tolist() for batch in loader]


def test_collate_keeps_the_structure_of_a_sample():
    samples = [{"p": Pair(i, 0.5), "a": np.full(2, i, "f4"), "s": "ab", "t": (torch.ones(3), True)} for i in range(4)]
    batch = data.default_collate(samples)
    assert batch["p"].x.tolist() == [0, 1, 2, 3] and batch["p"].y.dtype == torch.float64
    assert batch["a"].shape == (4, 2) and batch["a"].dtype == torch.float32 and batch["s"] == ["ab"] * 4
    assert batch["t"][0].shape == (4, 3) and batch["t"][1].dtype == torch.bool
    assert data.default_convert([np.ones(2), "a"])[0].tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="equal size"):
        data.default_collate([[1], [1, 2]])
    with pytest.raises(TypeError, match="NoneType"):
        data.default_collate([None])


def test_datasets_combine():
    joined = data.ConcatDataset([[0, 1], [], [2]]) + Calls(lambda i: 3 + i, 2)
    assert [joined[i] for i in range(-5, 5)] == [0, 1, 2, 3, 4] * 2
    assert data.Subset(joined, [4, 0])[0] == 4 and data.StackDataset(a=[1], b=[2])[0] == {"a": 1, "b": 2}
    assert list(Stream() + Stream()) == [*range(5)] * 2
    parts = data.random_split(range(11), [0.5, 0.3, 0.2])
    assert [len(part) for part in parts] == [6, 3, 2] and sorted(i for part in parts for i in part) == [*range(11)]
    with pytest.raises(ValueError, match="length 11"):
        data.random_split(range(11), [5, 5])


def test_samplers():
    assert list(data.BatchSampler(data.SequentialSampler(range(5)), 2, False)) == [[0, 1], [2, 3], [4]]
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    assert len(list(data.RandomSampler(range(3), True, 70))) == 70
    assert sorted(data.SubsetRandomSampler([7, 5, 9])) == [5, 7, 9]
    assert set(data.WeightedRandomSampler([0, 1, 3], 50)) == {1, 2}
    shares = [list(data.DistributedSampler(range(7), 3, rank)) for rank in range(3)]
    assert [len(share) for share in shares] == [3] * 3 and set(sum(shares, [])) == set(range(7))
    assert isinstance(data.SequentialSampler([]), data.Sampler)


def test_gathering_tensors_equals_collating_their_rows():
    whole = data.TensorDataset(torch.randn(3, 20).t(), torch.arange(20))
    for dataset in whole, data.Subset(data.Subset(whole, range(19, 0, -2)), [-1, 3, 3, 0, 2]):
        loaders = [
            data.DataLoader(dataset, 3, True, collate_fn=collate, generator=torch.Generator().manual_seed(1))
            for collate in (None, lambda rows: data.default_collate(rows))
        ]
        for fast, slow in zip(*loaders, strict=True):
            assert type(fast) is type(slow) and fast[0].stride() == slow[0].stride() and flat(fast) == flat(slow)


@pytest.mark.parametrize(
    "options",
    [
        dict(shuffle=True, sampler=[0]),
        dict(batch_size=0),
        dict(batch_size=2, batch_sampler=[]),
        dict(prefetch_factor=2),
    ],
)
def test_contradictory_options_are_refused(options):
    with pytest.raises(ValueError):
        data.DataLoader([1], **options)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_give_the_same_batches(context):
    dataset = data.TensorDataset(torch.randn(25, 9001), torch.arange(25), torch.randn(25, 20001).bfloat16())
    loader = data.DataLoader(dataset, 2, num_workers=2, multiprocessing_context=context)
    for ours, theirs in zip(data.DataLoader(dataset, 2), list(loader), strict=True):
        assert all(map(torch.equal, ours, theirs))
    assert not multiprocessing.active_children()


def test_large_batches_arrive_where_a_socket_can_pass_no_descriptor(monkeypatch):
    for name in "SCM_RIGHTS", "send_fds", "recv_fds":
        monkeypatch.delattr(socket, name)
    rows = torch.randn(6, 20000)
    parcel = Parcel(rows, memory_file())
    ours, theirs = multiprocessing.Pipe()
    sender = threading.Thread(target=parcel.send, args=(theirs,))
    sender.start()
    assert torch.equal(receive(ours), rows)
    sender.join()


def test_streams_are_interleaved_until_each_ends():
    assert flat(data.DataLoader(Stream(), 2, drop_last=True)) == [[0, 1], [2, 3]]
    loader = data.DataLoader(Stream(), 2, num_workers=2, persistent_workers=True)
    next(iter(loader))
    assert flat(loader) == flat(loader) == [[0], [10, 11], [12, 13], [14]]


@pytest.fixture
def forked(monkeypatch):
    """For datasets that can't be pickled."""
    monkeypatch.setattr(
        multiprocessing.context._default_context, "_actual_context", multiprocessing.get_context("fork")
    )


def test_each_worker_has_its_own_seeds(forked):
    draws = Calls(lambda i: torch.tensor([torch.rand(()), random.random(), np.random.rand()]), 2)
    loader = data.DataLoader(draws, None, num_workers=2)
    first, second = flat(loader), flat(loader)
    torch.manual_seed(0)
    assert flat(loader) == first and len(set(sum(first + second, []))) == 12


def test_persistent_workers_last_as_long_as_their_loader(forked):
    loader = data.DataLoader(Calls(lambda i: os.getpid()), num_workers=2, persistent_workers=True)
    assert flat(loader) == flat(loader) and len(multiprocessing.active_children()) == 2
    del loader
    assert not multiprocessing.active_children()


def test_batches_may_arrive_out_of_order(forked):
    release = multiprocessing.Event()
    batches = iter(data.DataLoader(Calls(lambda i: i or release.wait() * 0, 2), num_workers=2, in_order=False))
    assert next(batches) == 1
    release.set()
    assert flat(batches) == [[0]]


def test_an_error_in_a_worker_is_raised_in_its_place(forked):
    batches = iter(data.DataLoader(Calls(lambda i: 6 // (i - 1), 3), num_workers=2))
    assert next(batches) == -6
    with pytest.raises(ZeroDivisionError, match="worker process 1.\nOriginal Traceback"):
        next(batches)
    assert flat(batches) == [[6]]


@pytest.mark.parametrize(
    "function, options, message",
    [
        (lambda i: os.kill(os.getpid(), signal.SIGKILL), {}, "killed by signal 9"),
        (lambda i: os._exit(3), {}, "status was 3"),
        (lambda i: time.sleep(60), dict(timeout=0.1), "timed out"),
        (lambda i: lambda: 0, dict(collate_fn=list), "pickle|local object"),
        (lambda i: i, dict(worker_init_fn=lambda i: next(iter(()))), "StopIteration"),
    ],
)
def test_a_broken_worker_never_hangs_the_loader(forked, function, options, message):
    with pytest.raises(Exception, match=message):
        list(data.DataLoader(Calls(function), num_workers=2, **options))


def test_workers_end_with_the_main_process(run):
    code = """
import os, time, torch
stuck = iter(torch.utils.data.DataLoader([999] * 4, None, collate_fn=time.sleep, num_workers=2))
os.kill(os.getpid(), 9)
"""
    assert run("rushlight", "-c", code, status=-9) == ""  # which returns once nothing holds the output open
