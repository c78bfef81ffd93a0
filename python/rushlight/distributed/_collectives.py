"""Operations on tensors. MPI sees only staging copies, so any layout works, and compile can defer the originals."""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from .. import _C
from .._C import Tensor
from . import _job, _staging
from ._group import DistBackendError, ProcessGroup, Work
from ._staging import Staged, parts
from ._world import GroupMember, rank_within, resolve

_F = TypeVar("_F", bound=Callable[..., Any])
_Group = ProcessGroup | None
_Tensors = Sequence[Tensor]


class ReduceOp(enum.Enum):
    """How the ranks' tensors are combined."""

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR = range(8)


ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]


def for_members(function: _F) -> _F:
    """A rank outside the group does nothing."""
    position = list(inspect.signature(function).parameters).index("group")

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        group = args[position] if position < len(args) else kwargs.get("group")
        return None if group == GroupMember.NON_GROUP_MEMBER else function(*args, **kwargs)

    return call  # type: ignore[return-value]


# ---- Checking and starting


def _checked(name: str, tensors: Any, count: int | None = None) -> _Tensors:
    if not isinstance(tensors, list | tuple) or not all(isinstance(t, Tensor) for t in tensors):
        raise TypeError(f"{name}: expected {'a list of Tensors' if count else 'a Tensor'}, not {tensors!r:.80}")
    if count and len(tensors) != count:
        raise ValueError(f"{name}: the list must have a tensor for each of {count} ranks, but has {len(tensors)}")
    if len({t.dtype for t in tensors}) > 1:
        raise ValueError(f"{name}: the tensors must have one dtype, but have {[t.dtype for t in tensors]}")
    return tensors


def _require_fit(name: str, whole: _Tensors, part: Tensor, count: int = 1) -> None:
    for t in _checked(name, [*whole, part])[:-1]:
        if t.numel() != count * part.numel():
            raise ValueError(
                f"{name}: a tensor of shape {tuple(t.shape)} can't hold {count} of shape {tuple(part.shape)}"
            )


def describe(name: str, dtype: Any, sizes: object, *details: object) -> str:
    return f"{name}({', '.join([f'{sizes} x {str(dtype)[6:]}', *map(str, details)])})"


def _issue(work: Work, requests: list[Any], output: Staged | None, async_op: bool, finish: Any = None) -> Any:
    work._start(requests, finish or (output.store if output else None), output.tensors if output else ())
    if not async_op:
        work.wait()
    return work if async_op else None


# ---- Reductions


def summing_dtype(dtype: Any, op: ReduceOp = ReduceOp.SUM) -> Any:
    """MPI has no half types, and Open MPI's sums of short integers stop at the largest value, where they must wrap."""
    if op is ReduceOp.SUM and dtype in (_C.uint8, _C.int8, _C.int16):
        return _C.int32
    return _C.float32 if dtype in (_C.float16, _C.bfloat16) else dtype


def _operator(name: str, op: ReduceOp, dtype: Any) -> Any:
    inexact = dtype.is_floating_point or dtype.is_complex
    names = dict(SUM="SUM", PRODUCT="PROD")
    names |= dict(AVG="SUM") if inexact else dict(BAND="BAND", BOR="BOR", BXOR="BXOR")
    names |= {} if dtype.is_complex else dict(MIN="MIN", MAX="MAX")
    if dtype is _C.bool:
        names = dict(SUM="LOR", MAX="LOR", BOR="LOR", PRODUCT="LAND", MIN="LAND", BAND="LAND", BXOR="LXOR")
    if not isinstance(op, ReduceOp) or op.name not in names:
        raise ValueError(f"{name}: {op!r} can't reduce {dtype}")
    return getattr(_job.MPI, names[op.name])


def _store_reduced(output: Staged, op: ReduceOp, group: ProcessGroup) -> Callable[[], None]:
    def finish() -> None:
        if op is ReduceOp.AVG:
            output.slots = [slot / group.size() for slot in output.slots]
        output.store()

    return finish


@for_members
def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: _Group = None, async_op: bool = False) -> Any:
    """Replaces the tensor on every rank by the reduction of them all."""
    group, data = resolve(group), Staged(_checked("all_reduce", [tensor]), summing_dtype(tensor.dtype, op)).load()
    operator = _operator("all_reduce", op, tensor.dtype)
    work = Work(group, describe("all_reduce", tensor.dtype, tensor.numel(), op.name))
    requests = [group._comm.Iallreduce(_job.MPI.IN_PLACE, part, operator) for part in parts(data.flat)]
    return _issue(work, requests, data, async_op, _store_reduced(data, op, group))


def _reduce_to(root: int, flat: Tensor, operator: Any, group: ProcessGroup) -> list[Any]:
    """In place, at the root."""
    pairs = ((_job.MPI.IN_PLACE, part) if root == group.rank() else (part, None) for part in parts(flat))
    return [group._comm.Ireduce(sent, received, operator, root) for sent, received in pairs]


@for_members
def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: _Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """Replaces the tensor on one rank by the reduction of them all."""
    group, data = resolve(group), Staged(_checked("reduce", [tensor]), summing_dtype(tensor.dtype, op)).load()
    root, operator = rank_within(group, dst, group_dst), _operator("reduce", op, tensor.dtype)
    work = Work(group, describe("reduce", tensor.dtype, tensor.numel(), op.name, f"to {root}"))
    requests = _reduce_to(root, data.flat, operator, group)
    if root != group.rank():
        return _issue(work, requests, None, async_op)
    return _issue(work, requests, data, async_op, _store_reduced(data, op, group))


def _reduce_scatter(
    output: Tensor, inputs: _Tensors, sizes: list[int], op: ReduceOp, group: ProcessGroup, async_op: bool
) -> Any:
    operator, dtype = _operator("reduce_scatter", op, output.dtype), summing_dtype(output.dtype, op)
    sent, received = Staged(inputs, dtype).load(), Staged([output], dtype)
    work = Work(group, describe("reduce_scatter", output.dtype, sizes, op.name))
    if sum(sizes) <= _staging.MOST:
        requests = [group._comm.Ireduce_scatter(sent.flat.numpy(), received.flat.numpy(), sizes, operator)]
    else:
        shares = sent.flat.split(sizes)
        requests = [
            request for root, share in enumerate(shares) for request in _reduce_to(root, share, operator, group)
        ]
        received.slots = [shares[group.rank()].view(output.shape)]
    return _issue(work, requests, received, async_op, _store_reduced(received, op, group))


@for_members
def reduce_scatter(
    output: Tensor, input_list: _Tensors, op: ReduceOp = ReduceOp.SUM, group: _Group = None, async_op: bool = False
) -> Any:
    """Gives rank i the reduction of every rank's input i."""
    group = resolve(group)
    _require_fit("reduce_scatter", [output], _checked("reduce_scatter", input_list, group.size())[group.rank()])
    return _reduce_scatter(output, input_list, [t.numel() for t in input_list], op, group, async_op)


@for_members
def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: ReduceOp = ReduceOp.SUM, group: _Group = None, async_op: bool = False
) -> Any:
    """reduce_scatter, for an input that is cut along its first dimension."""
    group = resolve(group)
    _require_fit("reduce_scatter_tensor", [input], output, group.size())
    return _reduce_scatter(output, [input], [output.numel()] * group.size(), op, group, async_op)


# ---- Copies


def broadcast_together(tensors: _Tensors, root: int, group: ProcessGroup, async_op: bool = False) -> Any:
    data, is_root = Staged(tensors), root == group.rank()
    if is_root:
        data.load()
    work = Work(group, describe("broadcast", data.flat.dtype, data.flat.numel(), f"from {root}"))
    return _issue(work, [group._comm.Ibcast(data.message(), root)], None if is_root else data, async_op)


@for_members
def broadcast(
    tensor: Tensor, src: int | None = None, group: _Group = None, async_op: bool = False, group_src: int | None = None
) -> Any:
    """Replaces the tensor on every rank by that of one rank."""
    group = resolve(group)
    return broadcast_together(_checked("broadcast", [tensor]), rank_within(group, src, group_src), group, async_op)


@for_members
def all_gather(tensor_list: _Tensors, tensor: Tensor, group: _Group = None, async_op: bool = False) -> Any:
    """Fills `tensor_list` with every rank's tensor."""
    group = resolve(group)
    _require_fit("all_gather", [_checked("all_gather", tensor_list, group.size())[group.rank()]], tensor)
    sent, received = Staged([tensor]).load(), Staged(tensor_list)
    work = Work(group, describe("all_gather", tensor.dtype, received.sizes))
    if len(set(received.sizes)) == 1:
        request = group._comm.Iallgather(sent.message(), received.message(group.size()))
    else:
        request = group._comm.Ialltoallw(sent.repeated(group.size()), received.pieces())
    return _issue(work, [request], received, async_op)


@for_members
def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: _Group = None, async_op: bool = False
) -> Any:
    """Fills the output with every rank's input, one after another."""
    group = resolve(group)
    _require_fit("all_gather_into_tensor", [output_tensor], input_tensor, group.size())
    sent, received = Staged([input_tensor]).load(), Staged([output_tensor])
    work = Work(group, describe("all_gather_into_tensor", input_tensor.dtype, input_tensor.numel()))
    return _issue(work, [group._comm.Iallgather(sent.message(), received.message(group.size()))], received, async_op)


def _list_at_root(name: str, tensors: Any, part: Tensor, root: int, group: ProcessGroup) -> Staged | None:
    if bool(tensors) != (root == group.rank()):
        raise ValueError(f"{name}: {name}_list must be given on rank {group.ranks[root]}, and only there")
    _require_fit(name, _checked(name, tensors, group.size()) if tensors else [], part)
    return Staged(tensors) if tensors else None


@for_members
def gather(
    tensor: Tensor,
    gather_list: _Tensors | None = None,
    dst: int | None = None,
    group: _Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """Fills `gather_list` on one rank with every rank's tensor."""
    group = resolve(group)
    root = rank_within(group, dst, group_dst, 0)
    received, sent = _list_at_root("gather", gather_list, tensor, root, group), Staged([tensor]).load()
    work = Work(group, describe("gather", tensor.dtype, tensor.numel(), f"to {root}"))
    request = group._comm.Igather(sent.message(), received and received.message(group.size()), root)
    return _issue(work, [request], received, async_op)


@for_members
def scatter(
    tensor: Tensor,
    scatter_list: _Tensors | None = None,
    src: int | None = None,
    group: _Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Any:
    """Gives rank i item i of one rank's `scatter_list`."""
    group = resolve(group)
    root = rank_within(group, src, group_src, 0)
    sent, received = _list_at_root("scatter", scatter_list, tensor, root, group), Staged([tensor])
    data = sent and sent.load().message(group.size())
    work = Work(group, describe("scatter", tensor.dtype, tensor.numel(), f"from {root}"))
    return _issue(work, [group._comm.Iscatter(data, received.message(), root)], received, async_op)


@for_members
def all_to_all(
    output_tensor_list: _Tensors, input_tensor_list: _Tensors, group: _Group = None, async_op: bool = False
) -> Any:
    """Sends input i to rank i, and fills output i from rank i."""
    group = resolve(group)
    sent, received = (
        Staged(_checked("all_to_all", ts, group.size())) for ts in (input_tensor_list, output_tensor_list)
    )
    dtype = _checked("all_to_all", [sent.load().flat, received.flat])[0].dtype
    # Only each pair of ranks knows its sizes, so those are compared first.
    offered = _C.empty(group.size(), dtype=_C.int64)
    work = Work(group, describe("all_to_all", dtype, "sizes"))
    _issue(work, [group._comm.Ialltoall(_C.tensor(sent.sizes).numpy(), offered.numpy())], None, False)
    if offered.tolist() != received.sizes:
        raise ValueError(
            f"all_to_all: the ranks send {offered.tolist()} elements, but there is room for {received.sizes}"
        )
    work = Work(group, "all_to_all")
    return _issue(work, [group._comm.Ialltoallw(sent.pieces(), received.pieces())], received, async_op)


@for_members
def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: list[int] | None = None,
    input_split_sizes: list[int] | None = None,
    group: _Group = None,
    async_op: bool = False,
) -> Any:
    """all_to_all, for tensors that are cut along their first dimension."""
    count = resolve(group).size()
    pairs = zip(_checked("all_to_all_single", [output, input]), (output_split_sizes, input_split_sizes), strict=True)
    outputs, inputs = (t.detach().split(sizes or [len(t) // count] * count) for t, sizes in pairs)
    return all_to_all(outputs, inputs, group, async_op)


@for_members
def barrier(group: _Group = None, async_op: bool = False, device_ids: Any = None) -> Any:
    """Waits until every rank has called it."""
    return _issue(Work(resolve(group), "barrier"), [], None, async_op)


@for_members
def monitored_barrier(group: _Group = None, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
    """A barrier that raises after `timeout`."""
    barrier(group, async_op=True).wait(timeout)


# ---- Between two ranks


@for_members
def isend(
    tensor: Tensor, dst: int | None = None, group: _Group = None, tag: int = 0, group_dst: int | None = None
) -> Any:
    """Starts sending a tensor to a rank, and returns a Work to wait for."""
    group, data = resolve(group), Staged(_checked("send", [tensor])).load()
    peer = rank_within(group, dst, group_dst)
    return Work(group, "send", peer)._start([group._comm.Isend(data.message(), peer, tag)])


@for_members
def irecv(
    tensor: Tensor, src: int | None = None, group: _Group = None, tag: int = 0, group_src: int | None = None
) -> Any:
    """With no source, from any rank."""
    group, data = resolve(group), Staged(_checked("recv", [tensor]))
    peer = -1 if src is None and group_src is None else rank_within(group, src, group_src)
    work = Work(group, "recv", peer)

    def finish() -> None:
        if (arrived := work._status.Get_elements(_job.MPI.BYTE)) != tensor.nbytes:
            raise DistBackendError(f"recv: {arrived} bytes arrived, for a tensor of {tensor.nbytes}")
        data.store()

    return work._start(
        [group._comm.Irecv(data.message(), _job.MPI.ANY_SOURCE if peer < 0 else peer, tag)], finish, [tensor]
    )


@for_members
def send(
    tensor: Tensor, dst: int | None = None, group: _Group = None, tag: int = 0, group_dst: int | None = None
) -> None:
    """Sends a tensor to a rank, and waits until it has left."""
    if rank_within(resolve(group), dst, group_dst) == resolve(group).rank():
        raise ValueError("send: a rank can't send to itself")
    isend(tensor, dst, group, tag, group_dst).wait()


def recv(
    tensor: Tensor, src: int | None = None, group: _Group = None, tag: int = 0, group_src: int | None = None
) -> int:
    """Returns the sender's rank, or -1 outside the group."""
    work = irecv(tensor, src, group, tag, group_src)
    return work._source_rank() if work and work.wait() else -1


class P2POp:
    """One isend or irecv, for batch_isend_irecv."""

    def __init__(
        self,
        op: Callable[..., Any],
        tensor: Tensor,
        peer: int | None = None,
        group: _Group = None,
        tag: int = 0,
        group_peer: int | None = None,
    ) -> None:
        if op not in (isend, irecv):
            raise ValueError("P2POp: op must be torch.distributed.isend or irecv")
        self.op, self.tensor, self.peer, self.group, self.tag, self.group_peer = (
            op,
            tensor,
            peer,
            group,
            tag,
            group_peer,
        )


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Starts each of the transfers, and returns their Works."""
    return [p.op(p.tensor, p.peer, p.group, p.tag, p.group_peer) for p in p2p_op_list]
