"""Rules that turn every product into mm, addmm or bmm."""

from __future__ import annotations

import math
from typing import Any

from .._C import Tensor
from ._pointwise import times
from ._rules import aten, broadcast_shape, cast, rule, rules, widened


def _as_rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _like_rows_of(x: Tensor, product: Tensor) -> Tensor:
    return product if x.ndim == 2 else product.view(*x.shape[:-1], product.shape[1])


@rule("matmul")
def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if b.ndim == 1:
        return _matmul(a, b.unsqueeze(1)).squeeze(-1)
    if b.ndim == 2:
        return _like_rows_of(a, aten.mm.default(_as_rows(a), b))
    if a.ndim == 1:
        return _matmul(a.unsqueeze(0), b).squeeze(-2)
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    a, b = (t.expand(*batch, -1, -1).flatten(0, -3) for t in (a, b))
    product = aten.bmm.default(a, b)
    return product if len(batch) == 1 else product.view(*batch, *product.shape[1:])


@rule("linear")
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if bias is not None and weight.ndim == 2 and bias.ndim <= 1:
        return _like_rows_of(x, aten.addmm.default(bias, _as_rows(x), weight.t()))
    product = aten.matmul.default(x, weight.t())
    return product if bias is None else product + bias


def _accumulated(x: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    """A beta of zero leaves x out, NaNs and all."""
    return times(product, alpha) if type(beta) in (int, float) and beta == 0 else times(x, beta) + times(product, alpha)


@rule("tensordot")
def _tensordot(a: Tensor, b: Tensor, a_dims: list[int], b_dims: list[int]) -> Tensor:
    a_names, b_names = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for i, j in zip(a_dims, b_dims, strict=True):
        b_names[j] = a_names[i]
    kept = [name for name in a_names + b_names if (name in a_names) != (name in b_names)]
    return _arranged(*_contract(a, a_names, b, b_names, set(kept)), kept)


# ---- einsum. A tensor goes with a name for each dimension; those of an ellipsis are numbers, counted from its end.

_Names = list[Any]


def _names_in(term: str, rank: int) -> _Names:
    before, dots, after = term.partition("...")
    return [*before, *(range(len(before) + len(after) - rank, 0) if dots else ()), *after]


def _arranged(x: Tensor, names: _Names, wanted: _Names) -> Tensor:
    return x if names == wanted else x.permute([names.index(name) for name in wanted])


def _reduced(x: Tensor, names: _Names, needed: set[Any]) -> tuple[Tensor, _Names]:
    """With each name once, and only those that are needed."""
    for name in dict.fromkeys(names):
        while names.count(name) > 1:
            first, second = [d for d, other in enumerate(names) if other == name][:2]
            x = x.diagonal(0, first, second)
            names = [other for d, other in enumerate(names) if d not in (first, second)] + [name]
    spare = [d for d, name in enumerate(names) if name not in needed]
    return x.sum(spare, dtype=x.dtype) if spare else x, [name for name in names if name in needed]


def _contract(a: Tensor, a_names: _Names, b: Tensor, b_names: _Names, needed: set[Any]) -> tuple[Tensor, _Names]:
    shared = [name for name in a_names if name in b_names]
    batch, summed = ([name for name in shared if (name in needed) == is_kept] for is_kept in (True, False))
    rows, columns = ([name for name in names if name not in shared] for names in (a_names, b_names))
    sizes = dict(zip(a_names + b_names, a.shape + b.shape, strict=True))
    for name in shared:
        (sizes[name],) = broadcast_shape([a.shape[a_names.index(name)]], [sizes[name]])

    def matrices(x: Tensor, names: _Names, *groups: _Names) -> Tensor:
        order = [name for group in groups for name in group]
        whole = _arranged(x, names, order).expand([sizes[name] for name in order])
        return whole.reshape([math.prod(sizes[name] for name in group) for group in groups])

    product = aten.bmm.default(matrices(a, a_names, batch, rows, summed), matrices(b, b_names, batch, summed, columns))
    return product.view([sizes[name] for name in batch + rows + columns]), batch + rows + columns


@rule("einsum")
def _einsum(equation: str, operands: list[Tensor], path: Any) -> Tensor:
    if len({t.dtype for t in operands}) > 1 or not (operands[0].is_floating_point() or operands[0].is_complex()):
        return NotImplemented
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = [_names_in(term, t.ndim) for term, t in zip(inputs.split(","), operands, strict=True)]
    if not arrow:
        output = "..." + "".join(sorted(name for name in set(inputs) if name.isalpha() and inputs.count(name) == 1))
    width = len({name for names in terms for name in names if isinstance(name, int)})
    wanted = _names_in(output, len(output.replace("...", "")) + width)

    result, names = _reduced(operands[0], terms[0], set(wanted).union(*terms[1:]))
    for i in range(1, len(terms)):
        needed = set(wanted).union(*terms[i + 1 :])
        result, names = _contract(result, names, *_reduced(operands[i], terms[i], needed | set(names)), needed)
    return _arranged(result, names, wanted)


@rule("kron")
def _kron(a: Tensor, b: Tensor) -> Tensor:
    rank = max(a.ndim, b.ndim)
    pairs = list(zip(*([1] * (rank - t.ndim) + list(t.shape) for t in (a, b)), strict=True))
    spread = a.reshape([n for size, _ in pairs for n in (size, 1)]) * b.reshape(
        [n for _, size in pairs for n in (1, size)]
    )
    return spread.reshape([outer * inner for outer, inner in pairs])


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return cast((widened(a) * widened(b)).sum(-1), a.dtype)


rules(
    dot=_dot,
    mv=_dot,
    outer=lambda a, b: a.unsqueeze(1) * b,
    inner=lambda a, b: _tensordot(a, b, [-1], [-1]) if a.ndim and b.ndim else a * b,
    addmv=lambda x, matrix, vector, beta, alpha: _accumulated(x, _dot(matrix, vector), beta, alpha),
    addr=lambda x, a, b, beta, alpha: _accumulated(x, a.unsqueeze(1) * b, beta, alpha),
    baddbmm=lambda x, a, b, beta, alpha: _accumulated(x, a.bmm(b), beta, alpha),
    addbmm=lambda x, a, b, beta, alpha: _accumulated(x, a.bmm(b).sum(0), beta, alpha),
    bilinear=lambda a, b, weight, bias: (
        _einsum("...i,oij,...j->...o", [a, weight, b], None) + (0 if bias is None else bias)
    ),
)
