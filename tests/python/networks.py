"""Small networks in the styles that people write. Each entry gives a model, a maker of batches and a loss.

Run by a Python that has PyTorch, this records PyTorch's losses in data/losses.json.
"""

import json
import math
from pathlib import Path

if __name__ == "__main__":
    import torch
else:
    import rushlight as torch

nn, F, D = torch.nn, torch.nn.functional, torch.distributions
LOSSES = Path(__file__).parent / "data" / "losses.json"
NETWORKS = {}


def entry(make):
    NETWORKS[make.__name__] = make
    return make


def train(name, wrap=lambda step: step):
    """The loss at each step. The last batch is a short one."""
    torch.manual_seed(0)
    model, batch, loss_of = NETWORKS[name]()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2, eps=1e-4)

    @wrap
    def step(*tensors):
        optimizer.zero_grad()
        loss = loss_of(model, *tensors)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.detach()

    return [step(*batch(size)).item() for size in (4, 4, 4, 4, 4, 3)]


def classify(m, x, y):
    return F.cross_entropy(m(x), y)


def images(c, s, classes=5):
    return lambda n: (torch.randn(n, c, s, s), torch.randint(classes, (n,)))


class Block(nn.Module):
    def __init__(self, d, flash):
        super().__init__()
        self.ln1, self.ln2, self.qkv, self.proj = nn.LayerNorm(d), nn.LayerNorm(d), nn.Linear(d, 3 * d), nn.Linear(d, d)
        self.mlp = nn.Sequential(nn.Linear(d, 4 * d), nn.GELU(), nn.Linear(4 * d, d), nn.Dropout(0.1))
        self.flash = flash
        self.register_buffer("bias", torch.tril(torch.ones(8, 8)).view(1, 1, 8, 8))

    def forward(self, x):
        B, T, C = x.size()
        q, k, v = (t.view(B, T, 2, C // 2).transpose(1, 2) for t in self.qkv(self.ln1(x)).split(C, dim=2))
        if self.flash:
            y = F.scaled_dot_product_attention(q, k, v, attn_mask=None, dropout_p=0, is_causal=True)
        else:
            att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
            y = F.softmax(att.masked_fill(self.bias[:, :, :T, :T] == 0, float("-inf")), dim=-1) @ v
        x = x + self.proj(y.transpose(1, 2).contiguous().view(B, T, C))
        return x + self.mlp(self.ln2(x))


@entry
def gpt():
    class GPT(nn.Module):
        def __init__(self):
            super().__init__()
            self.t = nn.ModuleDict(
                dict(
                    wte=nn.Embedding(11, 16),
                    wpe=nn.Embedding(8, 16),
                    h=nn.ModuleList([Block(16, True), Block(16, False)]),
                )
            )
            self.head = nn.Linear(16, 11, bias=False)
            self.t.wte.weight = self.head.weight

        def forward(self, idx):
            t = idx.size(1)
            assert t <= 8
            x = self.t.wte(idx) + self.t.wpe(torch.arange(0, t, dtype=torch.long, device=idx.device))
            for block in self.t.h:
                x = block(x)
            return self.head(x)

    def loss(m, x, y):
        logits = m(x)
        return F.cross_entropy(logits.view(-1, logits.size(-1)), y.view(-1), ignore_index=-1)

    return GPT(), lambda n: (torch.randint(11, (n, 7)), torch.randint(11, (n, 7))), loss


def module(forward, **parts):
    """A module with these attributes, whose forward takes one tensor."""

    class Net(nn.Module):
        def forward(self, x):
            return forward(self, x)

    net = Net()
    for name, part in parts.items():
        setattr(net, name, part)
    return net


@entry
def vae():
    def forward(s, x):
        h = F.relu(s.a(x.view(-1, 16)))
        mu, logvar = s.mu(h), s.lv(h)
        std = torch.exp(0.5 * logvar)
        return torch.sigmoid(s.out(mu + torch.randn_like(std) * std)), mu, logvar

    def loss(m, x):
        r, mu, logvar = m(x)
        return F.binary_cross_entropy(r, x.view(-1, 16), reduction="sum") - 0.5 * torch.sum(
            1 + logvar - mu.pow(2) - logvar.exp()
        )

    return (
        module(forward, a=nn.Linear(16, 8), mu=nn.Linear(8, 3), lv=nn.Linear(8, 3), out=nn.Linear(3, 16)),
        lambda n: (torch.rand(n, 1, 4, 4),),
        loss,
    )


@entry
def dcgan():
    G = nn.Sequential(
        nn.ConvTranspose2d(6, 8, 4, 1, 0, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(True),
        nn.ConvTranspose2d(8, 3, 4, 2, 1, bias=False),
        nn.Tanh(),
    )
    Dn = nn.Sequential(
        nn.utils.spectral_norm(nn.Conv2d(3, 8, 4, 2, 1, bias=False)),
        nn.BatchNorm2d(8),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(8, 1, 4, 1, 0, bias=False),
        nn.Sigmoid(),
    )

    def loss(m, z):
        label = torch.full((z.size(0),), 1, dtype=z.dtype)
        label.fill_(0.9)
        return nn.BCELoss()(m(z), label)

    return (
        module(lambda s, z: s.D(s.G(z)).view(-1, 1).squeeze(1), G=G, D=Dn),
        lambda n: (torch.randn(n, 6, 1, 1),),
        loss,
    )


@entry
def bilstm():
    def forward(s, x):
        out, (h, _) = s.rnn(x)
        return s.fc(torch.cat([h[-2], h[-1]], 1) + s.gru(out)[0][:, -1, :])

    return (
        module(
            forward,
            rnn=nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True),
            gru=nn.GRU(8, 8, batch_first=True),
            fc=nn.Linear(8, 5),
        ),
        lambda n: (torch.randn(n, 6, 3), torch.randint(5, (n,))),
        classify,
    )


@entry
def transformer():
    def forward(s, x):
        mask = nn.Transformer.generate_square_subsequent_mask(x.size(1))
        e = s.e(x) * math.sqrt(8)
        pad = (x == 0) & (torch.arange(6) > 2)
        return s.o(s.t(e, e, tgt_mask=mask, src_key_padding_mask=pad, memory_key_padding_mask=pad)).mean(1)

    return (
        module(
            forward,
            e=nn.Embedding(11, 8, padding_idx=0),
            t=nn.Transformer(8, 2, 1, 1, 16, 0.0, batch_first=True),
            o=nn.Linear(8, 5),
        ),
        lambda n: (torch.randint(11, (n, 6)), torch.randint(5, (n,))),
        classify,
    )


@entry
def resnet():
    def forward(s, x):
        x = s.stem(x)
        out = s.body(x)
        out = out * s.se(out)
        out += s.down(x)
        x = F.adaptive_avg_pool2d(F.relu(out, inplace=True), (1, 1))
        return s.fc(x.view(x.size(0), -1))

    m = module(
        forward,
        stem=nn.Sequential(
            nn.Conv2d(3, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
        ),
        body=nn.Sequential(
            nn.Conv2d(16, 16, 3, 1, 1, bias=False),
            nn.BatchNorm2d(16, momentum=0.3),
            nn.Hardswish(),
            nn.Conv2d(16, 16, 3, 2, 1, groups=16),
        ),
        se=nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(16, 16, 1), nn.Sigmoid()),
        down=nn.AvgPool2d(2),
        fc=nn.Linear(16, 5),
    )
    return m, images(3, 8), lambda m, x, y: F.cross_entropy(m(x), y, label_smoothing=0.1)


@entry
def unet():
    class UNet(nn.Module):
        def __init__(s):
            super().__init__()
            s.time, s.a, s.norm, s.down = (
                nn.Linear(8, 8),
                nn.Conv2d(2, 8, 3, padding=1),
                nn.GroupNorm(2, 8),
                nn.Conv2d(8, 8, 3, 2),
            )
            s.up, s.out = nn.Upsample(scale_factor=2, mode="nearest"), nn.Conv2d(24, 2, 1)
            s.register_buffer("abar", torch.cumprod(1 - torch.linspace(1e-4, 0.2, 10), 0))

        def forward(s, x, t):
            f = t[:, None].float() * torch.exp(-math.log(100) * torch.arange(4) / 4)[None]
            h = F.silu(s.norm(s.a(x))) + s.time(torch.cat([f.sin(), f.cos()], -1))[:, :, None, None]
            low = s.down(F.pad(h, (0, 1, 0, 1)))
            b, c, hh, w = low.shape
            q = low.reshape(b, c, hh * w)
            low = torch.bmm(q, torch.bmm(q.permute(0, 2, 1), q).softmax(2)).reshape(b, c, hh, w)
            return s.out(
                torch.cat(
                    [h, s.up(low), F.interpolate(low, size=h.shape[-2:], mode="bilinear", align_corners=False)], 1
                )
            )

    def loss(m, x, t):
        a, e = m.abar.gather(-1, t).reshape(-1, 1, 1, 1), torch.randn_like(x)
        return F.mse_loss(m(a.sqrt() * x + (1 - a).sqrt() * e, t), e)

    return UNet(), lambda n: (torch.randn(n, 2, 6, 6), torch.randint(10, (n,))), loss


@entry
def flow():
    def forward(s, x):
        a, b = (x @ s.w).chunk(2, dim=1)
        scale, shift = s.net(a).chunk(2, 1)
        z = torch.cat([a, b * scale.tanh().exp() + shift], 1).flip(1)
        base = D.MultivariateNormal(torch.zeros(4), torch.eye(4))
        return (
            base.log_prob(z)
            + scale.tanh().sum(1)
            + torch.slogdet(s.w)[1]
            + D.Independent(D.Normal(0 * z, 1.0), 1).log_prob(z @ torch.inverse(s.w))
        )

    m = module(
        forward,
        w=nn.Parameter(torch.linalg.qr(torch.randn(4, 4))[0]),
        net=nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(2, 8)), nn.ELU(), nn.Linear(8, 4)),
    )
    return m, lambda n: (torch.randn(n, 4),), lambda m, x: -m(x).mean()


@entry
def gnn():
    class GNN(nn.Module):
        def __init__(s):
            super().__init__()
            s.a, s.bn, s.b = nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Linear(16, 5)

        def forward(s, x, edges):
            src, dst = edges.t()
            h = s.bn(s.a(x))
            deg = torch.zeros(x.size(0)).scatter_add_(0, dst, torch.ones_like(dst, dtype=torch.float)).pow(-0.5)
            deg[deg == float("inf")] = 0
            total = torch.zeros_like(h).index_add_(0, dst, h[src] * deg[dst, None])
            top = h.new_zeros(h.shape).scatter_reduce(
                0, dst[:, None].expand_as(h), h.index_select(0, src), "amax", include_self=False
            )
            return s.b(F.normalize(torch.cat([total, top], -1), dim=-1))

    return (
        GNN(),
        lambda n: (torch.randn(n, 3), torch.randint(n, (n, 2)), torch.randint(5, (n,))),
        lambda m, x, e, y: F.cross_entropy(m(x, e), y),
    )


def mlp(inputs, hidden, outputs):
    return nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, outputs))


@entry
def sac():
    def forward(s, x):
        mean, log_std = s.actor(x).chunk(2, -1)
        normal = D.Normal(mean, log_std.clamp(-5, 2).exp())
        u = normal.rsample()
        lp = normal.log_prob(u)
        lp -= torch.log(1 - torch.tanh(u).pow(2) + 1e-6)
        t = D.TransformedDistribution(normal, [D.TanhTransform(cache_size=1)])
        return torch.tanh(u), lp.sum(1, keepdim=True) + t.log_prob(t.rsample()).mean() + D.kl_divergence(
            normal, D.Normal(0.0, 1.0)
        ).mean()

    def loss(m, x):
        a, lp = m(x)
        return (0.2 * lp - torch.min(*m.q(torch.cat([x, a], 1)).chunk(2, 1))).mean()

    return module(forward, actor=mlp(4, 8, 4), q=mlp(6, 8, 2)), lambda n: (torch.randn(n, 4),), loss


@entry
def wgan_gp():
    def loss(m, real, fake):
        alpha = torch.rand(real.size(0), 1, 1, 1)
        x = (alpha * real + (1 - alpha) * fake).requires_grad_(True)
        d = m(x)
        g = torch.autograd.grad(d, x, torch.ones_like(d), create_graph=True, retain_graph=True, only_inputs=True)[0]
        return m(fake).mean() - m(real).mean() + 10 * ((g.view(g.size(0), -1).norm(2, dim=1) - 1) ** 2).mean()

    m = nn.Sequential(
        nn.Conv2d(1, 4, 4, 2, 1),
        nn.InstanceNorm2d(4, affine=True),
        nn.LeakyReLU(0.2, True),
        nn.Conv2d(4, 4, 3),
        nn.LayerNorm([4, 2, 2]),
        nn.Flatten(),
        nn.Linear(16, 1),
    )
    return m, lambda n: (torch.randn(n, 1, 8, 8), torch.randn(n, 1, 8, 8)), loss


@entry
def maml():
    def loss(m, x, y):
        fast = dict(m.named_parameters())
        for _ in range(2):
            grads = torch.autograd.grad(
                F.cross_entropy(torch.func.functional_call(m, fast, x), y), list(fast.values()), create_graph=True
            )
            fast = {k: w - 0.1 * g for (k, w), g in zip(fast.items(), grads, strict=True)}
        return F.cross_entropy(torch.func.functional_call(m, fast, x.flip(-1)), y)

    return (
        nn.Sequential(
            nn.Conv2d(1, 4, 3),
            nn.BatchNorm2d(4, momentum=1),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(16, 5),
        ),
        images(1, 6),
        loss,
    )


@entry
def fno():
    def forward(s, x):
        f = torch.fft.rfft2(x)
        out = torch.zeros(x.shape[0], 2, 8, 5, dtype=torch.cfloat)
        out[:, :, :3, :3] = torch.einsum("bixy,ioxy->boxy", f[:, :, :3, :3], s.w)
        return F.gelu(torch.fft.irfft2(out, s=(x.size(-2), x.size(-1))) + s.c(x))

    return (
        module(forward, w=nn.Parameter(torch.rand(2, 2, 3, 3, dtype=torch.cfloat)), c=nn.Conv2d(2, 2, 1)),
        lambda n: (torch.randn(n, 2, 8, 8),),
        lambda m, x: torch.norm((m(x) - x).flatten(1), 2, 1).mean(),
    )


if __name__ == "__main__":
    assert not hasattr(torch, "__rushlight__"), "the losses must come from PyTorch"
    rows = [f' "{name}": {json.dumps([round(loss, 6) for loss in train(name)])}' for name in NETWORKS]
    LOSSES.write_text("{\n" + ",\n".join(rows) + "\n}\n")
