// Ops that move an image's pixels about: windows as columns and back, borders, and shuffles with the channels.
#include "ops/drivers/images.h"
#include "ops/complex/rules.h"
#include "ops/drivers/direct.h"
#include "ops/drivers/indexed_blocks.h"

// ---- [batch, channels, size...] to [batch, channels * taps, positions...]; or, transposed, their sums back

static bool im2col_shape(const rush_call *c) {
    const prim_im2col_attrs *a = c->attrs;
    const rush_tensor *x = c->in[0];
    int64_t taps = rush_count_elements(a->window);
    rush_dims room;
    return taps > 0 && rush_count_elements(RUSH_INTS(taps, x->shape[1])) >= 0 &&
           rush_give(c, rush_new(rush_image_shape(&room, x->shape[0],
                                                  a->transposed ? x->shape[1] / taps : x->shape[1] * taps, a->size),
                                 NULL, x->dtype));
}
static void im2col_run(const rush_call *c) {
    const prim_im2col_attrs *attrs = c->attrs;
    const rush_tensor *x = attrs->transposed ? c->out[0] : c->in[0],
                      *columns = attrs->transposed ? c->in[0] : c->out[0];
    void *from = (void *)rush_packed_data(c->in[0], x->dtype), *to = rush_write(c->out[0]);
    rush_patch_args a = {.x = attrs->transposed ? to : from, .columns = attrs->transposed ? from : to};
    for (int d = 0; d < 3; d++)
        a.axes[d] = (rush_window_axis){.size = rush_on_axis(rush_axes_of(rush_shape_of(x)), d, 1),
                                       .pooled = rush_on_axis(rush_axes_of(rush_shape_of(columns)), d, 1),
                                       .window = rush_on_axis(attrs->window, d, 1),
                                       .stride = rush_on_axis(attrs->stride, d, 1),
                                       .padding = rush_on_axis(attrs->padding, d, 0),
                                       .dilation = rush_on_axis(attrs->dilation, d, 1)};
    int64_t planes = x->shape[0] * x->shape[1];
    rush_launch(attrs->transposed ? &rush_kernel_sum_patches : &rush_kernel_copy_patches, x->dtype, &a,
                (rush_work){.items = planes, .cost = 2 * columns->numel / planes + 100});
}
static rush_tensor *im2col_vjp(const rush_pullback *p, int input) {
    const prim_im2col_attrs *a = p->attrs;
    return rush_prim_im2col(p->grad, rush_axes_of(rush_input_shape(p, 0)), a->window, a->stride, a->padding,
                            a->dilation, !a->transposed);
}
RUSH_OP(
    prim_im2col,
    "im2col(Tensor input, int[] size, int[] window, int[] stride, int[] padding, int[] dilation, bool transposed) [private]",
    .shape = im2col_shape, .run = im2col_run, .launches = true, .widens = true, .vjp = im2col_vjp, .linear = RUSH_IN(0),
    .batch = rush_batch_folding, .on_complex = RUSH_COMPLEX_RULE(prim_im2col, rush_linear_rule, NULL));

// Fills `room` with the arguments for each axis, and with how many windows fit along an image of `size`.
static prim_im2col_attrs lay_windows(int64_t room[5][2], const im2col_attrs *a, const int64_t *size) {
    prim_im2col_attrs p = {{room[0], 2}};
    p.window = rush_per_axis(room[1], "kernel_size", a->kernel_size, 2, 1);
    p.stride = rush_per_axis(room[2], "stride", a->stride, 2, 1);
    p.padding = rush_per_axis(room[3], "padding", a->padding, 2, 0);
    p.dilation = rush_per_axis(room[4], "dilation", a->dilation, 2, 1);
    for (int d = 0; d < 2 && !rush_pending(); d++) {
        int64_t spare = size[d] + 2 * room[3][d] - (room[1][d] - 1) * room[4][d] - 1;
        if (RUSH_REQUIRE(size[d] > 0 && spare >= 0, "no window of kernel_size %s fits an image of size %s",
                         RUSH_SHOW(p.window), RUSH_SHOW(((rush_ints){size, 2}))))
            room[0][d] = spare / room[2][d] + 1;
    }
    return p;
}

static rush_tensor *im2col(const rush_call *c) {
    rush_tensor *x = rush_as_images(c->in[0], 2);
    int64_t room[5][2];
    if (!x) return NULL;
    prim_im2col_attrs p = lay_windows(room, c->attrs, x->shape + 2);
    return rush_flatten_with(
        rush_batched_like(rush_invoke(&(rush_call){.op = &rush_op_prim_im2col, .in = &x, .n_in = 1, .attrs = &p}),
                          c->in[0]),
        -2, -1);
}
RUSH_OP(im2col,
        "im2col(Tensor input, int[] kernel_size, int[] dilation=1, int[] padding=0, int[] stride=1) [functional]",
        .node = "Im2ColBackward0", .compose = im2col, .takes_complex = true);

static rush_tensor *col2im(const rush_call *c) {
    const col2im_attrs *a = c->attrs;
    rush_tensor *columns = rush_as_images(c->in[0], 1);
    int64_t room[5][2], size[2];
    if (!rush_per_axis(size, "output_size", a->output_size, 2, 1).count || !columns) return NULL;
    prim_im2col_attrs p = lay_windows(
        room,
        &(im2col_attrs){
            .kernel_size = a->kernel_size, .dilation = a->dilation, .padding = a->padding, .stride = a->stride},
        size);
    if (rush_pending() ||
        !RUSH_REQUIRE(
            columns->shape[1] % rush_product(room[1], 2) == 0 && columns->shape[2] == rush_count_elements(p.size),
            "the input %s must have a multiple of kernel_size %s as rows, and %s windows as columns",
            RUSH_SHAPE(c->in[0]), RUSH_SHOW(p.window), RUSH_SHOW(p.size)))
        return NULL;
    rush_tensor *x = rush_prim_im2col(rush_unflatten(columns, 2, p.size), (rush_ints){size, 2}, p.window, p.stride,
                                      p.padding, p.dilation, true);
    return c->in[0]->ndim == 2 ? rush_squeeze_with(x, RUSH_INTS(0)) : x;
}
RUSH_OP(
    col2im,
    "col2im(Tensor input, int[] output_size, int[] kernel_size, int[] dilation=1, int[] padding=0, int[] stride=1) [functional]",
    .node = "Col2ImBackward0", .compose = col2im, .takes_complex = true);

// ---- An image grown to `size` by zeros, or by one reflection or wrap of itself; or, transposed, their sums back

static bool pad_shape(const rush_call *c) {
    const rush_tensor *x = c->in[0];
    rush_dims room;
    return rush_give(
        c, rush_new_image(rush_image_shape(&room, x->shape[0], x->shape[1], ((const prim_pad_attrs *)c->attrs)->size),
                          x->dtype, rush_is_channels_last(x)));
}
static void pad_run(const rush_call *c) {
    const prim_pad_attrs *attrs = c->attrs;
    const rush_tensor *x = attrs->transposed ? c->out[0] : c->in[0], *y = attrs->transposed ? c->in[0] : c->out[0];
    bool last = rush_is_channels_last(c->in[0]);
    void *from = rush_image_data(c->in[0], last), *to = rush_write(c->out[0]);
    rush_border_args a = {.mode = attrs->mode,
                          .inner = last ? x->shape[1] : 1,
                          .x = attrs->transposed ? to : from,
                          .y = attrs->transposed ? from : to};
    for (int d = 0; d < 3; d++) {
        a.size[d] = rush_on_axis(rush_axes_of(rush_shape_of(x)), d, 1);
        a.padded[d] = rush_on_axis(rush_axes_of(rush_shape_of(y)), d, 1);
        a.before[d] = rush_on_axis(attrs->before, d, 0);
    }
    int64_t planes = x->shape[0] * x->shape[1] / a.inner;
    rush_launch(attrs->transposed ? &rush_kernel_sum_borders : &rush_kernel_copy_borders, x->dtype, &a,
                (rush_work){.items = planes, .cost = 2 * y->numel / planes});
}
static rush_tensor *pad_vjp(const rush_pullback *p, int input) {
    const prim_pad_attrs *a = p->attrs;
    return rush_prim_pad(p->grad, rush_axes_of(rush_input_shape(p, 0)), a->before, a->mode, !a->transposed);
}
RUSH_OP(prim_pad, "pad(Tensor input, int[] size, int[] before, int mode, bool transposed) [private]",
        .shape = pad_shape, .run = pad_run, .launches = true, .widens = true, .vjp = pad_vjp, .linear = RUSH_IN(0),
        .batch = rush_batch_folding, .lowering = RUSH_LOWER_PADDING);

rush_tensor *rush_pad_borders(rush_tensor *t, rush_ints pad, rush_border_mode mode) {
    int axes = pad.count / 2;
    int64_t size[3], before[3];
    if (axes < 1 || axes > 3 || t->ndim <= axes || t->ndim > axes + 2 || !t->numel || !rush_is_float(t->dtype))
        return NULL;
    for (int d = 0; d < axes; d++) {
        const int64_t length = t->shape[t->ndim - axes + d], *ends = pad.items + 2 * (axes - 1 - d);
        int64_t most = mode == RUSH_REFLECT ? length - 1 : mode == RUSH_CIRCULAR ? length : INT32_MAX;
        if (rush_smaller(ends[0], ends[1]) < 0 || rush_larger(ends[0], ends[1]) > most) return NULL;
        before[d] = ends[0];
        size[d] = length + ends[0] + ends[1];
    }
    rush_tensor *x = rush_as_images(mode == RUSH_CIRCULAR ? rush_contiguous(t) : t, axes);  // as PyTorch lays it out
    return rush_batched_like(rush_prim_pad(x, (rush_ints){size, axes}, (rush_ints){before, axes}, mode, false), t);
}

// ---- Shuffles

// A packed copy of a view whose innermost dimensions are too short for a strided one. Its rows all share one table.
static rush_tensor *copy_by_table(rush_tensor *t) {
    if (!t) return NULL;
    const rush_ints outer = {t->shape, 2}, inner = {t->shape + 2, t->ndim - 2};
    const rush_places places = {.groups = rush_offsets_of(outer, t->strides),
                                .rows = rush_offsets_of(inner, t->strides + 2),
                                .n_groups = rush_product(outer.items, outer.count),
                                .n_rows = rush_product(inner.items, inner.count),
                                .block = 1};
    rush_tensor *copy = rush_new_buffer(rush_shape_of(t), t->dtype);
    rush_take_blocks(copy, t, &places);
    return copy;
}

// The last three dimensions, cut into five and put in another order, as three again. The first one or three of
// the five become the channels.
static rush_tensor *rearranged(rush_tensor *x, rush_ints cut, rush_ints order, rush_ints joined, int channel_parts) {
    rush_dims shape, pieces;
    rush_set_dims(&shape, (rush_ints){x->shape, x->ndim - 3});
    rush_push_dims(&shape, joined.items, 3);
    rush_set_dims(&pieces, (rush_ints){x->shape, x->ndim - 3});
    rush_push_dims(&pieces, cut.items, 5);
    rush_tensor *parts = rush_movedim(rush_reshape(x, rush_ints_of(&pieces)), order, RUSH_INTS(-5, -4, -3, -2, -1));
    const bool is_direct = rush_may_compute_directly(x) && rush_has_loops(x->dtype) && x->shape[0] * x->shape[2] >= 8;
    if (x->ndim != 4 || !rush_is_channels_last(x) || joined.items[0] < (is_direct ? 2 : 8))  // few make poor runs
        return rush_in_layout_of(rush_view(rush_clone_with(parts, RUSH_CONTIGUOUS_FORMAT), rush_ints_of(&shape)), x);
    parts = rush_permute(parts, channel_parts == 1 ? RUSH_INTS(0, 2, 3, 4, 5, 1) : RUSH_INTS(0, 4, 5, 1, 2, 3));
    rush_ints pixels = RUSH_INTS(x->shape[0], joined.items[1], joined.items[2], joined.items[0]);
    parts = is_direct ? copy_by_table(parts) : rush_clone_with(parts, RUSH_CONTIGUOUS_FORMAT);
    return rush_movedim(rush_view(parts, pixels), RUSH_INTS(3), RUSH_INTS(1));
}

static bool require_shuffle(const rush_tensor *x, int64_t factor) {
    return RUSH_REQUIRE(x->ndim >= 3 && factor > 0 && factor <= 1 << 15,
                        "expected at least 3 dimensions and a factor from 1 to 2^15, not shape %s and %" PRId64,
                        RUSH_SHAPE(x), factor);
}

static rush_tensor *pixel_shuffle(const rush_call *c) {
    rush_tensor *x = c->in[0];
    int64_t r = ((const pixel_shuffle_attrs *)c->attrs)->upscale_factor;
    if (!require_shuffle(x, r)) return NULL;
    const int64_t *n = x->shape + x->ndim - 3;
    return RUSH_REQUIRE(n[0] % (r * r) == 0, "the channels of %s must be divisible by the square of %" PRId64,
                        RUSH_SHAPE(x), r)
               ? rearranged(x, RUSH_INTS(n[0] / (r * r), r, r, n[1], n[2]), RUSH_INTS(-5, -2, -4, -1, -3),
                            RUSH_INTS(n[0] / (r * r), n[1] * r, n[2] * r), 1)
               : NULL;
}
RUSH_OP(pixel_shuffle, "pixel_shuffle(Tensor input, int upscale_factor) [function]", .node = "PixelShuffleBackward0",
        .compose = pixel_shuffle, .takes_complex = true);

static rush_tensor *pixel_unshuffle(const rush_call *c) {
    rush_tensor *x = c->in[0];
    int64_t r = ((const pixel_unshuffle_attrs *)c->attrs)->downscale_factor;
    if (!require_shuffle(x, r)) return NULL;
    const int64_t *n = x->shape + x->ndim - 3;
    return RUSH_REQUIRE(n[1] % r == 0 && n[2] % r == 0, "the height and width of %s must be divisible by %" PRId64,
                        RUSH_SHAPE(x), r)
               ? rearranged(x, RUSH_INTS(n[0], n[1] / r, r, n[2] / r, r), RUSH_INTS(-5, -3, -1, -4, -2),
                            RUSH_INTS(n[0] * r * r, n[1] / r, n[2] / r), 3)
               : NULL;
}
RUSH_OP(pixel_unshuffle, "pixel_unshuffle(Tensor input, int downscale_factor) [function]",
        .node = "PixelUnshuffleBackward0", .compose = pixel_unshuffle, .takes_complex = true);

static rush_tensor *channel_shuffle(const rush_call *c) {
    rush_tensor *x = c->in[0];
    int64_t groups = ((const channel_shuffle_attrs *)c->attrs)->groups;
    if (!RUSH_REQUIRE(x->ndim > 2 && groups > 0 && x->shape[1] % groups == 0,
                      "the input %s must be [batch, channels, ...], with channels divisible by %" PRId64 " groups",
                      RUSH_SHAPE(x), groups))
        return NULL;
    rush_tensor *dealt = rush_transpose(rush_unflatten(x, 1, RUSH_INTS(groups, x->shape[1] / groups)), 1, 2);
    return rush_in_layout_of(rush_view_as(rush_clone_with(dealt, RUSH_CONTIGUOUS_FORMAT), x), x);
}
RUSH_OP(channel_shuffle, "channel_shuffle(Tensor input, int groups) [function alias=native_channel_shuffle]",
        .compose = channel_shuffle, .takes_complex = true);
