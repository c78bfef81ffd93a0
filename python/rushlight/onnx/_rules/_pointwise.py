"""Rules for arithmetic, comparisons and activations. ONNX promotes no types, so each casts its operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ... import _C
from .._builder import Builder, Value
from ._table import constant, rule, rules


def _common_dtype(*operands: Any) -> Any:
    def example(x: Any) -> Any:
        if not isinstance(x, Value):
            return x
        t = _C.zeros([1] * min(x.rank, 1), dtype=x.dtype, device="cpu")
        return t.item() if x.is_number else t

    return _C.result_type(*map(example, operands))


def _promoted(g: Builder, *operands: Any) -> list[Any]:
    """In the result's dtype. A number may be beyond the range of 16 bits, so kernels apply it in float32."""
    has_number = any(not isinstance(x, Value) or x.is_number for x in operands)
    dtype = _C.float32 if has_number and g.dtype in (_C.float16, _C.bfloat16) else g.dtype
    return [g.cast(x, dtype) for x in operands]


def _mapped(op: str, **attributes: Any) -> Callable[..., Value]:
    return lambda g, *operands: g.op(op, *_promoted(g, *operands), **attributes)


def _is_one(number: Any) -> bool:
    return not isinstance(number, Value) and number == 1


def scaled(g: Builder, x: Value, factor: Any) -> Value:
    return x if _is_one(factor) else g.op("Mul", x, g.cast(factor, x.dtype))


# ---- Arithmetic


def _sum(op: str) -> Callable[..., Value]:
    def translate(g: Builder, a: Any, b: Any, alpha: Any) -> Value:
        a, b = _promoted(g, a, b)
        return g.op(op, a, scaled(g, b, alpha))

    return translate


def extreme(op: str, g: Builder, a: Value, b: Value) -> Value:
    """Max or Min, which take no integers before opset 12."""
    if a.dtype.is_floating_point or g.opset >= 12:
        return g.op(op, a, b)
    return g.op("Where", g.op("Less", a, b), *((b, a) if op == "Max" else (a, b)))


def _fmod(g: Builder, a: Value, b: Value) -> Value:
    """Runtimes take an integer's fmod in floating point, which loses its low bits."""
    if a.dtype.is_floating_point:
        return g.op("Mod", a, b, fmod=1)
    return g.op("Sub", a, g.op("Mul", g.op("Div", a, b), b))


def _rounds_up(g: Builder, rest: Value, b: Value) -> Value:
    """Whether a quotient that was rounded toward zero, and left this rest, is above its floor."""
    has_other_sign = g.op("Xor", g.op("Less", rest, 0), g.op("Less", b, 0))
    return g.op("And", g.op("Not", g.op("Equal", rest, 0)), has_other_sign)


def remainder(g: Builder, a: Value, b: Value) -> Value:
    if not a.dtype.is_floating_point:
        return g.op("Mod", a, b)
    rest = _fmod(g, a, b)
    return g.op("Where", _rounds_up(g, rest, b), g.op("Add", rest, b), rest)


def floor_divide(g: Builder, a: Value, b: Value) -> Value:
    """Floor(a / b) would be wrong where the division rounds up to a whole number, as 1 / 0.1 does."""
    if not a.dtype.is_floating_point:
        return g.op("Sub", g.op("Div", a, b), g.cast(_rounds_up(g, _fmod(g, a, b), b), a.dtype))
    rest = _fmod(g, a, b)
    whole = g.op("Sub", g.op("Round", g.op("Div", g.op("Sub", a, rest), b)), g.cast(_rounds_up(g, rest, b), a.dtype))
    return g.op("Where", g.op("Equal", b, 0), g.op("Div", a, b), whole)


def _trunc(g: Builder, x: Value) -> Value:
    return g.op("Where", g.op("Less", x, 0), g.op("Ceil", x), g.op("Floor", x)) if x.dtype.is_floating_point else x


@rule("div")
def _div(g: Builder, a: Any, b: Any, rounding: str | None = None) -> Value:
    a, b = _promoted(g, a, b)
    if rounding == "floor":
        return floor_divide(g, a, b)
    return _trunc(g, g.op("Div", a, b)) if rounding else g.op("Div", a, b)


@rule("pow")
def _pow(g: Builder, base: Any, exponent: Any) -> Value:
    """Runtimes raise an integer in floating point, so with a fixed exponent it is multiplied out."""
    x, power = _promoted(g, base, exponent)
    if x.dtype.is_floating_point or isinstance(exponent, Value) or exponent < 1:
        return g.op("Pow", x, power)
    y = x
    for bit in f"{exponent:b}"[1:]:
        y = g.op("Mul", y, y)
        y = g.op("Mul", y, x) if bit == "1" else y
    return y


@rule("clamp hardtanh")
def _clamp(g: Builder, x: Value, low: Any, high: Any) -> Value:
    y, bounds = g.cast(x, g.dtype), [bound if bound is None else g.cast(bound, g.dtype) for bound in (low, high)]
    if y.dtype.is_floating_point and all(isinstance(bound, int | float) for bound in (low, high)) and low <= high:
        return g.op("Clip", y, *bounds)
    for op, bound in zip(("Max", "Min"), bounds, strict=True):  # a bound that Clip lacks would be the largest float
        y = y if bound is None else extreme(op, g, y, bound)
    return y


def _rounding(op: str) -> Callable[..., Value]:
    return lambda g, x: g.op(op, x) if x.dtype.is_floating_point else x


for _op in "Abs Neg Sign Exp Log Sqrt Reciprocal Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh".split():
    rule(_op.lower())(_mapped(_op))

rules(
    add=_sum("Add"),
    sub=_sum("Sub"),
    mul=_mapped("Mul"),
    maximum=lambda g, a, b: extreme("Max", g, *_promoted(g, a, b)),
    minimum=lambda g, a, b: extreme("Min", g, *_promoted(g, a, b)),
    erf=_mapped("Erf"),
    fmod=lambda g, a, b: _fmod(g, *_promoted(g, a, b)),
    remainder=lambda g, a, b: remainder(g, *_promoted(g, a, b)),
    rsqrt=lambda g, x: g.op("Reciprocal", g.op("Sqrt", g.cast(x, g.dtype))),
    floor=_rounding("Floor"),
    ceil=_rounding("Ceil"),
    round__default=_rounding("Round"),
    trunc=_trunc,
    where__self=lambda g, mask, a, b: g.op("Where", g.cast(mask, _C.bool), g.cast(a, g.dtype), g.cast(b, g.dtype)),
)

# ---- Comparisons and logic


def _at_most(g: Builder, a: Value, b: Value) -> Value:
    return g.op("LessOrEqual", a, b) if g.opset >= 12 else g.op("Or", g.op("Less", a, b), g.op("Equal", a, b))


COMPARISONS: dict[str, Callable[[Builder, Value, Value], Value]] = {
    "eq": lambda g, a, b: g.op("Equal", a, b),
    "ne": lambda g, a, b: g.op("Not", g.op("Equal", a, b)),
    "lt": lambda g, a, b: g.op("Less", a, b),
    "gt": lambda g, a, b: g.op("Less", b, a),
    "le": _at_most,
    "ge": lambda g, a, b: _at_most(g, b, a),
}


def _comparison(compare: Callable[[Builder, Value, Value], Value]) -> Callable[..., Value]:
    return lambda g, a, b: compare(g, *(g.cast(x, _common_dtype(a, b)) for x in (a, b)))


def _bitwise(op: str) -> Callable[..., Value]:
    return lambda g, *operands: g.op(op if g.dtype is _C.bool else f"Bitwise{op}", *_promoted(g, *operands))


def _test(op: str) -> Callable[..., Value]:
    return lambda g, x: g.op(op, x if x.dtype is _C.float64 else g.cast(x, _C.float32))


for _name, _compare in COMPARISONS.items():
    rule(_name)(_comparison(_compare))
for _op in "And Or Xor Not".split():
    rule(f"logical_{_op.lower()} bitwise_{_op.lower()}")(_bitwise(_op))
rules(isnan=_test("IsNaN"), isinf=_test("IsInf"))

# ---- Activations


@rule("elu")
def _elu(g: Builder, x: Value, alpha: Any, scale: Any, input_scale: Any) -> Value:
    alpha, scale, input_scale = map(float, constant((alpha, scale, input_scale), "factors"))
    if input_scale != 1:
        below = scaled(g, g.op("Sub", g.op("Exp", scaled(g, x, input_scale)), 1), alpha)
        return scaled(g, g.op("Where", g.op("Less", 0, x), x, below), scale)
    return g.op("Elu", x, alpha=alpha) if scale == 1 else g.op("Selu", x, alpha=alpha, gamma=scale)


@rule("softplus")
def _softplus(g: Builder, x: Value, beta: Any, threshold: Any) -> Value:
    steep = scaled(g, x, beta)
    smooth = g.op("Softplus", steep) if _is_one(beta) else g.op("Div", g.op("Softplus", steep), g.cast(beta, x.dtype))
    return g.op("Where", g.op("Less", g.cast(threshold, x.dtype), steep), x, smooth)


rule("gelu", since=20)(lambda g, x, approximate: g.op("Gelu", x, approximate=approximate))
rule("hardswish", since=14)(_mapped("HardSwish"))
rules(
    relu=lambda g, x: g.op("Relu", x) if x.dtype.is_floating_point else extreme("Max", g, x, g.cast(0, x.dtype)),
    leaky_relu=lambda g, x, slope: g.op("LeakyRelu", x, alpha=float(constant(slope, "slope"))),
    sigmoid=_mapped("Sigmoid"),
    hardsigmoid=_mapped("HardSigmoid", alpha=1 / 6, beta=0.5),
)
