"""The numerical limits of each dtype."""

from __future__ import annotations

import math

from . import _C, _values

_FRACTION_BITS = {"float8_e5m2": 2, "float8_e4m3fn": 3, "bfloat16": 7, "float16": 10, "float32": 23, "float64": 52}


class finfo:
    def __init__(self, dtype: _values.dtype | None = None) -> None:
        dtype = dtype or _C.get_default_dtype()
        if not (isinstance(dtype, _values.dtype) and (dtype := dtype.to_real()).is_floating_point):
            raise TypeError(f"finfo needs a floating point dtype, not {dtype!r}; use iinfo for integers")
        fraction_bits = _FRACTION_BITS[dtype._name]
        self.dtype = dtype._name
        self.bits = 8 * dtype.itemsize
        top_exponent = 2 ** (self.bits - fraction_bits - 2) - 1
        self.eps = 2.0**-fraction_bits
        self.max = math.ldexp(2 - self.eps, top_exponent)
        if self.dtype.endswith("fn"):  # it has no infinity, so the highest exponent holds numbers too, and one NaN
            self.max = math.ldexp(2 - 2 * self.eps, top_exponent + 1)
        self.min = -self.max
        self.tiny = self.smallest_normal = math.ldexp(1, 1 - top_exponent)
        self.resolution = 10.0 ** -int(fraction_bits * math.log10(2))

    def __repr__(self) -> str:
        fields = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        return f"finfo({', '.join(f'{name}={getattr(self, name):g}' for name in fields)}, dtype={self.dtype})"


class iinfo:
    def __init__(self, dtype: _values.dtype) -> None:
        if not isinstance(dtype, _values.dtype) or dtype.to_real().is_floating_point or dtype is _C.bool:
            raise TypeError(f"iinfo needs an integer dtype, not {dtype!r}; use finfo for floating point")
        self.dtype = dtype._name
        self.bits = 8 * dtype.itemsize
        self.max = (1 << self.bits - dtype.is_signed) - 1
        self.min = -self.max - 1 if dtype.is_signed else 0

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
