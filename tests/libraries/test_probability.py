"""Libraries for probabilistic models, Gaussian processes and flows."""

import pytest
import torch
from conftest import train

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize(
    "guide",
    "AutoDelta AutoNormal AutoMultivariateNormal AutoLowRankMultivariateNormal AutoIAFNormal AutoGaussian".split()
    + "AutoLaplaceApproximation AutoNormalMessenger AutoStructured".split(),
)
def test_pyro_ppl_guide(guide, same):
    import pyro
    from pyro import distributions as dist, infer

    def model(y):
        mean = pyro.sample("mean", dist.Normal(torch.zeros(2), 3).to_event(1))
        scale = pyro.sample("scale", dist.LogNormal(0.0, 1.0))
        with pyro.plate("data", len(y)):
            pyro.sample("y", dist.Normal(mean, scale).to_event(1), obs=y)

    pyro.clear_param_store()
    y = torch.randn(10, 2) + 1
    svi = infer.SVI(
        model, getattr(infer.autoguide, guide)(model), pyro.optim.ClippedAdam({"lr": 0.05}), infer.Trace_ELBO()
    )
    same([svi.step(y) for _ in range(4)])


@pytest.mark.parametrize(
    "flow",
    """affine_autoregressive block_autoregressive spline_autoregressive spline_coupling neural_autoregressive planar
    radial sylvester householder polynomial batchnorm matrix_exponential permute""".split(),
)
def test_pyro_ppl_flow(flow, same):
    from pyro import distributions as dist

    transform = getattr(dist.transforms, flow)(4)
    pushed = dist.TransformedDistribution(dist.Normal(torch.zeros(4), 1).to_event(1), [transform])
    x = pushed.rsample((6,))
    same(x, pushed.log_prob(x))


def test_pyro_ppl_enumeration_and_chains(same):
    import pyro
    from pyro import distributions as dist, infer

    @infer.config_enumerate
    def mixture(y):
        weights = pyro.param("weights", torch.tensor([0.3, 0.7]), constraint=dist.constraints.simplex)
        means = pyro.sample("means", dist.Normal(torch.tensor([-1.0, 1]), 1).to_event(1))
        with pyro.plate("data", len(y)):
            pyro.sample("y", dist.Normal(means[pyro.sample("k", dist.Categorical(weights))], 1), obs=y)

    pyro.clear_param_store()
    y, guide = torch.randn(12), infer.autoguide.AutoNormal(pyro.poutine.block(mixture, hide=["k"]))
    svi = infer.SVI(mixture, guide, pyro.optim.Adam({}), infer.TraceEnum_ELBO(max_plate_nesting=1))
    same([svi.step(y) for _ in range(3)])
    mcmc = infer.MCMC(infer.HMC(mixture, num_steps=3, full_mass=True), 6, 6, disable_progbar=True)
    mcmc.run(y)
    same(mcmc.get_samples()["means"])
    noise = dist.MultivariateNormal(torch.zeros(2), torch.eye(2))
    same(dist.GaussianHMM(noise, torch.eye(2) / 2, noise, torch.eye(2), noise, duration=6).log_prob(y.view(6, 2)))
    others = dist.ZeroInflatedPoisson(2.0 * torch.ones(3), gate=torch.tensor(0.2)), dist.BetaBinomial(2.0, 3.0, 9)
    for d in (
        *others,
        dist.LKJ(2, 2.0),
        dist.SoftLaplace(0.0, 1.0),
        dist.VonMises(0.0, 2.0),
        dist.ProjectedNormal(y[:3]),
    ):
        same(d.log_prob(d.sample((5,))))


@pytest.mark.parametrize("kind", ["matern", "spectral", "grid", "inducing", "multitask"])
def test_gpytorch(kind, same):
    import gpytorch
    from gpytorch import distributions, kernels, likelihoods, means

    x, tasks = torch.linspace(0, 1, 30), kind == "multitask"
    y = torch.stack([x.sin(), x.cos()], 1) if tasks else (5 * x).sin()
    likelihood = likelihoods.MultitaskGaussianLikelihood(2) if tasks else likelihoods.GaussianLikelihood()

    class Model(gpytorch.models.ExactGP):
        def forward(self, x):
            normal = distributions.MultitaskMultivariateNormal if tasks else distributions.MultivariateNormal
            return normal(self.mean(x), self.kernel(x))

    model = Model(x, y, likelihood)
    model.mean = means.MultitaskMean(means.ConstantMean(), 2) if tasks else means.ConstantMean()
    model.kernel = {
        "matern": lambda: kernels.MaternKernel() * kernels.PeriodicKernel() + kernels.LinearKernel(),
        "spectral": lambda: kernels.SpectralMixtureKernel(2),
        "grid": lambda: kernels.GridInterpolationKernel(kernels.RBFKernel(), 16, 1),
        "inducing": lambda: kernels.InducingPointKernel(kernels.RBFKernel(), x[::8, None].clone(), likelihood),
        "multitask": lambda: kernels.MultitaskKernel(kernels.RBFKernel(), 2),
    }[kind]()
    objective = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)
    same(train(model.parameters(), lambda: -objective(model(x), y)))
    posterior = model.eval()(x[:5] + 0.01)
    same(posterior.mean, posterior.variance)


def test_botorch(same):
    from botorch import acquisition, fit_gpytorch_mll, models, optim
    from botorch.utils.multi_objective.box_decompositions import DominatedPartitioning
    from botorch.utils.sampling import draw_sobol_samples
    from gpytorch.mlls import ExactMarginalLogLikelihood

    bounds = torch.tensor([[0.0, 0], [1, 1]])
    x = draw_sobol_samples(bounds, 10, 1, seed=0)[:, 0]
    y = -(x - 0.4).square().sum(1, keepdim=True) + 0.02 * torch.randn(10, 1)
    model = models.SingleTaskGP(x, y)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    same(x, model.posterior(x / 2).mean, acquisition.qLogNoisyExpectedImprovement(model, x)(x[None, :2] / 2), rtol=1e-2)
    same(*optim.optimize_acqf(acquisition.LogExpectedImprovement(model, y.max()), bounds, 1, 2, 16), rtol=1e-2)
    same(DominatedPartitioning(torch.zeros(2), x).compute_hypervolume())


@pytest.mark.parametrize("kind", "MAF NICE NCSF NAF UNAF SOSPF BPF GF CNF".split())
def test_zuko(kind, same):
    import zuko

    flow, x, context = getattr(zuko.flows, kind)(2, 1), torch.randn(4, 2), torch.ones(1)
    same(train(flow.parameters(), lambda: -flow(context).log_prob(x).mean(), 2), flow(context).sample((2,)))


def test_normflows_glow(same):
    import normflows as nf

    flows = [[nf.flows.GlowBlock(4, 8), nf.flows.Squeeze()]]
    model, x = (
        nf.MultiscaleFlow([nf.distributions.GlowBase((4, 2, 2))], flows, [], class_cond=False),
        torch.rand(5, 1, 4, 4),
    )
    same(train(model.parameters(), lambda: model.forward_kld(x), lr=1e-4), model.sample(2)[0])


@pytest.mark.parametrize("method", ["milstein", "reversible_heun", "log_ode"])
def test_torchsde(method, same):
    import torchsde

    class Process(torch.nn.Linear):
        noise_type, sde_type = "diagonal" if method == "milstein" else "general", "stratonovich"

        def f(self, t, y):
            return self(y)

        def g(self, t, y):
            return y.cos() if method == "milstein" else y.cos().diag_embed()

    sde, noise = Process(2, 2), torchsde.BrownianInterval(0, 1, (3, 2), entropy=1, levy_area_approximation="foster")
    solve = torchsde.sdeint if method == "log_ode" else torchsde.sdeint_adjoint
    same(train(sde.parameters(), lambda: solve(sde, torch.ones(3, 2), [0, 1], noise, method, dt=0.125).square().mean()))
