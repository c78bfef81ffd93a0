"""Whole training or differentiation steps. These also run compiled, and have twins in steps_jax.py."""

import torch
import torch.nn.functional as F
from parts import Training, Workload, floats, initialized, integers, perceptron
from stopwatch import Program
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap


def policy_mlp() -> Training:
    """A small control policy cloned from 64 demonstrations."""
    policy = perceptron(nn.Tanh, 17, 64, 64, 6)
    states, actions = floats("states", 64, 17), floats("actions", 64, 6)
    return Training(policy, lambda: F.mse_loss(policy(states), actions))


def neural_ode() -> Training:
    """Backpropagation through ten classical Runge-Kutta steps of a learned planar flow."""
    velocity = perceptron(nn.Tanh, 2, 50, 2)
    origins, goals = floats("origins", 20, 2), floats("goals", 20, 2)
    dt = 0.1

    def advance(point: Tensor) -> Tensor:
        slopes = [velocity(point)]
        for reach in (dt / 2, dt / 2, dt):
            slopes.append(velocity(point + reach * slopes[-1]))
        return point + dt / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])

    def miss() -> Tensor:
        points = origins
        for _ in range(10):
            points = advance(points)
        return ((points - goals) ** 2).mean()

    return Training(velocity, miss)


def pinn() -> Training:
    """The residual of Burgers' equation at 2,048 points: third derivatives, counting the weights'."""
    solution = perceptron(nn.Tanh, 2, 32, 32, 32, 32, 1)
    place, time = (floats(name, 2048, 1).requires_grad_() for name in ("place", "time"))

    def derivatives(of: Tensor, *by: Tensor) -> tuple[Tensor, ...]:
        return torch.autograd.grad(of.sum(), by, create_graph=True)

    def residual() -> Tensor:
        speed = solution(torch.cat((place, time), dim=1))
        slope, rate = derivatives(speed, place, time)
        curvature = derivatives(slope, place)[0]
        return ((rate + speed * slope - 0.01 * curvature) ** 2).mean()

    return Training(solution, residual)


def hessian() -> Program:
    """The Hessian of Rosenbrock's function in 64 dimensions."""
    point = floats("point", 64) / 2

    def valley(p: Tensor) -> Tensor:
        return torch.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)

    return lambda: torch.func.hessian(valley)(point).abs().sum()


def per_sample_grads() -> Program:
    """The norm of each example's own gradient, as private SGD needs for clipping."""
    classifier = perceptron(nn.ReLU, 32, 64, 10)
    frozen = dict(classifier.state_dict())
    examples, classes = floats("examples", 128, 32), integers("classes", 10, 128)

    def surprise(parameters: dict[str, Tensor], example: Tensor, answer: Tensor) -> Tensor:
        logits = functional_call(classifier, parameters, (example.unsqueeze(0),))
        return F.cross_entropy(logits, answer.unsqueeze(0))

    def mean_norm() -> Tensor:
        gradients = vmap(grad(surprise), (None, 0, 0))(frozen, examples, classes)
        squares = [(gradient.flatten(1) ** 2).sum(dim=1) for gradient in gradients.values()]
        return torch.sqrt(sum(squares)).mean()

    return mean_norm


def digits_mlp() -> Training:
    """A dense classifier of MNIST's size."""
    classifier = perceptron(nn.ReLU, 784, 256, 256, 10)
    images, classes = floats("images", 128, 784), integers("classes", 10, 128)
    return Training(classifier, lambda: F.cross_entropy(classifier(images), classes))


def cnn() -> Training:
    """Two stages of convolution, batch normalization and pooling on 64 images of MNIST's size."""

    def stage(before: int, after: int) -> list[nn.Module]:
        return [nn.Conv2d(before, after, kernel_size=3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)]

    classifier = initialized(nn.Sequential(*stage(1, 32), *stage(32, 64), nn.Flatten(), nn.Linear(3136, 10)))
    images, classes = floats("images", 64, 1, 28, 28), integers("classes", 10, 64)
    return Training(classifier, lambda: F.cross_entropy(classifier(images), classes))


class DecoderLayer(nn.Module):
    """A pre-norm transformer layer, 128 wide, with four causal heads."""

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(128)
        self.project = nn.Linear(128, 384)
        self.merge = nn.Linear(128, 128)
        self.feed = nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 128))

    def forward(self, stream: Tensor) -> Tensor:
        batch, length, width = stream.shape
        projected = self.project(self.attention_norm(stream)).view(batch, length, 3, 4, 32)
        heads = F.scaled_dot_product_attention(*projected.permute(2, 0, 3, 1, 4).unbind(), is_causal=True)
        stream = stream + self.merge(heads.transpose(1, 2).reshape(batch, length, width))
        return stream + self.feed(stream)


def gpt() -> Training:
    """A character model of four layers, on 12 sequences of 64 tokens."""
    layers = (DecoderLayer() for _ in range(4))
    decoder = initialized(nn.Sequential(nn.Embedding(65, 128), *layers, nn.LayerNorm(128), nn.Linear(128, 65)))
    tokens, following = integers("tokens", 65, 12, 64), integers("following", 65, 768)
    return Training(decoder, lambda: F.cross_entropy(decoder(tokens).view(768, 65), following))


WORKLOADS: list[Workload] = [policy_mlp, neural_ode, pinn, hessian, per_sample_grads, digits_mlp, cnn, gpt]
