// Max and average pooling, with fixed or adaptive windows.
#include "autograd/autograd.h"
#include "kernels/convolution/interleaved.h"
#include "kernels/nn/pooling.h"
#include "ops/nn/resample.h"

// ---- The largest element of each window, and its position among its channel's pixels. No window means adaptive ones.

static rush_dtype position_dtype(const rush_tensor *x) { return rush_element_size(x) == 8 ? RUSH_INT64 : RUSH_INT32; }

static bool max_pool_with_indices_shape(const rush_call *c) {
    const rush_tensor *x = c->in[0];
    rush_dims room;
    rush_ints shape =
        rush_image_shape(&room, x->shape[0], x->shape[1], ((const prim_max_pool_with_indices_attrs *)c->attrs)->size);
    if (c->n_out > 1) c->out[1] = rush_new_image(shape, position_dtype(x), rush_is_channels_last(x));
    return rush_give(c, rush_new_image(shape, x->dtype, rush_is_channels_last(x)));
}

static rush_max_pool_args describe(const rush_tensor *x, const rush_tensor *y, bool interleaved) {
    rush_max_pool_args a = {.channels = interleaved ? x->shape[1] : x->shape[0] * x->shape[1],
                            .interleaved = interleaved};
    for (int d = 0; d < 3; d++)
        a.axes[d] = (rush_window_axis){.size = rush_on_axis(rush_axes_of(rush_shape_of(x)), d, 1),
                                       .pooled = rush_on_axis(rush_axes_of(rush_shape_of(y)), d, 1)};
    return a;
}
static int64_t pixels_of(const rush_tensor *t) { return rush_product(t->shape + 2, t->ndim - 2); }

// Each thread copies a band of pixels into lanes, one that stays in its cache if the windows allow.
static void pool_in_lanes(rush_max_pool_args *a, const rush_tensor *x, const rush_tensor *y) {
    enum { BAND_PIXELS = 4096 };
    const int64_t lanes = rush_lanes(x->dtype);
    const rush_window_axis cut = a->axes[rush_outermost_pooled_axis(a)];
    const int64_t inner = pixels_of(x) / cut.size, step = cut.window ? cut.stride : rush_ceil_div(cut.size, cut.pooled);
    const int64_t overhang = cut.window ? (cut.window - 1) * cut.dilation : 2;
    a->band = rush_smaller(rush_larger(BAND_PIXELS / inner, 4 * overhang) / step + 1, cut.pooled);
    const int64_t reached = rush_smaller(a->band * step + overhang, cut.size) * inner,
                  made = a->band * (pixels_of(y) / cut.pooled);
    const int64_t vectors = reached + 2 * made + 1,
                  spans = a->band + a->axes[0].pooled + a->axes[1].pooled + a->axes[2].pooled - cut.pooled;
    if (rush_is_large(vectors * lanes) || (rush_is_large(x->numel) && 4 * a->channels <= lanes))
        rush_launch(&rush_kernel_max_pool_directly, x->dtype, a,
                    (rush_work){.items = y->numel, .cost = 4 * x->numel / y->numel + 10});
    else
        rush_launch(&rush_kernel_max_pool, x->dtype, a,
                    (rush_work){.items = rush_ceil_div(a->channels, lanes) * rush_ceil_div(cut.pooled, a->band),
                                .cost = 2 * vectors * lanes,
                                .scratch = vectors * lanes * rush_element_size(x) + 2 * spans * sizeof(int64_t)});
}

static bool has_square_windows(const rush_max_pool_args *a, rush_dtype dtype) {
    bool has = rush_is_float(dtype) && a->axes[0].size == 1 && a->axes[0].pooled == 1 &&
               2 * a->axes[2].pooled > rush_lanes(dtype);
    for (const rush_window_axis *axis = a->axes + 1; axis < a->axes + 3; axis++)
        has &= axis->window == 2 && axis->stride == 2 && !axis->padding && axis->dilation == 1 &&
               2 * axis->pooled <= axis->size;
    return has;
}

static void max_pool_with_indices_run(const rush_call *c) {
    const prim_max_pool_with_indices_attrs *attrs = c->attrs;
    rush_tensor *x = c->in[0], *y = c->out[0];
    rush_max_pool_args a = describe(x, y, rush_is_channels_last(x));
    for (int d = 0; d < 3; d++) {
        rush_window_axis *axis = &a.axes[d];
        axis->window = rush_on_axis(attrs->window, d, 0);
        axis->stride = rush_on_axis(attrs->stride, d, 1);
        axis->padding = rush_on_axis(attrs->padding, d, 0);
        axis->dilation = rush_on_axis(attrs->dilation, d, 1);
    }
    a.x = rush_image_data(x, a.interleaved);
    a.y = rush_write(y);
    a.positions = c->n_out > 1 ? rush_write(c->out[1]) : NULL;
    int64_t rows = x->shape[0] * a.axes[0].pooled * a.axes[1].pooled;
    if (a.interleaved)
        rush_launch(
            &rush_kernel_max_pool_interleaved, x->dtype, &a,
            (rush_work){
                .items = rows, .cost = (x->numel + 2 * y->numel) / rows, .scratch = pixels_of(x) * sizeof(int64_t)});
    else if (has_square_windows(&a, x->dtype))
        rush_launch(&rush_kernel_max_pool_squares, x->dtype, &a,
                    (rush_work){.items = a.channels, .cost = pixels_of(x)});
    else pool_in_lanes(&a, x, y);
}

static rush_tensor *flat_pixels(rush_tensor *t) { return rush_flatten_with(t, 2, -1); }
static rush_tensor *flat_positions(rush_tensor *t) { return rush_cast(flat_pixels(t), RUSH_INT64); }
static rush_tensor *pick(rush_tensor *x, rush_tensor *positions) {
    return rush_reshape_as(rush_gather(flat_pixels(x), 2, flat_positions(positions)), positions);
}

static rush_tensor *max_pool_with_indices_vjp(const rush_pullback *p, int input) {
    return rush_max_pool_backward(p->grad, p->out[1], rush_axes_of(rush_input_shape(p, 0)));
}
static rush_tensor *max_pool_with_indices_jvp(const rush_call *c, rush_tensor *const *tangents) {
    return pick(tangents[0], c->out[1]);
}
RUSH_OP(
    prim_max_pool_with_indices,
    "max_pool_with_indices(Tensor input, int[] size, int[] window, int[] stride, int[] padding, int[] dilation) -> (values, positions) [private]",
    .node = "MaxPool2DWithIndicesBackward0", .shape = max_pool_with_indices_shape, .run = max_pool_with_indices_run,
    .launches = true, .vjp = max_pool_with_indices_vjp, .saves = {RUSH_OUT(1)}, .fixed = RUSH_OUT(1),
    .jvp = max_pool_with_indices_jvp, .batch = rush_batch_folding);

// Only the values, of an image that is not channels-last.
RUSH_OP(prim_max_pool,
        "max_pool(Tensor input, int[] size, int[] window, int[] stride, int[] padding, int[] dilation) [private]",
        .shape = max_pool_with_indices_shape, .run = max_pool_with_indices_run, .launches = true,
        .batch = rush_batch_folding);

// The positions are prim_max_pool_with_indices's own, which no program sees, so they need no check.
static bool max_pool_backward_shape(const rush_call *c) {
    const rush_tensor *grad = c->in[0];
    rush_dims room;
    return RUSH_REQUIRE(c->in[1]->dtype == position_dtype(grad),
                        "the gradient's dtype doesn't suit the saved positions") &&
           rush_give(c, rush_new_image(rush_image_shape(&room, grad->shape[0], grad->shape[1],
                                                        ((const max_pool_backward_attrs *)c->attrs)->size),
                                       grad->dtype, rush_is_channels_last(c->in[1])));
}
static void max_pool_backward_run(const rush_call *c) {
    rush_tensor *x = c->out[0];
    rush_max_pool_args a = describe(x, c->in[0], rush_is_channels_last(c->in[1]));
    a.x = rush_write(x);
    a.y = rush_image_data(c->in[0], a.interleaved);
    a.positions = rush_image_data(c->in[1], a.interleaved);
    int64_t items = a.interleaved ? x->shape[0] : a.channels;
    rush_launch(&rush_kernel_max_pool_backward, x->dtype, &a,
                (rush_work){.items = items, .cost = (x->numel + 6 * c->in[0]->numel) / items});
}
static rush_tensor *max_pool_backward_vjp(const rush_pullback *p, int input) { return pick(p->grad, p->in[1]); }
RUSH_OP(max_pool_backward, "max_pool_backward(Tensor grad, Tensor positions, int[] size) [private]",
        .shape = max_pool_backward_shape, .run = max_pool_backward_run, .launches = true, .vjp = max_pool_backward_vjp,
        .saves = {RUSH_IN(1)}, .fixed = RUSH_IN(1), .linear = RUSH_IN(0), .batch = rush_batch_folding);

// ---- Arguments

typedef struct {
    rush_tensor *images;
    prim_max_pool_with_indices_attrs attrs;
    int64_t size[3], window[3], stride[3], padding[3], dilation[3];
} pooling;

static bool take_images(pooling *p, const rush_call *c, int axes) {
    rush_tensor *x = p->images = rush_as_images(c->in[0], axes);
    p->attrs = (prim_max_pool_with_indices_attrs){{p->size, axes}};
    return x && RUSH_REQUIRE(x->shape[1], "the input has no channels: its shape is %s", RUSH_SHAPE(c->in[0])) &&
           RUSH_CHECK(rush_is_float(x->dtype) || rush_dtypes[x->dtype].category == RUSH_INTEGRAL, RUSH_NOT_IMPLEMENTED,
                      "%s tensors can't be pooled", RUSH_DTYPE(x)) &&
           RUSH_REQUIRE(pixels_of(x) > 0 && pixels_of(x) <= INT32_MAX,
                        "a channel must have from 1 to 2^31 pixels, but the input has shape %s", RUSH_SHAPE(c->in[0]));
}

// Of the pools over three axes, only max_pool3d keeps a channels-last layout in PyTorch, and a later view() may rely on
// that.
static void drop_layout_of_volumes(pooling *p) {
    if (p->images->ndim == 5) p->images = rush_contiguous(p->images);
}

// With ceil_mode a last window may hang over the end, as long as it starts before the padding there.
static bool fix_windows(pooling *p, const rush_call *c, rush_ints window, rush_ints stride, rush_ints padding,
                        rush_ints dilation, bool ceil_mode) {
    int axes = rush_axes_named(c);
    if (!take_images(p, c, axes)) return false;
    p->attrs.window = rush_per_axis(p->window, "kernel_size", window, axes, 1);
    p->attrs.stride = rush_per_axis(p->stride, "stride", stride.count > 0 ? stride : window, axes, 1);
    p->attrs.padding = rush_per_axis(p->padding, "padding", padding, axes, 0);
    p->attrs.dilation = rush_per_axis(p->dilation, "dilation", dilation, axes, 1);
    for (int d = 0; d < axes && !rush_pending(); d++) {
        int64_t length = p->images->shape[2 + d], extent = (p->window[d] - 1) * p->dilation[d] + 1;
        int64_t room = length + 2 * p->padding[d] - extent + (ceil_mode ? p->stride[d] - 1 : 0);
        p->size[d] = room < 0 ? 0 : room / p->stride[d] + 1;
        if (ceil_mode && (p->size[d] - 1) * p->stride[d] >= length + p->padding[d]) p->size[d]--;
        if (!RUSH_REQUIRE(p->padding[d] <= p->window[d] / 2, "padding %s should be at most half of kernel_size %s",
                          RUSH_SHOW(padding), RUSH_SHOW(window)) ||
            !RUSH_REQUIRE(p->size[d] > 0,
                          "the output size is too small: an input of shape %s holds no window of kernel_size %s",
                          RUSH_SHAPE(c->in[0]), RUSH_SHOW(window)))
            return false;
    }
    return !rush_pending();
}

static bool adapt_windows(pooling *p, const rush_call *c) {
    int axes = rush_axes_named(c);
    if (!RUSH_CHECK(c->in[0]->ndim > axes || axes == 1, RUSH_VALUE_ERROR,
                    "the input needs at least %d dimensions, but has shape %s", axes + 1, RUSH_SHAPE(c->in[0])) ||
        !take_images(p, c, axes))
        return false;
    drop_layout_of_volumes(p);
    rush_per_axis(p->size, "output_size", ((const adaptive_avg_pool2d_attrs *)c->attrs)->output_size, axes, 0);
    return !rush_pending();
}

// ---- Max pooling

static rush_tensor *maxima(const rush_call *c, pooling *p) {
    rush_tensor *x = rush_cast(p->images, rush_dtypes[p->images->dtype].compute);
    const bool only_values =
        x && c->n_out == 1 && !rush_is_channels_last(x) && rush_is_plain_eager() && !rush_may_differentiate(x);
    rush_list both =
        rush_invoke_many(&(rush_call){.op = only_values ? &rush_op_prim_max_pool : &rush_op_prim_max_pool_with_indices,
                                      .in = &x,
                                      .n_in = 1,
                                      .attrs = &p->attrs});
    if (c->n_out > 1)
        c->out[1] = rush_batched_like(rush_to_copy(rush_at(both, 1), RUSH_INT64, RUSH_PRESERVE_FORMAT), c->in[0]);
    return rush_batched_like(rush_cast(rush_at(both, 0), p->images->dtype), c->in[0]);
}

// Whole samples; or channels, of which a piece needs enough to fill a vector.
static bool cut_images(const rush_call *c, rush_cut *cut) {
    const rush_tensor *x = c->in[0];
    const int first_axis = x->ndim - rush_axes_named(c);
    if (!rush_cut_between_lines(c, cut, RUSH_IN(0), ~0ull << first_axis)) return false;
    const int64_t pixels = rush_product(x->shape + first_axis, x->ndim - first_axis);
    const int64_t channels = x->numel / pixels / cut->length;  // at each position
    if (pixels <= RUSH_PIECE / 4) cut->step = rush_larger(cut->step, rush_ceil_div(16 * rush_num_threads(), channels));
    return x->contiguous && (rush_is_narrow(x) || c->n_out > 1);
}

static rush_tensor *max_pool(const rush_call *c) {
    const max_pool2d_attrs *a = c->attrs;
    pooling p;
    return fix_windows(&p, c, a->kernel_size, a->stride, a->padding, a->dilation, a->ceil_mode) ? maxima(c, &p) : NULL;
}
static rush_tensor *adaptive_max_pool(const rush_call *c) {
    pooling p;
    return adapt_windows(&p, c) ? maxima(c, &p) : NULL;
}
RUSH_OP(
    max_pool1d,
    "max_pool1d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, int[] dilation=1, bool ceil_mode=False) [function]",
    .compose = max_pool, .cut = cut_images);
RUSH_OP(
    max_pool1d_with_indices,
    "max_pool1d_with_indices(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, int[] dilation=1, bool ceil_mode=False) -> (values, indices) [function functional]",
    .compose = max_pool, .cut = cut_images);
RUSH_OP(adaptive_max_pool1d,
        "adaptive_max_pool1d(Tensor input, int[] output_size) -> (values, indices) [function functional]",
        .compose = adaptive_max_pool, .cut = cut_images);
RUSH_OP(
    max_pool2d,
    "max_pool2d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, int[] dilation=1, bool ceil_mode=False) [function]",
    .compose = max_pool, .cut = cut_images);
RUSH_OP(
    max_pool2d_with_indices,
    "max_pool2d_with_indices(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, int[] dilation=1, bool ceil_mode=False) -> (values, indices) [functional]",
    .compose = max_pool, .cut = cut_images);
RUSH_OP(adaptive_max_pool2d, "adaptive_max_pool2d(Tensor input, int[] output_size) -> (values, indices) [functional]",
        .compose = adaptive_max_pool, .cut = cut_images);
RUSH_OP(
    max_pool3d,
    "max_pool3d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, int[] dilation=1, bool ceil_mode=False) [function]",
    .compose = max_pool, .cut = cut_images, .autocast = rush_autocast_to_float32);
RUSH_OP(
    max_pool3d_with_indices,
    "max_pool3d_with_indices(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, int[] dilation=1, bool ceil_mode=False) -> (values, indices) [functional]",
    .compose = max_pool, .cut = cut_images);
RUSH_OP(adaptive_max_pool3d, "adaptive_max_pool3d(Tensor input, int[] output_size) -> (values, indices) [functional]",
        .compose = adaptive_max_pool, .cut = cut_images, .autocast = rush_autocast_to_float32);

static rush_tensor *max_unpool(const rush_call *c) {
    rush_ints size = ((const max_unpool_attrs *)c->attrs)->output_size;
    rush_tensor *x = c->in[0], *positions = c->in[1];
    if (!RUSH_REQUIRE(size.count >= 1 && size.count <= 3, "output_size must have 1, 2 or 3 elements, but is %s",
                      RUSH_SHOW(size)) ||
        !RUSH_REQUIRE(rush_same_shape(x, positions) && positions->dtype == RUSH_INT64,
                      "the indices must be int64 of the input's shape %s, not %s of shape %s", RUSH_SHAPE(x),
                      RUSH_DTYPE(positions), RUSH_SHAPE(positions)) ||
        !(x = rush_as_images(x, size.count)))
        return NULL;
    rush_dims room;
    rush_tensor *zeros = rush_new_zeros(x, rush_image_shape(&room, x->shape[0], x->shape[1], size));
    rush_tensor *filled = (rush_thread.level ? rush_scatter : rush_scatter_)(
        flat_pixels(zeros), 2, flat_pixels(rush_as_images(positions, size.count)), flat_pixels(x));
    filled = rush_reshape_as(filled, zeros);
    return rush_batched_like(size.count == 3 ? filled : rush_in_layout_of(filled, x), c->in[0]);
}
RUSH_OP(max_unpool, "max_unpool(Tensor input, Tensor indices, int[] output_size) [functional]", .compose = max_unpool);

// ---- Average pooling

static rush_tensor *over_windows(rush_tensor *x, const pooling *p, rush_resampling method) {
    return rush_resample_by(x, (resample_attrs){.method = method,
                                                .size = p->attrs.size,
                                                .window = p->attrs.window,
                                                .stride = p->attrs.stride,
                                                .padding = p->attrs.padding});
}

// Integers are summed exactly, up to 2^53, and divided towards zero.
static rush_tensor *average_integers(const pooling *p, rush_resampling method, int64_t divisor) {
    rush_tensor *x = rush_cast(p->images, RUSH_FLOAT64), *sums = over_windows(x, p, RUSH_WINDOW_SUM),
                *ones = rush_ones_like(x);
    rush_tensor *counts =
        divisor != RUSH_NONE
            ? rush_integer(divisor)
            : rush_round(rush_true_divide(over_windows(ones, p, RUSH_WINDOW_SUM), over_windows(ones, p, method)));
    return rush_cast(rush_true_divide(sums, counts), p->images->dtype);
}

static rush_tensor *average(const rush_call *c, const avg_pool2d_attrs *a) {
    rush_resampling method = a->count_include_pad ? RUSH_PADDED_WINDOW_MEAN : RUSH_WINDOW_MEAN;
    pooling p;
    if (!fix_windows(&p, c, a->kernel_size, a->stride, a->padding, RUSH_INTS(1), a->ceil_mode) ||
        !RUSH_REQUIRE(a->divisor_override != 0, "the divisor must not be zero"))
        return NULL;
    drop_layout_of_volumes(&p);
    if (!p.images) return NULL;
    rush_tensor *y = !rush_is_float(p.images->dtype) ? average_integers(&p, method, a->divisor_override)
                     : a->divisor_override == RUSH_NONE
                         ? over_windows(p.images, &p, method)
                         : rush_cast(rush_true_divide(over_windows(rush_widen(p.images), &p, RUSH_WINDOW_SUM),
                                                      rush_integer(a->divisor_override)),
                                     p.images->dtype);
    return rush_batched_like(y, c->in[0]);
}

static rush_tensor *avg_pool1d(const rush_call *c) {
    const avg_pool1d_attrs *a = c->attrs;
    return average(c, &(avg_pool2d_attrs){.kernel_size = a->kernel_size,
                                          .stride = a->stride,
                                          .padding = a->padding,
                                          .ceil_mode = a->ceil_mode,
                                          .count_include_pad = a->count_include_pad,
                                          .divisor_override = RUSH_NONE});
}
static rush_tensor *avg_pool(const rush_call *c) { return average(c, c->attrs); }
RUSH_OP(
    avg_pool1d,
    "avg_pool1d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, bool ceil_mode=False, bool count_include_pad=True) [function]",
    .compose = avg_pool1d);
RUSH_OP(
    avg_pool2d,
    "avg_pool2d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) [functional]",
    .node = "AvgPool2DBackward0", .compose = avg_pool);
RUSH_OP(
    avg_pool3d,
    "avg_pool3d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) [functional]",
    .node = "AvgPool3DBackward0", .compose = avg_pool, .autocast = rush_autocast_to_float32);

static rush_tensor *adaptive_avg_pool(const rush_call *c) {
    pooling p;
    if (!adapt_windows(&p, c) || !rush_require_float(p.images)) return NULL;
    int axes = p.attrs.size.count;
    if (rush_count_elements(p.attrs.size) == 1)
        return rush_mean_with(c->in[0], (rush_ints){(const int64_t[]){-1, -2, -3}, axes}, true, RUSH_AUTO);
    return rush_batched_like(over_windows(p.images, &p, RUSH_ADAPTIVE_MEAN), c->in[0]);
}
RUSH_OP(adaptive_avg_pool1d, "adaptive_avg_pool1d(Tensor input, int[] output_size) [function]",
        .compose = adaptive_avg_pool);
RUSH_OP(adaptive_avg_pool2d, "adaptive_avg_pool2d(Tensor input, int[] output_size) [functional]",
        .compose = adaptive_avg_pool);
RUSH_OP(adaptive_avg_pool3d, "adaptive_avg_pool3d(Tensor input, int[] output_size) [functional]",
        .compose = adaptive_avg_pool, .autocast = rush_autocast_to_float32);
