"""A free Dim as an argument of emitted C."""

import itertools

import pytest
from command import STRICT, Model, build, check, execute, raw, rushlight, save
from test_emit import NATIVE, block

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn
from rushlight.export import Dim


def test_a_transformer_at_every_size(tmp_path):
    def forward(m, tokens):
        length = tokens.shape[1]
        x = m.block(m.tokens(tokens) + m.places(torch.arange(length)))
        return x.flatten(0, 1), x.mean(1) / length**0.5, (x @ x.mT).softmax(-1)

    model = Model(forward, tokens=nn.Embedding(9, 16), places=nn.Embedding(40, 16), block=block(16))
    dims = {0: Dim("batch", min=1, max=3), 1: Dim("length", min=1, max=40)}
    save(tmp_path, model, torch.randint(9, (2, 5)), dims=(dims,))
    build(tmp_path, compiler=["cc", "-Og", *NATIVE])
    shapes = list(itertools.product(range(1, 4), range(1, 41)))
    batches = [torch.randint(9, shape) for shape in shapes]
    inputs = [t for batch in batches for t in (torch.tensor(batch.shape), batch)]
    check(tmp_path, inputs, [t for batch in batches for t in model(batch)], rtol=1e-4, atol=1e-5)
    header = (tmp_path / "model.h").read_text()
    assert "float32 [n_batch, n_length, n_length]" in header and "float32 [up to 120, 16]" in header
    for sizes in ([0, 5], [4, 5], [2, 41], [2, -(2**63)]):
        assert (
            b"sizes are out of range" in execute(tmp_path, "./model", input=raw([torch.tensor(sizes)]), status=1).stderr
        )
    assert b"truncated" in execute(tmp_path, "./model", input=raw([torch.tensor([2, 5])]), status=1).stderr


def test_training_on_batches_of_any_size(tmp_path):
    """Batch norm refuses a batch of one, and so does the emitted step."""
    net = nn.Sequential(nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 3))
    model = Model(lambda m, x, y: F.cross_entropy(m.net(x), y), net=net)
    batch = Dim("batch", max=20)
    batches = [(torch.randn(n, 4), torch.randint(3, (n,))) for n in (5, 20, 2, 17, 8, 3)]
    save(tmp_path, model, *batches[0], dims=({0: batch}, {0: batch}))
    build(tmp_path, "--train", "sgd", "--lr", 0.1, compiler=["cc"])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(0)
    losses = []
    for x, y in batches:
        optimizer.zero_grad()
        losses.append(model(x, y))
        losses[-1].backward()
        optimizer.step()
    check(tmp_path, [t for x, y in batches for t in (torch.tensor(len(x)), x, y)], losses, rtol=1e-4, atol=0)
    assert b"raises an error" in execute(tmp_path, "./model", input=raw([torch.tensor(1)]), status=1).stderr


def test_derived_sizes_integers_and_names(tmp_path):
    model = Model(lambda m, x, y, k: (torch.cat([x, y]) * k * m.w,), w=nn.Parameter(torch.tensor(2.0)))
    n = Dim("n", max=6)
    save(tmp_path, model, torch.ones(3), torch.ones(7), 4, dims=({0: n}, {0: 2 * n + 1}, Dim("k", min=1, max=50)))
    rushlight(tmp_path, "emit-c", "model.pt2", "-o", "net", "--vjp", "--dims", "k=10:30:10")
    assert "[3 * n_n + 1]" in (tmp_path / "net.h").read_text()
    (tmp_path / "user.c").write_text(
        """
        #include <stdio.h>
        #include "net.h"
        int main(void) {
            static char room[NET_WORKSPACE_BYTES];
            float x[NET_MAX_N] = {1}, y[13] = {2, 3, 4}, seed[19] = {1, 1, 1, 1}, out[19], dx[6], dy[13], dw;
            int64_t length;
            for (int n = 1; n >= 0; n--) {
                if (net_vjp(n, 20, x, y, seed, out, dx, dy, &dw, room) || net_shape(n, 20, 3, &length)) return 1;
                printf("%d %g %g %g, ", (int)length, out[length - 1], dy[0], dw);
            }
            printf("%d %d", net_vjp(1, 21, x, y, seed, out, dx, dy, &dw, room), net_shape(7, 20, 3, &length));
        }"""
    )
    execute(tmp_path, "cc", *STRICT, "user.c", "net.c", "-lm")
    assert execute(tmp_path, "./a.out").stdout == b"4 160 40 200, 1 80 40 40, 2 2"


@pytest.mark.parametrize(
    "dims, message",
    [
        (None, "more than 65536 ('rows' from 0 to 100000); give fewer with --dims"),
        ("rows=1:200000", "exported for sizes from 0 to 100000 only"),
        ("rows=5:2", "can't run from 5 to 2"),
        ("rows=2,rows=3", "twice"),
    ],
)
def test_bad_ranges(tmp_path, dims, message):
    save(tmp_path, Model(lambda m, x: x + 1), torch.ones(3), dims=({0: Dim("rows", max=100_000)},))
    assert message in rushlight(tmp_path, "emit-c", "model.pt2", "-o", "out", *["--dims", dims] * bool(dims), status=1)


@pytest.mark.parametrize(
    "options, shape", [([], "[3]"), (["--dims", "rows=9"], "[9]"), (["--dims", "rows=1:4"], "[n_rows]")]
)
def test_a_dim_with_no_maximum(tmp_path, options, shape):
    save(tmp_path, Model(lambda m, x: x + 1), torch.ones(3), dims=({0: Dim("rows")},))
    rushlight(tmp_path, "emit-c", "model.pt2", "-o", "out", *options)
    assert (tmp_path / "out.h").read_text().count(f"float32 {shape}") == 2
