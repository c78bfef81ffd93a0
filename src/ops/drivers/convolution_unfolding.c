// A convolution as products of its weight with the unfolded image. The weight is read where it lies, which pays when it
// is large beside the image; and the half types get the kernels that their products have, for the gradients too.
#include "kernels/convolution/unfold.h"
#include "ops/drivers/convolution_job.h"
#include "ops/drivers/gemm.h"
#include "tensor/pieces.h"

typedef rush_convolution_job job;

enum { ENOUGH_PIXELS = 192, MOST_BYTES = 16 << 20 };

static int64_t taps_of(const job *j) { return j->inputs * rush_product(j->w.size + 2, 3); }
static int64_t pixels_of(const job *j) { return rush_product(j->y.size + 2, 3); }

// A product takes small images together, so that they fill its tiles.
static int64_t samples_in_product(const job *j) {
    return rush_smaller(rush_ceil_div(ENOUGH_PIXELS, pixels_of(j)), j->x.size[0]);
}

// Otherwise the operands are widened, and the convolution is one of float32.
static bool suits_halves(const job *j, rush_convolution_role result) {
    if (pixels_of(j) * j->x.size[0] <= 2 * j->outputs || taps_of(j) == j->inputs) return true;
    // Dot instructions halve the multiplications of an even depth, and minimal filtering saves more than that.
    const int64_t depth = result == RUSH_Y ? taps_of(j) : result == RUSH_X ? j->outputs : 2;
    return j->dtype == RUSH_BFLOAT16 && rush_may_use(RUSH_BFLOAT16_DOTS) && depth % 2 == 0 &&
           (j->inputs >= 16 || !rush_is_channels_last(j->tensors[RUSH_Y])) && !rush_suits_winograd(j, result);
}

static bool suits_unfolding(const job *j, rush_convolution_role result) {
    const int64_t taps = taps_of(j), pixels = pixels_of(j) * j->x.size[0];
    if (j->groups > 1 || !rush_is_float(j->dtype) || taps < 32 || taps > RUSH_LONGEST_HALF_SUM || j->outputs < 32 ||
        pixels_of(j) * samples_in_product(j) > MOST_BYTES / j->bytes / taps)
        return false;
    if (result != RUSH_Y)
        return rush_is_half(j->dtype) && suits_halves(j, result) && j->inputs >= 16 &&
               (result == RUSH_X ? j->outputs : pixels_of(j)) <= RUSH_LONGEST_HALF_SUM;
    if (rush_is_half(j->dtype) && suits_halves(j, result)) return true;
    if (rush_is_half(j->dtype) && rush_suits_winograd(j, result)) return false;
    // Each element that is copied serves one multiplication for each result channel.
    if (rush_is_channels_last(j->tensors[RUSH_Y]) && taps > j->inputs) return j->outputs >= 128 && pixels <= 128;
    return j->outputs >= (taps == j->inputs ? 128 : 256) && pixels >= 16;
}

// w as [outputs, taps], with the taps in the order in which the image has them.
static rush_matrix weights_of(const job *j, bool channels_last) {
    rush_tensor *w = j->tensors[RUSH_W];
    if (taps_of(j) == j->inputs && j->w.stride[1] == 1) return rush_matrix_at(j->w.data, j->w.stride[0], 1);
    return rush_matrix_at(rush_image_data(w, channels_last), taps_of(j), 1);
}

static rush_unfold_args describe_unfolding(const job *j, int64_t samples) {
    rush_unfold_args a = {.samples = samples, .channels = j->inputs, .size = j->bytes};
    for (int d = 0; d < 3; d++) a.axes[d] = rush_convolution_axis(j, d, false);
    return a;
}

// Of the samples from `first` on.
static const void *unfolded(const job *j, const char *x, int64_t first, int64_t samples, bool channels_last) {
    rush_unfold_args a = describe_unfolding(j, samples);
    a.x = (char *)x + first * j->inputs * rush_product(j->x.size + 2, 3) * j->bytes;
    bool is_itself = samples == 1 || channels_last;
    for (const rush_window_axis *axis = a.axes; axis < a.axes + 3; axis++)
        is_itself &= axis->window == 1 && axis->stride == 1 && !axis->padding && axis->size == axis->pooled;
    if (is_itself) return a.x;
    const int64_t elements = samples * pixels_of(j) * taps_of(j);
    const int64_t items = channels_last ? samples * j->y.size[2] * j->y.size[3] : j->inputs;
    a.matrix = rush_workspace(elements, j->bytes);
    rush_launch(channels_last ? &rush_kernel_unfold_pixels : &rush_kernel_unfold_planes, j->dtype, &a,
                (rush_work){.items = items, .cost = 2 * elements / items});
    return a.matrix;
}

// Room for some samples of y, laid out as a matrix whose rows are the channels.
static rush_tensor *new_by_channels(const rush_tensor *part) {
    int64_t strides[5];
    rush_format_strides(strides, rush_shape_of(part), RUSH_CONTIGUOUS_FORMAT);
    strides[0] = strides[1];
    strides[1] *= part->shape[0];
    return rush_allocate(rush_new(rush_shape_of(part), strides, part->dtype));
}

// ---- The result

static void convolve_samples(const job *j, const char *x, rush_matrix w, int64_t first, int64_t samples,
                             bool channels_last) {
    const int64_t taps = taps_of(j), pixels = samples * pixels_of(j);
    rush_tensor *part = rush_piece(j->tensors[RUSH_Y], 0, first, samples);
    rush_tensor *product = !part || channels_last || samples == 1 ? part : new_by_channels(part);
    const void *matrix = unfolded(j, x, first, samples, channels_last);
    if (rush_pending()) return;
    rush_gemm g = {.m = j->outputs,
                   .n = pixels,
                   .k = taps,
                   .a = w,
                   .b = rush_matrix_at(matrix, pixels, 1),
                   .c = rush_write(product),
                   .c_stride = pixels};
    if (channels_last) {
        g = (rush_gemm){.m = pixels,
                        .n = j->outputs,
                        .k = taps,
                        .a = rush_matrix_at(matrix, taps, 1),
                        .b = rush_matrix_at(w.data, 1, w.row_stride),
                        .c = g.c,
                        .addend = j->bias,
                        .c_stride = j->outputs};
    } else if (j->bias) {
        rush_copy_data(product, rush_piece(j->spread_bias, 0, first, samples));
        g.addend = g.c;
        g.addend_stride = pixels;
    }
    rush_multiply(j->dtype, g, 1, NULL, NULL);
    if (product != part) rush_copy_data(part, product);
}

static void make_y(const job *j) {
    const bool channels_last = !j->tensors[RUSH_Y]->contiguous;
    const char *x = rush_image_data(j->tensors[RUSH_X], channels_last);
    const rush_matrix w = weights_of(j, channels_last);
    const int64_t step = samples_in_product(j);
    for (int64_t first = 0; first < j->x.size[0] && !rush_pending(); first += step) {
        const rush_scope scope = rush_open();
        convolve_samples(j, x, w, first, rush_smaller(step, j->x.size[0] - first), channels_last);
        rush_leave(scope);
    }
}

// ---- The gradients of a half type. Their sums are float32, and are rounded once.

// It may have any number of axes.
static rush_tensor *new_in_layout(const rush_tensor *like, bool channels_last, rush_dtype dtype) {
    int64_t strides[5], step = channels_last ? like->shape[1] : 1;
    for (int d = like->ndim - 1; d >= 2; step *= like->shape[d--]) strides[d] = step;
    strides[1] = channels_last ? 1 : step;
    strides[0] = like->numel / like->shape[0];
    return rush_allocate(rush_new(rush_shape_of(like), strides, dtype));
}

static const char *with_channels_last(rush_tensor *t) {
    if (t->ndim > 3) return rush_image_data(t, true);
    rush_tensor *copy = new_in_layout(t, true, t->dtype);
    rush_copy_data(copy, t);
    return copy ? rush_read(copy) : NULL;
}

// With the channels last, whatever x's layout, so that folding adds whole vectors.
static void fold_samples(const job *j, const char *y, rush_matrix w, int64_t first, int64_t samples) {
    const int64_t taps = taps_of(j), pixels = samples * pixels_of(j), rows = samples * j->x.size[2] * j->x.size[3];
    rush_tensor *part = rush_piece(j->tensors[RUSH_X], 0, first, samples),
                *sums = part ? new_in_layout(part, true, RUSH_FLOAT32) : NULL;
    rush_unfold_args a = describe_unfolding(j, samples);
    a.matrix = rush_workspace(pixels * taps, sizeof(float));
    if (rush_pending()) return;
    a.x = rush_write(sums);
    const rush_gemm g = {.m = pixels,
                         .n = taps,
                         .k = j->outputs,
                         .a = rush_matrix_at(y + first * pixels_of(j) * j->outputs * j->bytes, j->outputs, 1),
                         .b = w,
                         .c = a.matrix,
                         .c_stride = taps,
                         .keeps_sums = true};
    rush_multiply(j->dtype, g, 1, NULL, NULL);
    rush_launch(&rush_kernel_fold_pixels, RUSH_FLOAT32, &a,
                (rush_work){.items = rows, .cost = (pixels * taps + sums->numel) / rows});
    if (j->bias) rush_compute(&rush_op_prim_add, sums, RUSH_LIST(sums, rush_piece(j->spread_bias, 0, first, samples)));
    rush_copy_data(part, sums);
}

static void make_x(const job *j) {
    const char *y = with_channels_last(j->tensors[RUSH_Y]);
    const rush_matrix w = rush_matrix_at(with_channels_last(j->tensors[RUSH_W]), taps_of(j), 1);
    const int64_t step = samples_in_product(j);
    for (int64_t first = 0; first < j->x.size[0] && !rush_pending(); first += step) {
        const rush_scope scope = rush_open();
        fold_samples(j, y, w, first, rush_smaller(step, j->x.size[0] - first));
        rush_leave(scope);
    }
}

// Some samples of y, as [outputs, pixels].
static rush_matrix channels_of(const job *j, int64_t first, int64_t samples) {
    rush_tensor *part = rush_piece(j->tensors[RUSH_Y], 0, first, samples);
    if (part && rush_is_channels_last(part)) return rush_matrix_at(rush_image_data(part, true), 1, j->outputs);
    rush_tensor *copy = part ? new_by_channels(part) : NULL;
    rush_copy_data(copy, part);
    return rush_matrix_at(rush_pending() ? NULL : rush_read(copy), samples * pixels_of(j), 1);
}

// A pass over the sums is dear, so a product takes as many samples as it can.
static void make_w(const job *j) {
    rush_tensor *w = j->tensors[RUSH_W];
    const bool channels_last = taps_of(j) > j->inputs ? !w->contiguous : rush_is_channels_last(j->tensors[RUSH_X]);
    const char *x = rush_image_data(j->tensors[RUSH_X], channels_last);
    const int64_t taps = taps_of(j), count = j->x.size[0];
    const int64_t most = rush_smaller(MOST_BYTES / 4 / j->bytes / taps, RUSH_LONGEST_HALF_SUM) / pixels_of(j);
    const int64_t step = most >= count ? count : rush_larger(most / 2 * 2, 1);
    rush_tensor *sums = step < count ? new_in_layout(w, channels_last, RUSH_FLOAT32) : w;
    for (int64_t first = 0; first < count && !rush_pending(); first += step) {
        const rush_scope scope = rush_open();
        const int64_t samples = rush_smaller(step, count - first), pixels = samples * pixels_of(j);
        const void *matrix = unfolded(j, x, first, samples, channels_last);
        const rush_gemm g = {.m = j->outputs,
                             .n = taps,
                             .k = pixels,
                             .a = channels_of(j, first, samples),
                             .b = channels_last ? rush_matrix_at(matrix, taps, 1) : rush_matrix_at(matrix, 1, pixels),
                             .c = rush_write(sums),
                             .addend = first ? rush_read(sums) : NULL,
                             .c_stride = taps,
                             .addend_stride = taps,
                             .keeps_sums = sums != w};
        rush_multiply(j->dtype, g, 1, NULL, NULL);
        rush_leave(scope);
    }
    if (sums != w) rush_copy_data(w, sums);
}

bool rush_convolve_by_unfolding(const job *j, rush_convolution_role result) {
    if (!suits_unfolding(j, result)) return false;
    (result == RUSH_Y ? make_y : result == RUSH_X ? make_x : make_w)(j);
    return true;
}
