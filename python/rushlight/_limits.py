"""The numerical limits of each dtype."""

from __future__ import annotations

import math

from . import _C, _values

# For each format: the bits of its fraction, its least normal exponent, and its largest number.
_FORMATS = {
    "float8_e4m3fn": (3, -6, 448.0),
    "float8_e4m3fnuz": (3, -7, 240.0),
    "float8_e5m2": (2, -14, 57344.0),
    "float8_e5m2fnuz": (2, -15, 57344.0),
    "float8_e8m0fnu": (0, -127, 2.0**127),
    "bfloat16": (7, -126, (2 - 2.0**-7) * 2.0**127),
    "float16": (10, -14, 65504.0),
    "float32": (23, -126, (2 - 2.0**-23) * 2.0**127),
    "float64": (52, -1022, (2 - 2.0**-52) * 2.0**1023),
}


def _float_limits(name: str) -> dict[str, float | str]:
    dtype = getattr(_C, name)
    fraction_bits, least_exponent, largest = _FORMATS[name]
    tiny = 2.0**least_exponent
    return {
        "dtype": name,
        "bits": 8 * dtype.itemsize,
        "eps": 2.0**-fraction_bits,
        "tiny": tiny,
        "smallest_normal": tiny,
        "max": largest,
        "min": -largest if dtype.is_signed else tiny,
        "resolution": 10.0 ** -int(fraction_bits * math.log10(2)),
    }


# Models ask for these in every forward pass, as when they fill a mask.
_FLOAT_LIMITS = {name: _float_limits(name) for name in _FORMATS}
_FLOAT_LIMITS.update({f"complex{2 * bits}": _FLOAT_LIMITS[f"float{bits}"] for bits in (16, 32, 64)})


class finfo:
    """The range and the precision of a floating point dtype."""

    dtype: str
    bits: int
    eps: float
    tiny: float
    smallest_normal: float
    max: float
    min: float
    resolution: float

    def __init__(self, dtype: _values.dtype | None = None) -> None:
        dtype = dtype or _C.get_default_dtype()
        if not (isinstance(dtype, _values.dtype) and dtype._name in _FLOAT_LIMITS):
            raise TypeError(f"finfo needs a floating point dtype, not {dtype!r}; use iinfo for integers")
        self.__dict__ = _FLOAT_LIMITS[dtype._name].copy()

    def __repr__(self) -> str:
        fields = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        return f"finfo({', '.join(f'{name}={getattr(self, name):g}' for name in fields)}, dtype={self.dtype})"


class iinfo:
    """The range of an integer dtype."""

    def __init__(self, dtype: _values.dtype) -> None:
        if not isinstance(dtype, _values.dtype) or dtype.is_floating_point or dtype.is_complex or dtype is _C.bool:
            raise TypeError(f"iinfo needs an integer dtype, not {dtype!r}; use finfo for floating point")
        self.dtype = dtype._name
        self.bits = 8 * dtype.itemsize
        self.max = (1 << self.bits - dtype.is_signed) - 1
        self.min = -self.max - 1 if dtype.is_signed else 0

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
