"""Nests of transforms over common programs, on Rushlight and on PyTorch 2.13."""

import pytest
from test_against_pytorch import agree

# Each maps a [3, 4] tensor to another tensor.
FUNCTIONS = """
F.cross_entropy(x, torch.tensor([1, 0, 3]), label_smoothing=0.1)
F.nll_loss(x.log_softmax(1), torch.tensor([1, -100, 3]))
F.mse_loss(x, x.flip(0).sin()) + F.smooth_l1_loss(x, x.cos())
F.binary_cross_entropy_with_logits(x, x.sigmoid().detach())
F.layer_norm(x, (4,), x[0], x[1])
F.embedding(torch.tensor([[2, 0], [2, 1]]), x).tanh()
F.linear(x, x.sin(), x[:, 0]).relu()
F.gelu(x) * F.silu(x) + F.softplus(x)
F.normalize(x) + F.pad(x, (1, 1))[:, 2:]
torch.addmm(x[:, 0], x, x.exp().T)
torch.cat([x, x.T.reshape(3, 4)]).var(0)
torch.where(x > 0, x.square(), 1.5).amax(1)
x.max(1).values * x.min() + x.logsumexp(1)
x.sort(1).values.cumsum(1).sin()
x.topk(2).values.prod(1)
x.gather(1, x.argmax(1, keepdim=True)).square()
x[x.sum(1).argmax()[None]].exp()
x[torch.arange(3), x.argmin(1)].exp()
x.clone().index_add(0, torch.tensor([0, 0, 2]), x.cos())
x.clone().mul_(2).sigmoid_().masked_fill(x < 0, 0.5)
x.T.contiguous().view(-1)[::2].outer(x[0]).tril()
x.norm() * x.std(1) + x.mean()
x.clamp(-0.5, 0.5).pow(3).repeat(2, 1).diag()
x.new_zeros(3, 4).add_(x).add_(x.sin()).unsqueeze(0).expand(2, 3, 4).square()
torch.zeros_like(x).copy_(x[0]).cumprod(0)
(x @ x.T).softmax(-1) @ x
x.float().tanh().double() * 2
torch.stack(x.chunk(2, 1)).permute(2, 0, 1).flatten(1).cos()
""".strip().splitlines()

TRANSFORMS = """
func.vmap(func.vmap(f), 1, -1)(xs)
func.vmap(func.grad(total))(xs[0])
func.vmap(func.vmap(func.grad_and_value(total)))(xs)
func.grad(lambda xs: func.vmap(total, 2)(xs).square().sum())(xs[0].movedim(0, 2))
func.vmap(func.jacrev(f))(xs[0])
func.vmap(func.jacfwd(f))(xs[0])
func.hessian(total)(xs[0, 0])
func.jacfwd(func.jacfwd(total))(xs[0, 0])
func.jacrev(func.jacfwd(total))(xs[0, 0])
functional.hessian(total, xs[0, 0], vectorize=True)
functional.hvp(total, xs[0, 0], xs[0, 1])
functional.jacobian(f, xs[0, 0], vectorize=True, strategy="forward-mode")
""".strip().splitlines()

# Where PyTorch is no oracle. It raises, or for layer_norm disagrees with its own reverse-over-reverse Hessian.
UNUSABLE = [
    ("layer_norm", "func.hessian"),
    ("layer_norm", "(func.jacfwd(total))"),
    ("with_logits", "jacfwd(func.jacfwd"),
    ("copy_", "forward-mode"),
]
CASES = [(f, t) for f in FUNCTIONS for t in TRANSFORMS if not any(a in f and b in t for a, b in UNUSABLE)]


def values(result):
    return [values(item) for item in result] if isinstance(result, tuple) else result.detach().contiguous()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("function", "transform"), CASES)
def test_transform(function, transform):
    def program(torch):
        names = {"torch": torch, "F": torch.nn.functional, "func": torch.func, "functional": torch.autograd.functional}
        f = eval(f"lambda x: {function}", names)
        names |= {"f": f, "total": lambda x: f(x).sin().sum(), "xs": torch.randn(2, 2, 3, 4, dtype=torch.float64)}
        return values(eval(transform, names))

    agree(program)
