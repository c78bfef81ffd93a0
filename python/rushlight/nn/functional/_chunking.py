"""linear_cross_entropy a few rows at a time, so that the logits of the whole batch never exist."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from typing import Any

from ... import _C
from ..._C import Tensor


@dataclasses.dataclass(frozen=True)
class LinearCrossEntropyOptions:
    """How many rows to take at once: `batch_chunk_size`, or else as many as `chunking_method` gives.

    With "aspect_ratio:N", a chunk's logits are about an Nth of the input's size; "auto" means N = 2. Half types are
    computed in float32, or in `acc_dtype` if that is wider, which meets every `acc_policy`. The backward pass computes
    each chunk again, so the graph can always be retained.
    """

    allow_retain_graph: bool = False
    batch_chunk_size: int | None = None
    chunking_method: str | None = "auto"
    acc_policy: str = "auto"
    acc_dtype: Any = None

    def __post_init__(self) -> None:
        if self.chunking_method is not None and not re.fullmatch(
            r"auto|aspect_ratio(:[1-9]\d*)?", self.chunking_method
        ):
            raise ValueError(f"LinearCrossEntropyOptions: unknown chunking_method {self.chunking_method!r}")
        if self.acc_policy not in ("auto", "accurate", "balanced", "compact"):
            raise ValueError(f"LinearCrossEntropyOptions: unknown acc_policy {self.acc_policy!r}")
        if self.batch_chunk_size is not None and self.batch_chunk_size < 1:
            raise ValueError(
                f"LinearCrossEntropyOptions: batch_chunk_size must be positive, not {self.batch_chunk_size}"
            )


def rows_at_once(options: LinearCrossEntropyOptions, rows: int, features: int, logits: int) -> int:
    if options.batch_chunk_size is not None or options.chunking_method is None:
        return options.batch_chunk_size or max(rows, 1)
    divisor = 2 if options.chunking_method == "auto" else int(options.chunking_method.partition(":")[2] or 1)
    return max(rows * features // max(logits * divisor, 1), 1)


def losses_by_chunks(loss: Callable[[Tensor, Tensor], Tensor], input: Tensor, target: Tensor, rows: int) -> Tensor:
    from ...utils.checkpoint import checkpoint

    chunks = zip(input.split(rows), target.split(rows), strict=True)
    return _C.cat([checkpoint(loss, *chunk, use_reentrant=False, preserve_rng_state=False) for chunk in chunks])
