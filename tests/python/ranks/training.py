"""Ranks that each take a share of a batch reach the weights of one process that takes all of it."""

import contextlib
import copy

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

dist.init_process_group()
rank, ranks = dist.get_rank(), dist.get_world_size()
torch.set_default_dtype(torch.float64)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.twice, self.last = nn.Linear(4, 16), nn.Linear(16, 16), nn.Linear(16, 1)
        self.sometimes, self.never = nn.Linear(16, 16), nn.Linear(2, 2)
        self.register_buffer("shift", torch.randn(4))

    def forward(self, x, detour=False, recompute=False):
        x = self.first(x + self.shift).tanh()
        for _ in range(2):
            x = (checkpoint(self.twice, x, use_reentrant=True) if recompute else self.twice(x)).tanh()
        return self.last(self.sometimes(x) if detour else x)


def plain(model, x, share, **options):
    model(x, **options).square().mean().backward()


def with_a_gradient_in_the_loss(model, x, share):
    (slope,) = torch.autograd.grad(model(x.requires_grad_()).sum(), x, create_graph=True)
    slope.square().mean().backward()


def accumulated(model, x, share):
    with getattr(model, "no_sync", contextlib.nullcontext)():
        plain(model, x[:2], share, detour=share == 0)
    plain(model, x[2:], share)


def twice_over_one_graph(model, x, share):
    y = model(x)
    y.mean().backward(retain_graph=True)
    y.square().mean().backward()


def compiled_model(model, x, share):
    plain(torch.compile(model), x, share)


WAYS = {
    "plain": plain,
    "double backward": with_a_gradient_in_the_loss,
    "unused on some ranks": lambda model, x, share: plain(model, x, share, detour=share == 1),
    "used at times": lambda model, x, share: plain(model, x, share, detour=x[0, 0] > 0),
    "reentrant": lambda model, x, share: plain(model, x, share, recompute=True),
    "no_sync": accumulated,
    "compiled model": compiled_model,
    "compiled step": torch.compile(with_a_gradient_in_the_loss),
    "retained": twice_over_one_graph,
}

for name, way in WAYS.items():
    for bucket_mb in 25, 0:
        torch.manual_seed(rank)
        parallel = DistributedDataParallel(Net(), bucket_cap_mb=bucket_mb, find_unused_parameters=True)
        torch.manual_seed(0)
        alone = Net()
        optimizers = [torch.optim.AdamW(model.parameters(), 0.01) for model in (parallel, alone)]
        for _ in range(3):
            batch = torch.randn(ranks, 5, 4)
            for optimizer in optimizers:
                optimizer.zero_grad()
            way(parallel, batch[rank].clone(), rank)
            for share in range(ranks):
                way(alone, batch[share].clone(), share)
            for p in alone.parameters():
                p.grad = None if p.grad is None else p.grad / ranks
            grads = [[p.grad for p in model.parameters()] for model in (parallel, alone)]
            torch.testing.assert_close(*grads, rtol=1e-10, atol=1e-12, msg=name)
            for optimizer in optimizers:
                optimizer.step()
        torch.testing.assert_close(parallel.module.state_dict(), alone.state_dict(), rtol=1e-9, atol=1e-11)

# Buckets leave while backward is still running, even though some parameters get no gradient.
y, sent = parallel(batch[rank]), []
parallel.module.first.bias.register_hook(lambda grad: sent.append(parallel._reducer.sent))
y.sum().backward()
assert sent[0] >= 8

# A pass that fails half way is forgotten. Then a copy, in another dtype, agrees with one pass over the whole batch.
y = parallel(inner := batch[rank].clone().requires_grad_() * 1)
inner.register_hook(lambda grad: 1 / 0)
with contextlib.suppress(ZeroDivisionError):
    y.sum().backward()
for model in parallel, copy.deepcopy(parallel), DistributedDataParallel(copy.deepcopy(alone).half()):
    model.zero_grad(), alone.zero_grad()
    dtype = model.module.shift.dtype
    model.module.shift += rank  # the next forward pass brings rank 0's back
    plain(model, batch[rank].to(dtype), rank), plain(alone, batch.flatten(0, 1), 0)
    expected = alone.first.weight.grad
    assert (model.module.first.weight.grad - expected).norm() <= 20 * torch.finfo(dtype).eps * expected.norm()
print("passed")
