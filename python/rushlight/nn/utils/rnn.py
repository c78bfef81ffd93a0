"""Batches of sequences that differ in length: padded to the longest, or packed a step at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ... import _C
from ..._C import Tensor

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The order that undoes this one."""
    return None if permutation is None else permutation.argsort()


class _Packed(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Packed):
    """`data` holds step 0 of every sequence, longest first, then step 1 of those that have one, and so on."""

    def __new__(
        cls,
        data: Any,
        batch_sizes: Any = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> PackedSequence:
        if batch_sizes is None:
            data, batch_sizes = data
        undo = invert_permutation(sorted_indices) if unsorted_indices is None else unsorted_indices
        return super().__new__(cls, data, batch_sizes, sorted_indices, undo)

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The sequence, with its data converted as Tensor.to would."""
        data = self.data.to(*args, **kwargs)
        return self if data is self.data else self._replace(data=data)

    def cpu(self) -> PackedSequence:
        """The sequence, on the CPU."""
        return self.to("cpu")

    def double(self) -> PackedSequence:
        """The sequence, with float64 data."""
        return self.to(_C.float64)

    def float(self) -> PackedSequence:
        """The sequence, with float32 data."""
        return self.to(_C.float32)

    def half(self) -> PackedSequence:
        """The sequence, with float16 data."""
        return self.to(_C.float16)

    def byte(self) -> PackedSequence:
        """The sequence, with uint8 data."""
        return self.to(_C.uint8)

    def char(self) -> PackedSequence:
        """The sequence, with int8 data."""
        return self.to(_C.int8)

    def short(self) -> PackedSequence:
        """The sequence, with int16 data."""
        return self.to(_C.int16)

    def int(self) -> PackedSequence:
        """The sequence, with int32 data."""
        return self.to(_C.int32)

    def long(self) -> PackedSequence:
        """The sequence, with int64 data."""
        return self.to(_C.int64)

    @property
    def is_cuda(self) -> bool:
        """False, since Rushlight has no GPU back end."""
        return False


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Packs a padded batch of sequences of these lengths, for a recurrent layer."""
    steps, counts = input.transpose(0, 1) if batch_first else input, _C.as_tensor(lengths, dtype=_C.int64)
    if counts.shape != steps.shape[1:2] or not len(counts) or counts.min() < 1 or counts.max() > len(steps):
        raise RuntimeError(
            f"pack_padded_sequence: expected {steps.shape[1]} lengths from 1 to {len(steps)}, not {counts.tolist()}"
        )
    ordered, order = counts.sort(descending=True, stable=True)
    if enforce_sorted and not ordered.equal(counts):
        raise RuntimeError(
            "pack_padded_sequence: the lengths must be sorted in decreasing order, unless enforce_sorted=False"
        )
    present = _C.arange(ordered[0]).unsqueeze(1) < ordered
    step, rank = present.nonzero().unbind(1)
    return PackedSequence(steps[step, order[rank]], present.sum(1), None if enforce_sorted else order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The padded batch of a packed one, and the lengths."""
    data, sizes, _, undo = sequence
    if total_length is not None and total_length < len(sizes):
        raise ValueError(
            f"pad_packed_sequence: total_length is {total_length}, but the longest sequence has {len(sizes)} steps"
        )
    present = _C.arange(sizes[0]) < sizes.unsqueeze(1)
    padded = data.new_full((total_length or len(sizes), present.shape[1], *data.shape[1:]), padding_value)
    padded, lengths = padded.index_put_(present.nonzero().unbind(1), data), present.sum(0)
    padded = padded.transpose(0, 1) if batch_first else padded
    return (padded, lengths) if undo is None else (padded.index_select(0 if batch_first else 1, undo), lengths[undo])


def pad_sequence(
    sequences: Tensor | Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks sequences, each padded to the length of the longest."""
    items = list(sequences)
    if not items or padding_side not in ("left", "right"):
        raise RuntimeError(
            f"pad_sequence: expected some sequences and a side 'left' or 'right', not {len(items)} and {padding_side!r}"
        )
    filler = items[0].new_full((max(map(len, items)), *items[0].shape[1:]), padding_value)
    pieces = ([item.to(filler.dtype), filler[len(item) :]] for item in items)
    rows = [_C.cat(pair if padding_side == "right" else pair[::-1]) for pair in pieces]
    return _C.stack(rows, 0 if batch_first else 1)


def unpad_sequence(padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False) -> list[Tensor]:
    """The list of sequences in a padded batch."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[: int(length)].clone() for row, length in zip(rows, lengths, strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs a list of sequences, for a recurrent layer."""
    return pack_padded_sequence(pad_sequence(sequences), list(map(len, sequences)), enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The list of sequences in a packed batch."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
