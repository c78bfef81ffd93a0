"""Joining the MPI job and leaving it, so that no rank's end leaves the others waiting."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import time
from collections.abc import Iterator
from typing import Any, NoReturn

from .. import _C, _launch

INSTALL = "torch.distributed runs on MPI: pip install 'rushlight[mpi]', and also mpich if the system has no MPI"

MPI: Any = None  # mpi4py's module, once this process has joined
_guarded_pid = None


def join() -> None:
    global MPI
    if MPI:
        return
    try:
        from mpi4py import MPI as module
    except (ImportError, RuntimeError) as error:  # the second, if it finds no MPI library
        raise RuntimeError(f"{INSTALL} ({str(error).splitlines()[0]})") from None
    MPI, world = module, module.COMM_WORLD
    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    promised = int(os.environ.get("WORLD_SIZE", world.size))
    if promised > 1 == world.size:
        MPI = None
        raise RuntimeError(
            f"WORLD_SIZE is {promised}, but MPI sees this process alone. Start the job with `mpiexec -n N python "
            "-m rushlight ...`, using the mpiexec of the MPI that mpi4py loads"
        )
    _launch.publish(world.rank, world.size, node.rank, node.size)
    if node.size == world.size:
        _launch.publish_nodes(0, "localhost")
    else:
        leaders_so_far = node.bcast(world.scan(int(node.rank == 0)))
        _launch.publish_nodes(leaders_so_far - 1, world.bcast(MPI.Get_processor_name()))
    if _C.get_num_threads() == _launch.cpus_of(0):  # neither the launcher nor the program has chosen
        _launch.share_cores(node.size)
    node.Free()
    if world.size > 1:
        guard()


def _is_rank() -> bool:
    return os.getpid() == _guarded_pid and not (MPI and MPI.Is_finalized())


def _can_join() -> bool:
    """Other ranks may be waiting inside MPI's start-up, where only one who joins can reach them."""
    if not MPI and any(name in os.environ for name in ("PMI_RANK", "PMIX_RANK")):
        with contextlib.suppress(RuntimeError):
            join()
    return bool(MPI)


def abort(status: int) -> NoReturn:
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(Exception):
            stream.flush()
    time.sleep(0.2)  # for the launcher to pass the error on, which it stops doing at an abort
    MPI.COMM_WORLD.Abort(status)
    os._exit(status)


def fail(status: int) -> None:
    """Ends every rank, if this is one."""
    if _is_rank() and _can_join():
        sys.stderr.write(f"rushlight: rank {MPI.COMM_WORLD.rank} failed, so the job ends\n")
        abort(status)


def _leave() -> None:
    if _is_rank() and _can_join():
        from ._group import say_goodbye

        try:
            say_goodbye()
        except (Exception, KeyboardInterrupt) as error:
            sys.stderr.write(f"rushlight: {str(error) or 'interrupted'}\n")
            abort(1)


def guard() -> None:
    """From now on an uncaught exception ends the job, and an exit is announced."""
    global _guarded_pid
    if _guarded_pid:
        return
    _guarded_pid, report = os.getpid(), sys.excepthook

    def report_and_fail(*exception: Any) -> None:
        report(*exception)
        fail(1)

    sys.excepthook = report_and_fail
    atexit.register(_leave)


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """For the launcher, which unlike any hook also sees the status of sys.exit()."""
    guard()
    try:
        yield
    except SystemExit as stop:
        if stop.code not in (None, 0) and _is_rank():
            if not isinstance(stop.code, int):
                print(stop.code, file=sys.stderr)
                stop.code = 1
            fail(stop.code)
        raise
