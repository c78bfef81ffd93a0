"""Invertible maps with a log determinant, from which TransformedDistribution makes new distributions."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any

from .. import _C
from .._C import Size, Tensor
from .._limits import finfo
from ..nn import functional as F
from . import constraints
from .constraints import Constraint
from .distribution import _Shape
from .utils import (
    _broadcast_shapes,
    _cholesky,
    _sum_rightmost,
    _triangle_size,
    broadcast_all,
    lazy_property,
    tril_matrix_to_vec,
    vec_to_tril_matrix,
)

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "CatTransform",
    "ComposeTransform",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "ExpTransform",
    "IndependentTransform",
    "LowerCholeskyTransform",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
    "identity_transform",
]


def _with_event_dim(constraint: Constraint, event_dim: int) -> Constraint:
    more = event_dim - constraint.event_dim
    return constraints.independent(constraint, more) if more > 0 else constraint


class Transform:
    """A subclass gives _call, _inverse, log_abs_det_jacobian, domain and codomain.

    With cache_size=1, the inverse of the latest result is its very input, which is exact where inverting is not.
    """

    bijective: Any = False
    domain: Any
    codomain: Any
    _inv: Any = None  # where a subclass may keep a weak reference to its inverse

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not isinstance(value, weakref.ref)}

    def __init__(self, cache_size: int = 0) -> None:
        self._start_cache(cache_size)
        super().__init__()  # a subclass may also be a Module

    def _start_cache(self, cache_size: int) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, not {cache_size}")
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = None, None

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        return self._cached_x_y[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        return self._cached_x_y[0]

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no _call()")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |det dy/dx| for each event, where y is the transform of x."""
        raise NotImplementedError(f"{type(self).__name__} has no log_abs_det_jacobian()")

    @property
    def sign(self) -> Any:
        """Of the slope, for a monotone map of one number."""
        raise NotImplementedError(f"{type(self).__name__} has no sign")

    @property
    def inv(self) -> Transform:
        """The inverse transform."""
        return _InverseTransform(self)

    @property
    def event_dim(self) -> int:
        """How many trailing dimensions make one event. The domain and the codomain must agree on it."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError(f"{type(self).__name__}'s domain and codomain each have their own event_dim")
        return self.domain.event_dim

    def forward_shape(self, shape: _Shape) -> Any:
        """The shape of the result for an input of this shape."""
        return shape

    def inverse_shape(self, shape: _Shape) -> Any:
        """The shape of the input for a result of this shape."""
        return shape

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The transform, made to remember its last input and result if `cache_size` is 1."""
        import copy

        if cache_size == self._cache_size:
            return self
        twin = copy.copy(self)
        twin._start_cache(cache_size)
        return twin

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return a is b or _C._is_all_true(a == b)
    return not isinstance(a, Tensor) and not isinstance(b, Tensor) and a == b


class _Valued(Transform):
    """Equal to another of its class whose public attributes are equal."""

    def __eq__(self, other: object) -> bool:
        mine = [name for name in vars(self) if name[0] != "_" and name not in ("domain", "codomain", "bijective")]
        return type(other) is type(self) and all(_same(getattr(self, name), getattr(other, name)) for name in mine)

    def __hash__(self) -> int:
        return hash(type(self))


class _InverseTransform(_Valued):
    def __init__(self, transform: Transform) -> None:
        super().__init__()
        self.original, self.bijective = transform, transform.bijective
        self.domain, self.codomain = transform.codomain, transform.domain

    @property
    def inv(self) -> Transform:
        return self.original

    _inv = inv

    @property
    def sign(self) -> Any:
        return self.original.sign

    def _call(self, x: Tensor) -> Tensor:
        return self.original._inv_call(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.original(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self.original.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: _Shape) -> Any:
        return self.original.inverse_shape(shape)

    def inverse_shape(self, shape: _Shape) -> Any:
        return self.original.forward_shape(shape)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self.original.with_cache(cache_size).inv

    def __repr__(self) -> str:
        return f"_InverseTransform({self.original})"


# ---- Of one number


class _Increasing(_Valued):
    domain: Any = constraints.real
    bijective = True

    @property
    def sign(self) -> Any:
        return 1


class ExpTransform(_Increasing):
    """y = exp(x)."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


def _inside_unit_interval(y: Tensor) -> Tensor:
    limits = finfo(y.dtype)
    return y.clamp(limits.tiny, 1 - limits.eps)


def _clipped_sigmoid(x: Tensor) -> Tensor:
    return _inside_unit_interval(x.sigmoid())


class SigmoidTransform(_Increasing):
    """y = 1 / (1 + exp(-x))."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _clipped_sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        y = _inside_unit_interval(y)
        return y.log() - (-y).log1p()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x) + F.logsigmoid(-x)


class SoftplusTransform(_Increasing):
    """y = log(1 + exp(x))."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return F.softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x)


class TanhTransform(_Increasing):
    """tanh rounds to 1 early, where the inverse is infinite; cache_size=1 avoids inverting a sample."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 * (F.logsigmoid(2 * x) - x + math.log(2))


class CumulativeDistributionTransform(_Increasing):
    """y = distribution.cdf(x)."""

    codomain = constraints.unit_interval

    def __init__(self, distribution: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    @lazy_property
    def domain(self) -> Any:
        """The constraint that inputs meet."""
        return self.distribution.support

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)


class AbsTransform(_Valued):
    """y = |x|."""

    domain, codomain = constraints.real, constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class PowerTransform(_Valued):
    """y = x ** exponent, for positive x."""

    domain = codomain = constraints.positive
    bijective = True

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    @property
    def sign(self) -> Any:
        return self.exponent.sign()

    def _call(self, x: Tensor) -> Tensor:
        return x.pow(self.exponent)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.pow(1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()

    def forward_shape(self, shape: _Shape) -> Any:
        return _broadcast_shapes(shape, self.exponent.shape)

    inverse_shape = forward_shape


class AffineTransform(_Valued):
    """loc + scale * x, with the last `event_dim` dimensions as one event."""

    bijective = True

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self._event_dim = event_dim

    @lazy_property
    def domain(self) -> Any:
        """The constraint that inputs meet."""
        return _with_event_dim(constraints.real, self._event_dim)

    @lazy_property
    def codomain(self) -> Any:
        """The constraint that results meet."""
        return _with_event_dim(constraints.real, self._event_dim)

    @property
    def sign(self) -> Any:
        return self.scale.sign() if isinstance(self.scale, Tensor) else int(self.scale > 0) - int(self.scale < 0)

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale = self.scale if isinstance(self.scale, Tensor) else x.new_full((), self.scale)
        return _sum_rightmost(_C.broadcast_tensors(scale.abs().log(), x)[0], self.event_dim)

    def forward_shape(self, shape: _Shape) -> Any:
        return _broadcast_shapes(shape, getattr(self.loc, "shape", ()), getattr(self.scale, "shape", ()))

    inverse_shape = forward_shape


# ---- Of vectors and matrices


class SoftmaxTransform(_Valued):
    """The softmax of the last dimension. It is not one to one."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class StickBreakingTransform(_Valued):
    """n numbers, each the log odds of one share against all later ones, give n + 1 shares. Zeros give equal shares."""

    domain, codomain = constraints.real_vector, constraints.simplex
    bijective = True

    @staticmethod
    def _log_later_counts(x: Tensor) -> Tensor:
        return _C.arange(x.size(-1), 0, -1, dtype=x.dtype).log()

    def _call(self, x: Tensor) -> Tensor:
        taken = _inside_unit_interval((x - self._log_later_counts(x)).sigmoid())
        one = x.new_ones((*x.shape[:-1], 1))
        return _C.cat([taken, one], -1) * _C.cat([one, (1 - taken).cumprod(-1)], -1)

    def _inverse(self, y: Tensor) -> Tensor:
        shares, later = y[..., :-1], y[..., 1:].flip(-1).cumsum(-1).flip(-1)
        return shares.log() - later.clamp(min=finfo(y.dtype).tiny).log() + self._log_later_counts(shares)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (F.logsigmoid(self._log_later_counts(x) - x) + y[..., :-1].log()).sum(-1)

    def forward_shape(self, shape: _Shape) -> Any:
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: _Shape) -> Any:
        return Size((*shape[:-1], shape[-1] - 1))


class CorrCholeskyTransform(_Valued):
    """n (n - 1) / 2 numbers give the Cholesky factor of a correlation matrix of size n. The tanh of each is the signed
    share that its element takes of the length that is left in its row."""

    domain, codomain = constraints.real_vector, constraints.corr_cholesky
    bijective = True

    @staticmethod
    def _room(y: Tensor) -> Tensor:
        """The squared length that each element below the diagonal shares with those after it."""
        return tril_matrix_to_vec(y.square().flip(-1).cumsum(-1).flip(-1), -1)

    def _call(self, x: Tensor) -> Tensor:
        edge = 1 - finfo(x.dtype).eps
        shares = vec_to_tril_matrix(x.tanh().clamp(-edge, edge), -1)
        left = F.pad((1 - shares.square()).sqrt().cumprod(-1)[..., :-1], (1, 0), value=1)
        return (shares + _C.eye(shares.size(-1), dtype=x.dtype)) * left

    def _inverse(self, y: Tensor) -> Tensor:
        return (tril_matrix_to_vec(y, -1) / self._room(y).sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self._room(y).log() / 2 + TanhTransform().log_abs_det_jacobian(x, y)).sum(-1)

    def forward_shape(self, shape: _Shape) -> Any:
        if not shape:
            raise ValueError("CorrCholeskyTransform needs a vector, not a number")
        size = _triangle_size(shape[-1], -1)
        return Size((*shape[:-1], size, size))

    def inverse_shape(self, shape: _Shape) -> Any:
        if len(shape) < 2 or shape[-1] != shape[-2]:
            raise ValueError(f"the shape {tuple(shape)} is not that of a square matrix")
        return Size((*shape[:-2], shape[-1] * (shape[-1] - 1) // 2))


class LowerCholeskyTransform(_Valued):
    """Keeps a matrix's lower triangle, with exp of its diagonal."""

    domain: Any = constraints.independent(constraints.real, 2)
    codomain: Any = constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(LowerCholeskyTransform):
    """y = l @ l.mT, where l is the LowerCholeskyTransform of x."""

    codomain = constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = super()._call(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return super()._inverse(_cholesky(y))


def _with_ending(shape: _Shape, old: Size, new: Size) -> Size:
    kept = len(shape) - len(old)
    if kept < 0 or tuple(shape[kept:]) != old:
        raise ValueError(f"the shape {tuple(shape)} does not end in {tuple(old)}")
    return Size((*shape[:kept], *new))


class ReshapeTransform(_Valued):
    """Gives each event another shape."""

    bijective = True

    def __init__(self, in_shape: _Shape, out_shape: _Shape, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"the shapes {tuple(in_shape)} and {tuple(out_shape)} have different numbers of elements")

    @lazy_property
    def domain(self) -> Any:
        """The constraint that inputs meet."""
        return _with_event_dim(constraints.real, len(self.in_shape))

    @lazy_property
    def codomain(self) -> Any:
        """The constraint that results meet."""
        return _with_event_dim(constraints.real, len(self.out_shape))

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(_with_ending(x.shape, self.in_shape, Size()))

    def forward_shape(self, shape: _Shape) -> Any:
        return _with_ending(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: _Shape) -> Any:
        return _with_ending(shape, self.out_shape, self.in_shape)


# ---- Made from others


class ComposeTransform(_Valued):
    """The parts, first to last. Its events are the smallest that every part can work on."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) for part in parts] if cache_size else parts

    def _spare_dims(self) -> list[int]:
        """How many dimensions of an event each part leaves to be summed."""
        spare, gained = [], 0
        for part in self.parts:
            spare.append(gained - part.domain.event_dim)
            gained += part.codomain.event_dim - part.domain.event_dim
        return [count - min(spare) for count in spare]

    def _end(self, index: int, side: str) -> Any:
        if not self.parts:
            return constraints.real
        constraint = getattr(self.parts[index], side)
        return _with_event_dim(constraint, constraint.event_dim + self._spare_dims()[index])

    @constraints.dependent_property
    def domain(self) -> Any:
        """The constraint that inputs meet."""
        return self._end(0, "domain")

    @constraints.dependent_property
    def codomain(self) -> Any:
        """The constraint that results meet."""
        return self._end(-1, "codomain")

    @lazy_property
    def bijective(self) -> Any:
        return all(part.bijective for part in self.parts)

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    @property
    def inv(self) -> Transform:
        return ComposeTransform([part.inv for part in reversed(self.parts)])

    def _call(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda x, part: part(x), self.parts, x)

    def _inverse(self, y: Tensor) -> Tensor:
        return functools.reduce(lambda y, part: part.inv(y), reversed(self.parts), y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = []
        for i, (part, summed) in enumerate(zip(self.parts, self._spare_dims(), strict=True), 1):
            before, x = x, y if i == len(self.parts) else part(x)
            terms.append(_sum_rightmost(part.log_abs_det_jacobian(before, x), summed))
        return functools.reduce(_C.add, terms) if terms else _C.zeros_like(x)

    def forward_shape(self, shape: _Shape) -> Any:
        return functools.reduce(lambda shape, part: part.forward_shape(shape), self.parts, shape)

    def inverse_shape(self, shape: _Shape) -> Any:
        return functools.reduce(lambda shape, part: part.inverse_shape(shape), reversed(self.parts), shape)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else ComposeTransform(self.parts, cache_size)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.parts))})"


identity_transform = ComposeTransform([])


class IndependentTransform(ComposeTransform):
    """Another transform, with more dimensions in each event."""

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__([base_transform], cache_size)
        self.base_transform, self.reinterpreted_batch_ndims = self.parts[0], reinterpreted_batch_ndims

    def _spare_dims(self) -> list[int]:
        return [self.reinterpreted_batch_ndims]

    @property
    def inv(self) -> Transform:
        return _InverseTransform(self)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return IndependentTransform(self.base_transform, self.reinterpreted_batch_ndims, cache_size)


class _Piecewise(_Valued):
    """A transform for each piece along one dimension."""

    def __init__(self, tseq: Sequence[Transform], dim: int, cache_size: int) -> None:
        super().__init__(cache_size)
        self.transforms = [t.with_cache(cache_size) if cache_size else t for t in tseq]
        self.dim, self.bijective = dim, all(t.bijective for t in tseq)

    def _pieces(self, x: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def _joined(self, pieces: list[Tensor], dim: int) -> Tensor:
        raise NotImplementedError

    def _call(self, x: Tensor) -> Tensor:
        return self._joined([t(piece) for t, piece in zip(self.transforms, self._pieces(x), strict=True)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._joined([t.inv(piece) for t, piece in zip(self.transforms, self._pieces(y), strict=True)], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        event_dim = max(t.event_dim for t in self.transforms)
        terms = [
            _sum_rightmost(t.log_abs_det_jacobian(a, b), event_dim - t.event_dim)
            for t, a, b in zip(self.transforms, self._pieces(x), self._pieces(y), strict=True)
        ]
        dim = self.dim % x.ndim
        return self._joined(terms, dim) if dim < x.ndim - event_dim else functools.reduce(_C.add, terms)


class CatTransform(_Piecewise):
    """Applies each transform to its own stretch, of the given `lengths`, along `dim`."""

    def __init__(
        self, tseq: Sequence[Transform], dim: int = 0, lengths: Sequence[int] | None = None, cache_size: int = 0
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = list(lengths or [1] * len(tseq))
        self.length = sum(self.lengths)

    @lazy_property
    def domain(self) -> Any:
        """The constraint that inputs meet."""
        return constraints.cat([t.domain for t in self.transforms], self.dim, self.lengths)

    @lazy_property
    def codomain(self) -> Any:
        """The constraint that results meet."""
        return constraints.cat([t.codomain for t in self.transforms], self.dim, self.lengths)

    def _pieces(self, x: Tensor) -> Sequence[Tensor]:
        return x.split(self.lengths, self.dim)

    def _joined(self, pieces: list[Tensor], dim: int) -> Tensor:
        return _C.cat(pieces, dim)


class StackTransform(_Piecewise):
    """Applies transform i to slice i along `dim`."""

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(tseq, dim, cache_size)

    @lazy_property
    def domain(self) -> Any:
        """The constraint that inputs meet."""
        return constraints.stack([t.domain for t in self.transforms], self.dim)

    @lazy_property
    def codomain(self) -> Any:
        """The constraint that results meet."""
        return constraints.stack([t.codomain for t in self.transforms], self.dim)

    def _pieces(self, x: Tensor) -> Sequence[Tensor]:
        return x.unbind(self.dim)

    def _joined(self, pieces: list[Tensor], dim: int) -> Tensor:
        return _C.stack(pieces, dim)
