"""torch.onnx: every file passes ONNX's checker, and ONNX Runtime agrees with eager."""

import io
import itertools
import math
import sys

import pytest

import rushlight as torch
from rushlight import nn
from rushlight._higher_order_ops import associative_scan, map as map_rows, scan
from rushlight.export import Dim
from rushlight.nn import functional as F
from rushlight.testing import assert_close
from rushlight.utils._pytree import tree_leaves, tree_map_only

onnx = pytest.importorskip("onnx", reason="needs the optional onnx package")
onnxruntime = pytest.importorskip("onnxruntime", reason="needs onnxruntime to run the files")


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def exported(model, *args, **options):
    program = torch.onnx.export(model if isinstance(model, nn.Module) else Call(model), args, **options)
    onnx.checker.check_model(program.model_proto, full_check=True)
    return program


def agrees(program, model, *args):
    expected = tree_leaves(model(*tree_map_only(torch.Tensor, torch.clone, args)))
    for i, (actual, wanted) in enumerate(zip(program(*args), expected, strict=True)):
        wanted = wanted if isinstance(wanted, torch.Tensor) else torch.tensor(wanted, dtype=actual.dtype)
        tolerance = {"rtol": 1e-4, "atol": 1e-5} if wanted.dtype is torch.float32 else {}
        assert_close(actual, wanted.detach(), equal_nan=True, msg=lambda text, i=i: f"output {i}: {text}", **tolerance)


def ops_in(program):
    return [node.op_type for node in program.model_proto.graph.node]


def shapes_in(values):
    return {v.name: [d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim] for v in values}


def run_file(path, **feed):
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    return torch.tensor(session.run(None, {name: t.detach().numpy() for name, t in feed.items()})[0])


# ---- Ops. A case takes floats, integers and bools of one shape, [n, 4, 6], and runs at other values of n.


def written(x, i, b):
    y = x.clone()
    y[:, 0] = 1
    y[..., 1::2] *= 2
    y.transpose(1, 2)[:, -1] = x[..., 0]
    y[b] = 0.5
    y[:, [0, 2], [1, -1]] = x[:, 0, :2]
    y[i > 2] = x[i > 2]
    y.diagonal(0, 1, 2).zero_()
    return y


def each(names, *args):
    return [getattr(torch, name)(*args) for name in names.split()]


ANY_SIZE = {
    "unary": lambda x, i, b: [
        each("abs neg sign exp log sqrt rsqrt reciprocal sin cos asin acos atan sinh cosh tanh asinh acosh", x),
        each("atanh erf erfc floor ceil round trunc frac log1p expm1 log2 log10 sigmoid signbit", x),
        each("abs neg sign exp floor round trunc relu isnan isinf square", i),
        ((x / 4).tan(), (x * 1e-9).log1p() * 1e9, (x * 1e-9).expm1() * 1e9, (x / i).isinf(), (x / i).nan_to_num()),
    ],
    "arithmetic": lambda x, i, b: [
        [each("add mul div maximum minimum", *pair) for pair in [(x, i), (i, b), (b, b), (i.to(torch.uint8), b)]],
        (
            2 - x,
            2 / x,
            2**x,
            x**2,
            i**2,
            (i * 1001) ** 5,
            i + 0.5,
            b + 1,
            x.sub(i, alpha=2),
            i.int() * i.sum(),
            x.double() + x,
        ),
        (each("atan2 hypot copysign", x, i.float()), x.clamp(min=0), x.clamp(1, -1), i.clamp(-1, 2), x.clamp(i, x * 2)),
        (
            (x / 0).clamp(max=1),
            x.half() * 1e-6 * 1e6,
            torch.where(b, i, 0.5),
            torch.where(b, b, i > 0),
            x.lerp(-x, 0.3),
        ),
    ],
    "division": lambda x, i, b: [
        [
            each("floor_divide remainder fmod", a, d)
            for a, d in [(i, 3), (i, -3), (x, 0.3), (x, -0.3), (i * 2**57 + 1, 7)]
        ],
        (i.div(-2, rounding_mode="trunc"), x.div(0.3, rounding_mode="trunc"), i.double() // 0.1, x // 0),
    ],
    "logic": lambda x, i, b: [
        [each("eq ne lt le gt ge", *pair) for pair in [(x.log(), i), (i, 0.5), (b, i > 0), (i.short(), 1)]],
        (each("logical_and logical_or logical_xor", x, i), b & (i > 0), b | (i > 0), b ^ True, ~b, i.logical_not()),
        (x.long(), x.bool(), b.float(), torch.isin(i, torch.tensor([1, -2]))),
    ],
    "activations": lambda x, i, b: [
        [getattr(F, name)(x * 3) for name in "relu relu6 gelu silu elu selu celu mish hardswish hardsigmoid".split()],
        (F.gelu(x, approximate="tanh"), F.leaky_relu(x, 0.2), F.softplus(x, 2, 1), F.celu(x, 2), F.logsigmoid(x)),
        (x.softmax(1), x.log_softmax(-2), F.glu(x), F.prelu(x, torch.arange(4.0)), F.normalize(x, dim=-1)),
    ],
    "views": lambda x, i, b: [
        (x.flatten(1), b.permute(2, 0, -2), x[:, None, -1, 1:-1:2], x[1:], x.flip(0, -1), i.repeat(2, 1, 1, 2)),
        (x[:, :1].squeeze(-2), x.squeeze(1), b[:, :1].expand(2, -1, 3, -1), x.reshape(x.shape[0], 2, 12), x[:, 3:1]),
        (
            x.chunk(3, -1),
            x.split([1, 3], 1),
            i.unbind(1),
            torch.cat([x, i, torch.empty(0)], -2),
            torch.stack([b, b], -1),
        ),
        (x.roll(2, -1), x.tril(-1), b.triu(), x.diagonal(1, -2, -1), x.unfold(-1, 3, 2), x.repeat_interleave(2, 1)),
        (F.pad(x, (1, -2, 0, 1), value=2), F.pad(b, (1, 0), value=True)),
    ],
    "factories": lambda x, i, b: [
        (torch.arange(x.shape[0]), torch.arange(0, x.shape[0], 0.25), torch.full((x.shape[0], 2), x.shape[0] / 2)),
        (torch.ones_like(b), x.new_zeros(2, x.shape[0]), torch.eye(x.shape[0]), torch.linspace(0, 1, x.shape[0] + 2)),
        (x.shape[0] // -2, x.shape[0] % 2 == 1, math.ceil(x.shape[0] / 2), max(x.shape[0], 2), x.numel() ** 0.5, 7),
    ],
    "sums": lambda x, i, b: [
        [
            (t.sum(), t.sum(-2), t.sum((0, 2), True), t.any(), t.all(0), t.any(-1, True), t.cumsum(-1))
            for t in (x, i, b)
        ],
        (x.mean(), x.mean(0), x.mean((-1, 1)), x.prod(-1), i.prod(1), x.norm(dim=-1), x.sum().sum(), x.logsumexp(1)),
    ],
    "reads": lambda x, i, b: [
        (x[:, [1, -1]], x[:, [[0], [2]], [1, -1]], x[b], x[:, b.any(0)], i.nonzero(), x.gather(-1, i.abs())),
        (x.index_select(-2, torch.tensor([3, 0])), F.embedding(i.abs(), torch.eye(6)), x.masked_fill(b, -math.inf)),
        (torch.bucketize(x, torch.tensor([-1.0, 0, 1])), x.masked_scatter(b, x * 2), F.one_hot(i.abs(), 6)),
    ],
    "writes": written,
    "shifts": lambda x, i, b: [(t << 2, t >> 1, t << i * 13, t >> i * 13) for t in (i * 2**60 + 3, i.to(torch.int8))],
    "constants": lambda x, i, b: [
        (x * torch.hann_window(6), x[:, torch.tril_indices(4, 6)[0]]),
        (x @ torch.linalg.inv(torch.eye(6) + 1), x + torch.arange(6.0).cummax(0).values),
    ],
}
NOT_EMPTY = {
    "extremes": lambda x, i, b: [
        [(t.amax(-1), t.amin((1, 2)), t.max(-2), t.min(1, True), t.sort(stable=True)) for t in (x, i, b)],
        (x.argmax(-1), i.argmin(1, True), x.topk(2, -2), x.topk(1, largest=False), x.argsort(descending=True)),
    ],
    "whole": lambda x, i, b: [
        (
            x.max(),
            x.argmax(),
            i.argmin(keepdim=True),
            x.var(),
            x.std(1),
            x.var((0, 1), correction=0),
            x.sum().softmax(0),
        ),
        (x[[0, -1], :, [1, 2]], x[0, 0].repeat_interleave(i[0, 0].abs()), x[:, : i[0, 0, 0].abs().item()]),
        (
            x.scatter(-1, x.argsort()[..., :2], x),
            i.scatter(1, i.abs() % 4, 7),
            torch.linalg.cross(x[..., :3], x[..., 3:]),
        ),
    ],
    "ranks": lambda x, i, b: [
        (x.median(), x.median(-1), i.median(1, True), x.log().median(2).values, x.kthvalue(2, 1), i.kthvalue(3).values),
        (i.unique(), i.int().unique(return_inverse=True, return_counts=True), i[..., 0].sign().unique(dim=0)),
        (x.cumprod(0), x.cumprod(-1), b.cumprod(1), torch.linalg.matrix_norm(x), x.adjoint()),
    ],
    "products": lambda x, i, b: [
        (x @ x.mT, x @ x[0, 0], i @ i.mT, torch.einsum("bij,bkj->ik", x, x), F.linear(x, x[0], x[0, :, 0])),
        (F.linear(x[0], x[0]), torch.addmm(x[0, 0, :4], x[0], x[0].T, beta=2, alpha=3), torch.cdist(x, x + 1, 1)),
    ],
    "attention": lambda x, i, b: [
        F.scaled_dot_product_attention(x, x, x, is_causal=True),
        F.scaled_dot_product_attention(x, x, x, b[..., :4] & b[..., 5:], scale=0.3),
        F.scaled_dot_product_attention(x, x[:1], x[:1], x[..., :4], enable_gqa=True),
    ],
    "norms": lambda x, i, b: [
        (F.layer_norm(x, (4, 6)), F.layer_norm(x, (6,), x[0, 0], x[0, 1]), F.rms_norm(x, (6,)), F.instance_norm(x)),
        (F.group_norm(x, 2, x[0, :, 0], x[0, :, 1]), F.batch_norm(x, None, None, training=True)),
        (F.batch_norm(x, x[0, :, 0], x[0, :, 1].exp()), F.local_response_norm(x, 2, 0.5)),
        (torch.norm_except_dim(x, 2, 1), torch.norm_except_dim(x, 2, -1), torch.normal(x, 0.0)),
        F.cross_entropy(x, i[:, 0].abs() % 4, ignore_index=1),
    ],
    "convolutions": lambda x, i, b: [
        F.conv1d(x, torch.arange(12.0).view(2, 2, 3), stride=2, padding=2, dilation=2, groups=2),
        F.conv2d(x[:, None], torch.arange(18.0).view(2, 1, 3, 3), torch.ones(2), padding="same"),
        F.conv_transpose1d(x, torch.arange(24.0).view(4, 2, 3), stride=2, padding=1, output_padding=1),
        [F.pad(x[:, None], (2, 1, 0, 1), mode) for mode in ("reflect", "replicate", "circular")],
    ],
    "pools": lambda x, i, b: [
        (F.max_pool2d(x, 3, 2, 1), F.max_pool1d(x, 2, dilation=2), F.max_pool2d(x, 3, 2, 0, 1, True, True)),
        (F.avg_pool2d(x, 3, 2, 1), F.avg_pool1d(x, 3, 2, 1, True, False)),
        (
            F.avg_pool2d(x, 2, divisor_override=3),
            [F.adaptive_avg_pool2d(x, size) for size in (1, 2, (3, 7), (None, 4))],
        ),
        (F.max_pool2d(x, 2, 3, 1, ceil_mode=True), F.avg_pool2d(x, 1, 2, ceil_mode=True), F.rrelu(x)),
        [F.adaptive_max_pool2d(x, size, return_indices=True) for size in (1, 2, (3, 4), (None, 7))],
        F.adaptive_max_pool2d(x.round().permute(1, 2, 0), (4, 2), return_indices=True),
        F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
    ],
    "resampling": lambda x, i, b: [
        F.interpolate(x[:, None], mode=mode, align_corners=corners, **size)
        for mode, corners in [("nearest", None), ("nearest-exact", None), ("area", None), ("bilinear", False)]
        + [("bilinear", True), ("bicubic", False)]
        for size in (
            {"scale_factor": 2},
            {"scale_factor": (1.7 if mode == "bicubic" else 1.1, 7 / 6)},
            {"size": (1, 14)},
        )
    ],
}
RECENT = {
    "recent": lambda x, i, b: [
        (i & 3, i | i.abs(), ~i, x.scatter_add(-1, i.abs(), x), x.index_put((i[0, 0] * 0,), x[0], accumulate=True)),
        [
            x.scatter_reduce(-1, i.abs(), x, how, include_self=keeps)
            for how in ("sum", "prod", "mean", "amax", "amin")
            for keeps in (True, False)
        ],
        [F.interpolate(x[:, None], (3, 4), mode=mode, antialias=True) for mode in ("bilinear", "bicubic")],
        F.grid_sample(x[:, None], F.affine_grid(x[:, :2, :3], (x.shape[0], 1, 3, 5), False), align_corners=False),
        (F.fold(x, (3, 4), 2), F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)),
    ],
    "bags": lambda x, i, b: [
        [
            F.embedding_bag(ids, x[0].T, offsets, mode=mode, padding_idx=padding)
            for ids, offsets in [(i[:, 0].abs(), None), (i.abs().flatten(), torch.tensor([0, 0, 1, 9, 24]))]
            for mode, padding in [("sum", None), ("mean", -1), ("max", 2)]
        ],
        F.embedding_bag(
            i[0, 0].abs(),
            x[0].T,
            i.new_tensor([0, 2, 6]),
            mode="sum",
            per_sample_weights=x[0, 0],
            include_last_offset=True,
        ),
    ],
}
CASES = ANY_SIZE | NOT_EMPTY | RECENT


def operands(n):
    return torch.randn(n, 4, 6), torch.randint(-5, 6, (n, 4, 6)), torch.rand(n, 4, 6) > 0.5


@pytest.mark.parametrize("name", CASES)
def test_ops_agree_with_eager_at_any_size(name):
    program = exported(CASES[name], *operands(3), dynamic_shapes=({0: Dim("n")},) * 3)
    for n in (3, 5, 1, 0) if name in ANY_SIZE else (3, 5, 1):
        agrees(program, CASES[name], *operands(n))


@pytest.mark.parametrize("name", ["logic", "activations", "factories", "extremes", "reads", "norms", "pools"])
def test_ops_agree_with_eager_in_the_oldest_opset(name):
    agrees(exported(CASES[name], *operands(2), opset_version=11), CASES[name], *operands(2))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_layers_take_any_length(kind):
    model = kind(3, 4, num_layers=2, bidirectional=True)
    program = exported(model, torch.randn(5, 2, 3), dynamic_shapes=({0: "time", 1: "batch"},))
    agrees(program, model, torch.randn(7, 3, 3))
    assert ops_in(program).count(kind.__name__) == 4


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
def test_recurrent_cells(kind):
    model = kind(3, 4, bias=kind is nn.GRUCell)
    agrees(exported(model, torch.randn(2, 3)), model, torch.randn(2, 3))


def test_an_lstm_with_a_projection():
    model = nn.LSTM(3, 4, proj_size=2, bidirectional=True)
    agrees(exported(model, torch.randn(5, 2, 3), dynamic_shapes=({0: "time"},)), model, torch.randn(7, 2, 3))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
def test_histc(dtype):
    def counts(x):
        return x.histc(7), x.histc(4, 0, 3), (x / x).histc(3, 0.1, 1), x.histc(1, -1, 1)

    program = exported(counts, torch.randn(4, 6).to(dtype), dynamic_shapes=(({0: "n"},),))
    for x in torch.randn(9, 6), torch.randint(-1, 5, (3, 6)), torch.full((1, 6), 2):
        agrees(program, counts, x.to(dtype))


@pytest.mark.parametrize("opset", [14, 20])
def test_grouped_products_follow_their_offsets(opset):
    def products(x, w, offs):
        pairs = (x, w), (w, x.T), (x.T, x)
        return [F.grouped_mm(a, b, offs=offs) for a, b in pairs], F.grouped_mm(w, w.mT)

    def inputs(n, *ends):
        return torch.randn(n, 4), torch.randn(3, 4, 4), torch.tensor(ends, dtype=torch.int32)

    program = exported(products, *inputs(7, 2, 4, 7), dynamic_shapes=(({0: "n"}, None, None),), opset_version=opset)
    for sizes in (7, 3, 4, 5), (9, 0, 9, 9), (1, 0, 0, 1), (2, 0, 0, 0):
        agrees(program, products, *inputs(*sizes))
    for sizes in (7, 3, 2, 7), (7, 1, 2, 8), (7, -1, 2, 7):
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            program(*inputs(*sizes))


@pytest.mark.parametrize("opset", [11, 20])
def test_suppressing_boxes_and_pooling_the_rest(opset):
    def detect(images, boxes, scores):
        kept = [torch.ops.rushlight.nms(boxes, scores, threshold) for threshold in (0.2, 0, 2)]
        regions = torch.cat([kept[0][:, None] % 2, boxes[kept[0]]], 1)
        ways = itertools.product((-1, 2), (False, True) if opset >= 16 else (False,))
        return kept, [torch.ops.rushlight.roi_align(images, regions, 0.5, 2, 3, *way) for way in ways]

    def inputs(n):
        """Scores tie, and some boxes are inside out or leave the image."""
        corners = torch.rand(n, 2) * 16 - 3
        boxes = torch.cat([corners, corners + torch.rand(n, 2) * 12 - 2], 1)
        return torch.randn(2, 3, 7, 9), boxes, torch.randint(-4, 4, (n,)).float()

    program = exported(detect, *inputs(9), dynamic_shapes=((None, {0: "n"}, {0: "n"}),), opset_version=opset)
    for n in 100, 1, 0:
        agrees(program, detect, *inputs(n))


def test_samplers_have_their_distributions():
    def draw(p):
        first = torch.multinomial(p, 2)
        counted = first[:, 0], torch.multinomial(p[0], p.shape[0], True), F.gumbel_softmax(p.log()).argmax(1)
        return *counted, first, torch.randint(-2, 2, p.shape), torch.randperm(p.shape[0]), p.clone().exponential_(4)

    p = torch.tensor([0.1, 0, 0.6, 0.3]).repeat(20000, 1)
    *counted, pairs, integers, order, waits = exported(draw, p[:3], dynamic_shapes=(({0: "n"},),))(p)
    for drawn in counted:
        assert_close(drawn.bincount() / len(p), p[0], atol=0.025, rtol=0)
    assert (pairs[:, 0] != pairs[:, 1]).all() and (pairs != 1).all()
    assert_close((integers.flatten() + 2).bincount() / p.numel(), torch.full([4], 0.25), atol=0.015, rtol=0)
    assert order.tolist() != sorted(order.tolist()) == list(range(len(p))) and abs(waits.mean() - 0.25) < 0.01


def test_a_size_that_must_be_a_multiple_can_be_free():
    def skip(x):
        return x + F.interpolate(F.max_pool1d(x, 8), scale_factor=8)

    agrees(exported(skip, torch.randn(1, 2, 16), dynamic_shapes=(({2: "width"},),)), skip, torch.randn(1, 2, 40))


def test_saving_keeps_a_link_and_the_mode(tmp_path):
    (tmp_path / "real.onnx").write_bytes(b"old")
    (tmp_path / "real.onnx").chmod(0o600)
    (tmp_path / "m.onnx").symlink_to("real.onnx")
    torch.onnx.export(nn.ReLU(), torch.ones(2), tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").is_symlink() and (tmp_path / "real.onnx").stat().st_mode & 0o777 == 0o600
    assert run_file(tmp_path / "real.onnx", input=-torch.ones(2)).tolist() == [0, 0]


def test_layers_stay_whole_and_weights_keep_their_names():
    layers = nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.GELU(), nn.LayerNorm(3), nn.Flatten(), nn.Linear(12, 2)
    program = exported(nn.Sequential(*layers, nn.Softmax(-1)).eval(), torch.randn(2, 2, 5))
    assert ops_in(program) == ["Conv", "BatchNormalization", "Gelu", "LayerNormalization", "Reshape", "Gemm", "Softmax"]
    assert {"0.weight", "1.running_var", "5.bias"} <= {t.name for t in program.model_proto.graph.initializer}


def test_two_draws_differ():
    first, second, kept = exported(lambda x: (torch.rand_like(x), torch.rand_like(x), F.dropout(x)), torch.ones(500))(
        torch.ones(500)
    )
    assert not torch.equal(first, second) and set(kept.tolist()) == {0, 2}


# ---- Bodies


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad


BODIES = {
    "cond": lambda x: torch.cond(x.sum() > 0, lambda t: (t.exp() + x, t.clone()), lambda t: (-t, t * 2), (x,)),
    "cond on a size": lambda x: torch.cond(x.shape[0] > 3, torch.sin, torch.cos, (x,)),
    "while_loop": lambda x: torch.while_loop(
        lambda n, t: t.abs().sum() < 50, lambda n, t: (n + 1, t * 2 + x), (torch.tensor(0), x.clone())
    ),
    "scan": lambda x: scan(lambda total, row: (total + row, total * row), torch.ones(2), x),
    "map": lambda x: map_rows(lambda row, other: row * other.sum(), x, x),
    "associative_scan": lambda x: associative_scan(torch.mul, x, 0),
    "function": lambda x: torch.no_grad()(Doubled.apply)(x) + Doubled.apply(x),
}


@pytest.mark.parametrize("name", BODIES)
def test_bodies(name):
    program = exported(BODIES[name], torch.randn(3, 2), dynamic_shapes=({0: "n"},))
    for x in torch.rand(5, 2), -torch.rand(1, 2), torch.rand(2, 2) + 50:
        agrees(program, BODIES[name], x)


def test_a_run_checks_the_branches_that_export_took():
    program = exported(lambda x: x + 1 if x.shape[0] < 100 else x, torch.ones(3), dynamic_shapes=({0: "n"},))
    assert program(torch.ones(99))[0].sum() == 198 and b"test_onnx" not in program.model_proto.SerializeToString()
    with pytest.raises(Exception, match=r"assumes.*< 100"):
        program(torch.ones(100))


def test_a_size_of_one_is_allowed_where_its_branch_is_only_a_shortcut():
    def shortcut(x):
        return x.cumsum(0) if x.shape[0] > 1 else x * 1

    agrees(exported(shortcut, torch.randn(3), dynamic_shapes=({0: "n"},)), shortcut, torch.randn(1))
    program = exported(lambda x: x * 2 if x.shape[0] > 1 else x * 3, torch.zeros(3), dynamic_shapes=({0: "n"},))
    with pytest.raises(Exception, match=r"assumes.*> 1"):
        program(torch.ones(1))


# ---- Names and free sizes


class Pair(nn.Module):
    def forward(self, x, extra, gain=2):
        return {"sum": (x + extra["y"]) * gain, "nothing": None, "both": torch.cat([x, x]), "same": x}


def test_names_of_inputs_outputs_and_axes():
    x, names = torch.ones(2, 3), {"input_names": ["a"], "output_names": ["total", "both"]}
    axes = {"a": {0: "batch size"}, "extra_y": {-2: "batch size"}, "total": {1: "width"}}
    program = exported(Pair(), x, kwargs={"extra": {"y": x}, "gain": 3}, dynamic_axes=axes, **names)
    graph = program.model_proto.graph
    assert shapes_in(graph.input) == {"a": ["batch size", 3], "extra_y": ["batch size", 3]}
    assert list(shapes_in(graph.output).items())[:2] == [
        ("total", ["batch size", "width"]),
        ("both", ["2*batch size", 3]),
    ]
    total, _, same = program(torch.ones(5, 3), extra={"y": torch.zeros(5, 3)}, gain=3)
    assert total.sum() == 45 and same.sum() == 15
    program.rename_axes({"batch size": "n"})
    assert shapes_in(program.model_proto.graph.input)["a"] == ["n", 3]


def test_a_program_with_a_free_integer():
    model = Call(lambda x, n: x[:n] * n)
    source = torch.export.export(model, (torch.ones(8), 3), dynamic_shapes=({0: Dim.DYNAMIC}, Dim.DYNAMIC))
    program = torch.onnx.export(source, input_names=["x", "n"], dynamic_axes={"x": {0: "length"}})
    assert shapes_in(program.model_proto.graph.input) == {"x": ["length"], "n": []}
    agrees(program, model, torch.randn(9), 5)


# ---- Files


@pytest.fixture
def wide():
    return nn.Sequential(nn.Linear(40, 30), nn.Dropout(), nn.Linear(30, 20)).eval(), torch.randn(2, 3, 40)


@pytest.mark.parametrize(
    ("options", "files"),
    [({}, ["m.onnx", "m.onnx.data"]), ({"external_data": False}, ["m.onnx"]), ({"dynamo": False}, ["m.onnx"])],
)
def test_where_the_weights_go(wide, tmp_path, options, files):
    model, x = wide
    result = torch.onnx.export(model, x, tmp_path / "m.onnx", **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == files and (result is None) == ("dynamo" in options)
    assert_close(run_file(tmp_path / "m.onnx", input=x), model(x))


def test_weights_beyond_one_file(wide, tmp_path, monkeypatch):
    model, x = wide
    program = exported(model, x)
    monkeypatch.setattr("rushlight.onnx._files.MOST_BYTES", 2000)
    program.save(tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").stat().st_size < 2000
    assert_close(run_file(tmp_path / "m.onnx", input=x), model(x))
    agrees(program, model, x)
    program.release()
    with pytest.warns(UserWarning, match="2 GB"):
        program.save(tmp_path / "m.onnx", external_data=False)
    with pytest.raises(torch.onnx.OnnxExporterError, match="give a path"):
        program.save(io.BytesIO())


def test_weights_as_inputs(wide, tmp_path):
    model, x = wide
    torch.onnx.export(model, x, tmp_path / "m.onnx", export_params=False)
    assert_close(run_file(tmp_path / "m.onnx", input=x, **model.state_dict()), model(x))
    torch.onnx.export(model, x, stream := io.BytesIO(), keep_initializers_as_inputs=True)
    graph = onnx.load_from_string(stream.getvalue()).graph
    assert [v.name for v in graph.input][1:] == [t.name for t in graph.initializer] == list(model.state_dict())


def test_optimizing_and_replacing_weights(wide):
    model, x = wide
    program = exported(model, x, optimize=False, verify=True)
    assert "Transpose" in ops_in(program)
    program.optimize()
    assert ops_in(program) == ["MatMul", "Add"] * 2
    program.apply_weights({"2.weight": torch.zeros(20, 30)})
    assert_close(program.call_reference(x)[0], model[2].bias.expand(2, 3, 20))
    with pytest.raises(ValueError, match="no weight 'other'"):
        program.apply_weights({"other": x})


def test_the_sample_in_the_manual(root, run, tmp_path):
    sample = (root / "docs/onnx.md").read_text(encoding="utf-8").split("```python\n")[1].split("```")[0]
    assert run("rushlight", "-c", sample).strip() == "(9, 2)" and (tmp_path / "model.onnx").exists()


# ---- Modes and refusals


def test_modes(tmp_path):
    seen = []
    model = nn.Sequential(nn.BatchNorm1d(3), Call(lambda x: seen.append(torch.onnx.is_in_onnx_export()) or x).eval())
    x = torch.randn(4, 3)
    with pytest.warns(UserWarning, match="writes to 0.running_mean"):
        program = exported(model, x)
    assert_close(program(x)[0], F.batch_norm(x, None, None, training=True))
    torch.onnx.export(model, x, tmp_path / "m.onnx", dynamo=False)
    assert model[0].training and not model[1].training and seen == [True, True] and not torch.onnx.is_in_onnx_export()
    assert_close(run_file(tmp_path / "m.onnx", input=x), model.eval()(x))


@pytest.mark.parametrize(
    ("function", "opset", "message"),
    [
        (torch.lgamma, 20, r"aten\.lgamma\.default has no ONNX form\n.*test_onnx"),
        (lambda x: x.long() & 1, 17, "bitwise_and.* needs BitwiseAnd, which opset 17 lacks"),
        (lambda x: x.to(torch.complex64), 20, "can't compute in torch.complex64"),
        (torch.func.grad(lambda x: x.sum()), 20, "grad.* has no ONNX form"),
    ],
)
def test_an_op_without_a_form_is_refused_by_name(tmp_path, function, opset, message):
    with pytest.raises(torch.onnx.errors.UnsupportedOperatorError, match=message):
        torch.onnx.export(Call(function), torch.ones(2), tmp_path / "m.onnx", opset_version=opset)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"opset_version": 9}, ValueError, "from 11 to"),
        ({"input_names": "x"}, TypeError, "sequence of names"),
        ({"output_names": ["a", "b"]}, ValueError, "2 names, but the model has 1"),
        ({"input_names": ["a"], "output_names": ["a"]}, ValueError, "called 'a'"),
        ({"dynamic_axes": {"other": [0]}}, UserWarning, "'other', which is none of"),
        ({"dynamic_axes": {"input": [1]}}, RuntimeError, "does not allow"),
        ({"report": True}, NotImplementedError, "report"),
        ({"custom_translation_table": {abs: abs}}, NotImplementedError, "custom_translation_table"),
        ({"dynamo": False}, ValueError, "needs a file"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        torch.onnx.export(nn.Linear(3, 2), torch.ones(4, 3), **options)


def test_the_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ModuleNotFoundError, match="pip install onnx"):
        torch.onnx.export(nn.ReLU(), torch.ones(1))
