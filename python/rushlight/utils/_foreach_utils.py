"""Sorting lists of tensors for the _foreach functions."""

from __future__ import annotations

from typing import Any


def _group_tensors_by_device_and_dtype(tensorlistlist: list[list[Any]], with_indices: bool = False) -> dict[Any, Any]:
    """By the first list's tensors: (their rows of each list, and their positions if asked). An empty list stays so."""
    positions: dict[Any, list[int]] = {}
    for index, t in enumerate(tensorlistlist[0]):
        positions.setdefault((t.device, t.dtype), []).append(index)
    return {
        key: ([[tensors[i] for i in chosen] if tensors else [] for tensors in tensorlistlist], chosen * with_indices)
        for key, chosen in positions.items()
    }
