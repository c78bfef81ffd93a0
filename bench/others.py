"""Eager programs with awkward sizes, layouts, types and ops, to show whether the gains are general."""

import torch
import torch.nn.functional as F
from parts import Training, Workload, floats, initialized, integers, perceptron
from stopwatch import Program
from torch import Tensor, distributions, nn
from torch.utils.data import DataLoader, TensorDataset


def prime_mlp() -> Training:
    """No size is a multiple of any vector width."""
    model = perceptron(nn.SiLU, 101, 211, 67, 13)
    rows, classes = floats("rows", 97, 101), integers("classes", 13, 97)
    return Training(model, lambda: F.cross_entropy(model(rows), classes, label_smoothing=0.1))


def odd_convolutions() -> Training:
    """Strided, depthwise and pointwise convolutions on images of 37 by 29."""
    layers = [nn.Conv2d(3, 19, 5, stride=2), nn.ReLU(), nn.Conv2d(19, 19, 3, padding=1, groups=19)]
    layers += [nn.Conv2d(19, 23, 1), nn.GroupNorm(1, 23), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    model = initialized(nn.Sequential(*layers))
    images, classes = floats("images", 11, 3, 37, 29), integers("classes", 23, 11)
    return Training(model, lambda: F.cross_entropy(model(images), classes))


def strided_operands() -> Program:
    """Pointwise ops, a product and reductions on transposed and sliced views."""
    left, right = floats("left", 509, 509), floats("right", 509, 509)

    def combine() -> Tensor:
        mixed = left.T * right + left
        product = mixed[::2, 3:130].T @ right[::2, 1::3]
        return product.T.amax(dim=0).mean() + mixed[:, ::3].var(dim=0).mean()

    return combine


def float64_mlp() -> Training:
    model = perceptron(nn.Tanh, 30, 100, 100, 1).double()
    rows, targets = floats("rows", 250, 30).double(), floats("targets", 250, 1).double()
    return Training(model, lambda: F.smooth_l1_loss(model(rows), targets))


def heat_stencil() -> Program:
    """Twenty explicit steps of diffusion in float64, written in place through slices."""
    initial = floats("plate", 131, 127).double()

    def diffuse() -> Tensor:
        plate = initial.clone()
        for _ in range(20):
            around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
            plate[1:-1, 1:-1] += 0.2 * (around - 4 * plate[1:-1, 1:-1])
        return plate

    return diffuse


def message_passing() -> Training:
    """A graph network that gathers along 10,000 edges and adds into 2,000 nodes."""
    layers = initialized(nn.ModuleList([nn.Linear(24, 24), nn.Linear(24, 7)]))
    features, classes = floats("features", 2000, 24), integers("classes", 7, 2000)
    senders, receivers = integers("edges", 2000, 2, 10_000)

    def objective() -> Tensor:
        nodes = features
        for layer in layers:
            nodes = layer(torch.zeros_like(nodes).index_add(0, receivers, nodes[senders]).relu())
        return F.cross_entropy(nodes, classes)

    return Training(layers, objective)


def masks_and_scatter() -> Program:
    table, columns = floats("table", 300, 200), integers("columns", 200, 300, 200)

    def shuffle() -> Tensor:
        binned = torch.zeros_like(table).scatter_add_(1, columns, table)
        binned[binned < -1] = 0
        picked = binned.gather(1, columns)
        return picked[table > 0.5].mean() + torch.bincount(columns.flatten()).max() / 300

    return shuffle


def sorting() -> Program:
    """Rows sorted, the top of each row, and one long sort."""
    scores, samples = floats("scores", 64, 1000), floats("samples", 50_000)

    def rank() -> Tensor:
        running = scores.sort(dim=1, descending=True).values.cumsum(dim=1)
        return running.mean() + scores.topk(10).values.sum() + samples[samples.argsort()[:100]].sum()

    return rank


def lstm() -> Training:
    model = initialized(nn.ModuleList([nn.LSTM(20, 64, batch_first=True), nn.Linear(64, 12)]))
    sequences, tags = floats("sequences", 16, 35, 20), integers("tags", 12, 16 * 35)
    return Training(model, lambda: F.cross_entropy(model[1](model[0](sequences)[0]).flatten(0, 1), tags))


def gru_cell() -> Training:
    """A recurrence unrolled in Python."""
    cell = initialized(nn.GRUCell(10, 48))
    frames, target = floats("frames", 30, 8, 10), floats("target", 8, 48)

    def objective() -> Tensor:
        state = torch.zeros(8, 48)
        for frame in frames:
            state = cell(frame, state)
        return F.mse_loss(state, target)

    return Training(cell, objective)


def ppo() -> Training:
    """The clipped objective of a categorical policy, with a value head and an entropy bonus."""
    model = perceptron(nn.Tanh, 8, 64, 64, 5)
    states, actions = floats("states", 256, 8), integers("actions", 4, 256)
    advantages, returns, before = floats("advantages", 256), floats("returns", 256), floats("before", 256) / 10 - 1.4

    def objective() -> Tensor:
        outputs = model(states)
        policy = distributions.Categorical(logits=outputs[:, :4])
        ratio = (policy.log_prob(actions) - before).exp()
        gain = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
        return F.mse_loss(outputs[:, 4], returns) / 2 - gain.mean() - 0.01 * policy.entropy().mean()

    return Training(model, objective)


def vae() -> Training:
    """The evidence lower bound, with fixed noise so that the libraries' results can be compared."""
    model = initialized(nn.ModuleList([perceptron(nn.ReLU, 196, 100, 20), perceptron(nn.ReLU, 10, 100, 196)]))
    pixels, noise = integers("pixels", 2, 50, 196).float(), floats("noise", 50, 10)

    def objective() -> Tensor:
        centre, spread = model[0](pixels).chunk(2, dim=1)
        posterior = distributions.Normal(centre, F.softplus(spread))
        likelihood = distributions.Bernoulli(logits=model[1](centre + posterior.scale * noise))
        divergence = distributions.kl_divergence(posterior, distributions.Normal(0.0, 1.0))
        return (divergence.sum(dim=1) - likelihood.log_prob(pixels).sum(dim=1)).mean()

    return Training(model, objective)


def loader_epoch() -> Program:
    """One shuffled pass over 2,000 examples. The total does not depend on their order."""
    loader = DataLoader(TensorDataset(floats("rows", 2000, 40), integers("classes", 10, 2000)), 32, shuffle=True)
    return lambda: sum((rows.square().sum(dim=1) * classes).sum() for rows, classes in loader)


def maml() -> Training:
    """Meta-learning on four regression tasks: the gradient passes through an inner gradient step."""
    model = perceptron(nn.ReLU, 1, 40, 40, 1)
    tasks = [(points, torch.sin(points + phase)) for phase, points in enumerate(floats("points", 4, 2, 10, 1))]

    def objective() -> Tensor:
        shared, losses = dict(model.named_parameters()), []
        for (support, query), (known, wanted) in tasks:
            slopes = torch.autograd.grad(F.mse_loss(model(support), known), list(shared.values()), create_graph=True)
            adapted = {name: shared[name] - 0.01 * slope for name, slope in zip(shared, slopes, strict=True)}
            losses.append(F.mse_loss(torch.func.functional_call(model, adapted, (query,)), wanted))
        return torch.stack(losses).mean()

    return Training(model, objective)


WORKLOADS: list[Workload] = [
    prime_mlp,
    odd_convolutions,
    strided_operands,
    float64_mlp,
    heat_stencil,
    message_passing,
    masks_and_scatter,
    sorting,
    lstm,
    gru_cell,
    ppo,
    vae,
    loader_epoch,
    maml,
]
