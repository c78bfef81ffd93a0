"""The same operations on pickled objects. Unpickling can run code, so the ranks must trust one another."""

from __future__ import annotations

import pickle
from typing import Any

from .. import _C
from .._C import Tensor
from ._collectives import _Group, all_gather, all_gather_into_tensor, all_to_all, broadcast, for_members, recv, send
from ._world import rank_within, resolve


def _packed(value: Any) -> Tensor:
    return _C.frombuffer(bytearray(pickle.dumps(value)), dtype=_C.uint8)


def _unpacked(data: Tensor) -> Any:
    return pickle.loads(data.numpy())


def _room(size: Any) -> Tensor:
    return _C.empty(int(size), dtype=_C.uint8)


def _fill(name: str, target: list[Any], values: list[Any]) -> None:
    if len(target) != len(values):
        raise ValueError(f"{name}: {len(values)} objects arrived, for a list of {len(target)}")
    target[:] = values


def _exchange(outgoing: dict[int, Any], group: _Group) -> list[Any]:
    """Sends each object to the rank that is its key, and returns those sent here."""
    sent = [_packed(outgoing[rank]) if rank in outgoing else _room(0) for rank in range(resolve(group).size())]
    sizes = _C.tensor([len(data) for data in sent]).unbind()
    all_to_all(sizes, sizes, group)
    received = [_room(size) for size in sizes]
    all_to_all(received, sent, group)
    return [_unpacked(data) for data in received if len(data)]


@for_members
def all_gather_object(object_list: list[Any], obj: Any, group: _Group = None) -> None:
    """Fills the list with every rank's object. They travel as pickles."""
    data, sizes = _packed(obj), _C.empty(resolve(group).size(), dtype=_C.int64)
    all_gather_into_tensor(sizes, _C.tensor(len(data)), group)
    received = [_room(size) for size in sizes]
    all_gather(received, data, group)
    _fill("all_gather_object", object_list, [_unpacked(data) for data in received])


@for_members
def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: _Group = None,
    group_dst: int | None = None,
) -> None:
    """Fills the list on one rank with every rank's object. They travel as pickles."""
    root = rank_within(resolve(group), dst, group_dst, 0)
    if bool(object_gather_list) != (root == resolve(group).rank()):
        raise ValueError("gather_object: the list must be given on the destination rank, and only there")
    _fill("gather_object", object_gather_list or [], _exchange({root: obj}, group))


@for_members
def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: _Group = None,
    group_src: int | None = None,
) -> None:
    """Gives rank i item i of one rank's list, as the first item of the output. They travel as pickles."""
    group = resolve(group)
    is_root = rank_within(group, src, group_src, 0) == group.rank()
    objects = (scatter_object_input_list or []) if is_root else []
    if not scatter_object_output_list or len(objects) != is_root * group.size():
        raise ValueError("scatter_object_list needs room for one object and, on the source rank, one for each rank")
    (scatter_object_output_list[0],) = _exchange(dict(enumerate(objects)), group)


@for_members
def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: _Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """Replaces the items of the list on every rank by those of one rank. They travel as pickles."""
    root = rank_within(resolve(group), src, group_src, 0)
    is_root = root == resolve(group).rank()
    data = _packed(object_list) if is_root else _room(0)
    broadcast(size := _C.tensor(len(data)), group=group, group_src=root)
    broadcast(data := data if is_root else _room(size), group=group, group_src=root)
    if not is_root:
        _fill("broadcast_object_list", object_list, _unpacked(data))


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: _Group = None,
    device: Any = None,
    group_dst: int | None = None,
) -> None:
    """Sends the objects to a rank, as pickles."""
    data = _packed(object_list)
    send(_C.tensor(len(data)), dst, group, group_dst=group_dst)
    send(data, dst, group, group_dst=group_dst)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: _Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> int:
    """Fills the list with what a rank passes to send_object_list, and returns that rank."""
    sender = recv(size := _C.tensor(0), src, group, group_src=group_src)
    if sender >= 0:
        recv(data := _room(size), sender, group)
        _fill("recv_object_list", object_list, _unpacked(data))
    return sender
