"""Samples, densities, moments, gradients and divergences beside PyTorch's, from the same seed."""

import itertools

import numpy as np
import pytest

import rushlight

torch = pytest.importorskip("torch")

# a and b are positive, p is in (0, 1), x is real, and m is positive definite. Each has the shape (2, 3), or (2, 3, 3).
CASES = """
Normal(x, b[0])
Cauchy(x, b)
Laplace(x, b)
Gumbel(x, b)
StudentT(a, x, b)
Uniform(-p, b)
Exponential(a)
Gamma(a, b)
Chi2(a)
Beta(a, b)
Dirichlet(a)
FisherSnedecor(a, 2 * b)
LogNormal(x, p)
LogisticNormal(x, p)
HalfNormal(a)
HalfCauchy(a)
Pareto(a, b)
Weibull(a, b)
InverseGamma(a, b)
Kumaraswamy(a, b)
ContinuousBernoulli(p)
ContinuousBernoulli(logits=x * 9)
GeneralizedPareto(x.float(), b.float(), p.float() - 0.5)
VonMises(x, a)
LKJCholesky(2, a)
TransformedDistribution(Normal(x, p), [CorrCholeskyTransform()])
Bernoulli(p)
Bernoulli(logits=x)
Geometric(p)
Binomial(70, p)
NegativeBinomial(a, logits=x)
Poisson(a * 9)
Categorical(a)
Categorical(logits=x)
OneHotCategorical(logits=x)
OneHotCategoricalStraightThrough(a)
Multinomial(5, a)
RelaxedBernoulli(b[0, 0].detach(), p)
RelaxedOneHotCategorical(b[0, 0].detach(), logits=x)
Independent(Normal(x, b), 1)
MixtureSameFamily(Categorical(a), Normal(x, b))
MixtureSameFamily(Categorical(a[:, 0]), Independent(Normal(x, b), 1))
MultivariateNormal(x, m)
MultivariateNormal(x, precision_matrix=m[0])
MultivariateNormal(x[0], scale_tril=m.tril())
LowRankMultivariateNormal(x, m[:, :, :2], b[0])
TransformedDistribution(Normal(x[0], 0.5), [TanhTransform(1), AffineTransform(a, -2.0)])
TransformedDistribution(Normal(x, p), [AffineTransform(a, b, 1), SoftplusTransform(), ReshapeTransform((2, 3), (6,))])
TransformedDistribution(Normal(x, p), [CatTransform([ExpTransform(), SigmoidTransform()], -1, [1, 2])])
TransformedDistribution(Normal(x, p), [biject_to(constraints.independent(constraints.less_than(a), 1))])
TransformedDistribution(Dirichlet(a), [biject_to(constraints.simplex).inv])
""".strip().splitlines()


def build(t, text, seed=0):
    t.manual_seed(seed)
    a, b, p, x = (
        t.rand(2, 3, dtype=t.float64) * width + low for low, width in ((0.5, 4), (0.5, 3), (0.1, 0.8), (-1, 2))
    )
    m = t.randn(2, 3, 3, dtype=t.float64)
    leaves = {name: value.requires_grad_() for name, value in dict(a=a, b=b, p=p, x=x, m=m @ m.mT + t.eye(3)).items()}
    return eval(text, {**vars(t.distributions), **leaves}), [a, b, p, x]


def with_gradients(t, value, leaves):
    live = value.requires_grad and bool(value.isfinite().all())
    weights = t.arange(1, value.numel() + 1).view(value.shape)
    grads = t.autograd.grad((value * weights).sum(), leaves, materialize_grads=True) if live else []
    return [value.detach().numpy(), *(grad.numpy() for grad in grads)]


def compare(program, tolerance=1e-6):
    try:
        expected = program(torch)
    except NotImplementedError:
        pytest.skip("PyTorch lacks it")
    for ours, theirs in zip(program(rushlight), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize(
    "use",
    [
        *"d.sample((40,)) d.rsample((2,)) d.log_prob(d.sample((4,))) d.log_prob(d.sample())".split(),
        *"d.mean d.mode d.stddev d.entropy()".split(),
        *"d.cdf(d.sample()).detach() d.icdf(p) d.enumerate_support() d.expand((5,*d.batch_shape)).sample()".split(),
    ],
)
@pytest.mark.parametrize("text", CASES)
def test_distribution(text, use):
    if text.startswith("Kumaraswamy") and use == "d.mode":
        pytest.skip("PyTorch's is NaN where the density has a peak")

    def program(t):
        d, leaves = build(t, text)
        result = with_gradients(t, eval(use, {"d": d, "p": leaves[2]}), leaves)
        # A Dirichlet's samples can be reparameterised in more than one way, with the same mean gradient.
        return result[:1] if "rsample" in use and ("Beta" in text or "Dirichlet" in text) else result

    approximates = "rsample" in use and text.startswith(("Gamma", "Chi2", "Student", "Fisher", "InverseGamma"))
    compare(
        program, 2e-3 if approximates or ".float()" in text else 1e-6
    )  # PyTorch's derivative of a gamma variate is a fitted formula


@pytest.mark.parametrize("use", ["d.log_prob(value)", "d.mean", "d.variance", "d.entropy()"])
@pytest.mark.parametrize(
    "text", ["Wishart(a[:, 0] + 3, m)", "Wishart(a[0, 0] + 3, precision_matrix=m)", "LKJCholesky(3, a)"]
)
def test_matrices(text, use):
    """Not their samples: PyTorch redraws good ones of Wishart, and those of LKJCholesky don't follow its density."""

    def program(t):
        d, leaves = build(t, text)
        value = t.distributions.CorrCholeskyTransform()(leaves[3][0])
        return with_gradients(t, eval(use, {"d": d, "value": value if "LKJ" in text else value @ value.mT}), leaves)

    compare(program)


def test_divergences():
    count = 0
    for first, second in itertools.product(CASES, repeat=2):
        results = []
        for t in rushlight, torch:
            (p, leaves), (q, more) = build(t, first), build(t, second, 1)
            try:
                results.append(with_gradients(t, t.distributions.kl_divergence(p, q), leaves + more))
            except NotImplementedError:
                break
        if len(results) == 2:
            count += 1
            for ours, theirs in zip(*results, strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9, err_msg=f"{first} {second}")
    assert count > 70


@pytest.mark.parametrize("name, arguments", [("cauchy_", (1, 2)), ("log_normal_", (1, 0.5)), ("geometric_", (0.2,))])
def test_fills(name, arguments):
    compare(lambda t: [t.manual_seed(1) and getattr(t.empty(5, 7).t(), name)(*arguments).numpy()], 1e-5)
