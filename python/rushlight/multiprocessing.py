"""Python's multiprocessing, and `spawn`. A tensor that is sent shares its memory with the receiver."""

from __future__ import annotations

import multiprocessing as _plain
import traceback
from collections.abc import Callable
from multiprocessing import *  # noqa: F403
from multiprocessing import connection as _connection
from typing import Any

__all__ = [
    *_plain.__all__,
    "ProcessContext",
    "ProcessExitedException",
    "ProcessRaisedException",
    "spawn",
    "start_processes",
]


class ProcessRaisedException(Exception):
    """Carries the traceback of the process."""


class ProcessExitedException(Exception):
    """A process ended with a signal, or a status other than 0."""


def _run(fn: Callable[..., Any], index: int, args: tuple[Any, ...], errors: Any) -> None:
    try:
        fn(index, *args)
    except Exception:
        errors.send(traceback.format_exc()[-8000:])  # little enough for the pipe to hold until it is read
        raise SystemExit(1) from None


class ProcessContext:
    """The processes that `spawn` has started."""

    def __init__(self, processes: list[Any], errors: list[Any]) -> None:
        self.processes, self._errors = processes, errors

    def pids(self) -> list[int]:
        """The process ids, by rank."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None) -> bool:
        """Waits until one more process ends, and says whether all have. If one fails, it ends the rest and raises."""
        if not any(p.exitcode for p in self.processes) and (live := [p for p in self.processes if p.exitcode is None]):
            ended = _connection.wait([process.sentinel for process in live], timeout)
            for process in live:
                if process.sentinel in ended:
                    process.join()
        for index, process in enumerate(self.processes):
            if process.exitcode:
                self._fail(index)
        return all(process.exitcode == 0 for process in self.processes)

    def _fail(self, index: int) -> None:
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.join(30)
            process.kill()
        try:
            story = self._errors[index].recv() if self._errors[index].poll() else None
        except EOFError:
            story = None
        if story:
            raise ProcessRaisedException(f"process {index} raised:\n{story}")
        raise ProcessExitedException(f"process {index} ended with exit code {self.processes[index].exitcode}")


def start_processes(
    fn: Callable[..., Any],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Runs fn(i, *args) in process i."""
    context: Any = _plain.get_context(start_method)
    started = ProcessContext([], [])
    for index in range(nprocs):
        receiver, sender = context.Pipe(False)
        started.processes.append(context.Process(target=_run, args=(fn, index, args, sender), daemon=daemon))
        started.processes[-1].start()
        started._errors.append(receiver)
        sender.close()
    while join and not started.join():
        pass
    return None if join else started


spawn, SpawnContext = start_processes, ProcessContext
