"""A decoder with its key-value cache: exported once for prompts and single tokens, and run from C."""

import io
import re

import pytest
from command import Model, built, execute

import rushlight as torch
from rushlight import nn
from rushlight.export import Dim, export
from rushlight.nn import functional as F

WORDS, HEADS, GROUP, DEPTH, CONTEXT = 50, 2, 3, 8, 24


def repeated(t):
    return t[:, :, None].expand(-1, -1, GROUP, -1, -1).flatten(1, 2)


class Decoder(nn.Module):
    """Written as libraries do: it asks whether there is one token, and repeats the cache's heads."""

    def __init__(self):
        super().__init__()
        width = HEADS * GROUP * DEPTH
        self.words, self.places = nn.Embedding(WORDS, width), nn.Embedding(CONTEXT, width)
        self.query, self.key, self.value = (nn.Linear(width, n * DEPTH) for n in (HEADS * GROUP, HEADS, HEADS))
        self.head = nn.Linear(width, WORDS)
        self.cache = [torch.zeros(1, HEADS, CONTEXT, DEPTH) for _ in range(2)]

    @torch.no_grad()
    def forward(self, ids, position):
        count = ids.shape[1]
        places = torch.arange(count) + position
        x = self.words(ids) + self.places(places)
        q, *new = (layer(x).view(1, count, -1, DEPTH).transpose(1, 2) for layer in (self.query, self.key, self.value))
        k, v = (repeated(held.index_copy_(2, places, t)) for held, t in zip(self.cache, new, strict=True))
        mask = torch.arange(CONTEXT) <= places[:, None]
        y = F.scaled_dot_product_attention(q, k, v, mask, is_causal=bool(count > 1 and mask is None))
        return self.head(x[0, -1] + 9 * y[0, :, -1].flatten())


def exported(model):
    example = torch.zeros(1, 3, dtype=torch.long), torch.tensor(0)
    return export(model, example, dynamic_shapes=({1: Dim("tokens", max=CONTEXT)}, None))


def generated(model, prompt, count, choose):
    ids = list(prompt)
    for fed in (0, *range(len(prompt), len(prompt) + count - 1)):
        ids.append(int(choose(model(torch.tensor([ids[fed:]]), torch.tensor(fed)))))
    return ids[len(prompt) :]


def reloaded(program):
    torch.export.save(program, file := io.BytesIO())
    return torch.export.load(io.BytesIO(file.getvalue()))


# ---- Sizes of 1


@pytest.mark.parametrize("route", [lambda p: p, reloaded, lambda p: p.run_decompositions()])
def test_one_program_takes_a_prompt_and_then_single_tokens(route):
    model = Decoder()
    program = route(exported(model)).module()
    for position, count in (0, 5), (5, 1), (6, 1), (7, 2), (0, 1):
        inputs = torch.randint(WORDS, (1, count)), torch.tensor(position)
        torch.testing.assert_close(program(*inputs), model(*inputs))


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: x.sin() if x.shape[0] == 1 else x.cos(),
        lambda m, x: x * (2 if x.shape[0] == 1 else 3),
        lambda m, x: x.sum(0, keepdim=bool(x.shape[0] == 1)),
        lambda m, x: x * torch.tensor([2.0, 5.0 if x.shape[0] == 1 else 6.0]),
        lambda m, x: (x.sin(), x.cos())[bool(x.shape[0] == 1)],
        lambda m, x: x * x.shape[bool(x.shape[0] == 1)],
        lambda m, x: (x + 1, "one" if x.shape[0] == 1 else "more"),
        lambda m, x: x + 1 if x.shape[0] > 1 else 1 / 0,
    ],
)
def test_a_size_of_one_is_refused_where_the_model_does_something_else(function):
    program = export(Model(function), (torch.ones(3, 2),), dynamic_shapes=({0: Dim("n")},)).module()
    program(torch.ones(4, 2))
    with pytest.raises(RuntimeError, match="break a guard"):
        program(torch.ones(1, 2))


def test_each_recording_s_guards_hold_for_its_own_sizes():
    def function(m, x):
        rows, columns = x.shape
        return -x if (columns > 5000 if rows == 1 else rows > 5000) else x + 1

    shapes = ({0: Dim("rows"), 1: Dim("columns")},)
    program = export(Model(function), (torch.ones(3, 2),), dynamic_shapes=shapes).module()
    for shape in (1, 4), (1, 1), (2, 6000):
        assert torch.equal(program(torch.ones(shape)), torch.full(shape, 2.0))
    for shape in (1, 6000), (6000, 2):
        with pytest.raises(RuntimeError, match="break a guard"):
            program(torch.ones(shape))


def test_no_size_that_the_first_recording_accepts_is_lost():
    model = Model(lambda m, x: x + 1 if x.numel() >= 4 or x.shape[0] == 1 else x)
    program = export(model, (torch.ones(3, 2),), dynamic_shapes=({0: Dim("rows"), 1: Dim("columns")},)).module()
    for shape in (1, 2), (1, 10):
        assert torch.equal(program(torch.ones(shape)), torch.full(shape, 2.0))


@pytest.mark.parametrize("dims", [(Dim("batch"), Dim("length")), (Dim.DYNAMIC, Dim.DYNAMIC)])
@pytest.mark.parametrize("example", [(2, 2), (2, 3)])
def test_two_dims_may_be_one_apart_or_together(dims, example):
    def function(m, x):
        is_single = [bool(size == 1) for size in x.shape]
        return x.cumsum(len(is_single) - 1)

    program = export(Model(function), (torch.ones(example),), dynamic_shapes=(dims,)).module()
    for shape in (1, 1), (1, 4), (4, 1):
        assert torch.equal(program(torch.ones(shape)), torch.ones(shape).cumsum(1))


# ---- Repeated heads


def written_since(q, k, v):
    keys, values = repeated(k), repeated(v)
    k.neg_()
    return F.scaled_dot_product_attention(q, keys, values)


def tiled(t):
    return t[:, None].expand(-1, GROUP, -1, -1, -1).flatten(1, 2)


@pytest.mark.parametrize(
    "function, heads",
    [
        (lambda q, k, v: F.scaled_dot_product_attention(q, repeated(k), repeated(v)), HEADS),
        (lambda q, k, v: F.scaled_dot_product_attention(q, repeated(k[:, :, 2:]), repeated(v[:, :, ::2])), HEADS),
        (lambda q, k, v: F.scaled_dot_product_attention(q, repeated(k).neg_(), repeated(v)), HEADS * GROUP),
        (lambda q, k, v: F.scaled_dot_product_attention(q, tiled(k), tiled(v)), HEADS * GROUP),
        (written_since, HEADS * GROUP),
    ],
)
@pytest.mark.parametrize("queries, dtype", [(1, torch.float32), (7, torch.float32), (1, torch.bfloat16)])
def test_compiled_attention_reads_repeated_heads_in_place(monkeypatch, capfd, function, heads, queries, dtype):
    inputs = [torch.randn(2, HEADS * GROUP, queries, DEPTH), *(torch.randn(2, HEADS, 5, DEPTH) for _ in "kv")]
    inputs = [t.to(dtype) for t in inputs]
    expected = function(*(t.clone() for t in inputs))
    monkeypatch.setenv("RUSHLIGHT_DUMP_PASSES", "dce")
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(function)(*inputs), expected)
    call = capfd.readouterr().err.partition("flash_attention_for_cpu(")[2]
    assert re.findall(r"%[\d+]+\[2, (\d+)", call)[:3] == [str(HEADS * GROUP), str(heads), str(heads)]


# ---- From C


@pytest.fixture
def model(tmp_path):
    model = Decoder()
    torch.export.save(exported(model), tmp_path / "decoder")
    return model


def generate(folder, *arguments):
    return list(map(int, execute(folder, built("generate"), "decoder", *arguments).stdout.split()))


def test_the_example_is_greedy_and_stops(tmp_path, model):
    expected = generated(model, [3, 1, 4], 20, torch.argmax)
    assert len(set(expected)) > 3 and generate(tmp_path, "--tokens", 20, 3, 1, 4) == expected
    assert generate(tmp_path, "--stop", expected[6], 3, 1, 4) == expected[: expected.index(expected[6]) + 1]


def test_the_example_samples_among_the_likeliest(tmp_path, model):
    def sample(logits):
        best = logits.topk(5)
        return best.indices[torch.multinomial((best.values / 3).softmax(0), 1)]

    torch.manual_seed(7)
    options = "--tokens", 20, "--top-k", 5, "--temperature", 3, "--seed", 7
    assert generate(tmp_path, *options, 9) == generated(model, [9], 20, sample)


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["--tokens", CONTEXT + 1, 5], 1, f"index {CONTEXT} is out of"),
        ([WORDS], 1, f"index {WORDS} is out of"),
        ([1] * (CONTEXT + 1), 1, "must be from 0 to 24"),
        ([], 2, "usage"),
        (["--top-k", 0, 1], 2, "usage"),
        ([1, "--seed"], 2, "usage"),
        (["one"], 2, "usage"),
    ],
)
def test_the_example_refuses_bad_requests(tmp_path, model, arguments, status, message):
    assert message in execute(tmp_path, built("generate"), "decoder", *arguments, status=status).stderr.decode()
