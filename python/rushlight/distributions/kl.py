"""KL(p || q) in closed form, by the most specific rule that is registered for the two classes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C
from .._C import Tensor
from ..nn import functional as F
from .bernoulli import Bernoulli
from .beta import Beta
from .binomial import Binomial
from .categorical import Categorical
from .cauchy import Cauchy
from .continuous_bernoulli import ContinuousBernoulli
from .dirichlet import Dirichlet
from .distribution import Distribution
from .exp_family import ExponentialFamily
from .exponential import Exponential
from .gamma import Gamma
from .geometric import Geometric
from .gumbel import Gumbel
from .half_normal import HalfNormal
from .independent import Independent
from .laplace import Laplace
from .lowrank_multivariate_normal import LowRankMultivariateNormal
from .multivariate_normal import MultivariateNormal
from .normal import Normal
from .one_hot_categorical import OneHotCategorical
from .pareto import Pareto
from .poisson import Poisson
from .transformed_distribution import TransformedDistribution
from .uniform import Uniform
from .utils import (
    _broadcast_shapes,
    _log_beta,
    _solve,
    _sum_rightmost,
    euler_constant,
)

__all__ = ["kl_divergence", "register_kl"]


_Rule = Callable[[Any, Any], Tensor]
_KL_REGISTRY: dict[tuple[type, type], _Rule] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Rule], _Rule]:
    """A decorator that makes a function the formula of kl_divergence for two classes."""
    if not all(isinstance(kind, type) for kind in (type_p, type_q)):
        raise TypeError(f"register_kl takes two classes, not {type_p!r} and {type_q!r}")

    def register(rule: _Rule) -> _Rule:
        _KL_REGISTRY[type_p, type_q] = rule
        _rule_for.cache_clear()
        return rule

    return register


@functools.cache
def _rule_for(type_p: type, type_q: type) -> _Rule:
    for pair in ((a, b) for a in type_p.__mro__ for b in type_q.__mro__):
        if pair in _KL_REGISTRY:
            return _KL_REGISTRY[pair]
    raise NotImplementedError(f"No KL(p || q) is implemented for p type {type_p.__name__} and q type {type_q.__name__}")


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean, under p, of log p - log q, for each member of the batch."""
    return _rule_for(type(p), type(q))(p, q)  # type: ignore[arg-type]


def _for_each(types_p: Sequence[type], *types_q: type) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _KL_REGISTRY.update({(a, b): rule for a in types_p for b in types_q})
        return rule

    return register


def _same_class(kind: type) -> Callable[[_Rule], _Rule]:
    return register_kl(kind, kind)


def _surprise(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """p log(p / q), with its limits where either is 0."""
    return (p * log_ratio.masked_fill((p == 0) | (q == 0), 0)).masked_fill((q == 0) & (p != 0), math.inf)


# ---- Within a family


@_same_class(Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() + q._standardized(p.loc).square() - 1) / 2 - ratio.log()


@_same_class(HalfNormal)
def _half_normal(p: HalfNormal, q: HalfNormal) -> Tensor:
    return _normal(p.base_dist, q.base_dist)


@_for_each([MultivariateNormal, LowRankMultivariateNormal], MultivariateNormal, LowRankMultivariateNormal)
def _multivariate_normal(p: Any, q: Any) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"the event shapes {tuple(p.event_shape)} and {tuple(q.event_shape)} differ")
    trace = _solve(q.scale_tril, p.scale_tril).square().sum((-2, -1))
    return (trace + q._distance(q.loc - p.loc) - p.event_shape[0]) / 2 + q._half_log_det() - p._half_log_det()


@_same_class(Categorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _surprise(p.probs, q.probs, p.logits - q.logits).sum(-1)


@_same_class(OneHotCategorical)
def _one_hot(p: OneHotCategorical, q: OneHotCategorical) -> Tensor:
    return _categorical(p._categorical, q._categorical)


@_same_class(Bernoulli)
def _coin(p: Any, q: Any) -> Tensor:
    heads = _surprise(p.probs, q.probs, F.logsigmoid(p.logits) - F.logsigmoid(q.logits))
    return heads + _surprise(1 - p.probs, 1 - q.probs, F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits))


@_same_class(Geometric)
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    return _coin(p, q) / p.probs


@_same_class(Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    if not _C._is_all_true(p.total_count >= q.total_count):
        raise NotImplementedError("KL between Binomials has no closed form where q has the larger total_count")
    return (p.total_count * _coin(p, q)).where(p.total_count == q.total_count, math.inf)


@_same_class(Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return p.rate.xlogy(p.rate / q.rate) + q.rate - p.rate


@_same_class(Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    return ((p.concentration - q.concentration) * p._mean_log()).sum(-1) + q._log_volume() - p._log_volume()


@_same_class(Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


@_same_class(Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale - q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log1p()


@_same_class(Pareto)
def _pareto(p: Pareto, q: Pareto) -> Tensor:
    ratio = q.alpha / p.alpha
    return (q.alpha * (p.scale / q.scale).log() + ratio - ratio.log() - 1).where(p.scale >= q.scale, math.inf)


@_same_class(Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("KL between Independents needs the same reinterpreted_batch_ndims")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@_same_class(TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError("KL between TransformedDistributions needs the same transforms and event shape")
    return kl_divergence(p.base_dist, q.base_dist)


@_same_class(ExponentialFamily)
def _bregman(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise NotImplementedError(
            f"No KL(p || q) is implemented for p type {type(p).__name__} and q type {type(q).__name__}"
        )
    return q._log_normalizer(*q._natural_params) - p._tangent_at(q._natural_params)


# ---- Minus p's entropy, minus the mean of q's log density, which needs only a few of p's moments


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    return (high.xlogy(high) - low.xlogy(low)) / (high - low) - 1


def _mean_log(p: Any) -> Tensor:
    if isinstance(p, Beta):
        return p._dirichlet._mean_log()[..., 0]
    if isinstance(p, Uniform):
        return _mean_log_between(p.low, p.high)
    if isinstance(p, Pareto):
        return p.scale.log() + p.alpha.reciprocal()
    return (p.concentration.digamma() if isinstance(p, Gamma) else -euler_constant) - p.rate.log()


@_for_each([Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform], Normal)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    return p.variance / (2 * q.variance) + q._standardized(p.mean).square() / 2 + (q.entropy() - 0.5) - p.entropy()


@_for_each([Beta, ContinuousBernoulli, Exponential, Gamma, Pareto, Uniform], Exponential)
def _to_exponential(p: Distribution, q: Exponential) -> Tensor:
    result = q.rate * p.mean - q.rate.log() - p.entropy()
    return result.where(p.low >= 0, math.inf) if isinstance(p, Uniform) else result


@_for_each([Beta, Exponential, Gamma, Pareto, Uniform], Gamma)
def _to_gamma(p: Distribution, q: Gamma) -> Tensor:
    a = q.concentration
    result = q.rate * p.mean - (a - 1) * _mean_log(p) + a.lgamma() - a * q.rate.log() - p.entropy()
    return result.where(p.low >= 0, math.inf) if isinstance(p, Uniform) else result


@register_kl(Uniform, Beta)
def _to_beta(p: Uniform, q: Beta) -> Tensor:
    a, b = q.concentration1, q.concentration0
    mean_log_density = (a - 1) * _mean_log(p) + (b - 1) * _mean_log_between(1 - p.high, 1 - p.low) - _log_beta(a, b)
    return (-mean_log_density - p.entropy()).where((p.low >= 0) & (p.high <= 1), math.inf)


@register_kl(Uniform, Pareto)
def _to_pareto(p: Uniform, q: Pareto) -> Tensor:
    result = (q.alpha + 1) * _mean_log(p) - q.alpha.log() - q.alpha * q.scale.log() - p.entropy()
    return result.where(p.low >= q.scale, math.inf)


@_for_each([Beta, ContinuousBernoulli, Uniform], ContinuousBernoulli)
def _to_continuous_bernoulli(p: Distribution, q: ContinuousBernoulli) -> Tensor:
    result = q._log_normalizer(q.logits) - q.logits * p.mean - p.entropy()
    return result.where((p.low >= 0) & (p.high <= 1), math.inf) if isinstance(p, Uniform) else result


@_for_each([Beta, ContinuousBernoulli, Uniform], Uniform)
def _to_uniform(p: Distribution, q: Uniform) -> Tensor:
    inside = (q.low <= p.support.lower_bound) & (q.high >= p.support.upper_bound)
    return (q.entropy() - p.entropy()).where(inside, math.inf)


@_for_each([Laplace, Normal], Laplace)
def _to_laplace(p: Any, q: Laplace) -> Tensor:
    z = p._standardized(q.loc).abs()
    if isinstance(p, Normal):
        distance = z * (z * math.sqrt(0.5)).erf() + math.sqrt(2 / math.pi) * (-z.square() / 2).exp()
    else:
        distance = z + (-z).exp()
    return distance * p.scale / q.scale + (q.entropy() - 1) - p.entropy()


def _log_mean_decay(p: Any, scale: Tensor) -> Tensor:
    """The log of the mean of exp(-x / scale)."""
    if isinstance(p, Uniform):
        width = (p.high - p.low) / scale
        return (-(-width).expm1() / width).log() - p.low / scale
    if isinstance(p, (Exponential, Gamma)):
        return -getattr(p, "concentration", 1) * (p.rate * scale).reciprocal().log1p()
    ratio = p.scale / scale
    return (ratio.square() / 2 if isinstance(p, Normal) else (1 + ratio).lgamma()) - p.loc / scale


@_for_each([Exponential, Gamma, Gumbel, Normal, Uniform], Gumbel)
def _to_gumbel(p: Distribution, q: Gumbel) -> Tensor:
    tail = (_log_mean_decay(p, q.scale) + q.loc / q.scale).exp()
    return (p.mean - q.loc) / q.scale + tail + q.scale.log() - p.entropy()


@_for_each([Gumbel, Laplace, Normal], Beta, ContinuousBernoulli, Exponential, Gamma, Pareto, Uniform)
@_for_each([Exponential, Gamma], Beta, ContinuousBernoulli, Pareto, Uniform)
@_for_each([Pareto], Beta, ContinuousBernoulli, Uniform)
@_for_each([Beta, ContinuousBernoulli], Pareto)
@_for_each([Poisson], Bernoulli, Binomial)
def _beyond_support(p: Distribution, q: Distribution) -> Tensor:
    return p.mean.new_full(_broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)
