"""What speeds up pretrained models must change no result: kept casts, fused batch norm, and skipped blocks."""

import threading

import pytest
from command import Model, build, check, save

import rushlight as torch
from rushlight import nn
from rushlight.nn.attention import flex_attention as flex
from rushlight.testing import assert_close

F = nn.functional


def conversions(run):
    """The number of different bfloat16 matrices that the products in `run` save for backward."""
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        run()
    return len({t.data_ptr() for t in saved if t.shape == (8, 8)})


@pytest.mark.parametrize(("cache_enabled", "expected"), [(None, 2), (False, 6)])
def test_autocast_converts_a_weight_once_in_a_region(cache_enabled, expected):
    layer, x = nn.Linear(8, 8), torch.randn(3, 8, requires_grad=True)

    def run():
        for _ in range(2):
            with torch.autocast("cpu", cache_enabled=cache_enabled):
                layer(layer(x))
                with torch.autocast("cpu", enabled=False):
                    assert not torch.is_autocast_enabled("cpu")
                layer(x)

    assert conversions(run) == expected and torch.is_autocast_cache_enabled()


def test_a_kept_cast_changes_no_gradient():
    layer, x, grads = nn.Linear(8, 8), torch.randn(3, 8), []
    for cache_enabled in True, False:
        with torch.autocast("cpu", cache_enabled=cache_enabled):
            with torch.inference_mode():
                layer(x)
            with torch.no_grad():
                layer(x)
            y = layer(layer(layer(x)))
        grads.append(torch.autograd.grad(y.sum(), list(layer.parameters())))
    assert_close(*grads, atol=0, rtol=0)


def on_another_thread(write):
    thread = threading.Thread(target=write)
    thread.start()
    thread.join()


double_in_place = torch.compile(lambda t: t.mul_(2))
WRITES = {
    "data": lambda w: w.data.mul_(2),
    "a view": lambda w: w.detach()[1].add_(1),
    "new data": lambda w: setattr(w, "data", w.data + 1),
    "numpy": lambda w: w.detach().numpy().__imul__(2),
    "storage": lambda w: w.untyped_storage().copy_(torch.randn(8, 8).untyped_storage()),
    "optimizer": lambda w: torch.optim.AdamW([w], lr=0.5, fused=True).step(),
    "initialiser": nn.init.normal_,
    "compiled": lambda w: double_in_place(w.data),
    "thread": lambda w: on_another_thread(lambda: w.data.mul_(2)),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_kept_cast_sees_every_write(write):
    w, x = nn.Parameter(torch.randn(8, 8)), torch.randn(3, 8).bfloat16()
    w.grad = torch.ones(8, 8)
    with torch.autocast("cpu"):
        for _ in range(6):
            assert torch.equal(F.linear(x, w), F.linear(x, w.bfloat16()))
            write(w)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("affine", [True, False])
def test_compiled_batch_norm_has_the_same_bits_and_follows_its_statistics(dtype, layout, affine):
    norm = nn.BatchNorm2d(9, affine=affine).to(dtype).eval()
    x = torch.randn(2, 9, 17, 19).to(dtype, memory_format=layout)

    def block(x):
        y = norm(x)
        return y, (y + x).relu()

    compiled = torch.compile(block)
    with torch.no_grad():
        for _ in range(5):
            for t in norm.running_mean, norm.running_var, *norm.parameters():
                t.uniform_(0.5, 2)
            assert_close(compiled(x), block(x), atol=0, rtol=0, check_stride=True)


def test_emitted_code_has_the_half_and_few_row_kernels(tmp_path):
    def function(m, x, q, k, mask, image):
        return (
            F.linear(x, m.weight),
            F.linear(x[:2], m.weight),
            F.scaled_dot_product_attention(q, k, k, mask, enable_gqa=True),
            F.scaled_dot_product_attention(q[:, :, :1].float(), k.float(), k.float(), enable_gqa=True),
            F.batch_norm(F.conv2d(image, m.filters, stride=2, padding=1), m.moments, m.moments).relu(),
        )

    model = Model(function)
    model.register_buffer("weight", torch.randn(300, 140).bfloat16())
    model.register_buffer("filters", torch.randn(256, 4, 3, 3))
    model.register_buffer("moments", torch.rand(256) + 1)
    heads = torch.randn(1, 4, 9, 8).half(), torch.randn(1, 2, 11, 8).half(), torch.rand(9, 11) > 0.3
    inputs = [torch.randn(20, 140).bfloat16(), *heads, torch.randn(2, 4, 8, 8)]
    save(tmp_path, model, *inputs)
    build(tmp_path)
    check(tmp_path, inputs, model(*inputs), rtol=2e-2, atol=2e-2)


def window_and_first(b, h, i, j):
    return (i > 9) & (((i - j).abs() < 5) | (j < b))


@pytest.mark.parametrize("score_mod", [None, lambda s, b, h, i, j: s + (h + 1) * (j - i) / 16])
@pytest.mark.parametrize("return_lse", [False, True])
def test_flex_attention_by_blocks_is_the_dense_one(score_mod, return_lse):
    inputs = [torch.randn(2, heads, 43, 4, requires_grad=True) for heads in (4, 2, 2)]
    results = []
    for size in (8, 4), 64:
        mask = flex.create_block_mask(window_and_first, 2, None, 43, 43, BLOCK_SIZE=size)
        found = flex.flex_attention(*inputs, score_mod, mask, enable_gqa=True, return_lse=return_lse)
        results.append((found, torch.autograd.grad((found[0] if return_lse else found).square().sum(), inputs)))
    assert_close(*results, atol=1e-4, rtol=1e-4)


def test_flex_attention_skips_masked_blocks():
    q, k, v = torch.randn(3, 1, 1, 32, 4)
    v[:, :, 8:16] = torch.nan
    mask = flex.create_block_mask(lambda b, h, i, j: j // 8 != 1, None, None, 32, 32, BLOCK_SIZE=8)
    assert flex.flex_attention(q, k, v, lambda s, *_: s * 2, mask).isfinite().all()
    with pytest.raises(ValueError, match="BLOCK_SIZE"):
        flex.create_block_mask(flex.noop_mask, None, None, 4, 4, BLOCK_SIZE=0)


def test_a_block_mask_can_be_made_in_a_whole_graph():
    def attend(q):
        return flex.flex_attention(q, q, q, block_mask=flex.create_block_mask(window_and_first, 1, 1, 20, 20, None, 4))

    q = torch.randn(1, 2, 20, 4)
    assert_close(torch.compile(attend, fullgraph=True)(q), attend(q))
