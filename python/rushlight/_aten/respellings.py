"""The public ops of ours whose arguments decide which ATen operator they are, or mean something else there.

Each takes our parameters, and returns the name of an overload and its positional arguments. No name means that ATen
can't say the call in one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_NONE = (None,)
# interpolate's mode, and ATen's name for it. `{}` stands for the number of axes.
UPSAMPLINGS = {
    "nearest": "upsample_nearest{}d",
    "nearest-exact": "_upsample_nearest_exact{}d",
    "linear": "upsample_linear1d",
    "bilinear": "upsample_bilinear2d",
    "bicubic": "upsample_bicubic2d",
    "trilinear": "upsample_trilinear3d",
}


def _rank(t: Any) -> int:
    return int((t.meta["val"] if type(t).__name__ == "Node" else t).dim())


def _embedding(indices: Any, weight: Any, padding_idx: Any) -> tuple[Any, ...]:
    """ATen's -1 means that no row is padding."""
    if padding_idx is None:
        return "embedding", weight, indices
    return ("embedding", weight, indices, padding_idx) if type(padding_idx) is int and padding_idx >= 0 else _NONE


def _interpolate(
    x: Any, size: Any, mode: str, corners: bool, antialias: bool, recomputes: bool, *scales: Any
) -> tuple[Any, ...]:
    axes = _rank(x) - 2
    if mode not in UPSAMPLINGS or not 1 <= axes <= 3 or (recomputes and size is None):
        return _NONE
    name = UPSAMPLINGS[mode].format(axes)
    sizes = None if size is None else list(size) * (axes if len(size) == 1 else 1)
    factors = list(scales[axes - 1 :: -1]) if size is None else None
    options = () if "nearest" in mode else (corners,)
    return f"_{name}_aa.vec" if antialias else f"{name}.vec", x, sizes, *options, factors


def _max_unpool(x: Any, indices: Any, output_size: Any) -> tuple[Any, ...]:
    return ("max_unpool2d", x, indices, output_size) if len(output_size) == 2 else _NONE


def _to(x: Any, dtype: Any, copy: bool, memory_format: Any) -> tuple[Any, ...]:
    kept = None if str(memory_format) == "torch.preserve_format" else memory_format
    dtype = dtype or (x.meta["val"] if type(x).__name__ == "Node" else x).dtype
    return "to.dtype", x, dtype, False, copy, kept


BY_OP: dict[str, Callable[..., tuple[Any, ...]]] = {
    "embedding": _embedding,
    "interpolate": _interpolate,
    "max_unpool": _max_unpool,
    "to": _to,
}
