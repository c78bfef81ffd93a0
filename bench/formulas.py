"""More formulas with their gradients, at odd sizes and in other dtypes. They have no twins in JAX."""

import torch
import torch.nn.functional as F
from parts import Workload, differentiated, floats, integers
from stopwatch import Program
from torch import Tensor

# ---- Between point sets


def lennard_jones() -> Program:
    """601 atoms in a periodic box, with a cutoff, in float64."""

    def energy(atoms: Tensor, others: Tensor) -> Tensor:
        apart = atoms[:, None] - atoms[None]
        squares = (apart - 9 * (apart / 9).round()).square().sum(-1) + 0.8
        sixth = squares**-3
        return torch.where(others & (squares < 6.25), 4 * (sixth * sixth - sixth), 0).sum() / 2

    return differentiated(energy, 3 * floats("atoms", 601, 3).double(), ~torch.eye(601, dtype=torch.bool))


def discrepancy() -> Program:
    """The maximum mean discrepancy of two samples, under a Gaussian kernel."""

    def kernel(a: Tensor, b: Tensor) -> Tensor:
        return (-(a[:, None] - b[None]).square().sum(-1) / 5).exp().mean()

    def distance(made: Tensor, real: Tensor) -> Tensor:
        return kernel(made, made) + kernel(real, real) - 2 * kernel(made, real)

    return differentiated(distance, floats("made", 500, 5), floats("real", 613, 5))


def chamfer() -> Program:
    def distance(made: Tensor, real: Tensor) -> Tensor:
        squares = (made[:, :, None] - real[:, None]).square().sum(-1)
        return squares.amin(2).mean() + squares.amin(1).mean()

    return differentiated(distance, floats("made", 4, 500, 3), floats("real", 4, 450, 3))


def matern() -> Program:
    """A Gaussian process's covariance times a vector, differentiated in its 21 length scales."""

    def fit(scales: Tensor, sites: Tensor, weights: Tensor) -> Tensor:
        r = (((sites[:, None] - sites[None]) * (scales / 4).exp()).square().sum(-1) / 7 + 1e-6).sqrt()
        return ((1 + r + r * r / 3) * (-r).exp() * weights).sum(1).square().mean()

    return differentiated(fit, floats("scales", 21), floats("sites", 301, 21), floats("weights", 301))


def box_overlaps() -> Program:
    def overlap(made: Tensor, real: Tensor) -> Tensor:
        a, b = (torch.cat([box[:, :2], box[:, :2] + box[:, 2:].exp()], 1) for box in (made, real))
        sides = (torch.minimum(a[:, None, 2:], b[:, 2:]) - torch.maximum(a[:, None, :2], b[:, :2])).clamp(min=0)
        shared = sides[..., 0] * sides[..., 1]
        areas = [(box[:, 2] - box[:, 0]) * (box[:, 3] - box[:, 1]) for box in (a, b)]
        return (shared / (areas[0][:, None] + areas[1] - shared)).mean()

    return differentiated(overlap, floats("made", 900, 4), floats("real", 333, 4))


# ---- Stencils and simulations


def gray_scott() -> Program:
    """Eight steps of reaction and diffusion on a torus."""

    def laplacian(a: Tensor) -> Tensor:
        return a.roll(1, 0) + a.roll(-1, 0) + a.roll(1, 1) + a.roll(-1, 1) - 4 * a

    def pattern(start: Tensor) -> Tensor:
        u, v = start.sigmoid()
        for _ in range(8):
            reaction = u * v * v
            u, v = u + 0.16 * laplacian(u) - reaction + 0.06 * (1 - u), v + 0.08 * laplacian(v) + reaction - 0.12 * v
        return (u - v).square().mean()

    return differentiated(pattern, floats("start", 2, 199, 211))


def heat_3d() -> Program:
    """Five steps in a block of 45 by 47 by 49 cells, in float64."""

    def warmth(u: Tensor) -> Tensor:
        for _ in range(5):
            p = F.pad(u, (1,) * 6)
            around = p[2:, 1:-1, 1:-1] + p[:-2, 1:-1, 1:-1] + p[1:-1, 2:, 1:-1] + p[1:-1, :-2, 1:-1]
            u = u + 0.1 * (around + p[1:-1, 1:-1, 2:] + p[1:-1, 1:-1, :-2] - 6 * u)
        return u.square().mean()

    return differentiated(warmth, floats("u", 45, 47, 49).double())


def burgers() -> Program:
    """Ten upwind steps on a line of 100,003 cells, whose ends are held."""

    def energy(u: Tensor) -> Tensor:
        for _ in range(10):
            flux = torch.where(u[1:] + u[:-1] > 0, u[:-1], u[1:]).square() / 2
            u = torch.cat([u[:1], u[1:-1] - 0.1 * (flux[1:] - flux[:-1]), u[-1:]])
        return u.square().mean()

    return differentiated(energy, floats("u", 100003))


def lorenz() -> Program:
    """Twenty steps of 10,007 trajectories, each a row of three, in float64."""

    def spread(state: Tensor) -> Tensor:
        for _ in range(20):
            x, y, z = state.unbind(1)
            state = state + 0.01 * torch.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], 1)
        return state.square().mean()

    return differentiated(spread, floats("state", 10007, 3).double())


# ---- Losses and norms


def layer_norm() -> Program:
    def loss(rows: Tensor, gain: Tensor, target: Tensor) -> Tensor:
        centered = rows - rows.mean(-1, keepdim=True)
        normed = centered / (centered.square().mean(-1, keepdim=True) + 1e-5).sqrt()
        return (F.gelu(normed * gain) - target).square().mean()

    return differentiated(loss, floats("rows", 1531, 387), floats("gain", 387), floats("target", 1531, 387))


def group_norm() -> Program:
    def loss(images: Tensor, gain: Tensor) -> Tensor:
        groups = images.reshape(len(images), 6, -1)
        normed = (groups - groups.mean(2, keepdim=True)) * (groups.var(2, keepdim=True) + 1e-5).rsqrt()
        return F.silu(normed.reshape(images.shape) * gain[:, None, None]).mean()

    return differentiated(loss, floats("images", 14, 42, 29, 31), floats("gain", 42))


def rms_norm_bfloat16() -> Program:
    def loss(rows: Tensor, gain: Tensor, gate: Tensor) -> Tensor:
        wide = rows.float()
        normed = (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(rows.dtype) * gain
        return (rows + F.silu(gate) * normed).float().square().mean()

    sizes = {"rows": (1100, 576), "gain": (576,), "gate": (1100, 576)}
    return differentiated(loss, *(floats(name, *shape).bfloat16() for name, shape in sizes.items()))


def focal_loss() -> Program:
    def loss(logits: Tensor, classes: Tensor) -> Tensor:
        chances = logits.log_softmax(1)
        chosen = (chances * (classes[:, None] == torch.arange(91))).sum(1)
        return (-((1 - chosen.exp()) ** 2) * chosen - 0.1 * chances.mean(1)).mean()

    return differentiated(loss, floats("logits", 5003, 91), integers("classes", 91, 5003))


def total_variation() -> Program:
    def loss(images: Tensor, noisy: Tensor) -> Tensor:
        down, across = images[..., 1:, :-1] - images[..., :-1, :-1], images[..., :-1, 1:] - images[..., :-1, :-1]
        return (down.square() + across.square() + 1e-3).sqrt().mean() + (images - noisy).abs().mean()

    return differentiated(loss, floats("images", 3, 3, 217, 301), floats("noisy", 3, 3, 217, 301))


def dice() -> Program:
    def loss(logits: Tensor, masks: Tensor) -> Tensor:
        chances, others = logits.softmax(1), (0, 2, 3)
        return 1 - ((2 * (chances * masks).sum(others) + 1) / ((chances + masks).sum(others) + 1)).mean()

    return differentiated(loss, floats("logits", 6, 5, 131, 127), floats("masks", 6, 5, 131, 127).sigmoid())


def hidden_markov() -> Program:
    """The forward algorithm on 129 sequences, differentiated in the transitions."""

    def likelihood(moves: Tensor, scores: Tensor) -> Tensor:
        state = scores[0]
        for step in scores[1:]:
            state = (state[:, :, None] + moves).logsumexp(1) + step
        return state.logsumexp(1).mean()

    return differentiated(likelihood, floats("moves", 23, 23), floats("scores", 12, 129, 23))


WORKLOADS: list[Workload] = [
    *(lennard_jones, discrepancy, chamfer, matern, box_overlaps),
    *(gray_scott, heat_3d, burgers, lorenz),
    *(layer_norm, group_norm, rms_norm_bfloat16, focal_loss, total_variation, dice, hidden_markov),
]
