import copy
import math
import pickle

import pytest

import rushlight as torch
from rushlight import distributions as D
from rushlight.distributions import constraints

N = 20000
SCALAR = """
Normal(x, b); Laplace(x, b); Gumbel(x, b); StudentT(a + 6, x, b); Uniform(x, x + b); Exponential(a); Gamma(p, b)
Chi2(a); Beta(a, b); FisherSnedecor(a, b + 20); LogNormal(x, p / 2); HalfNormal(a); Pareto(b, a + 12); Weibull(b, a)
InverseGamma(a + 12, b); Kumaraswamy(a, b); Bernoulli(p); Bernoulli(logits=x); Geometric(p); Binomial(9, p)
Binomial(200, p); NegativeBinomial(a, p); Poisson(a); Poisson(a * 20); MixtureSameFamily(Categorical(p), Normal(x, b))
ContinuousBernoulli(p); ContinuousBernoulli(logits=x / 500); GeneralizedPareto(x, b, p / 10)
"""
VECTOR = """
Dirichlet(a); OneHotCategorical(a); Multinomial(6, logits=x); Independent(Normal(x, b), 1)
Wishart(a[0] + 5, b.diag() + 0.3)
"""
CASES = (SCALAR.strip() + VECTOR).strip().replace("\n", "; ").split("; ")


def build(text, shift=0.0):
    values = dict(a=[1.5, 3.0], b=[2.0, 1.2], p=[0.3, 0.8], x=[-1.0, 0.5])
    leaves = {
        name: (torch.tensor(value, dtype=torch.float64) + shift).requires_grad_() for name, value in values.items()
    }
    return eval(text, {**vars(D), "torch": torch, **leaves}), list(leaves.values())


def assert_mean(samples, expected):
    assert ((samples.mean(0) - expected).abs() <= 5 * samples.std(0) / math.sqrt(len(samples)) + 1e-9).all()


@pytest.mark.parametrize("text", CASES)
def test_samples_moments_density_entropy_and_divergence_agree(text):
    (p, _), (q, _) = build(text), build(text, -0.05)
    x = p.sample((N,))
    assert x.shape == (N, *p.batch_shape, *p.event_shape) and not x.requires_grad and p.support.check(x).all()
    assert_mean(x, p.mean)
    assert_mean((x - p.mean).square(), p.variance)
    assert torch.allclose(p.stddev.square(), p.variance)
    if not text.startswith(("Uniform", "Pareto", "Generalized")):  # whose supports move
        assert_mean((q.log_prob(x) - p.log_prob(x)).exp(), 1)
    if not text.startswith(("Fisher", "Negative", "Poisson", "Mixture")):
        assert_mean(-p.log_prob(x), p.entropy())
    if not text.startswith(("Stud", "Uniform", "Fisher", "Weib", "Kumar", "Negative", "Mixture", "Multin", "General")):
        assert_mean(p.log_prob(x) - q.log_prob(x), D.kl_divergence(p, q))
    wide = p.expand((3, *p.batch_shape))
    assert wide.sample().shape == x[:3].shape and torch.allclose(wide.log_prob(x[0])[2], p.log_prob(x[0]))


@pytest.mark.parametrize("text", [text for text in CASES if build(text)[0].has_rsample])
def test_the_gradient_of_samples_is_that_of_the_mean(text):
    def gradient(of):
        d, leaves = build(text)
        return torch.cat(torch.autograd.grad(of(d).flatten()[0], leaves, materialize_grads=True))

    estimates = torch.stack([gradient(lambda d: d.rsample((200,)).mean(0)) for _ in range(40)])
    assert_mean(estimates, gradient(lambda d: d.mean))


def test_a_gamma_variate_keeps_its_quantile():
    a = torch.logspace(-1.5, 3.6, 400, dtype=torch.float64, requires_grad=True)
    x = D.Gamma(a, 1).rsample()
    (slope,) = torch.autograd.grad(x.sum(), a, create_graph=True)
    with torch.no_grad():
        h = 1e-4 * a.sqrt().minimum(a)
        expected = (D.Gamma(a - h, 1).cdf(x) - D.Gamma(a + h, 1).cdf(x)) / (2 * h * D.Gamma(a, 1).log_prob(x).exp())
    assert torch.allclose(slope, expected, rtol=2e-5, atol=0)
    torch.manual_seed(0)
    assert torch.allclose(torch.func.jvp(lambda a: D.Gamma(a, 1).rsample(), (a,), (torch.ones_like(a),))[1], slope)
    with pytest.raises(NotImplementedError, match="first derivative only"):
        slope.sum().backward()


def test_samplers_under_vmap_and_at_extremes():
    draw = torch.vmap(torch.func.grad(lambda a: D.Gamma(a, 1.0).rsample()), randomness="different")
    assert_mean(draw(torch.full((N,), 2.0)), 1)
    assert torch.poisson(torch.tensor([0, math.inf, 1e30])).tolist() == pytest.approx([0, math.inf, 1e30])
    counts = torch.binomial(torch.tensor([0, 5, 5, 5, 1e25]), torch.tensor([0.5, 0, 1, math.nan, 0.5]))
    assert counts.tolist() == pytest.approx([0, 0, 5, math.nan, 5e24], nan_ok=True)
    assert D.Dirichlet(torch.full((3,), 1e-6)).sample((50,)).log().isfinite().all()
    with pytest.raises(RuntimeError, match="non-negative"):
        torch.poisson(torch.tensor(-1.0))
    assert_mean(torch.empty(N).geometric_(0.25), 4)
    assert_mean(torch.empty(N).log_normal_(1, 2).log(), 1)
    assert_mean((torch.empty(N).cauchy_(1, 2) < 3).float(), 0.75)


@pytest.mark.parametrize("text", ["Normal(x, b)", "Cauchy(x, b)", "Laplace(x, b)", "Gumbel(x, b)", "HalfCauchy(a)"])
def test_icdf_inverts_cdf_whose_slope_is_the_density(text):
    d, (_, _, p, _) = build(text)
    x = d.icdf(p).detach().requires_grad_()
    assert torch.allclose(d.cdf(x), p) and torch.allclose(*torch.autograd.grad(d.cdf(x).sum(), x), d.log_prob(x).exp())
    assert (d.log_prob(d.mode) > d.log_prob(x)).all()


def test_categorical_with_masked_choices():
    logits = torch.tensor([[0, -math.inf, 0], [math.log(3), 0, -math.inf]], requires_grad=True)
    d = D.categorical.Categorical(logits=logits)
    assert torch.allclose(d.probs, torch.tensor([[0.5, 0, 0.5], [0.75, 0.25, 0]])) and d.mode[1] == 0
    assert (
        torch.allclose(d.log_prob(d.enumerate_support()), d.logits.t()) and d.log_prob(d.sample((99,))).isfinite().all()
    )
    (d.entropy() + D.kl.kl_divergence(d, D.Categorical(torch.ones(3)))).sum().backward()
    assert logits.grad.abs().max() < 1e-6  # their sum is log 3


@pytest.mark.parametrize(
    "transform",
    [
        D.AffineTransform(1.0, torch.tensor([2.0, -3.0, 4.0]).double()),
        D.TanhTransform(cache_size=1),
        D.ComposeTransform([D.SoftplusTransform(), D.PowerTransform(2.0), D.ExpTransform().inv]),
        D.CatTransform([D.SigmoidTransform(), D.ExpTransform()], -1, [2, 1]),
        D.StackTransform([D.SigmoidTransform(), D.ExpTransform(), D.TanhTransform()], -1),
        D.biject_to(constraints.simplex),
        D.biject_to(constraints.independent(constraints.interval(-1, 4), 1)),
    ],
)
def test_transforms_invert_and_know_their_jacobian(transform):
    x = torch.randn(3, dtype=torch.float64)
    y, jacobian = transform(x), torch.autograd.functional.jacobian(transform, x.clone())
    log_det = jacobian.diagonal().abs().log().sum()  # each is triangular
    assert transform.codomain.check(y).all() and torch.allclose(transform.inv(y.clone()), x)
    assert torch.allclose(transform.log_abs_det_jacobian(x, y).sum(), log_det) and transform.inv.inv == transform
    base = D.normal.Normal(torch.zeros_like(x), 1)
    assert torch.allclose(
        D.TransformedDistribution(base, transform).log_prob(y).sum(), base.log_prob(x).sum() - log_det
    )


def test_validation():
    for wrong in (
        lambda: D.Normal(0, -1),
        lambda: D.Normal(math.nan, 1),
        lambda: D.Uniform(1, 0),
        lambda: D.Bernoulli(0.5, 0.5),
        lambda: D.Categorical(torch.tensor([2.0, -1.0])),
        lambda: D.Categorical(torch.ones(2)).log_prob(torch.tensor(0.5)),
        lambda: D.Normal(torch.zeros(2), 1).log_prob(torch.zeros(3)),
        lambda: torch.vmap(lambda scale: D.Normal(0, scale).mean)(torch.tensor([1.0, -1.0])),
    ):
        with pytest.raises(ValueError):
            wrong()
    D.Distribution.set_default_validate_args(False)
    try:
        assert D.Normal(0, -1).entropy().isnan()
    finally:
        D.Distribution.set_default_validate_args(True)


def test_an_exponential_family_of_ones_own():
    class Waiting(D.ExponentialFamily):
        _mean_carrier_measure = 0

        def __init__(self, rate):
            self.rate = torch.tensor(rate)
            super().__init__(self.rate.shape)

        _natural_params = property(lambda self: (-self.rate,))

        def _log_normalizer(self, x):
            return -(-x).log()

    assert torch.allclose(Waiting(2.0).entropy(), D.Exponential(2.0).entropy())
    assert torch.allclose(D.kl_divergence(Waiting(2.0), Waiting(3.0)), D.kl_divergence(D.Gamma(1, 2), D.Exponential(3)))
    with pytest.raises(NotImplementedError, match="expand"):
        Waiting(2.0).expand((3,))


def test_copies():
    d = D.RelaxedOneHotCategorical(0.5, logits=torch.zeros(3))
    x = d.rsample()
    assert copy.deepcopy(d).log_prob(x) == pickle.loads(pickle.dumps(d)).log_prob(x) == d.log_prob(x)


@pytest.mark.parametrize("mode", ["fullgraph", "static"])
@pytest.mark.parametrize("text", [*CASES, "Categorical(logits=x)"])
def test_compiled_whole(text, mode):
    def score():
        d = make()
        return d.log_prob(d.sample((3,))).detach()

    def scores(function):
        torch.manual_seed(0)
        return torch.stack([function() for _ in range(7)])

    make = eval(f"lambda: {text}", vars(D) | dict(zip("abpx", build(text)[1], strict=True)))
    assert torch.allclose(scores(torch.compile(score, **{mode: True})), scores(score))


@pytest.mark.parametrize("form", ["covariance_matrix", "precision_matrix", "scale_tril", "low rank"])
def test_multivariate_normal(form):
    loc, factor, diagonal = (torch.rand(*shape, dtype=torch.float64) + 0.1 for shape in ((2, 3), (2, 3, 2), (3,)))
    covariance = factor @ factor.mT + diagonal.diag()
    forms = dict(covariance_matrix=covariance, precision_matrix=covariance.inverse())
    forms["scale_tril"] = torch.linalg.cholesky(covariance)
    d = (
        D.MultivariateNormal(loc, **{form: forms[form]})
        if form in forms
        else D.LowRankMultivariateNormal(loc, factor, diagonal)
    )
    assert all(torch.allclose(getattr(d, name), matrix) for name, matrix in forms.items())
    x, standard = d.rsample((N,)), D.MultivariateNormal(loc[0], torch.eye(3, dtype=torch.float64))
    assert_mean((x - loc).unsqueeze(-1) * (x - loc).unsqueeze(-2), covariance)
    assert_mean(-d.log_prob(x), d.entropy())
    assert_mean(d.log_prob(x) - standard.log_prob(x), D.kl_divergence(d, standard))
    assert torch.allclose(standard.log_prob(x), D.Normal(loc[0], 1).log_prob(x).sum(-1))
    assert not constraints.positive_definite.check(-covariance).any()


def test_von_mises():
    d = D.VonMises(torch.tensor([0.5, 3.0], dtype=torch.float64), torch.tensor([0.01, 40.0], dtype=torch.float64))
    x = d.sample((N,))
    assert (x.abs() <= math.pi).all()
    assert_mean(1 - (x - d.loc).cos(), d.variance)
    circle = torch.linspace(-math.pi, math.pi, 400, dtype=torch.float64)[:, None]
    assert torch.trapezoid(d.log_prob(circle).exp(), circle, dim=0).tolist() == pytest.approx([1, 1])


def test_correlation_factors():
    p, q = (D.LKJCholesky(4, torch.tensor(c, dtype=torch.float64)) for c in (2.0, 2.3))
    factors = p.sample((N,))
    assert p.support.check(factors).all()
    assert_mean((q.log_prob(factors) - p.log_prob(factors)).exp(), 1)
    assert_mean((factors @ factors.mT)[:, 3, :3].square(), 1 / 7)  # 1 / (2 concentration + dim - 1)
    to = D.biject_to(p.support)
    x = to.inv(factors[0])
    assert torch.allclose(to(x), factors[0])
    jacobian = torch.func.jacrev(lambda x: D.utils.tril_matrix_to_vec(to(x), -1))(x)
    assert torch.allclose(to.log_abs_det_jacobian(x, to(x)), jacobian.slogdet().logabsdet)
