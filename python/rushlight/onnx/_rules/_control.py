"""Rules for the operators that have bodies. A body is a function of a builder and its inputs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from ... import _C
from ..._higher_order_ops import operators
from .._builder import Builder, Inexpressible, Value, declared
from ._table import RULES, Rule, int64, inverse, permuted, reshaped, rule

_Body = Callable[..., Sequence[Any]]
_Values = Sequence[Any]


def _truth(g: Builder, x: Any) -> Value:
    return reshaped(g, g.cast(x, _C.bool), []) if isinstance(x, Value) and x.rank else g.cast(x, _C.bool)


def _parameter(g: Builder, like: Value) -> Value:
    return dataclasses.replace(like, name=g.fresh("carried"), data=None)


def _finish(g: Builder, name: str, parameters: _Values, results: _Values) -> Any:
    if not all(isinstance(y, Value) for y in results):
        raise Inexpressible("its body returns something other than tensors")
    inputs = [declared(x.name, x.dtype, [None] * x.rank) for x in parameters]
    outputs = [declared(g.fresh("result"), y.dtype, None if y.shape is None else [None] * y.rank) for y in results]
    return g.finish(g.fresh(name), inputs, results, outputs)


def _cond(g: Builder, pred: Any, if_true: _Body, if_false: _Body, operands: _Values = ()) -> _Values:
    if not isinstance(pred, Value):
        return (if_true if pred else if_false)(g, *operands)
    branches = {}
    for name, body in ("then_branch", if_true), ("else_branch", if_false):
        results = body(inner := g.body(), *operands)
        branches[name] = _finish(inner, name, [], results)
    return g.emit("If", [_truth(g, pred)], [y.dtype for y in results], **branches)


def _loop(g: Builder, turns: Any, starts: Any, carried: _Values, turn: Callable[..., _Values]) -> _Values:
    """`turn` takes a builder, its number and what is carried. It returns whether to go on, those, and any to stack."""
    inner = g.body()
    parameters = [_parameter(g, x) for x in (Value("", _C.int64, ()), Value("", _C.bool, ()), *carried)]
    results = turn(inner, parameters[0], parameters[2:])
    body = _finish(inner, "body", parameters, results)
    return g.emit("Loop", [turns, _truth(g, starts), *carried], [y.dtype for y in results[1:]], body=body)


def _while_loop(g: Builder, holds: _Body, step: _Body, carried: _Values, others: _Values = ()) -> _Values:
    def turn(inner: Builder, number: Value, own: _Values) -> _Values:
        results = step(inner, *own, *others)
        return [_truth(inner, holds(inner, *results, *others)[0]), *results]

    return _loop(g, None, holds(g, *carried, *others)[0], carried, turn)


def _scan(g: Builder, step: _Body, carried: _Values, xs: _Values, others: _Values = ()) -> _Values:
    def turn(inner: Builder, number: Value, own: _Values) -> _Values:
        rows = [
            dataclasses.replace(x, name=inner.op("Gather", x, number).name, shape=x.shape[1:], data=None) for x in xs
        ]
        return [inner.cast(True, _C.bool), *step(inner, *own, *rows, *others)]

    return _loop(g, int64(g, g.size(xs[0], 0)), True, carried, turn)


def _associative_scan(g: Builder, combine: _Body, xs: _Values, others: _Values = ()) -> _Values:
    """From left to right, which an associative function allows."""

    def first(x: Value) -> Value:
        return dataclasses.replace(x, name=g.op("Gather", x, 0).name, shape=x.shape[1:], data=None)

    def later(x: Value) -> Value:
        return Value(g.op("Slice", x, [1], [g.size(x, 0)], [0]).name, x.dtype, x.shape)

    results = _scan(g, lambda *values: [*combine(*values)] * 2, list(map(first, xs)), list(map(later, xs)), others)
    pairs = zip(xs, results[len(xs) :], strict=True)
    stacks = [(g.op("Slice", x, [0], [1], [0]), reshaped(g, y, g.op("Shape", later(x)))) for x, y in pairs]
    return [g.op("Concat", *parts, axis=0) for parts in stacks]


@rule("cumprod")
def _cumprod(g: Builder, x: Value, dim: int, dtype: Any) -> Value:
    """A 1 goes in front, so that there is a first factor however long the axis is."""
    if not x.rank:
        return x
    order = sorted(range(x.rank), key=lambda d: d != dim % x.rank)
    wide = _C.float32 if g.dtype in (_C.float16, _C.bfloat16) else g.dtype
    rows = g.cast(g.cast(permuted(g, x, order), g.dtype), wide)
    rows = g.op("Pad", rows, [1] + [0] * (2 * x.rank - 1), 1)
    factors = dataclasses.replace(rows, shape=(None,) * x.rank, is_fixed=False)
    (products,) = _associative_scan(g, lambda inner, a, b: [inner.op("Mul", a, b)], [factors])
    return permuted(g, g.op("Slice", products, [1], [g.size(factors, 0)], [0]), inverse(order))


def _custom_function(
    g: Builder,
    name: str,
    forward: _Body,
    backward: Any,
    jvp: Any,
    lengths: _Values,
    inputs: _Values,
    others: _Values = (),
) -> _Values:
    return forward(g, *inputs, *others)[: lengths[0]]


_CONSTRUCTS: dict[Any, Callable[..., Any]] = {
    operators.cond: _cond,
    operators.while_loop: _while_loop,
    operators.scan: _scan,
    operators.map_impl: lambda g, step, xs, others=(): _scan(g, step, (), xs, others),
    operators.associative_scan: _associative_scan,
    operators.custom_function: _custom_function,
    operators.wrap_with_set_grad_enabled: lambda g, enabled, body, *inputs: body(g, *inputs),
    operators.wrap_with_inference_mode: lambda g, enabled, body, *inputs: body(g, *inputs),
    operators.note: lambda g, values, text: (),
}
RULES.update({op: Rule(translate, 0) for op, translate in _CONSTRUCTS.items()})
