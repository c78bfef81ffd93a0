"""Process groups, and operations in flight.

Every operation is a nonblocking MPI call that is polled, so a wait can time out. Beside each collective the ranks
exchange a line that describes it, on a communicator of its own, and an exit is announced in the same way. So ranks that
have fallen out of step get an error that says what each was doing, where MPI alone would hang or mix up their data.
"""

from __future__ import annotations

import math
import os
import time
import zlib
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from .. import _C
from . import _job

LINE = 64  # bytes
EXIT, DESTROY = "exiting", "destroy_process_group"
SPIN_SECONDS, LAST_WORDS_SECONDS = 0.02, 2
_yield_cpu = getattr(os, "sched_yield", lambda: time.sleep(0))


class DistError(RuntimeError):
    """The base of torch.distributed's errors."""


class DistBackendError(DistError):
    """The communication itself failed, or ranks made calls that don't match."""


_unfinished: dict[Work, None] = {}  # MPI still uses their buffers, even if the program has dropped them


class Work:
    """An operation in flight. Its results reach their tensors when wait() or is_completed() finds it complete."""

    def __init__(self, group: ProcessGroup, what: str, peer: int | None = None) -> None:
        """`peer` is the other end's rank in the group, or -1 for any; a collective has none."""
        if not _C._may_read_values():
            raise RuntimeError(
                f"{what}: communication can't be part of a graph that is exported, or compiled with fullgraph"
            )
        self._group, self._what, self._peer = group, what, peer
        self._requests: list[Any] = []
        self._agreement: Any = None
        self._error: Exception | None = None
        self._result: list[Any] = []
        self._finish: Callable[[], object] | None = None
        self._status, self._peer_left_at = _job.MPI.Status(), math.inf
        if peer is None:
            text = what.encode()
            self._line = (text if len(text) <= LINE else b"%s... %08x" % (text[: LINE - 12], zlib.crc32(text))).ljust(
                LINE
            )
            self._lines = bytearray(LINE * group.size())
            self._agreement = group._side.Iallgather(self._line, self._lines)
        _unfinished[self] = None

    def _start(self, requests: list[Any], finish: Callable[[], object] | None = None, result: Any = ()) -> Work:
        self._requests, self._finish, self._result = requests, finish, list(result)
        return self

    def _compare_lines(self) -> None:
        doing: dict[str, int] = {}
        for i, rank in enumerate(self._group.ranks):
            doing.setdefault(self._lines[i * LINE : (i + 1) * LINE].decode().strip(), rank)
        if set(doing) - {EXIT, DESTROY}:
            parts = (f"rank {rank} is {text if text == EXIT else 'in ' + text}" for text, rank in doing.items())
            raise DistBackendError(f"the ranks are out of step: {', but '.join(parts)}")

    def _test(self) -> bool:
        if self._agreement is not None:
            if not self._agreement.Test():
                return False
            if self._lines != self._line * self._group.size():
                self._compare_lines()
            self._agreement = None
        self._requests = [request for request in self._requests if not request.Test(self._status)]
        if not self._requests:
            return True
        if self._peer is not None and self._group._has_left(self._peer):
            self._peer_left_at = min(self._peer_left_at, time.monotonic())
            if time.monotonic() > self._peer_left_at + LAST_WORDS_SECONDS:
                who = "every other rank" if self._peer < 0 else f"rank {self._group.ranks[self._peer]}"
                raise DistBackendError(f"{self._what}: {who} has exited")
        return False

    def is_completed(self) -> bool:
        """Whether the collective has finished, without waiting. It raises the collective's error, if any."""
        if self._error:
            raise self._error
        if self not in _unfinished:
            return True
        try:
            if not self._test():
                return False
            del _unfinished[self]
            finish, self._finish = self._finish, None
            if finish:
                finish()
        except _job.MPI.Exception as error:
            self._error = DistBackendError(f"{self._what}: {str(error).splitlines()[0]}")
            raise self._error from None
        except DistBackendError as error:
            self._error = error
            raise
        return True

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Blocks until the collective has finished. It raises after `timeout`, by default the group's."""
        limit, began = timeout.total_seconds() if timeout else self._group.timeout, time.monotonic()
        while not self.is_completed():
            waited = time.monotonic() - began
            if waited > limit:
                raise DistBackendError(
                    f"{self._what}: rank {_job.MPI.COMM_WORLD.rank} timed out after {limit:g} seconds"
                )
            _yield_cpu() if waited < SPIN_SECONDS else time.sleep(1e-4 if waited < 10 else 1e-3)
        return True

    def result(self) -> list[Any]:
        """Waits, and gives the collective's tensors."""
        self.wait()
        return self._result

    def _source_rank(self) -> int:
        return self._group.ranks[self._status.source]


class ProcessGroup:
    """Some ranks that take part in collectives together."""

    def __init__(self, ranks: list[int], backend: str, timeout: float, comm: Any, side: Any) -> None:
        self.ranks, self.backend, self.timeout, self._comm, self._side = ranks, backend, timeout, comm, side
        self._rank = side.rank
        self._closing: Work | None = None

    def rank(self) -> int:
        """This process's place in the group."""
        return self._rank

    def size(self) -> int:
        """The number of processes in the group."""
        return len(self.ranks)

    def name(self) -> str:
        """The back end's name."""
        return self.backend

    def _has_left(self, peer: int) -> bool:
        others = [rank for rank in self.ranks if rank != self.ranks[self.rank()]] if peer < 0 else [self.ranks[peer]]
        return all(whole_job()._comm.Iprobe(rank) for rank in others)

    def _close(self, how: str) -> Work:
        self._closing = self._closing or Work(self, how)
        return self._closing

    def __deepcopy__(self, memo: Any) -> ProcessGroup:
        return self

    def __reduce__(self) -> Any:
        raise TypeError("a process group can't be pickled")


_groups: list[ProcessGroup] = []


def make_group(ranks: list[int], backend: str, timeout: float) -> ProcessGroup:
    """Each of `ranks` must call this, and no other."""
    for old in [group for group in _groups if group._closing and group._closing.is_completed()]:
        _groups.remove(old)  # MPI has only so many communicators
        old._comm.Free(), old._side.Free()
    world = _job.MPI.COMM_WORLD
    comm = world.Create_group(world.group.Incl(ranks))
    _groups.append(ProcessGroup(ranks, backend, timeout, comm, comm.Dup()))
    return _groups[-1]


def whole_job() -> ProcessGroup:
    """The first group, which the program never sees and can't destroy. Its only messages are farewells."""
    return _groups[0] if _groups else make_group(list(range(_job.MPI.COMM_WORLD.size)), "mpi", math.inf)


def close_all(how: str) -> list[Work]:
    return [group._close(how) for group in _groups[how != EXIT :]]


def say_goodbye() -> None:
    """Returns once every rank has said it, however long that takes, unless one of them still needs this one."""
    job = whole_job()
    farewells = [job._comm.Isend(b"", rank) for rank in job.ranks]
    closing = close_all(EXIT)
    while not all([work.is_completed() for work in closing]):
        time.sleep(1e-3)
    _job.MPI.Request.Waitall(farewells + [job._comm.Irecv(bytearray(), rank) for rank in job.ranks])
