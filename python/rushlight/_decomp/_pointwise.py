"""Rules for arithmetic and activations. The side of a `where` that is not taken stays finite, for its gradient."""

from __future__ import annotations

import math
from typing import Any

from .. import _C
from .._C import Tensor
from .._limits import finfo
from ._rules import along, as_written, aten, cast, in_floats, rule, rules, scalar, where

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def times(x: Tensor, factor: Any) -> Tensor:
    return x if type(factor) in (int, float) and factor == 1 else x * factor


def _as_tensors(a: Any, b: Any) -> tuple[Tensor, Tensor]:
    """In the dtype that an op on both would have. One that is a symbol counts as its kind of number."""
    dtype = _C.result_type(*(x if isinstance(x, Tensor) else getattr(x, "_value", x) for x in (a, b)))
    first, second = (cast(x, dtype) if isinstance(x, Tensor) else aten.scalar_tensor(x, dtype=dtype) for x in (a, b))
    return first, second


def _if_real(x: Tensor) -> Tensor:
    return NotImplemented if x.is_complex() else x


def softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x)), for any x."""
    is_positive = x > 0
    return where(is_positive, x, 0) + where(is_positive, -x, x).exp().log1p()


def _thresholded_softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = times(x, beta)
    return where(scaled > threshold, x, times(softplus(scaled), 1 / beta))


def _lerp(start: Tensor, end: Tensor, weight: Any) -> Tensor:
    """It counts from the nearer end, so that both are exact."""
    weight = scalar(weight, start)
    is_far = weight.abs() >= 0.5
    return where(is_far, end, start) + where(is_far, weight - 1, weight) * (end - start)


def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    is_first = a >= b
    high, low = where(is_first, a, b), where(is_first, b, a)
    return high + (low - where(high.isinf(), 0, high)).clamp(max=0).exp().log1p()


def _xlogy(x: Any, y: Any) -> Tensor:
    def compute(x: Tensor, y: Tensor) -> Tensor:
        is_nothing = (x == 0) & (y == y)
        return where(is_nothing, 0, x * where(is_nothing & ((y <= 0) | y.isinf()), 1, y).log())

    return in_floats(compute)(*_as_tensors(x, y))


def _logit(x: Tensor, eps: float | None) -> Tensor:
    x = x if eps is None else x.clamp(eps, 1 - eps)
    return (x / (-x + 1)).log()


def _sinc(x: Tensor) -> Tensor:
    angle = where(x == 0, 1, x) * math.pi
    return where(x == 0, 1, angle.sin() / angle)


@rule("nan_to_num")
def _nan_to_num(x: Tensor, nan: float | None, high: float | None, low: float | None) -> Tensor:
    if not x.is_floating_point():
        return NotImplemented if x.is_complex() else x.clone()
    limits = finfo(x.dtype)
    finite = where(x == math.inf, limits.max if high is None else high, where(x.isnan(), 0 if nan is None else nan, x))
    return where(x == -math.inf, limits.min if low is None else low, finite)


@rule("isclose")
def _isclose(a: Tensor, b: Tensor, rtol: float, atol: float, equal_nan: bool) -> Tensor:
    if not a.is_floating_point():
        return NotImplemented
    error = (a - b).abs()
    is_close = (a == b) | ((error <= b.abs() * rtol + atol) & (error < math.inf))
    return is_close | (a.isnan() & b.isnan()) if equal_nan else is_close


@rule("glu")
def _glu(x: Tensor, dim: int) -> Tensor:
    values, gates = aten.split_with_sizes.default(x, [x.shape[dim] // 2] * 2, dim)
    return values * gates.sigmoid()


@rule("where.Scalar where.ScalarSelf where.ScalarOther")
def _where(condition: Tensor, a: Any, b: Any) -> Tensor:
    return aten.where.self(condition, *_as_tensors(a, b))


rules(
    rsub=lambda x, other, alpha: aten.sub.Tensor(*_as_tensors(other, x), alpha=alpha),
    true_divide=lambda a, b: aten.div.Tensor(a, b),
    floor_divide=lambda a, b: aten.div.Tensor_mode(a, b, rounding_mode="floor"),
    remainder__Scalar_Tensor=lambda a, b: aten.remainder.Tensor(*_as_tensors(a, b)),
    square=lambda x: aten.pow.Tensor_Scalar(x, 2),
    addcmul=lambda x, a, b, value: x + times(a * b, value),
    addcdiv=lambda x, a, b, value: x + times(a / b, value),
    clamp_min__default=lambda x, low: aten.clamp.default(x, low),
    clamp_min__Tensor=lambda x, low: aten.clamp.Tensor(x, low),
    clamp_max__default=lambda x, high: aten.clamp.default(x, None, high),
    clamp_max__Tensor=lambda x, high: aten.clamp.Tensor(x, None, high),
    max__other=lambda a, b: aten.maximum.default(a, b),
    min__other=lambda a, b: aten.minimum.default(a, b),
    fmax=lambda a, b: where((a >= b) | b.isnan(), a, b),
    fmin=lambda a, b: where((a <= b) | b.isnan(), a, b),
    isfinite=lambda x: (x.isnan() | x.isinf()).logical_not(),
    isposinf=lambda x: x.isinf() & (x > 0),
    isneginf=lambda x: x.isinf() & (x < 0),
    heaviside=lambda x, values: where(x == 0, values, cast(x > 0, x.dtype)),
    frac=lambda x: x - x.trunc(),
    sgn=lambda x: NotImplemented if x.is_complex() else x.sign(),
    round__decimals=lambda x, digits: (x * 10.0**digits).round() / 10.0**digits if digits > 0 else NotImplemented,
    conj=_if_real,
    resolve_conj=_if_real,
    real=_if_real,
    xlogy=_xlogy,
    threshold=lambda x, threshold, value: where(x <= threshold, value, x),
    hardshrink=lambda x, limit: where(x.abs() <= limit, 0, x),
    softshrink=lambda x, limit: where(x.abs() <= limit, 0, x - x.sign() * limit),
    prelu=lambda x, slopes: where(x > 0, x, x * (along(slopes, 1, x.ndim) if x.ndim > 1 else slopes.reshape([]))),
    selu=lambda x: aten.elu.default(x, _SELU_ALPHA, _SELU_SCALE),
    celu=lambda x, alpha: aten.elu.default(x, alpha, 1, 1 / alpha),
    softmax=lambda x, dim, dtype: aten._softmax.default(cast(x, dtype), dim, False),
    log_softmax=lambda x, dim, dtype: aten._log_softmax.default(cast(x, dtype), dim, False),
)

as_written("""__and__ __or__ __xor__ absolute arccos arcsin arctan clip divide multiply negative subtract _safe_softmax
_log_softmax_backward_data _softmax_backward_data native_dropout_backward sigmoid_backward tanh_backward
threshold_backward""")

_IN_FLOATS: dict[str, Any] = {
    "silu": lambda x: x * x.sigmoid(),
    "mish": lambda x: x * softplus(x).tanh(),
    "hardsigmoid": lambda x: aten.hardtanh.default(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * aten.hardtanh.default(x + 3, 0, 6) / 6,
    "log_sigmoid": lambda x: -softplus(-x),
    "softplus": _thresholded_softplus,
    "rushlight::softsign": lambda x: x / (x.abs() + 1),
    "rushlight::tanhshrink": lambda x: x - x.tanh(),
    "lerp": _lerp,
    "logaddexp": _logaddexp,
    "logit": _logit,
    "sinc": _sinc,
    "exp2": lambda x: aten.pow.Scalar(2, x),
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
}
rules(**{name: in_floats(function) for name, function in _IN_FLOATS.items()})
