"""run_decompositions: no writes, core ATen, and the user's rules."""

import copy

import pytest
from command import Model
from test_export import Wrap, derivatives, reloaded
from test_export_graph import calling, targets

import rushlight as torch
from rushlight import nn
from rushlight.export import Dim, default_decompositions, export
from rushlight.testing import assert_close

aten, F, T = torch.ops.aten, nn.functional, torch.tensor
ROWS = ({0: Dim("rows", min=4)},)


def operators(program):
    graphs = (module for module in program.graph_module.modules() if isinstance(module, torch.fx.GraphModule))
    return {target for module in graphs for target in targets(module) if hasattr(target, "_schema")}


def fixed(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)), dtype=torch.float64)


W, V, KERNEL = fixed(5, 6), fixed(6), fixed(2, 2, 2, 2)


def image(x):
    return x.view(-1, 2, 3, 1) * V[:4]


def labels(x):
    return x.detach().argmax(1)


# Each takes a matrix of six columns. The expressions of one line are checked together.
LINES = """
x.reshape(-1, 2), x.T.reshape(-1), x.flatten(), x.unflatten(1, (2, -1)), x.ravel(), x.reshape_as(x.T), x.view_as(x)
V.expand_as(x) * x, x.broadcast_to(2, -1, 6), torch.broadcast_tensors(x[:, :1], V)[0], x[None].squeeze(), +x
torch.atleast_3d(x), torch.atleast_2d(x[0]), torch.atleast_1d(x.sum()), x.t(), x.mT, image(x).movedim((0, 1), (-1, 0))
x.roll(2, 0), x.roll(-7), x.roll((1, 2), (0, 1)), x.fliplr(), x.flipud(), x.tile(2), x.T.contiguous(), x.double(), x.type_as(V)
F.pixel_shuffle(image(x).movedim(3, 1), 2), F.pixel_unshuffle(image(x)[..., :2, :], 2), F.channel_shuffle(x[..., None], 2)
x.narrow(0, -3, 2), x.narrow(1, 1, 2), *x.split(4, 1), *x.split([1, 5], 1), *x.chunk(2), *x.unbind(1), *x.tensor_split(3)
torch.stack([x, x], -1), torch.hstack([x, x]), torch.vstack([x, V]), torch.dstack([x, x]), torch.column_stack([x, x[:, 0]])
x.repeat_interleave(2, 0), x.repeat_interleave(3), *torch.meshgrid(x[0], x[:, 0], indexing="xy"), *x.tensor_split([1, 3])
F.pad(x, (1, 2), value=3), *(F.pad(image(x), (1, 2, 0, 1), mode) for mode in ("reflect", "replicate", "circular"))
F.pad(x, (2, 1), "replicate"), x.diag_embed(1), x.diag_embed(-1, 0, 2), x[0].diag(), x.diag(1), x.tril(1), x.triu(-1)
x + torch.zeros(6) + torch.ones(x.shape) + x.new_ones(6) + x.new_zeros(1) + x.new_full((1,), 2) + torch.ones_like(x)
x + torch.eye(x.shape[0], 6) + torch.arange(6) + torch.arange(2, 8) + torch.linspace(-1, 2, 6, dtype=x.dtype) + torch.eye(6)[0]
x.index_add(1, T([0, 0]), x[:, :2], alpha=2), x.index_copy(0, T([2]), x[:1]), x.index_fill(1, T([3]), 2), x.take(T([[1, 8]]))
x.masked_fill(x > 0, 2), x.masked_select(x > 0), x.take_along_dim(labels(x)[:, None], 1), F.one_hot(labels(x), 6) * x
x.diagonal_scatter(x[:, 0][: x.diagonal(1).shape[0]], 1), x.unfold(1, 3, 2), x.unfold(0, 2, 1), x.gather(1, x.argsort(1))
F.unfold(image(x), 2, dilation=(1, 2), padding=1, stride=(2, 1)), x.msort(), x[torch.where(x > 0)], x[:, 1:3][None, ..., 0]
1 - x, 2 / x, 2**x, 7 % x.abs(), x // 0.3 + x, x.square(), x.addcmul(x, V, value=2), x.addcdiv(x, V), x.true_divide(3)
x.clamp_min(0), x.clamp_max(V), x.max(V), x.min(V), x.fmax(V), x.fmin(V), x.frac(), x.lerp(V, 0.7), x.lerp(V, x), x.exp2()
x * x.isfinite() * ~x.isposinf(), x * x.detach().heaviside(V), x.xlogy(x.abs()), x.logaddexp(V), x.sinc(), x.deg2rad()
torch.where(x > 0, x, 2), torch.where(x > 0, 1.0, -1) * x, x.nan_to_num(), x * x.isclose(x + 1e-9), x.sigmoid().logit(0.3)
F.silu(x), F.mish(x), F.hardsigmoid(x * 3), F.hardswish(x * 3), F.logsigmoid(x), F.softplus(x, 2, 1), F.softsign(x), F.relu6(x * 9)
F.tanhshrink(x), F.hardshrink(x), F.softshrink(x), F.selu(x), F.celu(x, 2), F.prelu(x, V), F.threshold(x, 0.1, 2), F.glu(x)
x.softmax(0), x.log_softmax(1), F.softmin(x, 1), F.gelu(x), F.elu(x), F.leaky_relu(x), F.dropout(x, 0.5, False)
x.sum(), x.max(), x.min(), *x.aminmax(dim=1), x * (x > -2).all(), x * (x > -1).all(1, True), x * x.count_nonzero(0), x.trace()
x.var(), x.std(0), x.var(1, False), *torch.var_mean(x, 1, correction=0), *torch.std_mean(x), x.logsumexp(1), x.nanmean(0)
x.norm(), x.norm(1, 0), x.norm(3, 1, True), torch.linalg.vector_norm(x, torch.inf), F.normalize(x), x.dist(V), x.diff(2, 0)
F.cosine_similarity(x, V[None]), F.pairwise_distance(x, V), x.nansum(1), x.mean(), x.cumsum(0), torch.cdist(x, W)
x @ V, V @ x.T, x @ W.T, x[0] @ V, image(x) @ image(x).mT, V[:3] @ image(x), image(x)[:, :1] @ image(x)[0].mT, W[:, :3] @ image(x)
F.linear(x, W), F.linear(x[None], W, V[:5]), F.linear(x[0], W, V[:5]), x[0].dot(V), x.mv(V), x[0].outer(V), x.inner(W)
x[:, 0].addmv(x, V, beta=2), x.addr(x[:, 0], V), V[:5].baddbmm(x[None], W.T[None], alpha=2), torch.tensordot(x, W, ([1], [1]))
torch.einsum("ij,kj", x, W), torch.einsum("...a,...a,b->b...", x, V, V), torch.einsum("iij->", x[:3].view(3, 3, 2))
torch.einsum("bchw,bchv->bwv", image(x), image(x)[:, :1]), F.bilinear(x, x[:, :2], W[:3, :, None] * V[:2], V[:3])
F.conv2d(image(x), KERNEL, V[:2], 2, 1), F.conv2d(image(x)[0], KERNEL, padding="same"), F.conv1d(image(x)[..., 0], KERNEL[0])
F.conv_transpose2d(image(x), KERNEL, None, 2, 0, 1), F.max_pool2d(image(x), 2), F.max_pool1d(x, 2), F.avg_pool2d(image(x), 2)
F.adaptive_avg_pool2d(image(x), 1), F.interpolate(image(x), scale_factor=2), F.interpolate(x[None], 9, mode="linear")
F.layer_norm(x, (6,), V), F.group_norm(x, 2, V), F.instance_norm(image(x)), F.rms_norm(x, (6,), V), F.embedding(labels(x), x.T)
F.batch_norm(x, V, V.abs()), F.batch_norm(x, None, None, V, V, True)
F.scaled_dot_product_attention(*[image(x)] * 3, is_causal=True), F.scaled_dot_product_attention(x, W, W, x[:, :5] > 1)
F.scaled_dot_product_attention(image(x), *[image(x)[:, :1]] * 2, V[:3].expand(3, 3), scale=2, enable_gqa=True)
x.rot90(), x.rot90(2), torch.kron(x, W), x * x.round(decimals=1), x * x.sgn(), F.kl_div(x, x.exp(), reduction="batchmean")
aten.multiply(x, x), aten.t_copy(x), aten.tanh_backward(x, x), aten.select_backward(x[0], [3, 6], 0, 1), aten._safe_softmax(x, 1)
F.mse_loss(x, x.sin()), F.l1_loss(x, x.cos(), reduction="none"), F.huber_loss(x, -x), F.smooth_l1_loss(x, -x, beta=2)
F.kl_div(x, x.exp(), reduction="sum"), F.soft_margin_loss(x, x.detach().sign()), F.binary_cross_entropy(x.sigmoid(), x.detach().cos().abs())
F.binary_cross_entropy_with_logits(x, x.detach().sigmoid(), V, pos_weight=V.abs()), F.nll_loss(x, labels(x), V.abs(), ignore_index=1)
F.cross_entropy(x, labels(-x), V.abs(), label_smoothing=0.1), F.cross_entropy(x, x.softmax(1)), F.cross_entropy(x[0], labels(x)[1])
""".strip().splitlines()  # noqa: E501


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:24])
def test_rules_give_core_aten_for_every_size(line):
    def model(x):
        results = eval(f"({line},)", {**globals(), "x": x})
        return torch.cat([result.reshape(-1) * (i + 1) for i, result in enumerate(results)])

    core = reloaded(export(Wrap(model), (fixed(5, 6) + 0.1,), dynamic_shapes=ROWS).run_decompositions())
    others = {op for op in operators(core) if torch.Tag.core not in op.tags}
    assert others <= {aten.detach.default, aten._assert_scalar.default}
    for rows in 4, 7:
        x = torch.randn(rows, 6, dtype=torch.float64)
        assert_close(derivatives(core.module(), x)[:2], derivatives(model, x)[:2])


@pytest.mark.parametrize("shapes", [None, ROWS], ids=["unrolled", "scanned"])
def test_recurrent_layers(shapes):
    layers = [nn.LSTM(6, 3, 2, bidirectional=True, proj_size=2), nn.GRU(4, 3, bias=False), nn.RNN(3, 3, 1, "relu")]

    def forward(m, x):
        for layer in m.layers:
            x, state = layer(x)
        return m.cell(x + state)[1]

    model = Model(forward, layers=nn.ModuleList(layers), cell=nn.LSTMCell(3, 2)).double()
    core = export(model, (fixed(4, 6),), dynamic_shapes=shapes).run_decompositions()
    assert all(torch.Tag.core in op.tags for op in operators(core) - {aten._assert_scalar.default})
    x = torch.randn(6 if shapes else 4, 6, dtype=torch.float64)
    assert_close(derivatives(core.module(), x), derivatives(model, x))


def test_rules_keep_infinities_out_of_gradients():
    def model(x):
        masked = F.scaled_dot_product_attention(x, x, x, torch.zeros(2, 2, dtype=torch.bool))
        return (
            F.softplus(x) + F.logsigmoid(x) + masked + (x * 0).norm() + (x * 0).std() + torch.xlogy(x.detach() * 0, 0)
        )

    x = T([[1000.0, -1000.0], [0.0, 1.0]], requires_grad=True)
    y = export(Wrap(model), (x,)).run_decompositions().module()(x)
    assert_close((y, *torch.autograd.grad(y.sum(), x)), (model(x), *torch.autograd.grad(model(x).sum(), x)))


def test_a_decomposed_program_takes_other_layouts_and_refuses_other_counts():
    module = export(Wrap(lambda x: x.reshape(-1) * 2), (torch.ones(2, 3),)).run_decompositions().module()
    assert module(torch.arange(6.0).view(3, 2).T).tolist() == [0, 4, 8, 2, 6, 10]
    for model in lambda x: x.split(2)[-1], lambda x: x.unbind()[-1]:
        module = export(Wrap(model), (torch.ones(4),), dynamic_shapes=[[Dim.AUTO]]).run_decompositions().module()
        with pytest.raises(RuntimeError, match="gives"):
            module(torch.ones(6))


# ---- Writes


def through_views(x):
    y = x * 1
    early, flat = y.T[1:], y.view(-1)
    y[0].add_(x[1])
    y.diagonal().mul_(2)
    y.detach().chunk(2, 1)[1].sin_()
    y.detach().unbind(1)[2].zero_()
    y.movedim(0, 1)[4].pow_(2)
    y.unflatten(1, (2, 3)).permute(2, 0, 1)[0, :, 1] = 5
    y[:, :4].unfold(1, 2, 2).neg_()
    flat[T([1, 7])] += 1
    return y + early.sum() + flat[3]


def unseen_by_autograd(x):
    y = x * 2
    row = y[0]
    with torch.no_grad():
        y.clamp_(-1, 1)
        frozen = y * x
    y.data[1] += 3
    y.detach()[2].add_(x[0])
    return y * frozen + row


def layouts(x):
    y = x.T * 1
    old = y[1:]
    y.t_().unsqueeze_(0)
    y += x
    y[0].copy_(x.float()).mul_(x)
    return y.squeeze(0).T.T.reshape(-1).sum() + old


def in_bodies(x):
    y = torch.cond(x.sum() > 0, lambda t: (t * 2).sin_(), lambda t: t.clone().add_(x), (x,))
    return y.add_(torch.vmap(lambda row: (row + 1).mul_(row))(x))


def into_out(x):
    room = x.new_zeros(x.shape)
    torch.mul(x[0].detach(), 2, out=room[1])
    return x * room + torch.sin(x.detach(), out=x.new_empty(0))


@pytest.mark.parametrize("table", [{}, None], ids=["functional", "core"])
@pytest.mark.parametrize("model", [through_views, unseen_by_autograd, layouts, in_bodies, into_out])
def test_writes_become_values(model, table):
    program = export(Wrap(model), (fixed(5, 6),), dynamic_shapes=ROWS).run_decompositions(table)
    assert not any(op._schema.is_mutable for op in operators(program))
    for rows in 4, 7:
        x = torch.randn(rows, 6, dtype=torch.float64)
        assert_close(derivatives(program.module(), x), derivatives(model, x))


def test_writes_to_state_and_inputs_become_outputs():
    def forward(m, x):
        with torch.no_grad():
            m.gain.mul_(0.5)
        m.seen[1:].add_(x.detach().sum())
        return m.track(m.norm(x.mul_(2) * m.gain)[None]) * m.seen[1]

    parts = {"norm": nn.BatchNorm1d(3), "track": nn.InstanceNorm1d(4, track_running_stats=True)}
    model = Model(forward, gain=nn.Parameter(torch.ones(3)), seen=nn.Buffer(torch.zeros(2)), **parts)
    twin = copy.deepcopy(model)
    program = reloaded(export(model, (torch.randn(4, 3),)).run_decompositions({}).run_decompositions())
    assert aten._native_batch_norm_legit_functional.default in operators(program)
    signature = program.graph_signature
    assert list(signature.parameters_to_mutate.values()) == ["gain"]
    assert set(signature.buffers_to_mutate.values()) == {name for name, _ in model.named_buffers()} - {
        "track.num_batches_tracked"
    }
    assert list(signature.user_inputs_to_mutate.values()) == list(signature.user_inputs)

    x = torch.randn(4, 3)
    flat = [*(program.state_dict[spec.target] for spec in signature.input_specs[:-1]), x]
    before = copy.deepcopy(flat)
    program.graph_module(*flat)
    assert_close(flat, before)
    module = program.module()
    for _ in range(2):
        inputs = x.clone(), x.clone()
        outputs = module(inputs[0]), twin(inputs[1])
        sum(output.sin().sum() for output in outputs).backward()
        assert_close((outputs[0], inputs[0], module.gain.grad), (outputs[1], inputs[1], twin.gain.grad))
        assert_close(module.state_dict(), twin.state_dict())


def test_samplers_draw_the_same_numbers():
    def model(x):
        return F.dropout(x, 0.5) + torch.empty_like(x).normal_() + x.clone().bernoulli_(0.3) + torch.rand_like(x)

    module, results = export(Wrap(model), (torch.ones(9),)).run_decompositions().module(), []
    for function in module, model:
        torch.manual_seed(1)
        results.append(function(torch.ones(9)))
    assert_close(*results)


def test_a_write_that_cannot_be_followed_is_refused():
    def passed_through(x):
        y = x * 2
        torch.cond(x.sum() > 0, lambda t: t, lambda t: t, (y,))[0].add_(1)
        return y

    def clipped(x):
        x.requires_grad_().square().sum().backward()
        x.grad.clamp_(max=1)
        return x.grad

    for model, message in (passed_through, "passed through"), (clipped, ".grad"), (torch.Tensor.t_, "changes an input"):
        with pytest.raises(NotImplementedError, match=message):
            export(Wrap(model), (torch.ones(3),)).run_decompositions({})


def test_a_region_is_kept_unless_the_table_has_its_rule():
    def model(x):
        with torch.no_grad():
            frozen = F.silu(x)
        return x * frozen

    region = torch.ops.higher_order.wrap_with_set_grad_enabled
    program, table = export(Wrap(model), (torch.ones(3),)), default_decompositions()
    del table[region]
    for each, count in (program.run_decompositions(table), 1), (program.run_decompositions(), 0):
        assert len(calling(each, region)) == count and aten.sigmoid.default in operators(each)
        assert_close(derivatives(each.module(), x := torch.randn(3)), derivatives(model, x))


# ---- The user's rules


def test_a_rule_may_use_functions_sizes_and_writes():
    table = default_decompositions()
    table[aten.mean.dim] = lambda x, dims, keepdim=False: F.linear(x.T, x.new_ones(x.shape[0])).div_(x.shape[0])
    table[aten.conv1d.default] = lambda x, w, *rest: 2 * aten.convolution(x, w, None, [1], [0], [1], False, [0], 1)
    table[aten.tanh] = lambda x: NotImplemented
    del table[aten.silu.default]

    def model(x, gain=1):
        return gain * F.conv1d(F.silu(x.mean(0)).tanh()[None, None], KERNEL[:1, :1, 0])

    program = export(Wrap(model), (fixed(5, 6),), dynamic_shapes=ROWS).run_decompositions(table)
    assert {aten.silu.default, aten.tanh.default, aten.convolution.default, aten.mm.default} <= operators(program)
    assert not {aten.mean.dim, aten.linear.default, aten.div_.Tensor} & operators(program)
    assert_close(program.module()(x := fixed(9, 6)), model(x, 2))


def test_bad_tables_are_refused():
    program = export(Wrap(torch.sin), (torch.ones(3),))
    with pytest.raises(RuntimeError, match="never end.*aten.sin"):
        program.run_decompositions({aten.sin.default: lambda x: -torch.sin(-x)})
    with pytest.raises(TypeError, match="operators to functions"):
        program.run_decompositions({torch.sin: torch.cos})
    with pytest.raises(RuntimeError, match="torch.cond.*test_export_decompositions.py"):
        program.run_decompositions({aten.sin.default: lambda x: x if x.sum() > 0 else -x})


def test_the_registry():
    from rushlight._decomp import get_decompositions, register_decomposition

    table = get_decompositions([aten.silu, aten.sin])
    register_decomposition([aten.cos.default], table)(torch.sin)
    assert set(table) == {aten.silu.default, aten.cos.default}
    assert_close(table[aten.silu.default](V), F.silu(V))
