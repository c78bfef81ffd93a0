"""Worker processes. Each has a connection, on which it answers every task once, in the order of the tasks."""

from __future__ import annotations

import contextlib
import itertools
import multiprocessing
import os
import pickle
import queue
import random
import signal
import threading
import time
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any

import numpy

from .... import _C, _sharing
from . import worker
from .fetch import Fetcher
from .parcel import Parcel, memory_file, receive

BATCH, END, ERROR = range(3)
GRACE_SECONDS = 5  # for a worker to finish its batch when it is told to stop

# ---- In a worker


def _take_tasks(connection: Connection, tasks: queue.SimpleQueue[Any], stopping: threading.Event) -> None:
    """A thread of its own, so that the main process can always send, and is missed even during a batch."""
    parent, parent_id = multiprocessing.parent_process(), os.getppid()
    assert parent
    with contextlib.suppress(EOFError, OSError):
        while parent.is_alive() and os.getppid() == parent_id:
            if connection.poll(1):
                task = connection.recv_bytes()
                if not task:
                    stopping.set()
                tasks.put(task)
    os._exit(0)


def _send_answers(connection: Connection, answers: queue.SimpleQueue[Parcel]) -> None:
    try:
        while True:
            answers.get().send(connection)
    finally:
        os._exit(1)  # which the main process notices, if it is still there


def _failure(error: Exception, index: int) -> tuple[type[Exception], str]:
    text = f"Caught {type(error).__name__} in DataLoader worker process {index}.\nOriginal {traceback.format_exc()}"
    try:
        pickle.dumps(type(error))
    except (pickle.PicklingError, AttributeError):  # a local class
        return RuntimeError, text
    return type(error), text


def _work(
    connection: Connection, fetcher: Fetcher, index: int, count: int, ahead: int, base_seed: int, init: Any
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the main process, which then stops this one
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    tasks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    answers: queue.SimpleQueue[Parcel] = queue.SimpleQueue()
    stopping = threading.Event()
    threading.Thread(target=_take_tasks, args=(connection, tasks, stopping), daemon=True).start()
    threading.Thread(target=_send_answers, args=(connection, answers), daemon=True).start()

    _C.set_num_threads(1)
    random.seed(base_seed + index)
    _C.default_generator.manual_seed(base_seed + index)
    numpy.random.seed(worker._generate_state(base_seed, index))
    worker._worker_info = worker.WorkerInfo(index, count, base_seed + index, fetcher.dataset)

    stream: Iterator[Any] = iter(())
    streaming_epoch, end = None, object()
    files = itertools.cycle([memory_file() for _ in range(ahead)])  # no more answers than this are ever unread
    while (task := tasks.get()) and not stopping.is_set():
        file = next(files)
        try:
            if init:
                init(index)  # if it fails, it fails each task
                init = None
            epoch, key = pickle.loads(task)
            if not fetcher.is_stream:
                answers.put(Parcel((BATCH, fetcher.at(key)), file))
                continue
            if epoch != streaming_epoch:
                stream, streaming_epoch = fetcher.stream(), epoch
            batch = next(stream, end)
            answers.put(Parcel((END, None) if batch is end else (BATCH, batch), file))
        except Exception as error:
            answers.put(Parcel((ERROR, _failure(error, index)), file))


# ---- In the main process


class _Lines(str):
    """KeyError shows its message's repr, which would put a traceback on one line."""

    def __repr__(self) -> str:
        return str(self)


def _rebuilt_error(kind: type[Exception], text: str) -> Exception:
    try:
        return RuntimeError(text) if issubclass(kind, StopIteration) else kind(_Lines(text))
    except Exception:  # its constructor wants more
        return RuntimeError(text)


def _stop(owner: int, processes: list[Any], connections: list[Connection], grace: float = GRACE_SECONDS) -> None:
    if os.getpid() != owner:  # a forked copy
        return
    for connection in connections:
        with contextlib.suppress(OSError):
            connection.send_bytes(b"")
    deadline = time.monotonic() + grace
    while processes:
        process = processes.pop()
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()
        process.join()
    while connections:
        connections.pop().close()


class Pool:
    def __init__(
        self,
        fetcher: Fetcher,
        count: int,
        ahead: int,
        context: Any,
        base_seed: int,
        init: Callable[[int], None] | None,
        timeout: float,
    ) -> None:
        self.processes: list[Any] = []
        self.connections: list[Connection] = []
        self.owing: deque[int] = deque()  # a worker for each unanswered task, oldest first
        self.keys: Iterator[Any] = iter(())
        self.ahead, self.timeout, self.epoch, self.failed = ahead, timeout, 0, False
        self.stop = weakref.finalize(self, _stop, os.getpid(), self.processes, self.connections)
        context = context or multiprocessing
        for index in range(count):
            ours, theirs = context.Pipe()
            self.connections.append(ours)
            with theirs, _sharing.copying():  # as a fork would, and with no open file for each tensor
                process = context.Process(
                    target=_work, args=(theirs, fetcher, index, count, ahead, base_seed, init), daemon=True
                )
                process.start()
            self.processes.append(process)

    def begin(self, keys: Iterator[Any]) -> None:
        """Starts an epoch, after dropping what is left of the last."""
        while self.owing:
            self._receive(True)
        self.keys, self.epoch = keys, self.epoch + 1
        for index in [*range(len(self.processes))] * self.ahead:
            self._assign(index)

    def next(self, in_order: bool) -> Any:
        while self.owing:
            index, kind, value = self._receive(in_order)
            if kind != END:
                self._assign(index)
                if kind == ERROR:
                    raise _rebuilt_error(*value)
                return value
        if self.failed:
            raise RuntimeError("this DataLoader's workers were stopped by an earlier error")
        raise StopIteration

    def _assign(self, index: int) -> None:
        for key in self.keys:
            task = pickle.dumps((self.epoch, key))
            self.owing.append(index)
            with contextlib.suppress(OSError):  # a death is reported when its answer is due
                self.connections[index].send_bytes(task)
            return

    def _receive(self, in_order: bool) -> tuple[Any, ...]:
        """A worker's index, and its answer's kind and value."""
        try:
            due = {self.connections[index]: index for index in ([self.owing[0]] if in_order else self.owing)}
            ready = wait([*due, *(process.sentinel for process in self.processes)], self.timeout or None)
            if not ready:
                raise RuntimeError(f"DataLoader timed out after {self.timeout} seconds")
            index = next((index for connection, index in due.items() if connection in ready), None)
            if index is None:
                raise self._death(next(process for process in self.processes if process.sentinel in ready))
            self.owing.remove(index)
            try:
                return index, *receive(self.connections[index])
            except (EOFError, ConnectionError):
                raise self._death(self.processes[index]) from None
        except BaseException:  # a message may be half read, so nothing more can be
            self.failed = True
            self.owing.clear()
            _stop(os.getpid(), self.processes, self.connections, 0)
            raise

    @staticmethod
    def _death(process: Any) -> RuntimeError:
        process.join(GRACE_SECONDS)
        code = process.exitcode or 0
        how = f"it was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"its status was {code}"
        return RuntimeError(f"DataLoader worker (pid {process.pid}) exited unexpectedly: {how}")
