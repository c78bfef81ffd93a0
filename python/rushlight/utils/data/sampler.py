"""Orders of indices. The random ones draw what PyTorch's draw, so a seed gives the same batches."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from ... import _C
from ..._C import Generator

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

_T_co = TypeVar("_T_co", covariant=True)


def _draw_seed(generator: Generator | None) -> int:
    return int(_C.empty((), dtype=_C.int64).random_(generator=generator))


def _count(name: str, value: int) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} should be a positive integer, but is {value!r}")
    return value


def _flag(name: str, value: bool, error: type[Exception] = ValueError) -> bool:
    if not isinstance(value, bool):
        raise error(f"{name} should be True or False, but is {value!r}")
    return value


def _in_batches(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    rest = iter(items)
    while (batch := list(itertools.islice(rest, size))) and not (drop_last and len(batch) < size):
        yield batch


class Sampler(Generic[_T_co]):
    """The base of what yields a loader's indices."""

    def __init__(self, data_source: Sized | None = None) -> None:
        """Older subclasses pass their dataset up; the base class has no use for it."""

    def __iter__(self) -> Iterator[_T_co]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__")


class SequentialSampler(Sampler[int]):
    """A dataset's indices, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """A dataset's indices in a random order, or drawn with replacement."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self._num_samples, self.generator = data_source, num_samples, generator
        self.replacement = _flag("replacement", replacement, TypeError)
        _count("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices one pass gives: by default, the length of the data."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def _runs(self) -> Iterator[list[int]]:
        n, generator = len(self.data_source), self.generator or Generator().manual_seed(_draw_seed(None))
        run = 32 if self.replacement else n
        for start in range(0, self.num_samples + 1, run):
            size = min(run, self.num_samples - start)
            if self.replacement:
                yield _C.randint(n, (size,), generator=generator).tolist()
            elif size or self.generator:  # an empty last run matters only to later users of the generator
                yield _C.randperm(n, generator=generator)[:size].tolist()

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(self._runs())

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """These indices, in a random order."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        yield from map(self.indices.__getitem__, _C.randperm(len(self.indices), generator=self.generator).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Draws `num_samples` indices, with chances in proportion to `weights`."""

    def __init__(
        self, weights: Sequence[float], num_samples: int, replacement: bool = True, generator: Generator | None = None
    ) -> None:
        self.num_samples, self.replacement = _count("num_samples", num_samples), _flag("replacement", replacement)
        self.weights, self.generator = _C.as_tensor(weights, dtype=_C.float64), generator
        if self.weights.ndim != 1:
            raise ValueError(f"weights should be one-dimensional, but has shape {tuple(self.weights.shape)}")

    def __iter__(self) -> Iterator[int]:
        yield from _C.multinomial(self.weights, self.num_samples, self.replacement, generator=self.generator).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Groups another sampler's indices into lists of `batch_size`."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        self.sampler = sampler
        self.batch_size, self.drop_last = _count("batch_size", batch_size), _flag("drop_last", drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        return _in_batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return (len(self.sampler) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size
