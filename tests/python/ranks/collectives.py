"""Every operation of torch.distributed, on three ranks. An argument lowers the largest count that MPI is given."""

import os
import sys

import pytest
import torch
import torch.distributed as dist

if sys.argv[1:]:
    dist._staging.MOST = int(sys.argv[1])
rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
assert (ranks, os.environ["LOCAL_RANK"]) == (3, str(rank))
assert [os.environ[name] for name in ("GROUP_RANK", "MASTER_ADDR", "MASTER_PORT")] == ["0", "localhost", "29500"]
assert torch.get_num_threads() <= max(len(os.sched_getaffinity(0)) // 3, 1)
assert dist.is_available() and not dist.is_initialized()
dist.init_process_group("gloo", "env://", rank=rank, world_size=ranks)
assert (dist.get_rank(), dist.get_world_size(), dist.get_backend()) == (rank, 3, "gloo")


def of(r, dtype=torch.float32):
    return (torch.arange(6).view(2, 3) + r).to(dtype).t()


def blank(count=3):
    return [torch.empty(3, 2) for _ in range(count)]


def same(actual, expected):
    torch.testing.assert_close(actual, expected)


everyone, Op = [of(r) for r in range(3)], dist.ReduceOp
stacked = torch.stack(everyone)

for dtype in torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.float16, torch.float64, torch.complex64:
    dist.all_reduce(t := of(rank, dtype))
    same(t, stacked.sum(0).to(dtype))
    dist.broadcast(t := of(rank, dtype), 1)
    same(t, of(1, dtype))
for dtype in torch.uint8, torch.int8, torch.int16:  # long enough for vector instructions, which may saturate
    large = torch.full((256,), torch.iinfo(dtype).max - 5, dtype=dtype)
    dist.all_reduce(t := large.clone())
    same(t, large * 3)
for op, expected in {Op.AVG: of(1), Op.MIN: of(0), Op.MAX: of(2), Op.PRODUCT: stacked.prod(0)}.items():
    dist.all_reduce(t := of(rank), op)
    same(t, expected)
    dist.reduce(t := of(rank), 2, op)
    same(t, expected if rank == 2 else of(rank))
dist.all_reduce(t := torch.tensor(1 << rank), Op.BXOR)
assert t == 7
dist.all_reduce(torch.empty(0))
dist.broadcast(weight := torch.nn.Parameter(of(rank)), 0)
same(weight.detach(), of(0))

dist.all_gather(parts := blank(), of(rank))
same(parts, everyone)
dist.all_gather(parts := [torch.empty(r) for r in range(3)], torch.ones(rank))
same(parts, [torch.ones(r) for r in range(3)])
dist.all_gather_into_tensor(t := torch.empty(9, 2), of(rank))
same(t, torch.cat(everyone))
dist.gather(of(rank), parts := blank() if rank == 1 else None, 1)
same(parts, everyone if rank == 1 else None)
dist.scatter(t := torch.empty(3, 2), everyone if rank == 2 else None, 2)
same(t, of(rank))
dist.reduce_scatter(t, [part * rank for part in everyone])
same(t, of(rank) * 3)
dist.reduce_scatter_tensor(t, torch.cat(everyone) * rank, Op.AVG)
same(t, of(rank))
dist.all_to_all_single(t := torch.empty(3), torch.arange(3.0) + 10 * rank)
same(t, torch.arange(3.0) * 10 + rank)

# Several at once, finished in another order.
big, small = torch.full((min(1 << 18, 20 * dist._staging.MOST),), float(rank)), of(rank)
works = [dist.all_reduce(big, async_op=True), dist.broadcast(small, 0, async_op=True), dist.barrier(async_op=True)]
assert all(work.wait() and work.is_completed() for work in reversed(works))
same((big, small), (torch.full_like(big, 3), of(0)))

after, before = (rank + 1) % 3, (rank - 1) % 3
ring = [dist.P2POp(dist.isend, big * rank, after), dist.P2POp(dist.irecv, t := torch.empty_like(big), before)]
assert all(work.wait() for work in dist.batch_isend_irecv(ring))
same(t, big * before)
if rank:
    dist.send(of(rank), 0, tag=rank)
    dist.send_object_list([rank], 0)
for sender in (2, 1) if rank == 0 else ():
    assert dist.recv(t := torch.empty(3, 2), tag=sender) == sender
    same(t, of(sender))
    assert dist.recv_object_list(objects := [None], sender) == sender and objects == [sender]

dist.all_gather_object(objects := [None] * 3, "x" * rank)
assert objects == ["", "x", "xx"]
dist.gather_object({rank}, objects := [None] * 3 if rank == 1 else None, 1)
assert objects == ([{0}, {1}, {2}] if rank == 1 else None)
dist.broadcast_object_list(objects := [rank, of(rank)], 2)
same(objects, [2, of(2)])
dist.scatter_object_list(objects := [0], ["a", None, "ccc"] if rank == 0 else None)
assert objects == [["a", None, "ccc"][rank]]

ends = dist.new_group([2, 0])
assert (dist.get_rank(ends), dist.get_world_size(ends)) == [(0, 2), (-1, -1), (1, 2)][rank]
dist.broadcast(t := of(rank), 2, ends)
same(t, of(1 if rank == 1 else 2))
dist.destroy_process_group(ends)

alone, every = dist.new_subgroups(1)
assert (dist.get_process_group_ranks(alone), len(every)) == ([rank], 3)
leaf = torch.tensor([rank + 1.0], requires_grad=True)
parts = dist._functional_collectives.all_gather_tensor(leaf, 0, [0, 1, 2])
total = parts.prod() + dist.nn.all_reduce(leaf) + dist.nn.broadcast(leaf, 1)
assert (total.item(), torch.autograd.grad(total, leaf)[0].item()) == (14, [21, 15, 9][rank])
assert dist._functional_collectives.reduce_scatter_tensor(parts, "sum", 0, dist.group.WORLD).item() == 3 * (rank + 1)

for wrong in (
    lambda: dist.all_gather(blank(2), of(rank)),
    lambda: dist.all_gather(blank(), torch.ones(5)),
    lambda: dist.all_reduce(of(rank), Op.BOR),
    lambda: dist.broadcast(of(rank), 3),
    lambda: dist.send(of(rank), rank),
    lambda: dist.init_process_group(),
):
    with pytest.raises(ValueError):
        wrong()
with pytest.raises(RuntimeError, match="can't be part of a graph"):
    torch.compile(lambda: dist.barrier(), fullgraph=True)()
with pytest.raises(NotImplementedError, match="does not shard"):
    dist.fsdp.FullyShardedDataParallel(torch.nn.Identity())
assert list(torch.utils.data.DistributedSampler(range(6), shuffle=False)) == [rank, rank + 3]

dist.destroy_process_group()
dist.init_process_group("mpi")
dist.barrier()
print("passed")
