"""Making one batch, in this process or in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .... import _C
from ...._C import Tensor
from ..dataset import Subset, TensorDataset, _samples
from ..sampler import _in_batches
from .collate import collate_tensor_fn, default_collate, default_collate_fn_map


def _gathered(dataset: Any, indices: Any) -> list[Tensor] | None:
    """What default_collate would make of a plain TensorDataset's samples, in one op per tensor; or None."""
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, list(map(dataset.indices.__getitem__, indices))
    if (
        getattr(type(dataset), "__getitem__", None) is not TensorDataset.__getitem__
        or hasattr(dataset, "__getitems__")
        or default_collate_fn_map.get(Tensor) is not collate_tensor_fn
        or type(indices) is not list
        or set(map(type, indices)) != {int}
    ):
        return None
    index = _C.tensor(indices)
    return [t[index].contiguous() for t in dataset.tensors]


@dataclass
class Fetcher:
    dataset: Any
    collate_fn: Callable[[Any], Any]
    is_stream: bool
    batched: bool
    batch_size: int | None  # these two are for streams; a sampler has already grouped other datasets' indices
    drop_last: bool

    def at(self, index: Any) -> Any:
        if not self.batched:
            return self.collate_fn(self.dataset[index])
        batch = _gathered(self.dataset, index) if self.collate_fn is default_collate else None
        return batch or self.collate_fn(_samples(self.dataset, index))

    def stream(self) -> Iterator[Any]:
        samples = iter(self.dataset)
        return map(
            self.collate_fn, _in_batches(samples, self.batch_size, self.drop_last) if self.batch_size else samples
        )
