from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from ... import _C
from .sampler import Sampler, _T_co

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[_T_co]):
    """One rank's share of a dataset. To make the shares equal, the order wraps around, or drop_last cuts it.

    Call set_epoch() before each epoch, or every epoch has the same order.
    """

    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None or rank is None:
            from ...distributed import get_rank, get_world_size

            num_replicas = get_world_size() if num_replicas is None else num_replicas
            rank = get_rank() if rank is None else rank
        if not 0 <= rank < num_replicas:
            raise ValueError(f"DistributedSampler: rank {rank} is not in [0, {num_replicas - 1}]")
        self.dataset, self.num_replicas, self.rank = dataset, num_replicas, rank
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0
        self.num_samples = (len(dataset) + (0 if drop_last else num_replicas - 1)) // num_replicas
        self.total_size = self.num_samples * num_replicas

    def __iter__(self) -> Iterator[_T_co]:
        n, generator = len(self.dataset), _C.Generator().manual_seed(self.seed + self.epoch)
        order: Any = _C.randperm(n, generator=generator).tolist() if self.shuffle else range(n)
        return itertools.islice(itertools.cycle(order), self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Picks the shuffle. Call it before each epoch, with the same number on every rank."""
        self.epoch = epoch
