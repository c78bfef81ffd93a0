// Convolutions whose shape allows a faster way than the general ones.
#include "kernels/convolution/interleaved.h"
#include "kernels/convolution/stencil.h"
#include "ops/drivers/convolution_job.h"
#include "ops/drivers/gemm.h"
#include "ops/drivers/indexed_blocks.h"
#include "ops/drivers/reduce.h"

typedef rush_convolution_job job;

static int64_t window_of(const job *j) { return rush_product(j->w.size + 2, 3); }

rush_window_axis rush_convolution_axis(const job *j, int d, bool flipped) {
    const int64_t window = j->w.size[2 + d], dilation = j->dilation[d];
    return (rush_window_axis){.size = (flipped ? j->y : j->x).size[2 + d],
                              .pooled = (flipped ? j->x : j->y).size[2 + d],
                              .window = window,
                              .stride = flipped ? 1 : j->stride[d],
                              .padding = flipped ? (window - 1) * dilation - j->padding[d] : j->padding[d],
                              .dilation = dilation};
}

// ---- 1x1: a plain matrix product for each sample, or one for them all if the channels come last

static bool by_products(const job *j, rush_convolution_role result) {
    rush_tensor *out = j->tensors[result];
    const int64_t pixels = rush_product(j->x.size + 2, 3), samples = j->x.size[0], in = j->inputs, n = j->outputs;
    const bool last = rush_is_channels_last(result == RUSH_W ? j->tensors[RUSH_X] : out);
    bool suits = j->groups == 1 && window_of(j) == 1 && rush_smaller(in, n) >= 16 && (last || pixels >= 128);
    for (int d = 0; d < 3; d++) suits &= j->stride[d] == 1 && j->padding[d] == 0;
    if (rush_is_half(j->dtype)) {  // its sums must each be one product's, bias and all
        suits &= (last || (result != RUSH_W && !j->bias)) && (j->w.stride[0] == 1 || j->w.stride[1] == 1);
        suits &= (result == RUSH_W ? samples * pixels : rush_larger(in, n)) <= RUSH_LONGEST_HALF_SUM;
    }
    if (!suits) return false;

    const char *x = result == RUSH_X ? NULL : rush_image_data(j->tensors[RUSH_X], last),
               *y = result == RUSH_Y ? NULL : rush_image_data(j->tensors[RUSH_Y], last);
    const bool back = result == RUSH_X;
    const int64_t from = back ? n : in, to = back ? in : n, from_stride = j->w.stride[!back],
                  to_stride = j->w.stride[back];
    if (rush_pending()) return true;
    if (result == RUSH_W && last) {
        const rush_gemm g = {.m = n,
                             .n = in,
                             .k = samples * pixels,
                             .a = rush_matrix_at(y, 1, n),
                             .b = rush_matrix_at(x, in, 1),
                             .c = j->w.data,
                             .c_stride = in};
        rush_multiply(j->dtype, g, 1, NULL, NULL);
    } else if (result == RUSH_W) {
        for (int64_t i = 0; i < samples && !rush_pending(); i++) {
            const rush_gemm g = {.m = n,
                                 .n = in,
                                 .k = pixels,
                                 .a = rush_matrix_at(y + i * n * pixels * j->bytes, pixels, 1),
                                 .b = rush_matrix_at(x + i * in * pixels * j->bytes, 1, pixels),
                                 .c = j->w.data,
                                 .addend = i ? j->w.data : NULL,
                                 .c_stride = in,
                                 .addend_stride = in};
            rush_multiply(j->dtype, g, 1, NULL, NULL);
        }
    } else if (last) {
        const rush_gemm g = {.m = samples * pixels,
                             .n = to,
                             .k = from,
                             .a = rush_matrix_at(back ? y : x, from, 1),
                             .b = rush_matrix_at(j->w.data, from_stride, to_stride),
                             .c = rush_write(out),
                             .addend = j->bias,
                             .c_stride = to};
        rush_multiply(j->dtype, g, 1, NULL, NULL);
    } else {
        const rush_gemm g = {.m = to,
                             .n = pixels,
                             .k = from,
                             .a = rush_matrix_at(j->w.data, to_stride, from_stride),
                             .b = rush_matrix_at(back ? y : x, pixels, 1),
                             .c = rush_write(out),
                             .c_stride = pixels};
        rush_multiply(j->dtype, g, samples, NULL, rush_offsets_of(RUSH_INTS(samples), (int64_t[]){from * pixels}));
        if (j->bias) rush_compute(&rush_op_prim_add, out, RUSH_LIST(out, j->spread_bias));
    }
    return true;
}

// ---- A result of very few channels, such as an image or its gradient

// w as [source channels, result channels, window reversed].
static const void *flipped_weights(const job *j) {
    const int64_t windows = j->inputs * j->outputs;
    const rush_flip_taps_args a = {.from = rush_packed_data(j->tensors[RUSH_W], j->dtype),
                                   .to = rush_workspace(windows * window_of(j), j->bytes),
                                   .inputs = j->inputs,
                                   .outputs = j->outputs,
                                   .window = window_of(j)};
    rush_launch(&rush_kernel_flip_taps, j->dtype, &a, (rush_work){.items = windows});
    return a.to;
}

// The taps fill the lanes instead: a 1x1 convolution makes each tap's term as a channel, and those are then summed.
static bool by_columns(const job *j, rush_convolution_role result) {
    enum { MOST_BYTES = 2 << 20 };
    const bool back = result == RUSH_X;
    const rush_volume *from = back ? &j->y : &j->x, *to = back ? &j->x : &j->y;
    if (result == RUSH_W || j->groups > 1 || to->size[1] > 4 || from->size[1] < 8 || window_of(j) < 4 ||
        (!back && (j->stride[0] > 1 || j->stride[1] > 1 || j->stride[2] > 1)))
        return false;
    rush_tensor *out = j->tensors[result],
                *planes = out->contiguous ? out : rush_new_buffer(rush_shape_of(out), out->dtype);
    const int64_t terms = to->size[1] * window_of(j), pixels = rush_product(from->size + 2, 3),
                  sample_bytes = out->numel / to->size[0] * j->bytes;
    const int64_t batch = rush_smaller(to->size[0], rush_ceil_div(MOST_BYTES / j->bytes / terms + 1, pixels));
    void *w = (void *)(back ? rush_packed_data(j->tensors[RUSH_W], out->dtype) : flipped_weights(j));
    rush_tensor *columns = rush_new_buffer(RUSH_INTS(batch, terms, pixels), out->dtype);
    for (int64_t first = 0; first < to->size[0] && !rush_pending(); first += batch) {
        int64_t count = rush_smaller(batch, to->size[0] - first);
        const rush_patch_args sums = {.axes = {rush_convolution_axis(j, 0, !back), rush_convolution_axis(j, 1, !back),
                                               rush_convolution_axis(j, 2, !back)},
                                      .x = (char *)rush_write(planes) + first * sample_bytes,
                                      .columns = rush_write(columns),
                                      .bias = j->bias,
                                      .channels = to->size[1]};
        rush_correlation each_tap = {
            .groups = 1,
            .channels = terms,
            .x = from->data + first * from->stride[0] * j->bytes,
            .pixels = rush_lattice_of(count, from->stride[0], from, from, NULL),
            .taps = {.size = {from->size[1], 1, 1, 1}, .stride = {from->stride[1]}},
            .w = {.data = w, .channel = 1, .at = {.size = {from->size[1], 1, 1, 1}, .stride = {terms}}},
            .y = {.data = sums.columns,
                  .channel = pixels,
                  .at = {.size = {count, 1, 1, pixels}, .stride = {terms * pixels, 0, 0, 1}}}};
        rush_run_correlation(j, &each_tap);
        rush_launch(&rush_kernel_sum_patches, j->dtype, &sums,
                    (rush_work){.items = count * to->size[1], .cost = 2 * window_of(j) * pixels});
    }
    if (planes != out) rush_copy_data(out, planes);
    return true;
}

// With few channels on both sides and long rows, the pixels of a row fill the lanes.
static bool by_rows(const job *j, rush_convolution_role result) {
    const bool back = result == RUSH_X;
    const rush_volume *from = back ? &j->y : &j->x, *to = back ? &j->x : &j->y;
    rush_tensor *out = j->tensors[result];
    if (result == RUSH_W || j->groups > 1 || !out->contiguous || to->size[1] > 4 || to->size[4] < 24 * to->size[1] ||
        j->stride[0] > 1 || j->stride[1] > 1 || j->stride[2] > 1)
        return false;
    const rush_stencil_args a = {.axes = {rush_convolution_axis(j, 0, back), rush_convolution_axis(j, 1, back),
                                          rush_convolution_axis(j, 2, back)},
                                 .inputs = from->size[1],
                                 .outputs = to->size[1],
                                 .x = rush_image_data(j->tensors[back ? RUSH_Y : RUSH_X], false),
                                 .w = back ? flipped_weights(j) : rush_packed_data(j->tensors[RUSH_W], out->dtype),
                                 .bias = j->bias,
                                 .y = rush_write(out)};
    rush_launch(
        &rush_kernel_stencil, j->dtype, &a,
        (rush_work){.items = out->numel / to->size[4], .cost = a.inputs * window_of(j) * (to->size[4] + 64) / 2});
    return true;
}

// ---- One filter for each channel of a channels-last image

static bool depthwise_interleaved(const job *j, rush_convolution_role result) {
    rush_tensor *out = j->tensors[result], *w = j->tensors[RUSH_W];
    if (j->inputs > 1 || j->outputs > 1 || j->groups == 1 || w->ndim < 4 ||
        (result == RUSH_W ? j->x.stride[1] != 1 : out->strides[1] != 1) || j->groups < rush_lanes(j->dtype))
        return false;
    const int64_t window = window_of(j), *size = result == RUSH_X ? j->x.size : j->y.size;
    rush_depthwise_args a = {.axes = {rush_convolution_axis(j, 0, false), rush_convolution_axis(j, 1, false),
                                      rush_convolution_axis(j, 2, false)},
                             .channels = j->groups,
                             .rows = size[0] * size[2] * size[3],
                             .transposed = result == RUSH_X,
                             .bias = j->bias};
    a.x = result == RUSH_X ? j->x.data : rush_image_data(j->tensors[RUSH_X], true);
    a.y = result == RUSH_Y ? j->y.data : rush_image_data(j->tensors[RUSH_Y], true);
    rush_tensor *by_taps =
        rush_relayout(w, RUSH_INTS(j->w.size[2], j->w.size[3], j->w.size[4], j->groups),
                      (int64_t[]){j->w.stride[2], j->w.stride[3], j->w.stride[4], j->w.stride[0]}, w->offset);
    const int64_t cost = size[4] * j->groups * (4 + window) / 4;
    const size_t scratch = (4 * window + size[4] * j->w.size[4]) * sizeof(int64_t);
    if (result != RUSH_W) {
        a.weights = (void *)rush_packed_data(by_taps, w->dtype);
        rush_launch(&rush_kernel_depthwise_interleaved, j->dtype, &a,
                    (rush_work){.items = a.rows, .cost = cost, .scratch = scratch});
        return true;
    }
    a.slices = rush_larger(1, rush_smaller(RUSH_ENOUGH_ITEMS, a.rows / 8));
    a.weights = rush_workspace(a.slices * w->numel, j->bytes);
    rush_launch(&rush_kernel_depthwise_interleaved_weights, j->dtype, &a,
                (rush_work){.items = a.slices, .cost = cost * (a.rows / a.slices), .scratch = scratch});
    rush_tensor *total = by_taps ? rush_new_buffer(rush_shape_of(by_taps), w->dtype) : NULL;
    if (!rush_pending()) rush_reduce_run(RUSH_SUM, j->dtype, rush_write(total), a.weights, 1, a.slices, w->numel);
    rush_copy_data(by_taps, total);
    return true;
}

bool rush_convolve_by_shortcut(const job *j, rush_convolution_role result) {
    if (rush_is_half(j->dtype)) return by_products(j, result) || rush_convolve_by_unfolding(j, result);
    return by_products(j, result) || rush_convolve_by_winograd(j, result) || rush_convolve_by_unfolding(j, result) ||
           by_columns(j, result) || by_rows(j, result) || depthwise_interleaved(j, result);
}
