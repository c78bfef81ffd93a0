"""This process's place in a job that mpiexec or srun started, known from its environment before MPI is loaded."""

from __future__ import annotations

import os
import re

from . import _C

# The rank, the job's size, and the same two on this node: under Open MPI, under MPICH and its kin, and under Slurm.
_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),
)
_CLAIM = "RUSHLIGHT_RANK_PID"  # a rank's own children inherit those variables, but are not ranks


def _on_this_node(counts: str) -> int:
    """Slurm lists every node's, as in 4(x3),2."""
    each = []
    for item in counts.split(","):
        count, _, repeats = item.rstrip(")").partition("(x")
        each += [int(count)] * int(repeats or 1)
    return each[int(os.environ.get("SLURM_NODEID", 0)) if len(each) > 1 else 0]


def place() -> tuple[int, int, int, int] | None:
    for names in _VARIABLES:
        if all(name in os.environ for name in names):
            rank, size, local_rank, local_sizes = (os.environ[name] for name in names)
            if int(size) > 1 or names[0] != "SLURM_PROCID":  # srun starts ordinary programs too
                return int(rank), int(size), int(local_rank), _on_this_node(local_sizes)
    return None


def publish(rank: int, size: int, local_rank: int, local_size: int) -> None:
    """As torchrun does."""
    os.environ.update(
        RANK=f"{rank}", WORLD_SIZE=f"{size}", LOCAL_RANK=f"{local_rank}", LOCAL_WORLD_SIZE=f"{local_size}"
    )


def publish_nodes(own_number: int, first_host: str) -> None:
    """As torchrun does. Nothing listens at the port: it is for libraries that meet in a way of their own."""
    os.environ["GROUP_RANK"] = str(own_number)
    os.environ.setdefault("MASTER_ADDR", first_host)
    os.environ.setdefault("MASTER_PORT", "29500")


def cpus_of(pid: int) -> int:
    try:
        return len(os.sched_getaffinity(pid))
    except (AttributeError, OSError):
        return os.cpu_count() or 1


def share_cores(local_size: int) -> None:
    """Ranks that are bound to cores of their own keep them; the launcher, their parent, has all of the node's."""
    if not any(os.environ.get(name) for name in ("MKL_NUM_THREADS", "OMP_NUM_THREADS")):
        available = _C.get_num_threads()
        bound = available == cpus_of(0) < cpus_of(os.getppid())
        threads = max(min(available, (cpus_of(os.getppid()) if bound else available) // local_size), 1)
        os.environ["OMP_NUM_THREADS"] = str(threads)
        _C.set_num_threads(threads)


def become_rank() -> bool:
    """For the launcher. False if this process is not one of several ranks."""
    found = place()
    if not found or os.environ.setdefault(_CLAIM, str(os.getpid())) != str(os.getpid()):
        return False
    publish(*found)
    if found[1] == found[3]:
        publish_nodes(0, "localhost")
    elif hosts := re.match(r"([^,[]+)(?:\[(\d+)[^]]*]([^,[]*))?", os.environ.get("SLURM_STEP_NODELIST", "")):
        publish_nodes(int(os.environ.get("SLURM_NODEID", 0)), "".join(hosts.groups("")))  # n[07-09] starts with n07
    share_cores(found[3])
    return found[1] > 1
