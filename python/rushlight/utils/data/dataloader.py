from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

from ..._C import Generator
from ._utils.collate import default_collate, default_convert
from ._utils.fetch import Fetcher
from ._utils.worker import get_worker_info
from .dataset import Dataset as Dataset, IterableDataset
from .sampler import BatchSampler, RandomSampler, Sampler as Sampler, SequentialSampler, _draw_seed, _T_co

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_collate_fn_t = Callable[[list[Any]], Any]
_worker_init_fn_t = Callable[[int], None]
_FIXED = {"batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers"}


class _InfiniteConstantSampler(Sampler[None]):
    """A stream has no indices."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


class _DatasetKind:
    Map, Iterable = 0, 1


def _refuse_if(condition: object, problem: str) -> None:
    if condition:
        raise ValueError(f"DataLoader: {problem}")


class DataLoader(Generic[_T_co]):
    """Batches of a dataset, made in this process or by `num_workers` others."""

    _initialized = False

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream, has_order = isinstance(dataset, IterableDataset), shuffle or sampler is not None
        _refuse_if(num_workers < 0 or timeout < 0, "num_workers and timeout can't be negative")
        _refuse_if(prefetch_factor is not None and prefetch_factor < 1, "prefetch_factor must be at least 1")
        _refuse_if(
            not num_workers and (prefetch_factor or persistent_workers or multiprocessing_context),
            "prefetch_factor, persistent_workers and multiprocessing_context need num_workers > 0",
        )
        _refuse_if(
            is_stream and (has_order or batch_sampler is not None),
            "an IterableDataset has its own order, so it takes no shuffle, sampler or batch_sampler",
        )
        _refuse_if(shuffle and sampler is not None, "sampler and shuffle are mutually exclusive")
        _refuse_if(
            batch_sampler is not None and (batch_size != 1 or has_order or drop_last),
            "batch_sampler is mutually exclusive with batch_size, shuffle, sampler and drop_last",
        )
        _refuse_if(batch_size is None and drop_last, "batch_size=None makes no batches, so drop_last has none to drop")

        if sampler is None and is_stream:
            sampler = _InfiniteConstantSampler()
        elif sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate
        if isinstance(multiprocessing_context, str):
            from multiprocessing import get_context

            multiprocessing_context = get_context(multiprocessing_context)

        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler, self.batch_sampler, self.collate_fn, self.generator = (
            sampler,
            batch_sampler,
            collate_fn,
            generator,
        )
        self.num_workers, self.worker_init_fn, self.timeout = num_workers, worker_init_fn, timeout
        self.multiprocessing_context, self.persistent_workers = multiprocessing_context, persistent_workers
        self.prefetch_factor, self.in_order = (prefetch_factor or 2) if num_workers else None, in_order
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self._iterator: _BaseDataLoaderIter | None = None
        self._initialized = True

    def __setattr__(self, name: str, value: Any) -> None:
        _refuse_if(self._initialized and name in _FIXED, f"{name} can't be changed once the loader is made")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_iterator": None}

    # An iterator asks only through these, since libraries hand it loaders of their own making.

    @functools.cached_property
    def _dataset_kind(self) -> int:
        return _DatasetKind.Iterable if isinstance(self.dataset, IterableDataset) else _DatasetKind.Map

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def _get_iterator(self) -> _BaseDataLoaderIter:
        return _MultiProcessingDataLoaderIter(self) if self.num_workers else _SingleProcessDataLoaderIter(self)

    def __iter__(self) -> _BaseDataLoaderIter:
        if self._iterator is not None and self._iterator._restart():
            return self._iterator
        iterator = self._get_iterator()
        self._iterator = iterator if self.persistent_workers else None
        return iterator

    def __len__(self) -> int:
        dataset: Any = self.dataset
        if not isinstance(self.dataset, IterableDataset):
            return len(self._index_sampler)
        return len(BatchSampler(dataset, self.batch_size, self.drop_last) if self.batch_size else dataset)


class _BaseDataLoaderIter:
    def __init__(self, loader: DataLoader[Any]) -> None:
        if loader.pin_memory:
            warnings.warn("DataLoader: pin_memory has no effect without an accelerator", stacklevel=5)
        batched, self._is_stream = loader._auto_collation, loader._dataset_kind == _DatasetKind.Iterable
        batch_size = loader.batch_size if batched else None
        self._fetcher = Fetcher(
            loader.dataset, loader.collate_fn, self._is_stream, batched, batch_size, loader.drop_last
        )
        self._index_sampler: Any = _InfiniteConstantSampler() if self._is_stream else loader._index_sampler
        self._sampler_iter = iter(self._index_sampler)
        self._base_seed = _draw_seed(loader.generator)  # even with no workers, as in PyTorch

    def _restart(self) -> bool:
        """Begins another epoch, if that is possible."""
        return False

    def __iter__(self) -> _BaseDataLoaderIter:
        return self

    def __next__(self) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __getstate__(self) -> None:
        raise NotImplementedError("a DataLoader's iterator can't be pickled")


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        if loader.timeout:
            raise AssertionError("DataLoader: timeout needs num_workers > 0")
        super().__init__(loader)
        self._batches = self._fetcher.stream() if self._is_stream else map(self._fetcher.at, self._sampler_iter)

    def __next__(self) -> Any:
        return next(self._batches)


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        from ._utils.pool import Pool  # multiprocessing is slow to import

        super().__init__(loader)
        self._in_order, self._persistent = loader.in_order, loader.persistent_workers
        self._pool = Pool(
            self._fetcher,
            loader.num_workers,
            loader.prefetch_factor or 2,
            loader.multiprocessing_context,
            self._base_seed,
            loader.worker_init_fn,
            loader.timeout,
        )
        self._pool.begin(self._sampler_iter)

    def _restart(self) -> bool:
        if self._pool.processes:
            self._pool.begin(iter(self._index_sampler))
        return bool(self._pool.processes)

    def __next__(self) -> Any:
        try:
            return self._pool.next(self._in_order)
        except StopIteration:
            if not self._persistent:
                self._shutdown_workers()
            raise

    def _shutdown_workers(self) -> None:
        self._pool.owing.clear()
        self._pool.stop()
