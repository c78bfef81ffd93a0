"""Elementwise ops."""

from __future__ import annotations

import math
from typing import Any

from ... import _C
from ..._C import Tensor
from ..._decomp._rules import cast, in_floats, where
from ...nn import functional
from ._table import decomposes


def _log1p(x: Tensor) -> Tensor:
    """x / (u - 1) makes up for the rounding of u."""
    u = x + 1
    return where((u == 1) | (u == math.inf), x, u.log() * (x / (u - 1)))


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    ratio = where(y == 0, y, where(x.isinf() & y.isinf(), x.sign() * y.sign(), y / x))
    turn = (cast(_is_negative(y), x.dtype) * -2 + 1) * math.pi
    return where(x.isnan(), x, where(_is_negative(x), ratio.atan() + turn, ratio.atan()))


def _is_negative(x: Tensor) -> Tensor:
    """Also for -0."""
    return (x < 0) | (x.reciprocal() < 0)


def _gelu(x: Tensor, approximate: str) -> Tensor:
    """In the forms that runtimes recognise."""
    if approximate == "tanh":
        return x * 0.5 * (((x + x**3 * 0.044715) * math.sqrt(2 / math.pi)).tanh() + 1)
    return x * ((x / math.sqrt(2)).erf() + 1) * 0.5


def _hypot(a: Tensor, b: Tensor) -> Tensor:
    high, low = _C.maximum(a.abs(), b.abs()), _C.minimum(a.abs(), b.abs())
    return high * (where(high == low, 1, low / high) ** 2 + 1).sqrt()


_IN_FLOATS: dict[str, Any] = {
    "log1p": _log1p,
    "expm1": lambda x: (x * 0.5).tanh() * (x.exp() + 1),
    "log2": lambda x: x.log() / math.log(2),
    "log10": lambda x: x.log() / math.log(10),
    "erfc": lambda x: 1 - x.erf(),
    "atan2": _atan2,
    "hypot": _hypot,
    "gelu": _gelu,
    "copysign.Tensor": lambda a, b: a.abs() * (cast(_is_negative(_C.as_tensor(b)), a.dtype) * -2 + 1),
    "round.decimals": lambda x, n: (x * 10.0**n).round() / 10.0**n if n >= 0 else (x / 10.0**-n).round() * 10.0**-n,
}
for _names, _function in _IN_FLOATS.items():
    decomposes(_names)(in_floats(_function))
decomposes("signbit")(_is_negative)
decomposes("sgn")(lambda x: NotImplemented if x.is_complex() else x.sign())
decomposes("zero")(lambda x: _C.zeros_like(x))


def _shifted(x: Any, count: Any, is_left: bool) -> Tensor:
    """By a power of two, in int64. A count that is negative, or not under the width, shifts all bits out."""
    dtype = _C.result_type(x, count)
    x, count = (cast(cast(_C.as_tensor(t), dtype), _C.int64) for t in (x, count))
    fits = (count >= 0) & (count < 8 * dtype.itemsize)
    powers = _C.tensor([2**n for n in range(63)] + [-(2**63)])
    if is_left:
        return cast(where(fits, x * functional.embedding(count.clamp(0, 63), powers[:, None])[..., 0], 0), dtype)
    power = functional.embedding(count.clamp(0, 62), powers[:, None])[..., 0]
    return cast(where(fits & (count < 63), x // power, -cast(x < 0, _C.int64)), dtype)


decomposes("bitwise_left_shift")(lambda x, count: _shifted(x, count, True))
decomposes("bitwise_right_shift")(lambda x, count: _shifted(x, count, False))
decomposes("adjoint")(lambda x: NotImplemented if x.is_complex() or not x.ndim else x.transpose(-2, -1))
