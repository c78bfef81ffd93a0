"""The default group and the others: making them, and finding ranks in them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from .. import _launch
from .._values import device
from . import _job
from ._group import DESTROY, ProcessGroup, Work, close_all, make_group, whole_job

DEFAULT_TIMEOUT = timedelta(minutes=30)


class Backend(str):
    """The names gloo and mpi both mean MPI."""

    GLOO, MPI, NCCL, UNDEFINED = "gloo", "mpi", "nccl", "undefined"

    def __new__(cls, name: str) -> Any:
        return name.lower()


class GroupMember:
    """Holds WORLD, the default group."""

    WORLD: ProcessGroup | None = None
    NON_GROUP_MEMBER: Any = -100  # what new_group() gives the ranks that it leaves out


group = GroupMember


def is_available() -> bool:
    """Whether this process is part of a job. Libraries take True as a reason to load their support for sharding."""
    return is_initialized() or "WORLD_SIZE" in os.environ or _launch.place() is not None


def is_initialized() -> bool:
    """Whether init_process_group has been called."""
    return GroupMember.WORLD is not None


def is_mpi_available() -> bool:
    """Whether mpi4py is installed."""
    from importlib.util import find_spec

    return find_spec("mpi4py") is not None


is_gloo_available = is_mpi_available


def is_nccl_available() -> bool:
    """Always False."""
    return False


def is_torchelastic_launched() -> bool:
    """Always False: mpiexec starts the ranks."""
    return False


def is_backend_available(backend: str) -> bool:
    """True for "gloo" and "mpi" if mpi4py is installed."""
    return backend.lower() in ("gloo", "mpi") and is_mpi_available()


def _checked_backend(backend: str) -> str:
    by_device = {part.rpartition(":")[0] or "cpu": part.rpartition(":")[2] for part in backend.lower().split(",")}
    if by_device.get("cpu") not in ("gloo", "mpi"):
        raise ValueError(f"the backend must be 'mpi' or 'gloo', not {backend!r}: Rushlight runs on CPUs, over MPI")
    return by_device["cpu"]


def _seconds(timeout: timedelta) -> float:
    if not isinstance(timeout, timedelta):
        raise TypeError(f"timeout must be a datetime.timedelta, not {type(timeout).__name__}")
    return timeout.total_seconds()


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: None = None,
    device_id: Any = None,
) -> None:
    """The ranks have met through mpiexec, so no address or store is used; `rank` and `world_size` must be MPI's."""
    if is_initialized():
        raise ValueError("trying to initialize the default process group twice")
    if pg_options is not None or (device_id is not None and device(device_id).type != "cpu"):
        raise ValueError("init_process_group: pg_options and a device_id are for GPU backends")
    name, seconds = _checked_backend(backend or "gloo"), _seconds(timeout or DEFAULT_TIMEOUT)
    _job.join()
    job = whole_job()
    if world_size not in (-1, job.size()) or rank not in (-1, job.rank()):
        raise ValueError(
            f"init_process_group got rank {rank} of {world_size}, but MPI started this process as rank {job.rank()} of "
            f"{job.size()}. Start the ranks with `mpiexec -n N python -m rushlight ...`, not with multiprocessing"
        )
    Work(job, "init_process_group").wait(timedelta(seconds=seconds))
    GroupMember.WORLD = make_group(job.ranks, name, seconds)


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """With no group, or the default one, all of them."""
    if group == GroupMember.NON_GROUP_MEMBER:
        return
    if resolve(group) is GroupMember.WORLD:
        close_all(DESTROY)
        GroupMember.WORLD = None
    else:
        resolve(group)._close(DESTROY)


def new_group(
    ranks: Sequence[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: None = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
) -> Any:
    """Every rank must call this, or with use_local_synchronization only the members."""
    world = resolve(None)
    members = world.ranks if ranks is None else sorted(ranks)
    if len(set(members) & set(world.ranks)) != len(members):
        raise ValueError(f"new_group: the ranks must be distinct and below {world.size()}, but are {members}")
    if pg_options is not None:
        raise ValueError("new_group: pg_options are for GPU backends")
    name, seconds = _checked_backend(backend or world.backend), _seconds(timeout or DEFAULT_TIMEOUT)
    if not use_local_synchronization:
        Work(world, f"new_group({members})").wait()
    return make_group(members, name, seconds) if world.rank() in members else GroupMember.NON_GROUP_MEMBER


def new_subgroups_by_enumeration(
    ranks_per_subgroup_list: Sequence[Sequence[int]], *args: Any, **options: Any
) -> tuple[Any, list[Any]]:
    """A `new_group` of each list, with the other arguments. Returns this rank's, or None, and all of them."""
    ranks = [rank for members in ranks_per_subgroup_list for rank in members]
    if not ranks or len(set(ranks)) < len(ranks):
        raise ValueError(f"the subgroups must have ranks, and share none, but are {ranks_per_subgroup_list}")
    groups = [new_group(members, *args, **options) for members in ranks_per_subgroup_list]
    return next((made for made in groups if isinstance(made, ProcessGroup)), None), groups


def new_subgroups(group_size: int | None = None, group: ProcessGroup | None = None, *args: Any, **options: Any) -> Any:
    """Cuts a group into runs of `group_size` ranks, as new_subgroups_by_enumeration does."""
    ranks = resolve(group).ranks
    if group_size is None or group_size < 1 or len(ranks) % group_size:
        raise ValueError(f"new_subgroups: group_size must divide the {len(ranks)} ranks, but is {group_size}")
    runs = [ranks[first : first + group_size] for first in range(0, len(ranks), group_size)]
    return new_subgroups_by_enumeration(runs, *args, **options)


def resolve(group: Any) -> ProcessGroup:
    found = GroupMember.WORLD if group is None else group
    if found is None:
        raise ValueError("Default process group has not been initialized, please make sure to call init_process_group.")
    if not isinstance(found, ProcessGroup) or found._closing:
        raise ValueError(f"expected a process group that has this rank and has not been destroyed, not {group!r}")
    return found


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's rank in the group, or -1 if it is not a member."""
    return -1 if group == GroupMember.NON_GROUP_MEMBER else resolve(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of ranks in the group, or -1 if this process is not one."""
    return -1 if group == GroupMember.NON_GROUP_MEMBER else resolve(group).size()


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name of the group's backend."""
    return resolve(group).backend


def get_process_group_ranks(group: ProcessGroup | None = None) -> list[int]:
    """The ranks in the job of the group's members."""
    return list(resolve(group).ranks)


def get_group_rank(group: ProcessGroup | None, global_rank: int) -> int:
    """The rank in the group of a rank of the job."""
    ranks = resolve(group).ranks
    if global_rank not in ranks:
        raise ValueError(f"rank {global_rank} is not in the group, which has {ranks}")
    return ranks.index(global_rank)


def get_global_rank(group: ProcessGroup | None, group_rank: int) -> int:
    """The rank in the job of a member of the group."""
    ranks = resolve(group).ranks
    if not 0 <= group_rank < len(ranks):
        raise ValueError(f"a group of {len(ranks)} has no rank {group_rank}")
    return ranks[group_rank]


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's rank among those on its machine."""
    if "LOCAL_RANK" not in os.environ and fallback_rank is None:
        raise RuntimeError("LOCAL_RANK is not set: this process was not started by mpiexec")
    return int(os.environ.get("LOCAL_RANK", fallback_rank or 0))


def rank_within(
    group: ProcessGroup, global_rank: int | None, group_rank: int | None, default: int | None = None
) -> int:
    """A root or a peer may be named either way."""
    if global_rank is not None and group_rank is not None:
        raise ValueError("name a rank in the job or a rank in the group, not both")
    if group_rank is not None:
        return group.ranks.index(get_global_rank(group, group_rank))
    if global_rank is None and default is None:
        raise ValueError("name a rank in the job or a rank in the group")
    return get_group_rank(group, global_rank if global_rank is not None else default or 0)
