"""Emitted C against eager execution."""

import platform
import re
import shutil

import pytest
from command import STRICT, Model, build, check, execute, raw, rushlight, save

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn

NATIVE = ["-march=native"] if platform.machine() == "x86_64" else []


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def mlp(*widths):
    layers = [layer for a, b in zip(widths, widths[1:], strict=False) for layer in (nn.Linear(a, b), nn.Tanh())]
    return nn.Sequential(*layers[:-1])


def policy():
    model = Model(lambda m, x, y: F.mse_loss(m.net(x), y), net=mlp(17, 64, 64, 6))
    return model, lambda: (torch.randn(64, 17), torch.randn(64, 6))


def pinn():
    def residual(m, x, t):
        u = m.net(torch.cat([x, t], 1))
        u_x, u_t = torch.autograd.grad(u.sum(), (x, t), create_graph=True)
        (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
        return (u_t + u * u_x - 0.01 * u_xx).pow(2).mean()

    return Model(residual, net=mlp(2, 32, 32, 32, 32, 1)), lambda: [torch.randn(2048, 1).requires_grad_() for _ in "xt"]


def block(width):
    def forward(m, x):
        q, k, v = m.qkv(m.norm1(x)).unflatten(2, (3, 4, -1)).permute(2, 0, 3, 1, 4).unbind(0)
        x = x + m.mix(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + m.down(F.gelu(m.up(m.norm2(x))))

    sizes = {"qkv": (1, 3), "mix": (1, 1), "up": (1, 4), "down": (4, 1)}
    layers = {name: nn.Linear(a * width, b * width) for name, (a, b) in sizes.items()}
    return Model(forward, norm1=nn.LayerNorm(width), norm2=nn.LayerNorm(width), **layers)


def gpt(width=32, depth=2, batch=4):
    blocks = [block(width) for _ in range(depth)]
    net = nn.Sequential(nn.Embedding(65, width), *blocks, nn.LayerNorm(width), nn.Linear(width, 65))
    model = Model(lambda m, x, y: F.cross_entropy(m.net(x).flatten(0, 1), y), net=net)
    return model, lambda: (torch.randint(65, (batch, 64)), torch.randint(65, (batch * 64,)))


def stateful():
    """Tied, frozen and unused parameters, and a buffer that forward writes."""

    def loss(m, x):
        with torch.no_grad():
            m.average.lerp_(x.mean(0), 0.3)
        return m.last(m.frozen(m.first(x - m.average))).sin().square().sum()

    model = Model(loss, **{name: nn.Linear(5, 5) for name in ("first", "frozen", "unused", "last")})
    model.last.weight = model.first.weight
    model.frozen.requires_grad_(False)
    model.register_buffer("average", torch.ones(5))
    return model.double(), lambda: (torch.randn(7, 5).double(),)


def cnn():
    net = nn.Sequential(
        *(nn.Conv2d(2, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), nn.GroupNorm(2, 6), nn.AvgPool2d(2)),
        *(nn.Flatten(), nn.Linear(6, 3)),
    )
    return Model(lambda m, x, y: F.cross_entropy(m.net(x), y), net=net), lambda: (
        torch.randn(5, 2, 8, 9),
        torch.randint(3, (5,)),
    )


@pytest.mark.parametrize(
    "make, rule, compiler",
    [
        (policy, "adam", ["cc", "-O2", *NATIVE]),
        (pinn, "adam", ["cc", "-O2", *NATIVE]),
        (gpt, "adam", ["cc", "-O2", *NATIVE]),
        pytest.param(gpt, "sgd", ["clang", "-O2", *NATIVE], marks=needs("clang")),
        (stateful, "sgd", ["cc"]),
        (cnn, "sgd", ["cc", "-O1", *NATIVE]),
    ],
    ids=["policy", "pinn", "gpt", "clang", "stateful", "cnn"],
)
def test_twenty_steps_match_eager(tmp_path, make, rule, compiler):
    model, new_batch = make()
    batches = [new_batch() for _ in range(4)] * 5
    save(tmp_path, model, *batches[0])
    build(tmp_path, "--train", rule, "--lr", 0.003, compiler=compiler)
    optimizer = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[rule](model.parameters(), lr=0.003)
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        losses.append(model(*batch))
        losses[-1].backward()
        optimizer.step()
    assert losses[16] < losses[0]
    check(tmp_path, [t for batch in batches for t in batch], losses, rtol=1e-4, atol=0)


@needs("arm-none-eabi-gcc")
def test_a_step_fits_a_microcontroller(tmp_path):
    model, new_batch = policy()
    save(tmp_path, model, *new_batch())
    rushlight(tmp_path, "emit-c", "model.pt2", "-o", "model", "--train", "adam")
    target = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
    execute(tmp_path, "arm-none-eabi-gcc", *target, "-O2", *STRICT, "-c", "model.c")
    assert int(execute(tmp_path, "arm-none-eabi-size", "model.o").stdout.split()[6]) < 100_000
    needed = set(execute(tmp_path, "arm-none-eabi-nm", "-u", "model.o").stdout.decode().split())
    assert not needed & {"malloc", "calloc", "printf", "abort"}
    assert int(re.search(r"WORKSPACE_BYTES (\d+)", (tmp_path / "model.h").read_text())[1]) < 128 << 10


# ---- Ops


def floats(m, x, y, index):
    square = x[:, :, :4]
    mask = torch.ones(4, 4, dtype=torch.bool).tril()
    put = x.clone()
    put[index[0, :2] % 3, 1] = y[0, :5, 0]
    return (
        *(x @ y, x[0] @ y, x.mT @ x[0], x[0, 0] @ y[0], x[0].T @ x[0, :, 0], F.linear(x[:, 1:3], y[0].T, y[1, 0])),
        *(x.sum((0, 2)), x[:, 1:, ::2].mean(1), x.permute(2, 0, 1).amax(0), x.prod(-1), x.var(1), x[:, :0].sum(1)),
        *(x.softmax(1), x.log_softmax(-1), F.layer_norm(x.mT, (4,)), x.cumsum(1), x.max(1).values, x.logsumexp(0)),
        *(x[:, index], x[index % 3, index - 4], x.index_select(2, index[0]), x.gather(2, index.expand(3, 2, 3)), put),
        x.scatter_add(1, index[None], x),
        x.scatter_reduce(1, index[None], x.flip(0), "amax"),
        x.index_add(1, index[0], x[:, :3]),
        F.nll_loss(x[:, 0], index[0], ignore_index=1),
        F.cross_entropy(x[:, 1], index[1], weight=y[0, :, 0].detach().abs(), label_smoothing=0.1),
        F.binary_cross_entropy(x.sigmoid(), x.flip(0).sigmoid()),
        F.scaled_dot_product_attention(square.mT, square, x, attn_mask=mask),
        x * torch.arange(5) + torch.linspace(-1, 1, 5) + torch.tensor([1.0, 2, 3, 4, 5]) * m.scale,
        *(x.erf(), x.remainder(0.7), torch.where(x > 0, x, -x.exp()), torch.stack([x, x.roll(1, 1)]), x, x.double()),
    )


def images(m, x, y, index):
    image, weight = torch.cat([x, x.cos()]).view(2, 3, 4, 5), y[:, :3, :].reshape(3, 3, 2, 1)
    last = image.contiguous(memory_format=torch.channels_last)
    return (
        F.conv2d(last, weight, y[0, :3, 0], stride=(1, 2), padding=2, dilation=2),
        F.conv_transpose2d(image, weight, y[1, :3, 0], stride=2, padding=(1, 0), output_padding=1),
        F.conv1d(x, y.view(6, 1, 5)[:4, :, :2], groups=4),
        F.conv3d(image[:, None], weight[:, None], padding=1),
        *(F.max_pool2d(last, 3, 2, 1), F.adaptive_max_pool2d(image, 2), F.adaptive_avg_pool2d(last, (3, 2))),
        *(F.interpolate(image, scale_factor=2.0, mode="bilinear"), F.pad(last, (1, 2, 1, 0), "reflect")),
        *(image.softmax(1), image.double().log_softmax(1), F.avg_pool1d(image.view(1, 2, 60), 3, 2, 1)),
        *(F.unfold(image, 2), F.instance_norm(image), F.batch_norm(last, None, None, training=True) * m.scale),
        F.batch_norm(x[0], None, None, y[0, :, 0], training=True),
        F.grid_sample(image, y.view(3, 1, 5, 2)[:2].tanh(), align_corners=False),
    )


def sequences(m, x, y, index):
    return (
        *(m.lstm(x)[0], m.gru(x.transpose(0, 1))[1], x.sort(1, descending=True, stable=True).values, x.topk(2).values),
        *(x.median(0).values, x.cummax(1).values, x * torch.searchsorted(x.sort().values, y[:, :4].contiguous()).sum()),
        *(x[0, :2, :3] * index.argsort(stable=True), x.logcumsumexp(1), x.cumprod(2)),
    )


@pytest.mark.parametrize("function", [floats, images, sequences])
def test_a_vjp_gives_the_outputs_and_then_the_gradients(tmp_path, function):
    model = Model(
        function, scale=nn.Parameter(torch.randn(5)), lstm=nn.LSTM(5, 3, bidirectional=True), gru=nn.GRU(5, 70)
    )
    x, y, index = torch.randn(3, 4, 5), torch.randn(3, 5, 2), torch.tensor([[0, 3, 1], [2, 2, 0]])
    save(tmp_path, model, x, y, index)
    build(tmp_path, "--vjp", compiler=["cc", "-Og", *NATIVE])
    outputs = model(x.requires_grad_(), y.requires_grad_(), index)
    seeds = [torch.randn_like(t) for t in outputs]
    grads = torch.autograd.grad(outputs, [x, y, *model.parameters()], seeds, materialize_grads=True)
    check(tmp_path, [x, y, index, *seeds], [*outputs, *grads], rtol=1e-4, atol=1e-4)


def test_bfloat16_dot_products_follow_the_compilers_target(tmp_path):
    """Those instructions flush subnormal numbers, which shows that they ran."""
    tiny, huge = torch.full((40, 64), 2.0**-130).bfloat16(), torch.full((64, 48), 2.0**100).bfloat16()
    save(tmp_path, Model(lambda m, a, b: a @ b), tiny, huge)
    for compiler in ["cc"], ["cc", "-O1", *NATIVE]:
        macros = execute(tmp_path, *compiler, "-dM", "-E", "-").stdout
        has_dots = b"__AVX512BF16__" in macros or b"__ARM_FEATURE_BF16_VECTOR_ARITHMETIC" in macros
        build(tmp_path, compiler=compiler)
        check(tmp_path, [tiny, huge], [torch.full((40, 48), 0 if has_dots else 2.0**-24).bfloat16()], rtol=0, atol=0)


@pytest.mark.parametrize("compiler", [["cc"], ["cc", "-O1", *NATIVE]], ids=["plain", "native"])
def test_bfloat16_convolutions_and_attention(tmp_path, compiler):
    """Each reads the input itself, so that roundings do not pile up."""

    def function(m, x):
        heads = x[..., :8]
        attended = F.scaled_dot_product_attention(heads, heads.flip(2), heads, is_causal=True)
        return m.strided(x), m.transposed(x), m.line(x.flatten(2)), attended

    layers = {"strided": nn.Conv2d(32, 48, 3, 2, 1), "transposed": nn.ConvTranspose2d(32, 32, 4, 2, 1)}
    model, x = Model(function, **layers, line=nn.Conv1d(32, 40, 5, 2)).bfloat16(), torch.randn(2, 32, 10, 9).bfloat16()
    save(tmp_path, model, x)
    build(tmp_path, "--vjp", compiler=compiler)
    outputs = model(x.requires_grad_())
    seeds = [torch.randn_like(t) / 8 for t in outputs]
    grads = torch.autograd.grad(outputs, [x, *model.parameters()], seeds)
    check(tmp_path, [x, *seeds], [*outputs, *grads], rtol=2**-6, atol=2**-6)


def test_a_step_through_convolutions_that_mix_only_channels(tmp_path):
    """Batches of more than one change the layouts of temporaries, and a batch of one does not."""

    def unit(inputs, outputs, size=1, groups=1):
        convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())

    def loss(m, x):
        x = F.max_pool2d(m.stem(x), 2)
        return (x + m.block(x)).mean((2, 3)).square().mean()

    model = Model(loss, stem=unit(3, 16, 3), block=nn.Sequential(unit(16, 32), unit(32, 32, 3, 32), unit(32, 16)))
    batches = [torch.randn(n, 3, 12, 12) for n in (3, 1, 2, 3)]
    save(tmp_path, model, batches[0], dims=({0: torch.export.Dim("batch", min=1, max=3)},))
    build(tmp_path, "--train", "sgd", "--lr", 0.5, compiler=["cc", "-O1", *NATIVE])
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.5), []
    for x in batches:
        optimizer.zero_grad()
        losses.append(model(x))
        losses[-1].backward()
        optimizer.step()
    check(tmp_path, [t for x in batches for t in (torch.tensor(len(x)), x)], losses, rtol=1e-4, atol=0)


def test_other_dtypes(tmp_path):
    def function(m, half, small, divisor, flag):
        wide = half.float().view(2, 2, 2, 2, 2, 2, 2, 2)
        return (
            *(half * 3 + 1, half @ half.T, half.mean(0), half.softmax(0), half.bfloat16().exp(), half.argmax(1)),
            *(small * 77, small.sum(), small // divisor, small.int().cumsum(0), small + divisor.to(torch.uint8)),
            *(
                flag & (small > 0),
                flag.any(),
                ~flag,
                half[divisor.int()],
                small < 300,
                small.amin(),
                m.table + half[0, :4],
            ),
            wide.permute(7, 6, 5, 4, 3, 2, 1, 0),
        )

    model = Model(function)
    model.register_buffer("table", torch.tensor([float("nan"), -float("inf"), -0.0, 1e-42]))
    inputs = [torch.randn(16, 16).half(), torch.tensor([-128, 5, 127], dtype=torch.int8), torch.tensor([3, -2, 7])]
    inputs.append(torch.tensor([True, True, False]))
    save(tmp_path, model, *inputs)
    build(tmp_path)
    check(tmp_path, inputs * 2, model(*inputs) * 2)
    for divisors in ([3, 0, 7], [3, 16, 7], [-17, 1, 1]):
        inputs[2] = torch.tensor(divisors)
        assert b"out of range" in execute(tmp_path, "./model", input=raw(inputs), status=1).stderr
    assert b"truncated" in execute(tmp_path, "./model", input=b"123", status=1).stderr


# ---- The interface


def test_two_models_link_into_one_program_and_names_stay_text(tmp_path):
    model = Model(lambda m, x: sum(m.parameters()) * x.add_(1))
    for value, name in enumerate(['a"\n#error */ \\', "a b", "a_b", "é??/"]):
        model.register_parameter(name, nn.Parameter(torch.tensor(float(value))))
    save(tmp_path, model, torch.zeros(()))
    rushlight(tmp_path, "emit-c", "model.pt2", "-o", "1st-net")
    rushlight(tmp_path, "emit-c", "model.pt2", "-o", "int", "--train", "sgd")
    (tmp_path / "user.c").write_text(
        """
        #include <stdio.h>
        #include "1st-net.h"
        #include "int.h"
        static char room[MODEL_1ST_NET_WORKSPACE_BYTES + INT_WORKSPACE_BYTES + 1];
        int main(void) {
            float x = 1, y, loss;
            int_learning_rate = 0.5;
            if (model_1st_net_forward(&x, &y, room + 1) || int_train(&x, &loss, room)) return 1;
            printf("%g %g %g %g %g", x, y, loss, int_state_a_b, int_state_a_b_2);
        }""".replace("_b,", "_b[0],").replace("_2)", "_2[0])")
    )
    execute(tmp_path, "cc", *STRICT, "user.c", "1st-net.c", "int.c", "-lm")
    assert execute(tmp_path, "./a.out").stdout == b"3 12 18 -0.5 0.5"


@pytest.mark.parametrize(
    "function, options, message",
    [
        (lambda m, x: torch.linalg.svdvals(x), [], "op .*svdvals"),
        (lambda m, x: torch.fft.fft(x).abs(), [], "op .*fft"),
        (lambda m, x: x * x.sum().item(), [], "op item: .*values"),
        (lambda m, x: x + 1, ["--dims", "n=3"], "no Dim named 'n'"),
        (lambda m, x: x * m.w, ["--train", "sgd"], r"loss, a scalar, but it has shape \[3, 3\]"),
        (lambda m, x: (m.w.sum(), x), ["--train", "adam"], "one output"),
        (lambda m, x: x.sum(), ["--train", "adam"], "nothing to train"),
        (lambda m, x: x > 0, ["--vjp"], "no vjp"),
    ],
)
def test_refusals(tmp_path, function, options, message):
    save(tmp_path, Model(function, w=nn.Parameter(torch.ones(3))), torch.ones(3, 3))
    assert re.search(message, rushlight(tmp_path, "emit-c", "model.pt2", "-o", "out", *options, status=1))
    assert [path.name for path in tmp_path.iterdir()] == ["model.pt2"]
