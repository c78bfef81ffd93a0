"""Data and initial weights. An array depends only on its name and shape, so every library starts from the same."""

import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def _stream(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def floats(name: str, *shape: int) -> Array:
    return _stream(name).standard_normal(shape, dtype=np.float32)


def integers(name: str, limit: int, *shape: int) -> Array:
    return _stream(name).integers(limit, size=shape)


def parameter(name: str, *shape: int) -> Array:
    """The initial value of what `named_parameters` calls `name`. A weight with one axis is a normalization's gain."""
    if len(shape) > 1:
        return floats(name, *shape) / np.float32(math.sqrt(math.prod(shape[1:])))
    return np.full(shape, name.endswith("weight"), np.float32)
